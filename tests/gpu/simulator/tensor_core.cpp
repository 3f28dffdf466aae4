/* The step of docs/numerics.md on eight sums at once, and conversions to and from 16 bits. */
#include "tensor_core.h"

#include "instructions.h"
#include "simd/half.h"

#include <cstring>

namespace sim {

namespace {

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Halves = uint16_t __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(64)));
using Longs = int64_t __attribute__((vector_size(64)));

enum { EXPONENT_OF_ZERO = -1000, CANONICAL_NAN = 0x7fffffff };

/* Each number is significand * 2^exponent, with the exponent of its encoding. One that is not
 * finite is its own significand. */
struct Split {
    Floats significand;
    Ints exponent;
};

inline Ints larger(Ints a, Ints b) { return a > b ? a : b; }

/* It is 0 below the normal range, where a term would be cut to 0 anyway. */
inline Floats power_of_two(Ints exponent) { return (Floats)(larger(exponent + 127, Ints{}) << 23); }

inline Split split(Ints bits, int exponent_bits, int fraction_bits) {
    const int highest = (1 << exponent_bits) - 1;
    const Ints field = bits >> fraction_bits & highest,
               fraction = bits & ((1 << fraction_bits) - 1);
    const Ints whole = field == 0 ? fraction : fraction | 1 << fraction_bits;
    const Ints finite =
        (Ints)(__builtin_convertvector(whole, Floats) * (1.0F / float(1 << fraction_bits)));
    const Ints is_negative = (bits >> (exponent_bits + fraction_bits) & 1) != 0;
    const Ints size = field == highest ? fraction | 0x7f800000 : finite;
    return {(Floats)(size | (is_negative & INT32_MIN)),
            whole == 0 ? Ints{} + (int)EXPONENT_OF_ZERO : larger(field, Ints{} + 1) - highest / 2};
}

inline Split split_factors(bool is_f16, const uint16_t *eight) {
    Halves halves;
    memcpy(&halves, eight, sizeof halves);
    const Ints bits = __builtin_convertvector(halves, Ints);
    return is_f16 ? split(bits, 5, 10) : split(bits, 8, 7);
}

/* units * 2^exponent, toward zero. From 2^128 on, the nearest is an infinity, and that stays. */
inline Floats round_toward_zero(const Doubles &units, Ints exponent) {
    const Doubles exact = units * (Doubles)(__builtin_convertvector(exponent + 1023, Longs) << 52);
    const Floats nearest = __builtin_convertvector(exact, Floats);
    const Longs size = (Longs)exact & INT64_MAX;
    const Longs nearest_size = (Longs) __builtin_convertvector(nearest, Doubles) & INT64_MAX;
    const Longs overshoots = (size - nearest_size) & (size - (int64_t{1023 + 128} << 52));
    const Ints step_back = __builtin_convertvector(overshoots >> 32, Ints) >> 31;
    return (Floats)((Ints)nearest + step_back) + 0.0F;
}

/* A term is below 2^(fraction_bits + 2), so the even and the odd ones each fit 32 bits. */
template <int TERMS>
inline Floats step(const TensorCore &core, const float *a, const int *a_exponents, const Split *b,
                   Floats sums) {
    const Split c = split((Ints)sums, 8, 23);
    Ints top = larger(c.exponent, Ints{} + core.lowest_top);
#pragma GCC unroll 16
    for (int k = 0; k < TERMS; k++)
        top = larger(top, b[k].exponent + a_exponents[k]);
    const Ints shift = core.fraction_bits - top;
    Floats rough = c.significand;
    const auto term = [&](int k) {
        const Floats product = a[k] * b[k].significand;
        rough += product;
        return __builtin_convertvector(
            product * power_of_two(b[k].exponent + a_exponents[k] + shift), Ints);
    };
    Ints even = __builtin_convertvector(c.significand * power_of_two(c.exponent + shift), Ints);
    Ints odd = {};
#pragma GCC unroll 4
    for (int k = 0; k < TERMS; k += 2)
        even += term(k), odd += term(k + 1);
    const Floats finite = round_toward_zero(
        __builtin_convertvector(even, Doubles) + __builtin_convertvector(odd, Doubles), -shift);
    const Ints size = (Ints)rough & INT32_MAX;
    return size < 0x7f800000 ? finite
                             : (size == 0x7f800000 ? rough : (Floats)(Ints{} + (int)CANONICAL_NAN));
}

} // namespace

void multiply_tile(const TensorCore &core, bool is_f16, const uint16_t (&a)[MMA_ROWS][MMA_DEPTH],
                   const uint16_t (&b)[MMA_DEPTH][MMA_COLUMNS], float *sums, int pitch) {
    Split depths[MMA_DEPTH];
    for (int k = 0; k < MMA_DEPTH; k++)
        depths[k] = split_factors(is_f16, b[k]);
    for (int row = 0; row < MMA_ROWS; row++, sums += pitch) {
        float significands[MMA_DEPTH];
        int exponents[MMA_DEPTH];
        for (int k = 0; k < MMA_DEPTH; k += 8) {
            const Split eight = split_factors(is_f16, &a[row][k]);
            memcpy(significands + k, &eight.significand, sizeof eight.significand);
            memcpy(exponents + k, &eight.exponent, sizeof eight.exponent);
        }
        Floats chain;
        memcpy(&chain, sums, sizeof chain);
        for (int k = 0; k < MMA_DEPTH; k += core.step_terms)
            chain = core.step_terms == 8
                        ? step<8>(core, significands + k, exponents + k, depths + k, chain)
                        : step<16>(core, significands, exponents, depths, chain);
        memcpy(sums, &chain, sizeof chain);
    }
}

uint16_t narrow(bool is_f16, float x) {
    return x != x ? CANONICAL_NAN >> 16 : is_f16 ? sb_to_f16(x) : sb_to_bf16(x);
}

float widen_f16(uint16_t bits) {
    const float x = sb_from_f16(bits);
    return x == x ? x : __builtin_bit_cast(float, (int)CANONICAL_NAN);
}

} // namespace sim
