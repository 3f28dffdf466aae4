/* Stored results are ratios to these loops. A change to their speed needs a new
 * BENCH_CALIBRATION_VERSION. */
#include "bench/measure/loops.h"
#include "simd/simd.h"

enum {
    PEAK_STEPS = 16384,
    /* One stream leaves bandwidth unused on CPUs whose prefetchers follow several. */
    READ_STREAMS = 4,
    READ_VECTORS = 2 /* from a stream at a time */
};

/* Makes the compiler take the values as used. */
SB_INLINE void keep(const vec *values, int count) {
    vec total = vec_zero();
    SB_UNROLL
    for (int i = 0; i < count; i++)
        total = vec_add(total, values[i]);
    volatile real sink = vec_first_lane(total);
    (void)sink;
}

/* A load that the compiler must make, with no arithmetic to slow it. */
SB_INLINE void vec_touch(const real *from) {
    typedef vec unaligned __attribute__((aligned(1)));
    (void)*(const volatile unaligned *)from;
}

#define PEAK_LOOP(name, multiply_add)                                                              \
    static void name(void) {                                                                       \
        static const volatile real unknown = 1;                                                    \
        const vec factor = vec_splat(unknown);                                                     \
        vec sums[2][ACCUMULATORS / 2];                                                             \
        SB_UNROLL                                                                                  \
        for (int i = 0; i < ACCUMULATORS / 2; i++) {                                               \
            sums[0][i] = vec_splat(unknown);                                                       \
            sums[1][i] = vec_splat(unknown);                                                       \
        }                                                                                          \
        for (int step = 0; step < PEAK_STEPS; step++) {                                            \
            SB_UNROLL                                                                              \
            for (int i = 0; i < ACCUMULATORS / 2; i++) {                                           \
                sums[0][i] = multiply_add(factor, factor, sums[0][i]);                             \
                sums[1][i] = multiply_add(factor, factor, sums[1][i]);                             \
            }                                                                                      \
        }                                                                                          \
        keep(sums[0], ACCUMULATORS / 2);                                                           \
        keep(sums[1], ACCUMULATORS / 2);                                                           \
    }

PEAK_LOOP(fma_peak, vec_accumulate)
#ifdef SB_HAS_PAIR_DOT
PEAK_LOOP(pair_dot_peak, vec_pair_dot)
#endif

static void read_bytes(const void *memory, size_t bytes) {
    enum { STEP = READ_VECTORS * LANES };
    const size_t length = bytes / REAL_BYTES / READ_STREAMS / STEP * STEP;
    const real *values = memory;
    for (size_t i = 0; i < length; i += STEP) {
        SB_UNROLL
        for (int part = 0; part < READ_STREAMS * READ_VECTORS; part++)
            vec_touch(values + length * (part / READ_VECTORS) + i + part % READ_VECTORS * LANES);
    }
    for (size_t i = length * READ_STREAMS * REAL_BYTES; i < bytes; i += SB_CACHE_LINE)
        (void)((const volatile char *)memory)[i];
}

SB_INLINE vec stream_value(bench_stream kernel, vec x, vec y) {
    if (kernel <= BENCH_SCALE)
        return kernel == BENCH_COPY ? x : vec_multiply(vec_splat(3), x);
    return vec_add(x, kernel == BENCH_ADD ? y : vec_multiply(vec_splat(3), y));
}

/* Past the cache, so that the bytes counted are all the bytes moved. */
SB_INLINE void stream_as(bench_stream kernel, real *to, const real *x, const real *y,
                         int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_stream(to + i, stream_value(kernel, vec_load(x + i), vec_load(y + i)));
    if (i < count)
        vec_store_up_to(to + i,
                        stream_value(kernel, vec_load_up_to(x + i, count - i),
                                     vec_load_up_to(y + i, count - i)),
                        count - i);
    stream_fence();
}

static void stream(bench_stream kernel, void *to, const void *x, const void *y, size_t bytes) {
    const int64_t count = (int64_t)(bytes / REAL_BYTES);
    switch (kernel) {
    case BENCH_COPY: stream_as(BENCH_COPY, to, x, x, count); break;
    case BENCH_SCALE: stream_as(BENCH_SCALE, to, x, x, count); break;
    case BENCH_ADD: stream_as(BENCH_ADD, to, x, y, count); break;
    case BENCH_TRIAD: stream_as(BENCH_TRIAD, to, x, y, count); break;
    }
}

const bench_loops SB_KERNEL(bench_loop_table) = {
    .fma = {fma_peak, 2.0 * PEAK_STEPS *ACCUMULATORS *LANES},
#ifdef SB_HAS_PAIR_DOT
    .pair_dot = {pair_dot_peak, 4.0 * PEAK_STEPS *ACCUMULATORS *LANES},
#endif
    .read = read_bytes,
    .stream = stream,
};
