/* What the products on mma.sync and on wgmma share: which tile a block takes, which main loop it
 * runs, and the epilogue for any output. */
#ifndef SB_GPU_KERNELS_MMA_PRODUCT_CUH
#define SB_GPU_KERNELS_MMA_PRODUCT_CUH

#include "core/arithmetic_list.h"
#include "gpu/kernels/mma_arguments.h"
#include "gpu/kernels/tiles.cuh"

#include <type_traits>

/* ---- A block's tile ---- */

struct tile_place {
    int row, column;
    int batch[MMA_BATCH_AXES], part;
    int first_term, terms;

    SB_METHOD int64_t matrix_offset(const mma_arguments &p, int operand) const {
        int64_t offset = operand == GEMM_OUT ? part * p.part_stride : 0;
        SB_UNROLL
        for (int axis = 0; axis < MMA_BATCH_AXES; axis++)
            offset += batch[axis] * p.batch[axis].strides[operand];
        return offset;
    }
};

/* Tiles are numbered down each column of a band, so that the blocks that run together share both
 * inputs in the L2 cache. `rank` is the block's within its cluster. */
template <int ROWS, int COLUMNS>
SB_INLINE tile_place place_tile(const mma_arguments &p, unsigned tile, int rank) {
    tile_place at = {};
    const unsigned tiles_in_matrix = p.tiles_down * p.tiles_across;
    if (tile >= tiles_in_matrix) {
        unsigned matrix = tile / tiles_in_matrix;
        tile %= tiles_in_matrix;
        SB_UNROLL
        for (int axis = 0; axis < MMA_BATCH_AXES; axis++) {
            at.batch[axis] = matrix % (unsigned)p.batch[axis].length;
            matrix /= (unsigned)p.batch[axis].length;
        }
        at.part = matrix;
    }
    const unsigned tiles_in_band = p.band_height * p.tiles_across, within = tile % tiles_in_band;
    const int band_top = tile / tiles_in_band * p.band_height;
    const unsigned height = min(p.band_height, p.tiles_down - band_top);
    const int down = band_top + within % height, across = within / height;
    at.row = (p.multicast == GEMM_B ? 2 * down + rank : down) * ROWS;
    at.column = (p.multicast == GEMM_A ? 2 * across + rank : across) * COLUMNS;
    at.first_term = at.part * SB_LONGEST_CHAIN;
    at.terms = min(p.depth.length - at.first_term, (int)SB_LONGEST_CHAIN);
    return at;
}

/* ---- The main loop's variants ---- */

/* One input's share of a stage, in the order in which it lies in global memory. */
template <int LINES, int DEPTH, bool IS_MN_MAJOR>
using input_tile =
    std::conditional_t<IS_MN_MAJOR, shared_tile<DEPTH, LINES>, shared_tile<LINES, DEPTH>>;

template <int LINES, int DEPTH, bool IS_MN_MAJOR>
SB_INLINE tile_factor<input_tile<LINES, DEPTH, IS_MN_MAJOR>, IS_MN_MAJOR>
input_factor(uint32_t address, unsigned first_line) {
    return {{address}, first_line};
}

template <int DTYPE_, bool A_IS_MN_MAJOR_, bool B_IS_MN_MAJOR_> struct loop_variant {
    static constexpr int DTYPE = DTYPE_;
    static constexpr bool A_IS_MN_MAJOR = A_IS_MN_MAJOR_, B_IS_MN_MAJOR = B_IS_MN_MAJOR_;
};

template <int DTYPE, class Loop> SB_INLINE void with_layouts(const mma_arguments &p, Loop loop) {
    if (!p.is_mn_major[GEMM_A] && !p.is_mn_major[GEMM_B])
        loop(loop_variant<DTYPE, false, false>());
    else if (!p.is_mn_major[GEMM_A])
        loop(loop_variant<DTYPE, false, true>());
    else if (!p.is_mn_major[GEMM_B])
        loop(loop_variant<DTYPE, true, false>());
    else
        loop(loop_variant<DTYPE, true, true>());
}

/* The instructions take the dtype and the layouts as constants. Only the short main loop is
 * compiled for each of the eight, so one kernel serves them all. */
template <class Loop> SB_INLINE void with_variant(const mma_arguments &p, Loop loop) {
    if (p.dtypes[GEMM_A] == GPU_BF16)
        with_layouts<GPU_BF16>(p, loop);
    else
        with_layouts<GPU_F16>(p, loop);
}

/* ---- The epilogue: out = alpha * sums + beta * c, where out and c are f32, f16 or bf16 ---- */

struct epilogue {
    const mma_arguments &p;
    char *out;
    const char *c;
    float alpha, beta;

    SB_METHOD bool adds_c() const { return p.dtypes[GEMM_C] >= 0 && beta != 0; }

    /* Reading c takes two steps, so that many loads can be in flight before the first use. */
    SB_METHOD uint32_t fetch_c(int64_t at) const {
        return p.dtypes[GEMM_C] == GPU_F32 ? ((const uint32_t *)c)[at] : ((const uint16_t *)c)[at];
    }

    SB_METHOD float scaled_c(uint32_t fetched) const {
        return beta * (p.dtypes[GEMM_C] == GPU_F32    ? as_float(fetched)
                       : p.dtypes[GEMM_C] == GPU_BF16 ? unpack_low<GPU_BF16>(fetched)
                                                      : unpack_low<GPU_F16>(fetched));
    }
};

#define EPILOGUE                                                                                   \
    epilogue {                                                                                     \
        *ARGUMENTS, BUFFER(2), BUFFER(3), (float)values.scalars[0], (float)values.scalars[1]       \
    }

/* A warp's 16 rows of up to 32 sums in its buffer. They go in as the accumulator has them, and come
 * out with lanes along a row. The swizzle keeps both free of bank conflicts. */
template <int COLUMNS> struct sum_buffer {
    static_assert(4 * WARP_ROWS * COLUMNS <= MMA_BUFFER_BYTES);
    uint32_t address;

    SB_METHOD uint32_t at(unsigned row, unsigned column) const {
        return address + 4 * (row * COLUMNS + (column ^ row % 4 * 8 % COLUMNS));
    }

    SB_METHOD void fill(const float *sums) const {
        using layout = accumulator<COLUMNS>;
        SB_UNROLL
        for (int i = 0; i < layout::COUNT; i += 2)
            store_shared(at(layout::row_of(i), layout::column_of(i)),
                         make_uint2(as_uint(sums[i]), as_uint(sums[i + 1])));
    }
};

template <int COUNT, class Element, class Convert>
SB_INLINE void store_column(Element *to, int64_t stride, const float *results, int count,
                            Convert convert) {
    SB_UNROLL
    for (int i = 0; i < COUNT; i++, to += stride)
        if (i < count)
            *to = (Element)convert(results[i]);
}

/* Finishes the buffer's sums, whose corner is at (top, left) of the tile's matrix. A lane takes one
 * column of them. */
template <int COLUMNS>
SB_INLINE void write_buffer(const epilogue &to, const tile_place &at, sum_buffer<COLUMNS> buffer,
                            int top, int left) {
    constexpr int ROW_STEP = WARP / COLUMNS, COUNT = WARP_ROWS / ROW_STEP;
    const mma_arguments &p = to.p;
    const int own_row = own_lane() / COLUMNS, own_column = own_lane() % COLUMNS;
    const int row = top + own_row, column = left + own_column;
    const int count =
        column < p.columns.length ? (p.rows.length - row + ROW_STEP - 1) / ROW_STEP : 0;
    const auto offset = [&](int operand) {
        return at.matrix_offset(p, operand) + row * p.rows.strides[operand] +
               column * p.columns.strides[operand];
    };

    float results[COUNT];
    SB_UNROLL
    for (int i = 0; i < COUNT; i++)
        results[i] = to.alpha *
                     as_float(load_shared<uint32_t>(buffer.at(own_row + i * ROW_STEP, own_column)));
    if (to.adds_c()) {
        uint32_t c[COUNT];
        int64_t from = offset(GEMM_C);
        SB_UNROLL
        for (int i = 0; i < COUNT; i++, from += ROW_STEP * p.rows.strides[GEMM_C])
            c[i] = i < count ? to.fetch_c(from) : 0;
        SB_UNROLL
        for (int i = 0; i < COUNT; i++)
            results[i] += to.scaled_c(c[i]);
    }

    const int64_t first = offset(GEMM_OUT), stride = ROW_STEP * p.rows.strides[GEMM_OUT];
    if (p.dtypes[GEMM_OUT] == GPU_F32)
        store_column<COUNT>((uint32_t *)to.out + first, stride, results, count,
                            [](float x) { return x != x ? 0x7fc00000 : as_uint(x); });
    else if (p.dtypes[GEMM_OUT] == GPU_BF16)
        store_column<COUNT>((uint16_t *)to.out + first, stride, results, count,
                            [](float x) { return pack_result<GPU_BF16>(x, 0); });
    else
        store_column<COUNT>((uint16_t *)to.out + first, stride, results, count,
                            [](float x) { return pack_result<GPU_F16>(x, 0); });
}

/* Writes a warp's sums, which are STRIPS accumulators one below another, to an output with any
 * strides and alignment. The loop stays rolled, since its body is long. Registers cannot be
 * indexed, so a short unrolled search picks each chunk's. */
template <int STRIPS, int COLUMNS>
SB_INLINE void write_sums(const epilogue &to, const tile_place &at,
                          const accumulator<COLUMNS> *sums, uint32_t buffer_address, int top,
                          int left) {
    constexpr int CHUNK = COLUMNS < WARP ? COLUMNS : (int)WARP, ACROSS = COLUMNS / CHUNK;
    const sum_buffer<CHUNK> buffer = {buffer_address};
    ROLLED
    for (int chunk = 0; chunk < STRIPS * ACROSS; chunk++) {
        const int row = top + chunk / ACROSS * WARP_ROWS, column = left + chunk % ACROSS * CHUNK;
        if (row >= to.p.rows.length || column >= to.p.columns.length)
            continue;
        SB_UNROLL
        for (int i = 0; i < STRIPS * ACROSS; i++)
            if (i == chunk)
                buffer.fill(sums[i / ACROSS].at + i % ACROSS * CHUNK / 2);
        sync_warp();
        write_buffer(to, at, buffer, row, column);
        sync_warp();
    }
}

#endif
