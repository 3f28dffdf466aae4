/* uniform, normal and sample, as docs/numerics.md defines them. */
#include "gpu/trees.h"
#include "ops/random/gpu_arguments.h"

#ifndef SB_IN_I64
#include "ops/random/philox.h"
#include "simd/elementary/activations.h"
#include "simd/elementary/trigonometry.h"

SB_INLINE real unit_number(uint64_t seed, int64_t n, sb_drawing kind, int digits) {
    const uint64_t word = (uint64_t)n * (sizeof(real) / 4);
    const philox_block x = philox(seed, word / 4, kind);
    const uint64_t bits = word % 4 == 0   ? (uint64_t)x.a << 32 | x.b
                          : word % 4 == 2 ? (uint64_t)x.c << 32 | x.d
                                          : (uint64_t)(word % 4 == 1 ? x.b : x.d) << 32;
    return (real)(bits >> (64 - digits)) / (real)((uint64_t)1 << digits);
}

KERNEL(fill, fill_arguments) {
    FIXED fill_arguments *p = ARGUMENTS;
    const int64_t i = BLOCK * SB_GPU_THREADS + THREAD,
                  n = (int64_t)values.scalars[SB_FILL_OFFSET] + i;
    const uint64_t seed = (uint64_t)values.scalars[SB_FILL_SEED];
    const real first = SCALAR(SB_FILL_FIRST), second = SCALAR(SB_FILL_SECOND);
    if (i >= p->elements.count)
        return;
    real part;
    if (p->kind == SB_NORMAL) {
        const real u = unit_number(seed, n - n % 2, SB_NORMAL, FRACTION_BITS + 1);
        const real angle =
            unit_number(seed, n - n % 2 + 1, SB_NORMAL, FRACTION_BITS + 1) * K(6.283185307179586);
        part = sqrt(-2 * vec_log(1 - u)) * (n % 2 ? vec_sin(angle) : vec_cos(angle)) * second;
    } else {
        part = unit_number(seed, n, SB_UNIFORM, (int)p->digits) * (second - first);
    }
    store(BUFFER(0), (int)p->dtype, offsets_at(&p->elements, i).of[0], first + part);
}

/* ---- sample ----
 *
 * A block takes a row, and each thread a run of consecutive tokens, so that "the lowest index
 * first" is one scan. Token j of a thread is kept at [j * 256], so that a warp's accesses are
 * adjacent. Nothing is sorted: a cut is found bit by bit, from sums of integers. */

SB_INLINE uint64_t largest_word(LOCAL uint64_t *scratch, uint64_t own) {
    for (int distance = 1; distance < SB_GPU_THREADS; distance *= 2) {
        const uint64_t other = exchange_word(scratch, own, distance);
        own = other > own ? other : own;
    }
    return own;
}

/* Goes through the tokens from the highest order down, the lowest index first in a tie, until they
 * count or weigh `needed`, and takes the weight from the rest. With 0 bits, it does nothing. */
SB_INLINE void keep_highest(LOCAL uint64_t *scratch, GLOBAL const uint64_t *orders,
                            GLOBAL uint64_t *weights, int count, int bits, bool by_weight,
                            uint64_t needed) {
    uint64_t cut = 0, above = 0;
    for (int bit = bits - 1; bit >= 0; bit--) {
        uint64_t own = 0, reached;
        for (int j = 0; j < count; j++) {
            const uint64_t order = orders[j * SB_GPU_THREADS];
            own += order < (cut | (uint64_t)1 << bit) ? 0 : by_weight ? order : 1;
        }
        scan_threads(scratch, own, &reached);
        cut |= (uint64_t)(reached >= needed) << bit;
        above = reached >= needed ? above : reached;
    }
    const uint64_t each = by_weight ? cut : 1;
    uint64_t tied = 0, all_tied;
    for (int j = 0; j < count && bits; j++)
        tied += orders[j * SB_GPU_THREADS] == cut ? each : 0;
    uint64_t sum = above + scan_threads(scratch, tied, &all_tied);
    for (int j = 0; j < count && bits; j++) {
        const uint64_t order = orders[j * SB_GPU_THREADS];
        if (order < cut || (order == cut && sum >= needed))
            weights[j * SB_GPU_THREADS] = 0;
        sum += order == cut ? each : 0;
    }
}

SB_INLINE uint64_t sum_of(GLOBAL const uint64_t *weights, int count) {
    uint64_t sum = 0;
    for (int j = 0; j < count; j++)
        sum += weights[j * SB_GPU_THREADS];
    return sum;
}

KERNEL(sample, sample_arguments) {
    SHARED uint64_t scratch[SB_GPU_THREADS];
    FIXED sample_arguments *p = ARGUMENTS;
    const int64_t first = THREAD * p->each;
    const int count = (int)most(least(p->tokens - first, p->each), 0),
              dtype = (int)p->dtypes[SB_SAMPLE_LOGITS];
    GLOBAL uint64_t *orders =
        (GLOBAL uint64_t *)BUFFER(4) + 2 * BLOCK * p->each * SB_GPU_THREADS + THREAD;
    GLOBAL uint64_t *weights = orders + p->each * SB_GPU_THREADS;
    const real temperature = SCALAR(SB_SAMPLE_TEMPERATURE);
    const double top_k = values.scalars[SB_SAMPLE_TOP_K], top_p = values.scalars[SB_SAMPLE_TOP_P];

    EACH_ROUND(n, quotient(p->rows.count - BLOCK + p->blocks - 1, p->blocks)) {
        const int64_t row = BLOCK + n * p->blocks;
        const offsets at = offsets_at(&p->rows, row);
        GLOBAL const char *logits = BUFFER(1) + at.of[SB_SAMPLE_LOGITS] * size_of(dtype);
        uint64_t highest = 0, where = 0;
        for (int j = 0; j < count; j++) {
            const real x = load(logits, dtype, (first + j) * p->stride);
            const uint64_t order = orders[j * SB_GPU_THREADS] =
                is_nan(x) ? ~(uint64_t)0 : order_of(x);
            where = order > highest ? ~(uint64_t)(first + j) : where;
            highest = order > highest ? order : highest;
        }
        const bool is_highest = largest_word(scratch, highest) == highest;
        const int64_t best = (int64_t)~largest_word(scratch, is_highest ? where : 0);
        const real largest = load(logits, dtype, best * p->stride);
        const int drawn = temperature != 0 && fabs(largest) < HIGHEST ? count : 0;

        for (int j = 0; j < drawn; j++)
            weights[j * SB_GPU_THREADS] =
                (uint64_t)(vec_exp((load(logits, dtype, (first + j) * p->stride) - largest) /
                                   temperature) *
                           (real)SB_WEIGHT_SCALE);
        keep_highest(scratch, orders, weights, drawn,
                     top_k > 0 && top_k < p->tokens ? 8 * sizeof(real) : 0, false, (uint64_t)top_k);
        uint64_t total;
        scan_threads(scratch, sum_of(weights, drawn), &total);
        keep_highest(scratch, weights, weights, drawn, top_p < 1 ? 41 : 0, true,
                     most((int64_t)(top_p * (double)total), 1));

        const bool has_seeds = p->dtypes[SB_SAMPLE_SEEDS] >= 0;
        const philox_block random =
            philox(has_seeds ? load_integer(BUFFER(2), (int)p->dtypes[SB_SAMPLE_SEEDS],
                                            at.of[SB_SAMPLE_SEEDS])
                             : (int64_t)values.scalars[SB_SAMPLE_SEED],
                   has_seeds ? load_integer(BUFFER(3), (int)p->dtypes[SB_SAMPLE_COUNTERS],
                                            at.of[SB_SAMPLE_COUNTERS])
                             : row,
                   SB_SAMPLE);
        uint64_t sum = scan_threads(scratch, sum_of(weights, drawn), &total);
        const uint64_t point = mul_hi((uint64_t)random.a << 32 | random.b, total);
        int64_t token = THREAD == 0 && !drawn ? best : -1;
        for (int j = 0; j < drawn && sum <= point; j++)
            if ((sum += weights[j * SB_GPU_THREADS]) > point)
                token = first + j;
        if (token >= 0)
            store_bits(BUFFER(0), 8, at.of[SB_SAMPLE_OUT], (uint64_t)token);
    }
}

#endif
