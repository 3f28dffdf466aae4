/* The tree over adjacent values, in vectors. Padding a tree to a power of two with the identity
 * changes nothing, so there are no tail loops. Internal to kernel files. */
#ifndef SB_KERNELS_VECTOR_TREE_H
#define SB_KERNELS_VECTOR_TREE_H

#include "base/tuning.h"
#include "kernels/tree.h"
#include "simd/simd.h"

SB_INLINE vec join(sb_fold_kind kind, vec a, vec b) {
    switch (kind) {
    case SB_FOLD_SUM: return vec_add(a, b);
    case SB_FOLD_PROD: return vec_multiply(a, b);
    case SB_FOLD_MAX: return vec_maximum(a, b);
    default: return vec_minimum(a, b);
    }
}

SB_INLINE real identity(sb_fold_kind kind) {
    if (kind == SB_FOLD_SUM || kind == SB_FOLD_PROD)
        return kind == SB_FOLD_PROD;
#ifdef SB_IN_I64
    return kind == SB_FOLD_MAX ? INT64_MIN : INT64_MAX;
#else
    return kind == SB_FOLD_MAX ? -INFINITY : INFINITY;
#endif
}

enum { FAN = LANES > 1 ? LANES : 8, SQUARE = FAN * LANES };

/* The first n lanes, and the identity in the rest. */
SB_INLINE vec load_padded(sb_fold_kind kind, const real *x, int64_t n) {
    if (n <= 0)
        return vec_splat(identity(kind));
    if (n >= LANES || kind == SB_FOLD_SUM)
        return vec_load_up_to(x, n);
    real lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = i < n ? x[i] : identity(kind);
    return vec_load(lanes);
}

/* Lane i of the result is the tree over values i * FAN to i * FAN + FAN - 1 of the first
 * `vectors` of v, a constant power of two. */
SB_INLINE vec join_vectors(sb_fold_kind kind, vec *v, int vectors) {
    SB_UNROLL
    for (int level = 0; level < (LANES > 1 ? LANE_LEVELS : 3); level++) {
        const int left = vectors >> level;
        SB_UNROLL
        for (int i = 0; i < FAN / 2; i++) {
            if (i == 0 || 2 * i < left) {
                const vec second = left > 1 ? v[2 * i + 1] : vec_splat(identity(kind));
                v[i] = join(kind, vec_evens(level, v[2 * i], second),
                            vec_odds(level, v[2 * i], second));
            }
        }
    }
    return v[0];
}

SB_INLINE vec join_square(sb_fold_kind kind, const real *x, int64_t count, int vectors) {
    vec v[FAN];
    SB_UNROLL
    for (int i = 0; i < vectors; i++)
        v[i] = load_padded(kind, x + i * LANES, count - i * LANES);
    return join_vectors(kind, v, vectors);
}

/* Of count >= 1 values. `levels` has room for count / FAN + LANES. */
SB_INLINE real tree_of_run(sb_fold_kind kind, const real *x, int64_t count, real *levels) {
    if (count == 1)
        return x[0];
    const int fetch_bytes =
        count >= SQUARE && x != levels ? sb_tuning_in_force()->sum_fetch_bytes : 0;
    /* A level that we wrote is already padded to a whole vector. */
    for (int64_t readable = count;; readable = sb_round_up(count, LANES)) {
        vec joined = vec_zero();
        for (int64_t at = 0; at < readable; at += SQUARE) {
            const int64_t left = readable - at;
            for (int line = 0; line < SQUARE && fetch_bytes && x != levels; line += LINE)
                prefetch((uintptr_t)(x + at) + line * sizeof(real) + fetch_bytes);
            joined = left >= SQUARE  ? join_square(kind, x + at, SQUARE, FAN)
                     : left <= LANES ? join_square(kind, x + at, left, 1)
                     : left <= 4 * LANES && FAN > 4
                         ? join_square(kind, x + at, left, FAN > 4 ? 4 : 1)
                         : join_square(kind, x + at, left, FAN);
            vec_store(levels + at / FAN, joined);
        }
        if (count <= FAN)
            return vec_first_lane(joined);
        x = levels;
        count = sb_divide_up(count, FAN);
    }
}

#endif
