#include "gpu/kernels/guard.h"

#include "gpu/kernels/guard_arguments.h"
#include "gpu/steps.h"

#include <stdio.h>
#include <string.h>

extern sb_gpu_program sb_program_guard;

_Static_assert(CHECK_FLAGS == 4 && CHECK_REPORT == 5 && COPY_TO == 0 && COPY_FROM == 1,
               "guard.cl names its buffers by number");

/* One block checks this many elements in about the time that a second launch would take. */
enum { BLOCK_ELEMENTS = 4 * SB_GPU_THREADS, MOST_SCREENING_BLOCKS = 2048 };

/* As on the CPU, a broadcast axis is checked at its first index only. The rows of a table are used
 * to different lengths, so each of those counts. */
static checked_input describe_input(const sb_tensor *tensor, const sb_index_rule *rule) {
    checked_input input = {.dtype = tensor->dtype,
                           .count = 1,
                           .rank = tensor->rank,
                           .highest = rule->limit - (rule->kind == SB_INDICES),
                           .rises = rule->kind == SB_STARTS,
                           .has_blank = rule->has_blank,
                           .blank = rule->blank,
                           .items_per_entry = rule->partly_used ? rule->items_per_entry : 0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const bool repeats = !tensor->strides[axis] && !rule->partly_used;
        input.shape[axis] = repeats ? sb_min(tensor->shape[axis], 1) : tensor->shape[axis];
        input.strides[axis] = tensor->strides[axis];
        input.count *= input.shape[axis];
    }
    snprintf((char *)input.name, sizeof input.name, "%s", rule->name);
    return input;
}

/* Tables come after the other inputs, among which are their lengths. */
static sb_status list_inputs(const sb_problem *problem, check_arguments *arguments,
                             sb_gpu_step *step) {
    int64_t place_of[SB_MAX_INPUTS] = {0};
    for (int takes_tables = 0; takes_tables < 2; takes_tables++) {
        for (int i = 0; i < problem->input_count; i++) {
            const sb_index_rule rule = problem->op->index_rule(problem, i);
            if (rule.kind == SB_NOT_INDICES || rule.partly_used != takes_tables)
                continue;
            if (arguments->input_count == CHECK_INPUTS)
                return SB_FAIL(SB_ERROR_UNSUPPORTED, "a GPU checks at most %d inputs of indices",
                               CHECK_INPUTS);
            const int64_t place = place_of[i] = arguments->input_count++;
            arguments->inputs[place] = describe_input(problem->operands[i], &rule);
            arguments->inputs[place].lengths = takes_tables ? place_of[rule.lengths_input] : 0;
            step->buffers[place] = sb_gpu_operand(i);
        }
    }
    return SB_OK;
}

sb_status sb_gpu_plan_index_check(const sb_problem *problem, sb_planner *planner) {
    check_arguments arguments = {0};
    sb_gpu_step step = {
        .program = &sb_program_guard,
        .work = SB_WORK_I64,
        .buffers = {[CHECK_FLAGS] = {.kind = SB_GPU_FLAGS}, {.kind = SB_GPU_REPORT}},
        .is_unlisted = true};
    SB_TRY(list_inputs(problem, &arguments, &step));
    snprintf((char *)arguments.op_name, sizeof arguments.op_name, "%s", problem->op->info.name);
    int64_t longest = 0;
    for (int i = 0; i < arguments.input_count; i++)
        longest = sb_max(longest, arguments.inputs[i].count);
    if (longest > BLOCK_ELEMENTS) {
        step.kernel = "screen_indices";
        step.blocks = arguments.screening_blocks =
            sb_min(sb_divide_up(longest, SB_GPU_THREADS), MOST_SCREENING_BLOCKS);
        SB_TRY(sb_gpu_add(planner, &step, &arguments, sizeof arguments));
    }
    step.kernel = "check_indices";
    step.blocks = longest > 0;
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}

sb_status sb_gpu_copy_unless_stopped(sb_queue *queue, void *to, const void *from, size_t bytes) {
    const sb_gpu_step step = {
        .program = &sb_program_guard,
        .work = SB_WORK_I64,
        .kernel = "copy_bytes",
        .blocks = sb_divide_up((int64_t)bytes, (int64_t)SB_GPU_THREADS * COPY_SHARE),
        .buffers = {[COPY_TO] = sb_gpu_operand(0), [COPY_FROM] = sb_gpu_operand(1)}};
    const sb_launch launch = {.data = (void *[]){to, (void *)from},
                              .scalars = (double[SB_MAX_SCALARS]){0},
                              .queue = queue};
    return sb_gpu_launch_step(&step, &(copy_arguments){(int64_t)bytes}, sizeof(copy_arguments),
                              &launch);
}
