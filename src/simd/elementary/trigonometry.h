/* The circular functions, through |x| = q pi / 2 + r, and their inverses. */
#ifndef SB_SIMD_ELEMENTARY_TRIGONOMETRY_H
#define SB_SIMD_ELEMENTARY_TRIGONOMETRY_H

#include "simd/elementary/basics.h"

/* From here on, three parts of pi / 2 are too few. */
#define HUGE_ANGLE K(BY_TYPE(0x1p17, 0x1p30))

typedef struct quarter_turns {
    real whole, high, low; /* whole is modulo 4, and |high + low| is at most a halved */
} quarter_turns;

/* Payne and Hanek's method: the integer mantissa times the 192 bits of 2 / pi that matter, from
 * those that give whole turns down. `bits` are those of a finite angle of at least HUGE_ANGLE. */
SB_RARE quarter_turns count_quarter_turns(uint64_t bits) {
    enum { LIMBS = 6, ZEROS = 64 };
    const uint64_t implied = (uint64_t)1 << FRACTION_BITS, mantissa = bits % implied + implied;
    const int first = (int)(bits >> FRACTION_BITS) - EXPONENT_BIAS - FRACTION_BITS - 2 + ZEROS;
    uint32_t product[LIMBS];
    uint64_t carry = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        const int word = first / 32 + i;
        const uint64_t both = (uint64_t)TWO_OVER_PI_WORDS[word] << 32 | TWO_OVER_PI_WORDS[word + 1];
        const uint64_t limb = both << first % 32 >> 32;
        const uint64_t low = limb * (uint32_t)mantissa + (uint32_t)carry;
        product[i] = (uint32_t)low;
        carry = limb * (mantissa >> 32) + (carry >> 32) + (low >> 32);
    }
    /* Past half a quarter turn, the complement is the distance to the next one. */
    const uint32_t rounds_up = product[0] >> 29 & 1, flip = 0U - rounds_up;
    quarter_turns turns = {(real)((product[0] >> 30) + rounds_up), 0, 0};
    real unit = rounds_up ? LITERAL(-0x1p-14) : LITERAL(0x1p-14);
    for (int i = 0; i < BY_TYPE(6, 8); i++) {
        const uint32_t piece = (product[i / 2] ^ flip) >> (i % 2 ? 0 : 16) & (i ? 0xffff : 0x3fff);
        const real term = (real)piece * unit, sum = turns.high + term;
        turns.low += term - (sum - turns.high);
        turns.high = sum;
        unit *= LITERAL(0x1p-16);
    }
    return turns;
}

typedef struct reduced_angle {
    words quadrant; /* in the two lowest bits */
    pair r;
} reduced_angle;

SB_INLINE reduced_angle reduce_huge_angles(vec a, reduced_angle usual) {
    const vec finite = vec_select(is_less(a, vec_splat((real)INFINITY)), a, K(0.0));
    const lane_mask huge = is_less_equal(HUGE_ANGLE, finite);
    const words bits = bits_of(vec_at_least(finite, HUGE_ANGLE));
    vec whole = a, high = a, low = a;
    for (int lane = 0; lane < LANES; lane++) {
        const quarter_turns turns = count_quarter_turns(LANE(bits, lane));
        LANE(whole, lane) = turns.whole;
        LANE(high, lane) = turns.high;
        LANE(low, lane) = turns.low;
    }
    const pair r = pair_product(make_pair(high, low), make_pair(HALF_PI, HALF_PI_LOW));
    usual.quadrant = bits_of(vec_select(huge, whole + ROUNDER, from_bits(usual.quadrant)));
    usual.r = pair_select(huge, ordered_sum(r.high, r.low), usual.r);
    return usual;
}

/* Of a >= 0. Infinity gives NaN. */
SB_INLINE reduced_angle reduce_angle(vec a) {
    const vec rounded = vec_fma(a, TWO_OVER_PI, ROUNDER), q = rounded - ROUNDER;
    const pair middle = exact_product(q, -HALF_PI_LOW);
    const pair sum = exact_sum(vec_fma(q, -HALF_PI, a), middle.high);
    const reduced_angle reduced = {
        bits_of(rounded), ordered_sum(sum.high, vec_fma(q, -HALF_PI_LOWEST, middle.low) + sum.low)};
    return any_lane(is_less_equal(HUGE_ANGLE, a)) ? reduce_huge_angles(a, reduced) : reduced;
}

SB_INLINE pair small_sine(pair r) {
    const vec z = r.high * r.high, low = vec_fma(K(-0.5) * z, r.low, r.low);
    return ordered_sum(r.high, vec_fma(r.high * z, POLYNOMIAL(SIN_TERMS, z), low));
}

SB_INLINE pair small_cosine(pair r) {
    const vec z = r.high * r.high, halved = K(-0.5) * r.high,
              large = vec_fma(halved, r.high, K(1.0));
    const vec low = vec_fma(-r.high, r.low, vec_fma(halved, r.high, K(1.0) - large));
    return ordered_sum(large, vec_fma(z * z, POLYNOMIAL(COS_TERMS, z), low));
}

SB_INLINE lane_mask is_odd(words quadrant) {
    return is_less(ROUNDER, from_bits((quadrant & 1) | bits_of(ROUNDER)));
}

SB_INLINE vec sine_in_quadrant(words quadrant, pair r) {
    const vec size = vec_select(is_odd(quadrant), small_cosine(r).high, small_sine(r).high);
    return times_sign(size, from_bits(quadrant << (BY_TYPE(32, 64) - 2)));
}

SB_INLINE vec vec_sin(vec x) {
    const reduced_angle angle = reduce_angle(vec_abs(x));
    return times_sign(sine_in_quadrant(angle.quadrant, angle.r), x);
}

SB_INLINE vec vec_cos(vec x) {
    const reduced_angle angle = reduce_angle(vec_abs(x));
    return sine_in_quadrant(angle.quadrant + 1, angle.r);
}

SB_INLINE vec vec_tan(vec x) {
    const reduced_angle angle = reduce_angle(vec_abs(x));
    const pair sine = small_sine(angle.r), cosine = small_cosine(angle.r);
    const lane_mask odd = is_odd(angle.quadrant);
    const pair ratio =
        pair_quotient(pair_select(odd, cosine, sine), pair_select(odd, sine, cosine));
    const vec size = ratio.high + ratio.low;
    return times_sign(vec_select(odd, -size, size), x);
}

/* asin(a) up to a half. Above it, acos(a), which is 2 asin(sqrt((1 - a) / 2)). */
SB_INLINE pair arc(vec a, lane_mask small) {
    const vec z = vec_select(small, a * a, vec_fma(a, K(-0.5), K(0.5))), root = vec_sqrt(z);
    const vec large = vec_select(small, a, root + root);
    const vec root_error = vec_fma(-root, root, z) / vec_at_least(root, K(0x1p-60));
    return make_pair(large, vec_fma(large * z, POLYNOMIAL(ASIN_TERMS, z),
                                    vec_select(small, K(0.0), root_error)));
}

/* quarters * pi / 2 - angle, for quarters of 1 or 2. */
SB_INLINE vec complement(vec quarters, pair angle) {
    const pair large = ordered_sum(quarters * HALF_PI, -angle.high);
    return large.high + (vec_fma(quarters, HALF_PI_LOW, large.low) - angle.low);
}

SB_INLINE vec vec_asin(vec x) {
    const lane_mask small = is_less_equal(vec_abs(x), K(0.5));
    const pair angle = arc(vec_abs(x), small);
    return times_sign(vec_select(small, angle.high + angle.low, complement(K(1.0), angle)), x);
}

SB_INLINE vec vec_acos(vec x) {
    const lane_mask small = is_less_equal(vec_abs(x), K(0.5));
    const pair angle = arc(vec_abs(x), small);
    const pair signed_angle = make_pair(times_sign(angle.high, x), times_sign(angle.low, x));
    const vec far =
        vec_select(is_less(x, K(0.0)), complement(K(2.0), angle), angle.high + angle.low);
    return vec_select(small, complement(K(1.0), signed_angle), far);
}

SB_INLINE vec vec_atan(vec x) {
    const lane_mask small = is_less_equal(vec_abs(x), K(1.0));
    const vec t = vec_select(small, vec_abs(x), K(1.0) / vec_abs(x)), z = t * t;
    const vec rest = z * POLYNOMIAL(ATAN_TERMS, z);
    const vec far = complement(K(1.0), make_pair(t, t * rest));
    return times_sign(vec_select(small, vec_fma(t, rest, t), far), x);
}

#endif
