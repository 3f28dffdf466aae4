#include "core/reference.h"
#include "ops/reduce/reduce.h"

#include <math.h>

/* The terms of one output. */
typedef struct terms {
    const sb_tensor *x;
    sb_work work;
    int64_t shape[SB_MAX_RANK];  /* 1 along kept axes */
    int64_t corner[SB_MAX_RANK]; /* 0 along reduced axes */
} terms;

static sb_number term(const void *context, int64_t i) {
    const terms *of = context;
    int64_t index[SB_MAX_RANK];
    sb_unravel(i, of->x->rank, of->shape, index);
    for (int axis = 0; axis < of->x->rank; axis++)
        index[axis] += of->corner[axis];
    return sb_element_read(of->x, index, of->work);
}

static sb_number first_extreme(const terms *of, int64_t count, bool largest) {
    int64_t best = 0;
    for (int64_t i = 1; i < count && !isnan(term(of, best).real); i++) {
        const sb_number x = term(of, i), held = term(of, best);
        if (isnan(x.real) || (largest ? sb_number_less(held, x) : sb_number_less(x, held)))
            best = i;
    }
    return (sb_number){.work = SB_WORK_I64, .integer = best};
}

static sb_number reduce(sb_reduction reduction, const terms *of, int64_t count) {
    switch (reduction) {
    case SB_SUM: return sb_number_sum(of->work, term, of, count);
    case SB_MEAN:
        return sb_number_divide(sb_number_sum(of->work, term, of, count),
                                sb_number_of(of->work, (double)count));
    case SB_PROD:
        return count ? sb_number_tree(sb_number_multiply, term, of, 0, count)
                     : sb_number_of(of->work, 1);
    case SB_MAX: return sb_number_tree(sb_number_maximum, term, of, 0, count);
    case SB_MIN: return sb_number_tree(sb_number_minimum, term, of, 0, count);
    default: return first_extreme(of, count, reduction == SB_ARGMAX);
    }
}

sb_status sb_reduce_reference(const sb_problem *problem) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    uint32_t reduced;
    SB_TRY(sb_reduced_axes(problem, &reduced));
    terms of = {.x = x, .work = sb_reduce_work(problem)};
    int64_t kept_shape[SB_MAX_RANK], count = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        of.shape[axis] = reduced >> axis & 1 ? x->shape[axis] : 1;
        kept_shape[axis] = reduced >> axis & 1 ? 1 : x->shape[axis];
        count *= of.shape[axis];
    }
    for (int64_t flat = 0; flat < sb_tensor_count(out); flat++) {
        int64_t index[SB_MAX_RANK];
        sb_unravel(flat, x->rank, kept_shape, of.corner);
        sb_unravel(flat, out->rank, out->shape, index);
        sb_element_write(out, index, reduce((sb_reduction)problem->op->variant, &of, count));
    }
    return SB_OK;
}
