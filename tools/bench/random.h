/* The harness's seeded numbers. Stored digests rest on them, so they never change. */
#ifndef SB_BENCH_RANDOM_H
#define SB_BENCH_RANDOM_H

#include <stdint.h>

/* The finaliser of SplitMix64 (Steele, Lea and Flood). */
static inline uint64_t bench_mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline uint64_t bench_random(uint64_t stream, uint64_t index) {
    return bench_mix(bench_mix(stream + 1) + (index + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

#endif
