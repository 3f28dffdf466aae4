/* softmax:  e = exp(x - max(x));  e * (1 / sum(e)),  or  (x - max(x)) - log(sum(e))
 * norm:     d = x - mean(x), or x;  (d * (1 / sqrt(mean(d * d) + eps))) * weight + bias
 *
 * A group of threads takes a row. One of up to 4096 elements stays in their registers, so it is
 * read once; a longer one is read again for each pass. */
#include "gpu/trees.h"
#include "ops/normalize/gpu_arguments.h"

#ifndef SB_IN_I64
#include "simd/elementary/activations.h"

typedef struct call {
    FIXED row_arguments *p;
    GLOBAL char *data[4];
    int64_t block;
    real eps;
} call;

#define ROW_RUN(n) make_run(c.data[n], p->dtypes[n], n, at.of[n], &p->along)

SB_INLINE sixteen zero_from(sixteen x, int64_t start, int group, int64_t end) {
    const int count = reach(start + place_in_tile(group, 0), 4 * group, end);
    if (count < 12 * group + 4)
        EACH_HELD(q, i) x.of[q].at[i] = 4 * group * q + i < count ? x.of[q].at[i] : 0;
    return x;
}

SB_INLINE void softmax_rows(call c, LOCAL real *scratch, bool wide, int64_t tiles) {
    FIXED row_arguments *p = c.p;
    const int group = (int)p->group, length = group * SB_GPU_HELD;
    const int64_t row = own_group(c.block, group), end = row < p->rows.count ? p->along.count : 0;
    const int64_t seen =
        !wide && p->queries ? least(end, row % p->queries + 1 + end - p->queries) : end;
    const offsets at = offsets_at(&p->rows, row);
    real stack[TREE_LEVELS], largest = LOWEST, total = 0;
    sixteen x;

    EACH_ROUND(tile, tiles) {
        x = read_tile(wide, ROW_RUN(1), tile * length, group, seen, LOWEST);
        EACH_OF_FOUR(q) largest = maximum(largest, join_quad(GPU_MAX, x.of[q]));
    }
    largest = join_threads(GPU_MAX, scratch, largest, 1, group);

    EACH_ROUND(tile, tiles) {
        if (tiles > 1)
            x = read_tile(wide, ROW_RUN(1), tile * length, group, seen, LOWEST);
        sixteen e;
        EACH_HELD(q, i)
        e.of[q].at[i] = vec_exp_not_positive(x.of[q].at[i] - largest); /* 0 for padding */
        if (!p->logarithm)
            x = e;
        total = carry(GPU_SUM, stack, tile, tile + 1 == tiles,
                      join_tile(GPU_SUM, scratch, e.of, group));
    }

    const real factor = p->logarithm ? vec_log(total) : 1 / total;
    EACH_ROUND(tile, tiles) {
        if (tiles > 1)
            x = read_tile(wide, ROW_RUN(1), tile * length, group, seen, LOWEST);
        if (tiles > 1 && !p->logarithm)
            EACH_HELD(q, i) x.of[q].at[i] = vec_exp_not_positive(x.of[q].at[i] - largest);
        if (p->logarithm) {
            EACH_HELD(q, i) x.of[q].at[i] = (x.of[q].at[i] - largest) - factor;
        } else {
            EACH_HELD(q, i) x.of[q].at[i] *= factor;
            x = zero_from(x, tile * length, group, seen);
        }
        write_tile(wide, ROW_RUN(0), tile * length, group, end, x);
    }
}

SB_INLINE void standardize_rows(call c, LOCAL real *scratch, bool wide, int64_t tiles) {
    FIXED row_arguments *p = c.p;
    const int group = (int)p->group, length = group * SB_GPU_HELD, first_pass = p->centres ? 0 : 1;
    const int64_t row = own_group(c.block, group), end = row < p->rows.count ? p->along.count : 0;
    const offsets at = offsets_at(&p->rows, row);
    real stack[TREE_LEVELS], mean = 0, variance = 0;
    sixteen x;

    ROLLED
    for (int pass = first_pass; pass < 2; pass++) {
        real total = 0;
        EACH_ROUND(tile, tiles) {
            if (tiles > 1 || pass == first_pass)
                x = read_tile(wide, ROW_RUN(1), tile * length, group, end, 0);
            sixteen terms;
            EACH_HELD(q, i) terms.of[q].at[i] = x.of[q].at[i] - mean;
            if (pass)
                EACH_HELD(q, i) terms.of[q].at[i] *= terms.of[q].at[i];
            terms = zero_from(terms, tile * length, group, end);
            total = carry(GPU_SUM, stack, tile, tile + 1 == tiles,
                          join_tile(GPU_SUM, scratch, terms.of, group));
        }
        variance = (total + 0) / (real)p->along.count;
        mean = pass ? mean : variance;
    }

    const real factor = 1 / sqrt(variance + c.eps);
    EACH_ROUND(tile, tiles) {
        if (tiles > 1)
            x = read_tile(wide, ROW_RUN(1), tile * length, group, end, 0);
        EACH_HELD(q, i) x.of[q].at[i] = (x.of[q].at[i] - mean) * factor;
        if (p->dtypes[ROW_WEIGHT] >= 0) {
            const sixteen weight = read_tile(wide, ROW_RUN(2), tile * length, group, end, 0);
            EACH_HELD(q, i) x.of[q].at[i] *= weight.of[q].at[i];
        }
        if (p->dtypes[ROW_BIAS] >= 0) {
            const sixteen bias = read_tile(wide, ROW_RUN(3), tile * length, group, end, 0);
            EACH_HELD(q, i) x.of[q].at[i] += bias.of[q].at[i];
        }
        write_tile(wide, ROW_RUN(0), tile * length, group, end, x);
    }
}

#define ROW_KERNEL(blocks_at_once, name, rows, wide, tiles)                                        \
    KERNEL_FOR(blocks_at_once, name, row_arguments) {                                              \
        SHARED real scratch[TILE_SCRATCH];                                                         \
        const call c = {                                                                           \
            ARGUMENTS, {BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3)}, BLOCK, SCALAR(0)};            \
        rows(c, scratch, wide, tiles);                                                             \
    }

ROW_KERNEL(3, softmax, softmax_rows, false, c.p->tiles)
ROW_KERNEL(3, standardize, standardize_rows, false, c.p->tiles)
#ifdef SB_IN_F32
ROW_KERNEL(4, wide_softmax, softmax_rows, true, 1)
ROW_KERNEL(4, wide_standardize, standardize_rows, true, 1)
ROW_KERNEL(4, wide_long_softmax, softmax_rows, true, c.p->tiles)
ROW_KERNEL(4, wide_long_standardize, standardize_rows, true, c.p->tiles)
#endif

#endif
