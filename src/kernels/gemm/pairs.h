/* bf16 values in pairs along the depth, as core/packed.h lays them out, for vdpbf16ps.
 * Each function that makes pairs returns their least exponent; see sb_least_exponent. */
#ifndef SB_KERNELS_GEMM_PAIRS_H
#define SB_KERNELS_GEMM_PAIRS_H

#include "kernels/gemm/task.h"

#ifdef SB_HAS_PAIR_DOT

/* A product of bf16 values is a multiple of 2^(ea + eb - 14). If that is at least 2^-126, no sum
 * of them is subnormal, and flushing changes nothing. The exponents are biased by 127. */
static inline bool pairs_are_exact(int least_a, int least_b) {
    return least_a > 0 && least_b > 0 && least_a + least_b >= 2 * 127 - 112;
}

SB_INLINE vec no_magnitudes(void) { return vec_splat(sb_bits_float(UINT32_MAX)); }

SB_INLINE int exponent_of_least(vec least) {
    uint16_t halves[2 * LANES], lowest = UINT16_MAX;
    vec_store((real *)halves, least);
    for (int i = 0; i < 2 * LANES; i++)
        lowest = halves[i] < lowest ? halves[i] : lowest;
    return (int)sb_min((lowest + 1) >> 8, 255);
}

SB_INLINE void store_pairs(real *to, vec pairs, vec *least) {
    *least = vec_least_magnitudes(*least, pairs);
    vec_store(to, pairs);
}

/* Rows that are adjacent along the depth, from `from` + places[row]. */
static inline int pair_rows(real *to, int64_t pitch, const uint16_t *from, const sb_place *places,
                            int64_t rows, int64_t depth) {
    vec least = no_magnitudes();
    for (int64_t row = 0; row < rows; row++, to += pitch) {
        const uint16_t *values = from + places[row].offset,
                       *later = from + places[sb_min(row + 2, rows - 1)].offset;
        for (int64_t k = 0; k < depth; k += 2 * LANES) {
            prefetch((uintptr_t)(later + k));
            store_pairs(to + k / 2, vec_load_pairs(values + k, depth - k), &least);
        }
    }
    return exponent_of_least(least);
}

/* The same from rows that were widened. */
static inline int pair_wide_rows(real *to, int64_t pitch, const real *from, int64_t from_pitch,
                                 int64_t rows, int64_t depth) {
    vec least = no_magnitudes();
    for (int64_t row = 0; row < rows; row++, to += pitch, from += from_pitch) {
        for (int64_t k = 0; k < depth; k += 2 * LANES) {
            uint16_t halves[2 * LANES];
            for (int i = 0; i < 2 * LANES && k + i < depth; i += LANES)
                vec_store_high_halves(halves + i, vec_load_up_to(from + k + i, depth - k - i));
            store_pairs(to + k / 2, vec_load_pairs(halves, depth - k), &least);
        }
    }
    return exponent_of_least(least);
}

/* Panels from columns that are adjacent along the depth. A last panel repeats the last column. */
static inline int pair_columns(real *to, int64_t panel_pitch, const uint16_t *from,
                               const sb_place *places, int64_t columns, int64_t depth) {
    vec least = no_magnitudes(), square[LANES];
    for (int64_t column = 0; column < columns; column += LANES, to += panel_pitch) {
        const uint16_t *lanes[LANES];
        for (int j = 0; j < LANES; j++)
            lanes[j] = from + places[sb_min(column + j, columns - 1)].offset;
        const uintptr_t next = (uintptr_t)(places[sb_min(column + LANES, columns - 1)].offset -
                                           places[column].offset) *
                               2;
        int64_t k = 0;
        for (; k + 2 * LANES <= depth; k += 2 * LANES) {
            SB_UNROLL
            for (int j = 0; j < LANES; j++) {
                square[j] = vec_load_pairs(lanes[j] + k, 2 * LANES);
                prefetch_far((uintptr_t)(lanes[j] + k) + next);
            }
            vec_transpose(square);
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                store_pairs(to + (k / 2 + i) * LINE, square[i], &least);
        }
        if (k == depth)
            continue;
        for (int j = 0; j < LANES; j++)
            square[j] = vec_load_pairs(lanes[j] + k, depth - k);
        vec_transpose(square);
        for (int i = 0; k + 2 * i < depth; i++)
            store_pairs(to + (k / 2 + i) * LINE, square[i], &least);
    }
    return exponent_of_least(least);
}

/* Panels from adjacent columns, whose values for each k start at `from` + steps[k]. */
static inline int pair_steps(real *to, int64_t panel_pitch, const uint16_t *from,
                             const sb_place *steps, int64_t columns, int64_t depth) {
    enum { STREAMS = 8 };
    vec least = no_magnitudes();
    for (int64_t first = 0; first < depth; first += STREAMS) {
        const uint16_t *rows[STREAMS];
        for (int k = 0; k < STREAMS; k++)
            rows[k] = from + steps[sb_min(first + k, depth - 1)].offset;
        for (int64_t column = 0; column < columns; column += LANES) {
            const int64_t count = columns - column;
            real *panel = to + column / LINE * panel_pitch;
            if (count >= LANES && first + STREAMS <= depth) {
                SB_UNROLL
                for (int k = 0; k < STREAMS; k += 2)
                    store_pairs(panel + (first + k) / 2 * LINE,
                                vec_make_pairs(vec_load_bf16(rows[k] + column),
                                               vec_load_bf16(rows[k + 1] + column)),
                                &least);
                continue;
            }
            for (int k = 0; k < STREAMS && first + k < depth; k += 2) {
                const vec high = vec_load_as(rows[k] + column, SB_BF16, count);
                const vec low = first + k + 1 < depth
                                    ? vec_load_as(rows[k + 1] + column, SB_BF16, count)
                                    : vec_zero();
                store_pairs(panel + (first + k) / 2 * LINE, vec_make_pairs(high, low), &least);
            }
        }
    }
    return exponent_of_least(least);
}

/* Panels from panels that were widened. */
static inline int pair_wide_panels(real *to, int64_t panel_pitch, const real *from,
                                   int64_t from_pitch, int64_t columns, int64_t depth) {
    vec least = no_magnitudes();
    for (int64_t column = 0; column < columns; column += LINE) {
        for (int64_t k = 0; k < depth; k += 2) {
            const vec low = k + 1 < depth ? vec_load(from + (k + 1) * LINE) : vec_zero();
            store_pairs(to + k / 2 * LINE, vec_make_pairs(vec_load(from + k * LINE), low), &least);
        }
        to += panel_pitch;
        from += from_pitch;
    }
    return exponent_of_least(least);
}

#endif
#endif
