/* take, embedding and gather, as one indexed copy. */
#include "core/packed.h"
#include "ops/indexing/indexing.h"

#include <string.h>

typedef struct lookup_plan {
    int x, indices; /* among the operands */
    sb_copy copy;
    /* For packed weights. */
    sb_lines rows;
    sb_shares shares;
} lookup_plan;

sb_status sb_read_lookup(const sb_problem *problem, sb_lookup *lookup) {
    const int x = sb_table_input(problem);
    *lookup = (sb_lookup){problem->operands[x], problem->operands[1 - x], 0};
    if (problem->op->variant != SB_EMBEDDING)
        return sb_attr_axis(problem, &lookup->axis);
    return lookup->x->rank == 2
               ? SB_OK
               : SB_INVALID("the table is %s, not [rows, width]", sb_shape_of(lookup->x).text);
}

sb_status sb_lookup_infer(const sb_problem *problem, sb_tensor *outputs) {
    sb_lookup of;
    SB_TRY(sb_read_lookup(problem, &of));
    if (problem->op->variant == SB_GATHER) {
        SB_TRY(sb_check_fits_across("indices", of.indices, of.x, of.axis));
        return sb_tensor_init(outputs, NULL, of.x->dtype, of.indices->rank, of.indices->shape);
    }
    int64_t shape[2 * SB_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < of.x->rank; axis++) {
        for (int i = 0; axis == of.axis && i < of.indices->rank; i++)
            shape[rank++] = of.indices->shape[i];
        if (axis != of.axis)
            shape[rank++] = of.x->shape[axis];
    }
    return sb_tensor_init(outputs, NULL, of.x->dtype, rank, shape);
}

sb_index_rule sb_lookup_rule(const sb_problem *problem, int input) {
    sb_lookup of;
    if (input == sb_table_input(problem) || sb_read_lookup(problem, &of) != SB_OK)
        return (sb_index_rule){0};
    return (sb_index_rule){.kind = SB_INDICES, .limit = of.x->shape[of.axis], .name = "indices"};
}

/* The axes of x and of the indices that an axis of the output runs along, or -1. */
static void source_axes(const sb_problem *problem, const sb_lookup *of, int axis, int *of_x,
                        int *of_indices) {
    const int past = of->axis + of->indices->rank;
    if (problem->op->variant == SB_GATHER) {
        *of_x = axis == of->axis ? -1 : axis;
        *of_indices = axis;
    } else {
        *of_x = axis < of->axis ? axis : axis >= past ? axis - of->indices->rank + 1 : -1;
        *of_indices = *of_x < 0 ? axis - of->axis : -1;
    }
}

bool sb_lookup_row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_lookup of;
    int of_x, of_indices;
    if (sb_read_lookup(problem, &of) != SB_OK)
        return false;
    source_axes(problem, &of, axis, &of_x, &of_indices);
    axes[sb_table_input(problem)] = of_x < 0 ? 0 : 1U << of_x;
    axes[1 - sb_table_input(problem)] = of_indices < 0 ? 0 : 1U << of_indices;
    return of_x < 0 || of.x->format == SB_STRIDED;
}

void sb_lookup_as_copy(const sb_problem *problem, const sb_lookup *of, sb_copy *copy) {
    const sb_tensor *out = sb_output(problem);
    sb_tensor from = *out, index = *of->indices;
    for (int axis = 0, of_x, of_indices; axis < out->rank; axis++) {
        source_axes(problem, of, axis, &of_x, &of_indices);
        from.strides[axis] = of_x < 0 ? 0 : of->x->strides[of_x];
        index.strides[axis] = of_indices < 0 ? 0 : of->indices->strides[of_indices];
    }
    sb_copy_init(copy, out, &from, &index, of->x->strides[of->axis]);
}

void sb_lookup_as_rows(const sb_problem *problem, const sb_lookup *of, sb_lines *rows) {
    const sb_tensor *out = sb_output(problem),
                    indices = sb_with_axis(of->indices, of->indices->rank);
    sb_lines_init(rows, out, 1U << of->indices->rank,
                  (const sb_tensor *[]){out, &indices, NULL, NULL});
}

typedef struct unpacking {
    const sb_lines *rows;
    void *data[SB_AXIS_OPERANDS];
    const char *table;
} unpacking;

static void unpack_rows(const void *context, int64_t first, int64_t end, char *scratch) {
    const unpacking *job = context;
    const sb_lines *rows = job->rows;
    const sb_dtype dtype = rows->dtypes[0];
    const int64_t bytes = sb_element_bytes(dtype), stride = sb_line_stride(rows, 0) * bytes;
    (void)scratch;
    for (int64_t number = first; number < end; number++) {
        const sb_line row = sb_line_at(rows, job->data, number);
        const int64_t n = sb_read_integer(row.data[1], rows->dtypes[1], 0);
        for (int64_t k = 0; k < rows->length; k++)
            memcpy(row.data[0] + k * stride,
                   job->table + sb_packed_offset(dtype, rows->length, n, k), (size_t)bytes);
    }
}

static sb_status run_packed(const void *state, const sb_launch *launch) {
    const lookup_plan *plan = state;
    const unpacking job = {&plan->rows, {launch->data[2], launch->data[0]}, launch->data[1]};
    sb_run_shares(&plan->shares, launch, unpack_rows, &job);
    return SB_OK;
}

sb_status sb_lookup_plan(const sb_problem *problem, sb_planner *planner) {
    lookup_plan *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    const sb_tensor *out = sb_output(problem);
    sb_lookup of;
    SB_TRY(sb_read_lookup(problem, &of));
    sb_plan_touches(planner, sb_table_input(problem), sb_tensor_count(out));
    if (of.x->format == SB_PACKED) {
        sb_lookup_as_rows(problem, &of, &plan->rows);
        plan->shares = sb_share_out(plan->rows.count, 10 * (double)plan->rows.length, 0, planner);
        planner->run = run_packed;
        sb_plan_note(planner, "rows of packed weights");
        return SB_OK;
    }
    plan->x = sb_table_input(problem);
    plan->indices = 1 - plan->x;
    sb_lookup_as_copy(problem, &of, &plan->copy);
    planner->tasks = sb_copy_workers(&plan->copy, planner->settings.threads);
    sb_plan_note(planner, "indexed copy");
    return SB_OK;
}

sb_status sb_lookup_run(const void *state, const sb_launch *launch) {
    const lookup_plan *plan = state;
    sb_copy_all(&plan->copy, launch->data[2], launch->data[plan->x], launch->data[plan->indices],
                launch);
    return SB_OK;
}
