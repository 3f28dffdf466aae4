/* Notes the exponents of a factor, and pads it with zeros. */
#include "kernels/chain/chain.h"

#ifdef SB_IN_F32
#include "kernels/chain/exponents.h"

/* Takes the high 16 bits of two values in each word. Widened from either dtype, a value is zero
 * only if those bits say so. */
SB_INLINE words note_exponents(words pairs, sb_dtype dtype) {
    const words size = pairs & in_both_halves(0x7fff), carry = in_both_halves(0x8000);
    const words field = size >> 7 & in_both_halves(0xff);
    const words least = in_both_halves((uint32_t)(F32_BIAS + sb_least_factor_exponent(dtype)));
    const words nonzero = ((size + in_both_halves(0x7fff)) & carry) / (0x8000 / NONZERO);
    const words not_finite = ((size + in_both_halves(0x80)) & carry) / (0x8000 / NOT_FINITE);
    return halves_maximum(field, least) | nonzero | not_finite;
}

void SB_KERNEL(sb_chain_prepare_rows)(sb_chain_rows factor, sb_dtype dtype, int64_t rows,
                                      int64_t depth) {
    const int64_t padded = sb_round_up(depth, SB_CHAIN_ROW_UNIT);
    for (int64_t r = 0; r < rows; r++) {
        const sb_chain_rows row = sb_chain_rows_from(factor, r, 0);
        if (padded > depth)
            memset(row.values + depth, 0, (size_t)(padded - depth) * sizeof(float));
        for (int64_t k = 0; k < padded; k += LANES)
            vec_store_high_halves((uint16_t *)row.exponents + k, vec_load(row.values + k));
        for (uint32_t *pairs = row.exponents; pairs < row.exponents + padded / 2; pairs += LANES)
            words_store(pairs, note_exponents(words_load(pairs), dtype));
    }
}

/* One vector's width of a panel, of which the first `count` lanes are real. */
static void pad_lanes(float *values, int count, int64_t depth) {
    if (count < LANES)
        for (float *row = values; row < values + depth * SB_CHAIN_PANEL; row += SB_CHAIN_PANEL)
            vec_store(row, vec_load_first(row, count));
    if (depth % 2)
        vec_store(values + depth * SB_CHAIN_PANEL, vec_zero());
}

void SB_KERNEL(sb_chain_prepare_columns)(sb_chain_columns factor, sb_dtype dtype, int64_t columns,
                                         int64_t depth) {
    for (int64_t j = 0; j < columns; j += LANES) {
        const sb_chain_columns panel = sb_chain_columns_from(factor, j, 0);
        float *values = panel.values + j % SB_CHAIN_PANEL;
        uint32_t *exponents = panel.exponents + j % SB_CHAIN_PANEL;
        pad_lanes(values, (int)sb_min(LANES, columns - j), depth);
        for (int64_t k = 0; k < depth; k += 2) {
            const words even = bits_of(vec_load(values + k * SB_CHAIN_PANEL));
            const words odd = bits_of(vec_load(values + (k + 1) * SB_CHAIN_PANEL));
            words_store(exponents + k / 2 * SB_CHAIN_PANEL,
                        note_exponents(even >> 16 | (odd & 0xffff0000), dtype));
        }
    }
}
#endif
