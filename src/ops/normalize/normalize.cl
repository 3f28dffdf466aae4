/* softmax:  e = exp(x - max(x));  e * (1 / sum(e)),  or  (x - max(x)) - log(sum(e))
 * norm:     d = x - mean(x), or x;  (d * (1 / sqrt(mean(d * d) + eps))) * weight + bias
 *
 * A group of threads takes a row. One of up to 4096 elements stays in their registers, so it is
 * read once; a longer one is read again for each pass. */
#include "gpu/trees.h"
#include "ops/normalize/gpu_arguments.h"

#ifndef SB_IN_I64
#include "kernels/rows/rescaling.h"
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

/* The row that this thread's group takes. `end` is 0 past the last row. */
typedef struct own_row {
    offsets at;
    int64_t end, tiles;
    bool wide;
} own_row;

typedef struct moments {
    real mean, variance;
    sixteen last_tile;
} moments;

SB_INLINE sixteen read_row(call c, own_row row, int64_t tile, real padding) {
    FIXED row_arguments *p = c.p;
    const offsets at = row.at;
    const int group = (int)p->group;
    return read_tile(row.wide, ROW_RUN(1), tile * group * SB_GPU_HELD, group, row.end, padding);
}

SB_INLINE sixteen rescaled(sixteen x, rescaling by) {
    EACH_HELD(q, i) x.of[q].at[i] = (x.of[q].at[i] - by.origin) * by.scale;
    return x;
}

SB_INLINE moments moments_of(call c, LOCAL real *scratch, own_row row, rescaling by) {
    const int group = (int)c.p->group, first_pass = c.p->centres ? 0 : 1;
    real stack[TREE_LEVELS];
    moments found;
    found.mean = 0;
    ROLLED
    for (int pass = first_pass; pass < 2; pass++) {
        real total = 0;
        EACH_ROUND(tile, row.tiles) {
            if (row.tiles > 1 || pass == first_pass)
                found.last_tile = rescaled(read_row(c, row, tile, 0), by);
            sixteen terms;
            EACH_HELD(q, i) terms.of[q].at[i] = found.last_tile.of[q].at[i] - found.mean;
            if (pass)
                EACH_HELD(q, i) terms.of[q].at[i] *= terms.of[q].at[i];
            terms = zero_from(terms, tile * group * SB_GPU_HELD, group, row.end);
            total = carry(GPU_SUM, stack, tile, tile + 1 == row.tiles,
                          join_tile(GPU_SUM, scratch, terms.of, group));
        }
        found.variance = (total + 0) / (real)c.p->along.count;
        found.mean = pass ? found.mean : found.variance;
    }
    return found;
}

/* Unless it `is_wanted`, by the whole block, this reads nothing and its result means nothing. */
SB_INLINE rescaling rescaling_of(call c, LOCAL real *scratch, own_row row, bool is_wanted) {
    real lowest = 0, highest = 0;
    EACH_ROUND(side, 2) {
        const int kind = side ? GPU_MAX : GPU_MIN;
        real extreme = neutral(kind);
        ROLLED
        for (int64_t tile = 0; is_wanted && tile < row.tiles; tile++) {
            const sixteen x = read_row(c, row, tile, neutral(kind));
            EACH_OF_FOUR(q) extreme = join(kind, extreme, join_quad(kind, x.of[q]));
        }
        extreme = join_threads(kind, scratch, extreme, 1, (int)c.p->group);
        lowest = side ? lowest : extreme;
        highest = extreme;
    }
    return rescaling_for(lowest, highest, c.eps, c.p->centres);
}

SB_INLINE void write_standardized(call c, own_row row, moments found, rescaling by) {
    FIXED row_arguments *p = c.p;
    const offsets at = row.at;
    const int group = (int)p->group, length = group * SB_GPU_HELD;
    const real factor = 1 / sqrt(found.variance + rescaled_eps(by, c.eps));
    EACH_ROUND(tile, row.tiles) {
        sixteen x = row.tiles > 1 ? rescaled(read_row(c, row, tile, 0), by) : found.last_tile;
        EACH_HELD(q, i) x.of[q].at[i] = (x.of[q].at[i] - found.mean) * factor;
        if (p->dtypes[ROW_WEIGHT] >= 0) {
            const sixteen weight =
                read_tile(row.wide, ROW_RUN(2), tile * length, group, row.end, 0);
            EACH_HELD(q, i) x.of[q].at[i] *= weight.of[q].at[i];
        }
        if (p->dtypes[ROW_BIAS] >= 0) {
            const sixteen bias = read_tile(row.wide, ROW_RUN(3), tile * length, group, row.end, 0);
            EACH_HELD(q, i) x.of[q].at[i] += bias.of[q].at[i];
        }
        write_tile(row.wide, ROW_RUN(0), tile * length, group, row.end, x);
    }
}

SB_INLINE bool row_needs_rescaling(call c, own_row row, moments found) {
    return row.end && needs_rescaling(found.mean, found.variance, c.eps);
}

SB_INLINE void standardize_rows(call c, LOCAL real *scratch, bool wide, int64_t tiles) {
    const int64_t number = own_group(c.block, (int)c.p->group);
    const own_row row = {offsets_at(&c.p->rows, number),
                         number < c.p->rows.count ? c.p->along.count : 0, tiles, wide};
    rescaling by = no_rescaling();
    moments found;

    /* On CUDA, ordinary rows have a path of their own, which needs fewer registers. OpenCL has
     * none, since each barrier in a branch multiplies the time that PoCL takes to build. */
    if (WARP > 1) {
        found = moments_of(c, scratch, row, by);
        if (!any_thread(scratch, row_needs_rescaling(c, row, found))) {
            write_standardized(c, row, found, by);
            return;
        }
    }

    /* Barriers are for the whole block, so all its rows go round again if one needs rescaling. */
    bool goes_again = false;
    ROLLED
    do {
        found = moments_of(c, scratch, row, by);
        const bool is_needed = !goes_again && row_needs_rescaling(c, row, found);
        goes_again = any_thread(scratch, is_needed);
        const rescaling proposed = rescaling_of(c, scratch, row, goes_again);
        by.origin = is_needed ? proposed.origin : by.origin;
        by.scale = is_needed ? proposed.scale : by.scale;
    } while (goes_again);
    write_standardized(c, row, found, by);
}

#define ROW_KERNEL(blocks_at_once, name, rows, wide, tiles)                                        \
    KERNEL_FOR(blocks_at_once, name, row_arguments) {                                              \
        SHARED real scratch[TILE_SCRATCH];                                                         \
        const call c = {                                                                           \
            ARGUMENTS, {BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3)}, BLOCK, SCALAR(0)};            \
        rows(c, scratch, wide, tiles);                                                             \
    }

/* The norms hold more in registers, and would spill at the occupancy of the wide softmax. */
ROW_KERNEL(2, softmax, softmax_rows, false, c.p->tiles)
ROW_KERNEL(2, standardize, standardize_rows, false, c.p->tiles)
#ifdef SB_IN_F32
ROW_KERNEL(4, wide_softmax, softmax_rows, true, 1)
ROW_KERNEL(3, wide_standardize, standardize_rows, true, 1)
ROW_KERNEL(4, wide_long_softmax, softmax_rows, true, c.p->tiles)
ROW_KERNEL(2, wide_long_standardize, standardize_rows, true, c.p->tiles)
#endif

#endif
