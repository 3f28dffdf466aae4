/* Moving complex numbers between memory and the lanes of vectors. Internal to kernel files. */
#ifndef SB_OPS_FFT_LANES_H
#define SB_OPS_FFT_LANES_H

#include "ops/fft/numbers.h"

typedef enum lane_layout {
    SCATTERED,
    INTERLEAVED, /* the lanes' numbers are adjacent pairs */
    BACKWARD,    /* the same, from the last lane to the first */
    PLANAR       /* the lanes' real parts are adjacent, and so are their imaginary parts */
} lane_layout;

/* Where each lane's first number lies. `row` says where its others do. */
typedef struct lanes {
    real *start[LANES];
    sb_fft_row row;
    lane_layout layout;
    int64_t ahead; /* in elements, from these lanes to those that will probably come next */
} lanes;

/* The hardware's prefetchers follow neither long strides nor many short rows. */
SB_INLINE void prefetch_ahead(const lanes *of, int lane, int64_t offset) {
    prefetch_far((uintptr_t)of->start[lane] + (uintptr_t)(offset + of->ahead) * sizeof(real));
}

SB_INLINE lane_layout layout_of(const sb_fft_row *row, int64_t lane_step) {
    if (row->imaginary == 1 && sb_abs(lane_step) == 2)
        return lane_step > 0 ? INTERLEAVED : BACKWARD;
    return lane_step == 1 ? PLANAR : SCATTERED;
}

#ifdef SB_FOR_SCALAR
SB_INLINE numbers load_pairs(const real *from, bool backward) {
    return (void)backward, splat(from);
}
SB_INLINE void store_pairs(real *to, numbers z, bool backward) {
    (void)backward;
    to[0] = z.re;
    to[1] = z.im;
}
#else
/* Lane i of the result is lane picks[i] of a and then b. The picks are constants. */
SB_INLINE vec shuffled(vec a, vec b, words picks) {
#ifdef __clang__
    vec result = a;
    SB_UNROLL
    for (int lane = 0; lane < LANES; lane++) {
        const real_bits pick = LANE(picks, lane);
        LANE(result, lane) = pick < LANES ? LANE(a, pick % LANES) : LANE(b, pick % LANES);
    }
    return result;
#else
    return __builtin_shuffle(a, b, picks);
#endif
}

SB_INLINE words lane_numbers(void) {
    static const real_bits counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    words made;
    memcpy(&made, counting, sizeof made);
    return made;
}

SB_INLINE numbers load_pairs(const real *from, bool backward) {
    const vec low = vec_load(from), high = vec_load(from + LANES);
    const words places = 2 * (backward ? LANES - 1 - lane_numbers() : lane_numbers());
    return (numbers){shuffled(low, high, places), shuffled(low, high, places + 1)};
}

SB_INLINE void store_pairs(real *to, numbers z, bool backward) {
    SB_UNROLL
    for (real_bits half = 0; half < 2; half++) {
        const words at = lane_numbers() + half * LANES,
                    lane = backward ? LANES - 1 - (at >> 1) : at >> 1;
        vec_store(to + half * LANES, shuffled(z.re, z.im, lane + (at & 1) * LANES));
    }
}
#endif

/* The numbers that lie `offset` elements on from the lanes' starts. Lanes from `count` on get 0. */
SB_INLINE numbers load_lanes(const lanes *from, int64_t offset, int64_t count) {
    const sb_fft_row *row = &from->row;
    const real *first = from->start[0] + offset;
    if (count >= LANES && from->layout == INTERLEAVED)
        return load_pairs(first, false);
    if (count >= LANES && from->layout == BACKWARD)
        return load_pairs(first - 2 * (LANES - 1), true);
    if (count >= LANES && from->layout == PLANAR)
        return (numbers){vec_load(first),
                         row->is_real ? vec_zero() : vec_load(first + row->imaginary)};
    real re[LANES] = {0}, im[LANES] = {0};
    for (int lane = 0; lane < sb_min(count, LANES); lane++) {
        re[lane] = from->start[lane][offset];
        im[lane] = from->start[lane][offset + row->imaginary];
    }
    return (numbers){vec_load(re), row->is_real ? vec_zero() : vec_load(im)};
}

SB_INLINE void store_lanes(const lanes *to, int64_t offset, int64_t count, numbers z) {
    const sb_fft_row *row = &to->row;
    real *first = to->start[0] + offset;
    if (count >= LANES && to->layout == INTERLEAVED) {
        store_pairs(first, z, false);
    } else if (count >= LANES && to->layout == BACKWARD) {
        store_pairs(first - 2 * (LANES - 1), z, true);
    } else if (count >= LANES && to->layout == PLANAR) {
        vec_store(first + row->imaginary, z.im); /* in a real row, the next store covers it */
        vec_store(first, z.re);
    } else {
        real re[LANES], im[LANES];
        vec_store(re, z.re);
        vec_store(im, z.im);
        for (int lane = 0; lane < sb_min(count, LANES); lane++) {
            to->start[lane][offset + row->imaginary] = im[lane];
            to->start[lane][offset] = re[lane];
        }
    }
}

/* Factors for the two parts, which scale numbers and may conjugate them. */
SB_INLINE numbers factors_of(real scale, bool conjugates) {
    return (numbers){vec_splat(scale), vec_splat(conjugates ? -scale : scale)};
}

/* The last step of a result. */
SB_INLINE numbers finished(numbers z, numbers factors) {
    return (numbers){vec_canonical(vec_fma(z.re, factors.re, vec_zero())),
                     vec_canonical(vec_fma(z.im, factors.im, vec_zero()))};
}

#endif
