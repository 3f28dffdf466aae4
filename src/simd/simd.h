/* One kernel source for every instruction set and working type.
 *
 * The build compiles each file named *kernel.c once per pair, defining SB_TARGET (avx2_f32, say),
 * one of SB_FOR_SCALAR, _AVX2, _AVX512 and _NEON, and one of SB_IN_F32, _F64 and _I64.
 * The header of that set supplies:
 *
 * - vec, LANES, ACCUMULATORS: a vector of `real`, its length, and the registers a tile may hold.
 * - vec_splat, _load, _store: no alignment is needed. _load_first and _store_first touch n lanes.
 *   With SB_HAS_MASKED_LOADS they are cheap, and n may be LANES.
 * - vec_stream: an aligned store past the cache. stream_word stores four bytes so, and
 *   stream_fence orders both.
 * - vec_add, _subtract, _multiply, _divide, _fma, _sqrt, _floor, _ceil, _negate, _abs.
 * - vec_accumulate: vec_fma for a tile, in program order and in the register of the sum, since a
 *   compiler that may choose runs out of registers.
 * - vec_maximum, _minimum: any NaN wins, and -0 is below +0.
 * - vec_at_least, _at_most: cheaper. A NaN in x stays; equal values or a NaN limit give either.
 * - lane_mask, from is_equal, is_less and is_less_equal, for vec_select and any_lane.
 * - vec_canonical: turns every NaN into the one quiet, positive NaN.
 * - vec_evens, _odds: see vec_transpose. vec_every_other: the even lanes of a, then those of b.
 * - In f32: vec_load_bf16, _load_f16, _store_f16, _round_bf16, _store_high_halves, _high_halves,
 *   _low_halves; on AVX-512 also _pair_dot, and what makes its pairs.
 *
 * On floats, C's own + - * / work too, lane by lane. */
#ifndef SB_SIMD_SIMD_H
#define SB_SIMD_SIMD_H

#include "core/dtype.h"
#include "simd/half.h"

#include <math.h>

#if defined(SB_IN_F32)
typedef float real;
#define REAL_DTYPE SB_F32
#elif defined(SB_IN_F64)
typedef double real;
#define REAL_DTYPE SB_F64
#else
typedef int64_t real;
#define REAL_DTYPE SB_I64
#endif

#ifdef SB_IN_F32
#define WORKS_IN_F32 true
#else
#define WORKS_IN_F32 false
#endif

#if defined(SB_FOR_AVX512)
#include "simd/avx512.h"
#elif defined(SB_FOR_AVX2)
#include "simd/avx2.h"
#elif defined(SB_FOR_NEON)
#include "simd/neon.h"
#else
#include "simd/scalar.h"
#endif

/* The lanes' bit patterns, for C's integer operators. */
#ifdef SB_IN_F32
typedef uint32_t real_bits;
#else
typedef uint64_t real_bits;
#endif
#ifdef SB_FOR_SCALAR
typedef real_bits words;
#else
typedef real_bits words __attribute__((vector_size(sizeof(vec))));
#define LANE(x, lane) ((x)[lane])
#endif

typedef union lanes_or_bits {
    vec lanes;
    words bits;
} lanes_or_bits;

SB_INLINE words bits_of(vec x) { return (lanes_or_bits){.lanes = x}.bits; }
SB_INLINE vec from_bits(words bits) { return (lanes_or_bits){.bits = bits}.lanes; }

/* The name of this build of a symbol; core/kernel_table.h collects them. */
#define SB_KERNEL(name) SB_PASTE(name##_, SB_TARGET)

/* For loops of constant length whose arrays must become registers. */
#ifdef __clang__
/* Below -O2, it may give up on one of them, which costs only speed. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define SB_UNROLL _Pragma("clang loop unroll(full)")
#else
#define SB_UNROLL _Pragma("GCC unroll 32")
#endif
#define SB_UNROLL_BY_4 _Pragma("GCC unroll 4")

enum {
    REAL_BYTES = sizeof(real),
    LANE_LEVELS = LANES == 16  ? 4
                  : LANES == 8 ? 3
                               : LANES / 2,
    LINE = SB_CACHE_LINE / REAL_BYTES /* the width of a packed panel too */
};

/* Takes a number, since the address may lie past the end of its tensor. */
SB_INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

/* The same, into the second-level cache. */
SB_INLINE void prefetch_far(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

SB_INLINE bool real_is_nan(real x) {
#ifdef SB_IN_I64
    return (void)x, false;
#else
    return x != x;
#endif
}

SB_INLINE vec vec_zero(void) { return vec_splat(0); }

/* For any n >= 1; lanes from n up read as zero and are not written. */
SB_INLINE vec vec_load_up_to(const real *from, int64_t n) {
    return n >= LANES ? vec_load(from) : vec_load_first(from, (int)n);
}

SB_INLINE void vec_store_up_to(real *to, vec x, int64_t n) {
    if (n >= LANES)
        vec_store(to, x);
    else
        vec_store_first(to, x, (int)n);
}

/* vec_evens(level, a, b) and vec_odds(level, a, b) part the neighbours of a and b. Over levels 0
 * to LANE_LEVELS - 1 they act as plain de-interleaving does, but in between, a set may keep the
 * lanes in whatever order is cheapest. Keeping both halves transposes; adding them is the tree. */
SB_INLINE void vec_transpose(vec rows[LANES]) {
    SB_UNROLL
    for (int level = 0; level < LANE_LEVELS; level++) {
        vec parted[LANES];
        SB_UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            parted[i] = vec_evens(level, rows[2 * i], rows[2 * i + 1]);
            parted[i + LANES / 2] = vec_odds(level, rows[2 * i], rows[2 * i + 1]);
        }
        SB_UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = parted[i];
    }
}

#ifndef SB_HAS_LOAD_SLICE
/* slice[i] holds element first + i of each row. A set may define its own, with a smaller SLICE. */
enum { SLICE = LANES };
SB_INLINE void vec_load_slice(vec slice[SLICE], const char *const rows[LANES], int64_t first) {
    SB_UNROLL
    for (int i = 0; i < LANES; i++)
        slice[i] = vec_load((const real *)rows[i] + first);
    vec_transpose(slice);
}
#endif

SB_INLINE real vec_first_lane(vec x) {
    real lanes[LANES];
    vec_store(lanes, x);
    return lanes[0];
}

#endif
