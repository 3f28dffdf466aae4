#include "ops/indexing/indexing.h"

typedef struct concat_plan {
    int count;
    sb_concat_part parts[];
} concat_plan;

sb_status sb_concat_infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *first = problem->operands[0];
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    sb_tensor joined = *first;
    for (int i = 1; i < problem->input_count; i++) {
        const sb_tensor *x = problem->operands[i];
        sb_tensor expected = *first;
        expected.shape[axis] = x->shape[axis];
        if (!sb_same_shape(x, &expected) || x->dtype != first->dtype)
            return SB_INVALID("input %d is %s%s, which cannot join %s%s along axis %d", i,
                              sb_dtype_name(x->dtype), sb_shape_of(x).text,
                              sb_dtype_name(first->dtype), sb_shape_of(first).text, axis);
        joined.shape[axis] += x->shape[axis];
    }
    return sb_tensor_init(outputs, NULL, joined.dtype, joined.rank, joined.shape);
}

sb_status sb_read_concat_part(const sb_problem *problem, int input, sb_concat_part *part) {
    const sb_tensor *x = problem->operands[input];
    sb_tensor slice = *sb_output(problem);
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    int64_t start = 0;
    for (int i = 0; i < input; i++)
        start += problem->operands[i]->shape[axis];
    slice.shape[axis] = x->shape[axis];
    part->offset =
        sb_tensor_count(x) ? start * slice.strides[axis] * sb_element_bytes(slice.dtype) : 0;
    sb_copy_init(&part->copy, &slice, x, NULL, 0);
    return SB_OK;
}

sb_status sb_concat_plan(const sb_problem *problem, sb_planner *planner) {
    concat_plan *plan = sb_plan_state(planner, sizeof *plan + (size_t)problem->input_count *
                                                                  sizeof(sb_concat_part));
    if (!plan)
        return SB_ERROR_MEMORY;
    plan->count = problem->input_count;
    for (int i = 0; i < plan->count; i++) {
        SB_TRY(sb_read_concat_part(problem, i, &plan->parts[i]));
        planner->tasks = sb_max(planner->tasks,
                                sb_copy_workers(&plan->parts[i].copy, planner->settings.threads));
    }
    sb_plan_note(planner, "%d copies", plan->count);
    return SB_OK;
}

sb_status sb_concat_run(const void *state, const sb_launch *launch) {
    const concat_plan *plan = state;
    for (int i = 0; i < plan->count; i++)
        sb_copy_all(&plan->parts[i].copy, (char *)launch->data[plan->count] + plan->parts[i].offset,
                    launch->data[i], NULL, launch);
    return SB_OK;
}

bool sb_concat_row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    int joined;
    for (int i = 0; i < problem->input_count; i++)
        axes[i] = 1U << axis;
    return sb_attr_axis(problem, &joined) == SB_OK && axis != joined;
}
