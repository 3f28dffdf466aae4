/* Each pair (a, b) becomes (a cos - b sin, b cos + a sin). */
#include "gpu/places.h"
#include "ops/rope/gpu_arguments.h"

#ifndef SB_IN_I64
#include "simd/elementary/activations.h"
#include "simd/elementary/trigonometry.h"

#ifdef SB_IN_F32
KERNEL(frequencies, rope_arguments) {
    const int64_t pair = BLOCK * SB_GPU_THREADS + THREAD, pairs = ARGUMENTS->pairs;
    if (pair < pairs)
        ((GLOBAL float *)BUFFER(0))[pair] =
            1 / vec_pow(SCALAR(0), (float)(2 * pair) / (float)(2 * pairs));
}
#endif

KERNEL_FOR(4, rotation, rope_arguments) {
    FIXED rope_arguments *p = ARGUMENTS;
    const int64_t number = BLOCK * SB_GPU_THREADS + THREAD, slot = quotient(number, p->lanes);
    const int64_t lane = number - slot * p->lanes, row = quotient(slot, p->batches);
    if (row >= p->distinct.count)
        return;
    const offsets at = offsets_at(&p->distinct, row);
    const bool rotates = lane < p->pairs;
    const int64_t first = !rotates ? lane + p->pairs : p->interleaved ? 2 * lane : lane;
    const int64_t second = !rotates ? first : first + (p->interleaved ? 1 : p->pairs);
    real cosine = 0, sine = 0;
    if (rotates && p->by_tables) {
        cosine = load(BUFFER(2), (int)p->dtypes[2], at.of[2] + lane * p->strides[2]);
        sine = load(BUFFER(3), (int)p->dtypes[3], at.of[3] + lane * p->strides[3]);
    } else if (rotates) {
        const float angle = (float)load_integer(BUFFER(2), (int)p->dtypes[2], at.of[2]) *
                            ((GLOBAL const float *)BUFFER(3))[lane * p->strides[3]];
        cosine = vec_cos(angle);
        sine = vec_sin(angle);
    }
    const int64_t start = (slot - row * p->batches) * ROPE_BATCH;
    const int count = (int)least(p->sharing.count - start, ROPE_BATCH);
    real a[ROPE_BATCH], b[ROPE_BATCH];
    SB_UNROLL
    for (int i = 0; i < ROPE_BATCH; i++) {
        const int64_t from = at.of[1] + offsets_at(&p->sharing, start + i).of[1];
        a[i] = i < count ? load(BUFFER(1), (int)p->dtypes[1], from + first * p->strides[1]) : 0;
        b[i] = i < count ? load(BUFFER(1), (int)p->dtypes[1], from + second * p->strides[1]) : 0;
    }
    SB_UNROLL
    for (int i = 0; i < ROPE_BATCH; i++) {
        const int64_t to = at.of[0] + offsets_at(&p->sharing, start + i).of[0];
        if (i < count)
            store(BUFFER(0), (int)p->dtypes[0], to + first * p->strides[0],
                  rotates ? a[i] * cosine - b[i] * sine : a[i]);
        if (i < count && rotates)
            store(BUFFER(0), (int)p->dtypes[0], to + second * p->strides[0],
                  b[i] * cosine + a[i] * sine);
    }
}

#endif
