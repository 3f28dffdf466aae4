/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw), which compilers vectorise and GPUs run. */
#ifndef SB_OPS_RANDOM_PHILOX_H
#define SB_OPS_RANDOM_PHILOX_H

#include "ops/random/drawing.h"
#include "simd/elementary/basics.h"

typedef struct philox_block {
    uint32_t a, b, c, d;
} philox_block;

SB_INLINE philox_block philox(uint64_t seed, uint64_t counter, sb_drawing kind) {
    philox_block x = {(uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)kind, 0};
    SB_UNROLL
    for (uint32_t round = 0; round < 10; round++) {
        const uint64_t first = (uint64_t)x.a * 0xd2511f53, second = (uint64_t)x.c * 0xcd9e8d57;
        const philox_block next = {
            (uint32_t)(second >> 32) ^ x.b ^ ((uint32_t)seed + round * 0x9e3779b9),
            (uint32_t)second,
            (uint32_t)(first >> 32) ^ x.d ^ ((uint32_t)(seed >> 32) + round * 0xbb67ae85),
            (uint32_t)first};
        x = next;
    }
    return x;
}

#endif
