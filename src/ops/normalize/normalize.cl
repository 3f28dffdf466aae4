/* softmax:  e = exp(x - max(x));  e * (1 / sum(e)),  or  (x - max(x)) - log(sum(e))
 * norm:     d = x - mean(x), or x;  (d * (1 / sqrt(mean(d * d) + eps))) * weight + bias
 *
 * A group of threads takes a row. One of up to 4096 elements stays in their registers, so it is
 * read once; a longer one is read again for each pass. */
#include "gpu/trees.h"
#include "ops/normalize/gpu_arguments.h"

#ifndef SB_IN_I64
#include "simd/elementary/activations.h"

#define ROW_RUN(n) make_run(BUFFER(n), p->dtypes[n], n, at.of[n], &p->along)

SB_INLINE int64_t own_row(FIXED row_arguments *p, int64_t block) {
    return block * (SB_GPU_THREADS / (int)p->group) + THREAD / (int)p->group;
}

/* How much of a tile lies before `end`, counted from this thread's first quad. */
SB_INLINE int reach(int64_t start, int group, int64_t end) {
    return (int)least(most(end - start - place_in_tile(group, 0), 0), group * SB_GPU_HELD);
}

KERNEL_FOR(3, softmax, row_arguments) {
    SHARED real scratch[TILE_SCRATCH];
    FIXED row_arguments *p = ARGUMENTS;
    const int group = (int)p->group, length = group * SB_GPU_HELD;
    const int64_t row = own_row(p, BLOCK), end = row < p->rows.count ? p->along.count : 0;
    const int64_t seen = p->queries ? least(end, row % p->queries + 1 + end - p->queries) : end;
    const offsets at = offsets_at(&p->rows, row);
    real stack[TREE_LEVELS], largest = LOWEST, total = 0;
    sixteen x;

    EACH_ROUND(tile, p->tiles) {
        x = read_tile(ROW_RUN(1), tile * length, group, seen, LOWEST);
        EACH_OF_FOUR(q) largest = maximum(largest, join_quad(GPU_MAX, x.of[q]));
    }
    largest = join_threads(GPU_MAX, scratch, largest, 1, group);

    EACH_ROUND(tile, p->tiles) {
        if (p->tiles > 1)
            x = read_tile(ROW_RUN(1), tile * length, group, seen, LOWEST);
        sixteen e;
        EACH_HELD(q, i)
        e.of[q].at[i] = vec_exp_not_positive(x.of[q].at[i] - largest); /* 0 for padding */
        if (!p->logarithm)
            x = e;
        total = carry(GPU_SUM, stack, tile, tile + 1 == p->tiles,
                      join_tile(GPU_SUM, scratch, e.of, group));
    }

    const real factor = p->logarithm ? vec_log(total) : 1 / total;
    EACH_ROUND(tile, p->tiles) {
        if (p->tiles > 1)
            x = read_tile(ROW_RUN(1), tile * length, group, seen, LOWEST);
        if (p->tiles > 1 && !p->logarithm)
            EACH_HELD(q, i) x.of[q].at[i] = vec_exp_not_positive(x.of[q].at[i] - largest);
        const int count = reach(tile * length, group, seen);
        EACH_HELD(q, i)
        x.of[q].at[i] = p->logarithm                ? (x.of[q].at[i] - largest) - factor
                        : 4 * group * q + i < count ? x.of[q].at[i] * factor
                                                    : 0;
        write_tile(ROW_RUN(0), tile * length, group, end, x);
    }
}

KERNEL(standardize, row_arguments) {
    SHARED real scratch[TILE_SCRATCH];
    FIXED row_arguments *p = ARGUMENTS;
    const int group = (int)p->group, length = group * SB_GPU_HELD, first_pass = p->centres ? 0 : 1;
    const int64_t row = own_row(p, BLOCK), end = row < p->rows.count ? p->along.count : 0;
    const offsets at = offsets_at(&p->rows, row);
    real stack[TREE_LEVELS], mean = 0, variance = 0;
    sixteen x;

    ROLLED
    for (int pass = first_pass; pass < 2; pass++) {
        real total = 0;
        EACH_ROUND(tile, p->tiles) {
            if (p->tiles > 1 || pass == first_pass)
                x = read_tile(ROW_RUN(1), tile * length, group, end, 0);
            const int count = reach(tile * length, group, end);
            sixteen terms;
            EACH_HELD(q, i) {
                const real d = 4 * group * q + i < count ? x.of[q].at[i] - mean : 0;
                terms.of[q].at[i] = pass ? d * d : d;
            }
            total = carry(GPU_SUM, stack, tile, tile + 1 == p->tiles,
                          join_tile(GPU_SUM, scratch, terms.of, group));
        }
        variance = (total + 0) / (real)p->along.count;
        mean = pass ? mean : variance;
    }

    const real factor = 1 / sqrt(variance + SCALAR(0));
    EACH_ROUND(tile, p->tiles) {
        if (p->tiles > 1)
            x = read_tile(ROW_RUN(1), tile * length, group, end, 0);
        EACH_HELD(q, i) x.of[q].at[i] = (x.of[q].at[i] - mean) * factor;
        if (p->dtypes[ROW_WEIGHT] >= 0) {
            const sixteen weight = read_tile(ROW_RUN(2), tile * length, group, end, 0);
            EACH_HELD(q, i) x.of[q].at[i] *= weight.of[q].at[i];
        }
        if (p->dtypes[ROW_BIAS] >= 0) {
            const sixteen bias = read_tile(ROW_RUN(3), tile * length, group, end, 0);
            EACH_HELD(q, i) x.of[q].at[i] += bias.of[q].at[i];
        }
        write_tile(ROW_RUN(0), tile * length, group, end, x);
    }
}

#endif
