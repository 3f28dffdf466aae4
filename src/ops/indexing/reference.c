#include "core/reference.h"
#include "ops/indexing/indexing.h"

sb_status sb_lookup_reference(const sb_problem *problem) {
    const sb_tensor *out = sb_output(problem);
    const bool gathers = problem->op->variant == SB_GATHER;
    sb_lookup of;
    SB_TRY(sb_read_lookup(problem, &of));
    for (int64_t flat = 0; flat < sb_tensor_count(out); flat++) {
        int64_t to[SB_MAX_RANK], from[SB_MAX_RANK];
        sb_unravel(flat, out->rank, out->shape, to);
        for (int axis = 0; axis < of.x->rank; axis++) {
            if (axis == of.axis)
                from[axis] =
                    sb_element_read(of.indices, gathers ? to : to + axis, SB_WORK_I64).integer;
            else
                from[axis] = to[gathers || axis < of.axis ? axis : axis + of.indices->rank - 1];
        }
        sb_element_copy(out, to, of.x, from);
    }
    return SB_OK;
}

sb_status sb_concat_reference(const sb_problem *problem) {
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    int64_t start = 0;
    for (int i = 0; i < problem->input_count; i++) {
        const sb_tensor *x = problem->operands[i];
        for (int64_t flat = 0; flat < sb_tensor_count(x); flat++) {
            int64_t to[SB_MAX_RANK], from[SB_MAX_RANK];
            sb_unravel(flat, x->rank, x->shape, from);
            sb_unravel(flat, x->rank, x->shape, to);
            to[axis] += start;
            sb_element_copy(sb_output(problem), to, x, from);
        }
        start += x->shape[axis];
    }
    return SB_OK;
}
