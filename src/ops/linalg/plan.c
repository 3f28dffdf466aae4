/* Deals a batch out to threads, and takes each matrix through scratch memory. */
#include "core/kernel_table.h"
#include "kernels/lines/lines.h"
#include "ops/linalg/linalg.h"
#include "ops/linalg/schur.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_linalg_kernel, sb_linalg_kernels);

typedef struct planned_operand {
    sb_tensor tensor;
    sb_matrix shape;
    sb_strided_matrix strides;
    int64_t re, im; /* the offsets of its planes in scratch memory */
} planned_operand;

typedef struct linalg_plan {
    const sb_linalg_kernel *kernel;
    sb_matrix_routine *routine;
    planned_operand operands[SB_LINALG_OPERANDS];
    int input_count, operand_count, batch_rank;
    bool flags[SB_LINALG_FLAGS];
    int64_t spare;
    sb_shares shares;
    bool divides_a_matrix; /* the threads then share each matrix, rather than the batch */
} linalg_plan;

/* Long columns start on cache lines, and not all in the same sets of the cache. */
static int64_t leading_dimension(int64_t rows) {
    enum { SHORT = 64, LINE = 16, CONFLICTING = 128 };
    const int64_t padded = sb_round_up(rows, LINE);
    return rows < SHORT ? sb_max(rows, 1) : padded + (padded % CONFLICTING ? 0 : LINE);
}

static void plan_operand(planned_operand *planned, const sb_matrix_operand *wanted,
                         const linalg_plan *made, int64_t *scratch_bytes) {
    const sb_tensor *tensor = &planned->tensor;
    int64_t lengths[2] = {1, 1}, strides[2] = {0, 0};
    for (int axis = made->batch_rank; axis < tensor->rank; axis++) {
        const int place = (axis - made->batch_rank) ^ wanted->transposed;
        lengths[place] = tensor->shape[axis];
        strides[place] = tensor->strides[axis];
    }
    const int64_t height =
        wanted->in_panels ? made->kernel->panel_height : leading_dimension(lengths[0]);
    planned->shape = (sb_matrix){.rows = lengths[0], .columns = lengths[1], .height = height};
    planned->strides = (sb_strided_matrix){.row_stride = strides[0], .column_stride = strides[1]};
    const int64_t plane_bytes = sb_round_up(lengths[0], height) * lengths[1] *
                                sb_element_bytes(sb_part_dtype(tensor->dtype));
    planned->re = sb_reserve(scratch_bytes, plane_bytes);
    planned->im = sb_reserve(scratch_bytes, sb_is_complex(tensor->dtype) ? plane_bytes : 0);
}

sb_status sb_linalg_plan(const sb_problem *problem, sb_planner *planner) {
    linalg_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const sb_op *op = problem->op;
    const sb_signature *signature = &sb_linalg_signatures[op->variant];
    made->kernel = sb_linalg_kernels[planner->settings.isa][sb_working_type(problem->operands, 1)];
    made->routine = made->kernel->routines[op->variant];
    made->input_count = problem->input_count;
    made->operand_count = problem->input_count + op->info.output_count;
    made->batch_rank = sb_batch_rank(problem);
    for (int i = 0; i < op->info.attr_count; i++)
        made->flags[i] = problem->values[i].integers[0] != 0;

    int64_t count = 1, scratch_bytes = 0, longest = 0;
    for (int axis = 0; axis < made->batch_rank; axis++)
        count *= problem->operands[0]->shape[axis];
    if (!count)
        return SB_OK;
    /* The work on a matrix is about the largest operand's size times a shorter side. */
    double largest = 0, depth = 1;
    for (int i = 0; i < made->operand_count; i++) {
        planned_operand *planned = &made->operands[i];
        const sb_matrix *shape = &planned->shape;
        if (signature->overwrites_input && i == made->input_count)
            scratch_bytes = made->operands[i - 1].re;
        planned->tensor = *problem->operands[i];
        plan_operand(planned, &signature->operands[i], made, &scratch_bytes);
        longest = sb_max(longest, sb_max(shape->rows, shape->columns));
        if ((double)shape->rows * (double)shape->columns > largest)
            largest = (double)shape->rows * (double)shape->columns;
        if (i < made->input_count || depth == 1)
            depth = (double)sb_max((int64_t)depth, sb_min(shape->rows, shape->columns));
    }
    made->spare = sb_reserve(&scratch_bytes, op->variant == SB_EIG
                                                 ? sb_eigenproblem_bytes(longest)
                                                 : longest * signature->spare_bytes_per_row);

    const double cycles = 200 + largest * (10 + depth / 4);
    planner->flops = 2 * largest * depth * (double)count;
    made->divides_a_matrix =
        signature->divides_a_matrix && sb_useful_workers(planner->settings.threads, cycles) > count;
    made->shares = sb_share_out(made->divides_a_matrix ? 1 : count, cycles, scratch_bytes, planner);
    made->shares.items = count;
    sb_plan_note(planner, "%" PRId64 " matrices, with threads %s them", count,
                 made->divides_a_matrix ? "within" : "across");
    return SB_OK;
}

typedef struct batch_job {
    const linalg_plan *plan;
    const sb_launch *launch;
} batch_job;

static sb_strided_matrix matrix_in_tensor(const batch_job *batch, int operand, int64_t number) {
    const planned_operand *planned = &batch->plan->operands[operand];
    const sb_tensor *tensor = &planned->tensor;
    int64_t offset = 0;
    for (int axis = batch->plan->batch_rank - 1; axis > 0; number /= tensor->shape[axis--])
        offset += number % tensor->shape[axis] * tensor->strides[axis];
    if (batch->plan->batch_rank)
        offset += number * tensor->strides[0];
    sb_strided_matrix found = planned->strides;
    if (planned->shape.rows && planned->shape.columns)
        found.data =
            (char *)batch->launch->data[operand] + offset * sb_element_bytes(tensor->dtype);
    return found;
}

static void run_matrices(const void *context, int64_t first, int64_t end, char *scratch) {
    const batch_job *batch = context;
    const linalg_plan *plan = batch->plan;
    sb_matrix_job job = {.flags = {plan->flags[0], plan->flags[1]},
                         .scalar = batch->launch->scalars[0],
                         .spare = scratch + plan->spare,
                         .threads = plan->divides_a_matrix ? batch->launch->threads : 1};
    for (int i = 0; i < plan->operand_count; i++) {
        const planned_operand *planned = &plan->operands[i];
        job.operands[i] = planned->shape;
        job.operands[i].re = scratch + planned->re;
        job.operands[i].im = sb_is_complex(planned->tensor.dtype) ? scratch + planned->im : NULL;
    }
    for (int64_t number = first; number < end; number++) {
        for (int i = 0; i < plan->input_count; i++) {
            const sb_strided_matrix input = matrix_in_tensor(batch, i, number);
            plan->kernel->load(&job.operands[i], &input);
        }
        plan->routine(&job);
        for (int i = plan->input_count; i < plan->operand_count; i++) {
            const sb_strided_matrix output = matrix_in_tensor(batch, i, number);
            const sb_matrix *result = &job.operands[i];
            if (plan->operands[i].tensor.dtype != SB_I32)
                plan->kernel->store(&output, result);
            else
                for (int64_t row = 0; output.data && row < result->rows; row++)
                    ((int32_t *)output.data)[row * output.row_stride] =
                        ((int32_t *)result->re)[row];
        }
    }
}

sb_status sb_linalg_run(const void *state, const sb_launch *launch) {
    const batch_job batch = {state, launch};
    if (batch.plan->divides_a_matrix)
        run_matrices(&batch, 0, batch.plan->shares.items, launch->workspace);
    else
        sb_run_shares(&batch.plan->shares, launch, run_matrices, &batch);
    return SB_OK;
}
