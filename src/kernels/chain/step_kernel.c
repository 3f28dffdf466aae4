/* A step of a chain, for one row and a strip of a few vectors of columns.
 *
 * The usual step first finds `top` from the factors' notes, two terms to a lane. It then scales
 * each product so that the last bit to keep has the value 1, truncates it to an integer, and adds
 * the integers. That is four instructions for a term, beside which loads are free, so the sums stay
 * in memory and the rows take turns. Where f32 or 32 bits would not do, the step is taken in f64.
 */
#include "kernels/chain/chain.h"

#ifdef SB_IN_F32
#include "kernels/chain/exponents.h"

enum { STRIP_VECTORS = 4, STRIP = STRIP_VECTORS * LANES };

/* Within these tops, the scale and every sum are normal in f32, no product overflows, and one that
 * underflows would be cut to zero anyway. */
enum { LOWEST_USUAL = PRODUCT_BIAS - 100, HIGHEST_USUAL = PRODUCT_BIAS + 120 };

/* A step's products add up to less than 2^31, and its c to less than 2^26. So a total that wraps
 * around lands at least this far from zero. */
static const float MAY_HAVE_WRAPPED = 0x1p31F - 0x1p26F;

/* A factor, from the strip's first column and the step's first term. A row is `shared` by all the
 * lanes, and has no panels. */
typedef struct factor {
    const float *values;
    const uint32_t *exponents;
    int64_t panel_pitch;
} factor;

typedef struct strip_step {
    factor a, b;
    int64_t pairs; /* of terms */
    float *sums;
} strip_step;

SB_INLINE const float *value_at(factor of, bool shared, int64_t k, int column) {
    return shared ? of.values + k
                  : of.values + column / SB_CHAIN_PANEL * of.panel_pitch + k * SB_CHAIN_PANEL +
                        column % SB_CHAIN_PANEL;
}

SB_INLINE const uint32_t *notes_at(factor of, bool shared, int64_t pair, int column) {
    return shared ? of.exponents + pair
                  : of.exponents + column / SB_CHAIN_PANEL * (of.panel_pitch >> 1) +
                        pair * SB_CHAIN_PANEL + column % SB_CHAIN_PANEL;
}

SB_INLINE vec load_values(factor of, bool shared, int64_t k, int vector) {
    const float *from = value_at(of, shared, k, vector * LANES);
    return shared ? vec_splat(*from) : vec_load(from);
}

SB_INLINE words load_notes(factor of, bool shared, int64_t pair, int vector) {
    const uint32_t *from = notes_at(of, shared, pair, vector * LANES);
    return shared ? words_splat(*from) : words_load(from);
}

/* The exponent of a sum so far, as that of a product would be noted. One that is not finite counts
 * as 2^128. A subnormal's is one too low, which is unusual either way. */
SB_INLINE words note_sum(vec sum) {
    const words field = bits_of(sum) << 1 >> (F32_FRACTION_BITS + 1);
    const vec note = from_bits(field + (PRODUCT_BIAS - F32_BIAS));
    return bits_of(vec_select(is_equal(sum, vec_zero()), vec_zero(), note));
}

/* ---- Any step, a lane at a time ---- */

static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static float round_toward_zero(double sum) {
    if (fabs(sum) >= 0x1p128)
        return sum < 0 ? -INFINITY : INFINITY;
    const float nearest = (float)sum;
    const bool grew = fabs((double)nearest) > fabs(sum);
    return sb_bits_float(sb_float_bits(nearest) - grew) + 0.0F;
}

static float step_in_f64(const sb_tensor_core *core, const strip_step *step, bool shared,
                         int column) {
    const float sum = step->sums[column];
    if (sum != sum)
        return sum;
    double products[SB_MOST_STEP_TERMS], whole = sum;
    for (int64_t k = 0; k < 2 * step->pairs; k++) {
        products[k] =
            (double)*value_at(step->a, shared, k, column) * *value_at(step->b, false, k, column);
        whole += products[k];
    }
    if (!isfinite(whole))
        return (float)whole;

    const int field = (int)(sb_float_bits(sum) << 1 >> (F32_FRACTION_BITS + 1));
    int64_t top = sum == 0 ? core->lowest_top : sb_max(field - F32_BIAS, SB_LEAST_F32_EXPONENT);
    for (int64_t pair = 0; pair < step->pairs; pair++) {
        const uint32_t notes =
            *notes_at(step->a, shared, pair, column) + *notes_at(step->b, false, pair, column);
        top = sb_max(top, sb_max(notes >> 16, notes & 0xffff) - PRODUCT_BIAS);
    }
    const double scale = power_of_two(core->fraction_bits - (int)top);
    int64_t total = (int64_t)(sum * scale);
    for (int64_t k = 0; k < 2 * step->pairs; k++)
        total += (int64_t)(products[k] * scale);
    return round_toward_zero((double)total * power_of_two((int)top - core->fraction_bits));
}

__attribute__((noinline)) static void unusual_step(const sb_tensor_core *core, strip_step step,
                                                   bool shared, int vectors) {
    for (int column = 0; column < vectors * LANES; column++)
        step.sums[column] = step_in_f64(core, &step, shared, column);
}

/* ---- The usual step ---- */

#define EACH_VECTOR(statement)                                                                     \
    SB_UNROLL                                                                                      \
    for (int v = 0; v < vectors; v++) {                                                            \
        statement;                                                                                 \
    }

/* Leaves each lane's top in its low half. */
SB_INLINE void find_tops(words tops[], strip_step step, bool shared, int vectors) {
    EACH_VECTOR(tops[v] = note_sum(vec_load(step.sums + v * LANES)));
    SB_UNROLL_BY_4
    for (int64_t pair = 0; pair < step.pairs; pair++)
        EACH_VECTOR(tops[v] = halves_maximum(tops[v], load_notes(step.a, shared, pair, v) +
                                                          load_notes(step.b, false, pair, v)));
    EACH_VECTOR(tops[v] = halves_maximum(tops[v], tops[v] >> 16));
}

/* A lane whose terms are all zero is usual too. To find the highest top below the usual ones, this
 * lifts them all until the usual ones wrap around and turn negative. */
SB_INLINE bool are_usual(const words tops[], int vectors) {
    enum { LIFT = 0x8000 - LOWEST_USUAL };
    words highest = tops[0], highest_below = words_splat(0);
    EACH_VECTOR(highest = halves_maximum(highest, tops[v]));
    EACH_VECTOR(highest_below = halves_maximum(highest_below, tops[v] + LIFT));
    return !any_negative(((HIGHEST_USUAL - highest) | (LEAST_PRODUCT + LIFT - highest_below))
                         << 16);
}

/* 2^(fraction bits - top). The shift drops the high half. */
SB_INLINE vec scale_for(words top, int fraction_bits) {
    const words exponent = (uint32_t)(fraction_bits + PRODUCT_BIAS + F32_BIAS) -
                           halves_maximum(top, words_splat(LOWEST_USUAL));
    return from_bits(exponent << F32_FRACTION_BITS);
}

SB_INLINE vec invert_power_of_two(vec power) {
    return from_bits((2U * F32_BIAS << F32_FRACTION_BITS) - bits_of(power));
}

/* Returns false, having written nothing, if the step is not a usual one. */
SB_INLINE bool try_usual_step(int fraction_bits, strip_step step, bool shared, int vectors) {
    words tops[STRIP_VECTORS] = {0}, totals[STRIP_VECTORS] = {0};
    find_tops(tops, step, shared, vectors);
    if (!are_usual(tops, vectors))
        return false;

    vec scales[STRIP_VECTORS] = {0}, rounded[STRIP_VECTORS] = {0}, largest = vec_zero();
    EACH_VECTOR(scales[v] = scale_for(tops[v], fraction_bits));
    EACH_VECTOR(totals[v] = words_truncate(vec_load(step.sums + v * LANES) * scales[v]));
    SB_UNROLL_BY_4
    for (int64_t k = 0; k < 2 * step.pairs; k++)
        EACH_VECTOR(totals[v] += words_truncate(load_values(step.a, shared, k, v) *
                                                load_values(step.b, false, k, v) * scales[v]));

    EACH_VECTOR(rounded[v] = vec_truncate_words(totals[v]));
    EACH_VECTOR(largest = vec_at_least(largest, vec_abs(rounded[v])));
    if (any_lane(is_less_equal(vec_splat(MAY_HAVE_WRAPPED), largest)))
        return false;
    EACH_VECTOR(vec_store(step.sums + v * LANES, rounded[v] * invert_power_of_two(scales[v])));
    return true;
}

/* ---- Strips ---- */

/* One step for each of some rows, which are independent, so the processor overlaps them. */
SB_INLINE void step_rows(const sb_tensor_core *core, strip_step step, const sb_chain_tile *tile,
                         bool shared, int vectors) {
    const int64_t rows = tile->rows, pitch = tile->a.pitch, sums_pitch = tile->sums_pitch;
    const int fraction_bits = core->fraction_bits;
    for (int64_t r = 0; r < rows; r++) {
        strip_step row = step;
        row.a.values += r * pitch;
        row.a.exponents += r * (pitch >> 1);
        row.sums += r * sums_pitch;
        if (!try_usual_step(fraction_bits, row, shared, vectors))
            unusual_step(core, row, shared, vectors);
    }
}

SB_INLINE factor factor_from(factor all, bool shared, int64_t k, int64_t column) {
    const int64_t panel = shared ? 0 : column / SB_CHAIN_PANEL * all.panel_pitch;
    const int within = (int)(column % SB_CHAIN_PANEL);
    return (factor){value_at(all, shared, k, within) + panel,
                    notes_at(all, shared, k / 2, within) + panel / 2, all.panel_pitch};
}

SB_INLINE void continue_strip(const sb_chain_tile *tile, factor a, bool shared, int64_t column,
                              int vectors) {
    const sb_tensor_core *core = sb_tensor_core_of(tile->arithmetic);
    const factor b = {tile->b.values, tile->b.exponents, tile->b.panel_pitch};
    for (int64_t k = 0; k < tile->depth; k += core->step_terms) {
        strip_step step = {.a = factor_from(a, shared, k, column),
                           .b = factor_from(b, false, k, column),
                           .pairs = sb_divide_up(sb_min(core->step_terms, tile->depth - k), 2),
                           .sums = tile->sums + column};
        step_rows(core, step, tile, shared, vectors);
    }
}

SB_INLINE void continue_strips(const sb_chain_tile *tile, factor a, bool shared) {
    for (int64_t column = 0; column < tile->columns; column += STRIP) {
        const int64_t vectors = sb_divide_up(tile->columns - column, LANES);
        if (vectors == 1)
            continue_strip(tile, a, shared, column, 1);
        else if (vectors == 2)
            continue_strip(tile, a, shared, column, 2);
        else if (vectors == 3)
            continue_strip(tile, a, shared, column, 3);
        else
            continue_strip(tile, a, shared, column, STRIP_VECTORS);
    }
}

void SB_KERNEL(sb_chain_continue)(const sb_chain_tile *tile) {
    continue_strips(tile, (factor){tile->a.values, tile->a.exponents, 0}, true);
}

void SB_KERNEL(sb_chain_continue_lanes)(sb_arithmetic arithmetic, sb_chain_columns a,
                                        sb_chain_columns b, int64_t columns, int64_t depth,
                                        float *sums) {
    const sb_chain_tile tile = {.arithmetic = arithmetic,
                                .b = b,
                                .rows = 1,
                                .columns = columns,
                                .depth = depth,
                                .sums = sums};
    continue_strips(&tile, (factor){a.values, a.exponents, a.panel_pitch}, false);
}
#endif
