/* The chains of docs/numerics.md, a tile at a time, exact for every input. Internal to kernel
 * files, and defined only in their f32 builds.
 *
 * A factor is a bf16 or f16 matrix, widened to f32. The caller writes the values and then prepares
 * them, which notes their exponents: 16 bits each, with those of an even k and of the next in one
 * word. A prepared factor serves any number of tiles. Nothing needs to be aligned. */
#ifndef SB_KERNELS_CHAIN_CHAIN_H
#define SB_KERNELS_CHAIN_CHAIN_H

#include "core/arithmetic.h"
#include "simd/simd.h"

enum { SB_CHAIN_PANEL = 16, SB_CHAIN_ROW_UNIT = 32 };

/* The factor whose elements are broadcast. Element [r][k] is values[r * pitch + k]. The pitch is a
 * multiple of SB_CHAIN_ROW_UNIT, and `exponents` takes half as many words as there are values. */
typedef struct sb_chain_rows {
    float *values;
    uint32_t *exponents;
    int64_t pitch;
} sb_chain_rows;

/* The factor that lies across the lanes, in panels of 16 columns. Element [k][j] is
 * values[j / 16 * panel_pitch + k * 16 + j % 16]. A panel has room for the depth rounded up to an
 * even number, and its pitch is even. `exponents` takes half as many words as there are values. */
typedef struct sb_chain_columns {
    float *values;
    uint32_t *exponents;
    int64_t panel_pitch;
} sb_chain_columns;

/* The part of a factor from a given row, and from an even k. */
static inline sb_chain_rows sb_chain_rows_from(sb_chain_rows all, int64_t row, int64_t k) {
    const int64_t offset = row * all.pitch + k;
    return (sb_chain_rows){all.values + offset, all.exponents + offset / 2, all.pitch};
}

/* The same from the first column of a panel. */
static inline sb_chain_columns sb_chain_columns_from(sb_chain_columns all, int64_t column,
                                                     int64_t k) {
    const int64_t offset = column / SB_CHAIN_PANEL * all.panel_pitch + k * SB_CHAIN_PANEL;
    return (sb_chain_columns){all.values + offset, all.exponents + offset / 2, all.panel_pitch};
}

/* `dtype` is the one that the values had. These also write zeros past the factor's edges: to the
 * end of a row's last unit; and to an even depth and a whole vector of columns. */
void SB_KERNEL(sb_chain_prepare_rows)(sb_chain_rows factor, sb_dtype dtype, int64_t rows,
                                      int64_t depth);
void SB_KERNEL(sb_chain_prepare_columns)(sb_chain_columns factor, sb_dtype dtype, int64_t columns,
                                         int64_t depth);

/* sums[r * sums_pitch + j] = chain(a[r], b[:][j], depth, sums[r * sums_pitch + j]).
 *
 * The first step starts at the factors' k = 0. An odd depth must be the one that both were prepared
 * with. The sums are read and written in whole vectors, so their padding needs values too; zeros
 * are fastest. A NaN that comes out is not canonical. */
typedef struct sb_chain_tile {
    sb_arithmetic arithmetic;
    sb_chain_rows a;
    sb_chain_columns b;
    int64_t rows, columns, depth;
    float *sums;
    int64_t sums_pitch;
} sb_chain_tile;

void SB_KERNEL(sb_chain_continue)(const sb_chain_tile *tile);

/* Where no factor is shared: sums[j] = chain(a[:][j], b[:][j], depth, sums[j]). */
void SB_KERNEL(sb_chain_continue_lanes)(sb_arithmetic arithmetic, sb_chain_columns a,
                                        sb_chain_columns b, int64_t columns, int64_t depth,
                                        float *sums);

#endif
