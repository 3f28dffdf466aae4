/* The passes of rows.h over arrays in the working type. Internal to kernel files. */
#ifndef SB_KERNELS_ROWS_PASSES_H
#define SB_KERNELS_ROWS_PASSES_H

#include "kernels/vector_tree.h"
#include "simd/elementary/exp.h"

/* -inf for no values. It may overlook a NaN, which spoils the sum of exponentials anyway. */
SB_INLINE real largest_of(const real *x, int64_t count) {
    enum { CHAINS = 4 };
    vec best[CHAINS];
    int64_t at = 0;
    for (int i = 0; i < CHAINS; i++)
        best[i] = vec_splat(-INFINITY);
    for (; at + CHAINS * LANES <= count; at += CHAINS * LANES)
        for (int i = 0; i < CHAINS; i++)
            best[i] = vec_at_least(vec_load(x + at + i * LANES), best[i]);
    /* The last vector may overlap the one before it. */
    for (; at < count && count >= LANES; at += LANES)
        best[0] = vec_at_least(vec_load(x + sb_min(at, count - LANES)), best[0]);
    for (; at < count; at++)
        best[0] = vec_at_least(vec_splat(x[at]), best[0]);
    vec all = vec_at_least(vec_at_least(best[0], best[1]), vec_at_least(best[2], best[3]));
    for (int level = 0; level < LANE_LEVELS; level++)
        all = vec_at_least(vec_evens(level, all, all), vec_odds(level, all, all));
    return vec_first_lane(all);
}

typedef enum term_kind { PLAIN_TERMS, SQUARED_TERMS, EXPONENTIALS, KEPT_EXPONENTIALS } term_kind;

SB_INLINE vec term_of(term_kind kind, vec x, vec shift) {
    if (kind == PLAIN_TERMS)
        return x;
    const vec d = x - shift;
    return kind == SQUARED_TERMS ? vec_multiply(d, d) : vec_exp_not_positive(d);
}

SB_INLINE vec lane_numbers(void) {
    static const real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_load(numbers);
}

/* The sum of the terms of x. Kept ones are also left in `kept`, which may be x. `levels` is as for
 * tree_of_run. Memory from `ahead` on is prefetched in step. */
SB_INLINE real sum_of_terms(term_kind kind, const real *x, int64_t count, real shift, real *kept,
                            real *levels, uintptr_t ahead, int ahead_bytes) {
    const vec shifts = vec_splat(shift);
    vec terms[FAN];
    int64_t at = 0;
    for (; at + SQUARE <= count; at += SQUARE) {
        for (int i = 0; i < SQUARE && ahead_bytes; i += LINE)
            prefetch_far(ahead + (uintptr_t)(at + i) * (uintptr_t)ahead_bytes);
        SB_UNROLL
        for (int i = 0; i < FAN; i++) {
            terms[i] = term_of(kind, vec_load(x + at + i * LANES), shifts);
            if (kind == KEPT_EXPONENTIALS)
                vec_store(kept + at + i * LANES, terms[i]);
        }
        vec_store(levels + at / FAN, join_vectors(SB_FOLD_SUM, terms, FAN));
    }
    if (at < count) {
        real rest[SQUARE];
        const int64_t left = count - at;
        for (int64_t i = 0; i < left; i += LANES) {
            const vec term = term_of(kind, vec_load_up_to(x + at + i, left - i), shifts);
            const lane_mask within = is_less(lane_numbers(), vec_splat((real)(left - i)));
            vec_store(rest + i, vec_select(within, term, vec_zero()));
            if (kind == KEPT_EXPONENTIALS)
                vec_store_up_to(kept + at + i, term, left - i);
        }
        vec_store(levels + at / FAN, join_square(SB_FOLD_SUM, rest, sb_round_up(left, LANES), FAN));
    }
    if (count <= FAN)
        return count ? levels[0] + 0 : 0;
    return tree_of_run(SB_FOLD_SUM, levels, sb_divide_up(count, FAN), levels) + 0;
}

#endif
