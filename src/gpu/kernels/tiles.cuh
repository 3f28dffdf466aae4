/* Typed tiles, and the pipeline between a producer and its consumers: what the tensor-core kernels
 * are built from. Elements have 16 bits, and sums are f32. */
#ifndef SB_GPU_KERNELS_TILES_CUH
#define SB_GPU_KERNELS_TILES_CUH

#include "gpu/cuda_kernel.cuh"

#define SB_METHOD __device__ __forceinline__

enum {
    WARPGROUP = 4 * WARP,
    PIECE = 8,       /* the elements in 16 bytes, which cp.async, ldmatrix and a swizzle move */
    MMA_DEPTH = 16,  /* of one mma.sync or wgmma */
    WARP_ROWS = 16,  /* of a warp's accumulator */
    GROUP_ROWS = 64, /* of a warpgroup's */
    BOX_COLUMNS = 64 /* which fill the 128 bytes that TMA swizzles */
};

SB_INLINE unsigned own_lane() { return threadIdx.x % WARP; }

/* The shuffle tells the compiler that all lanes agree, so it can use uniform registers. */
SB_INLINE unsigned own_warp() { return shuffle((unsigned)threadIdx.x / WARP, 0); }

/* ---- Tiles in shared memory ---- */

/* A row-major matrix, cut into panels of 64 columns that lie one after another. A panel is what TMA
 * writes with the 128-byte swizzle, which spreads each column over all the banks. The address is a
 * multiple of 1024. A narrower tile is for cp.async and mma.sync alone. */
template <int ROWS_, int COLUMNS_> struct shared_tile {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, BYTES = 2 * ROWS * COLUMNS;
    static constexpr int PANEL_COLUMNS = COLUMNS < BOX_COLUMNS ? COLUMNS : (int)BOX_COLUMNS;
    static constexpr int PITCH = 2 * PANEL_COLUMNS, PANEL_BYTES = ROWS * PITCH;
    static constexpr int PANELS = COLUMNS / PANEL_COLUMNS;
    static_assert(ROWS % 8 == 0 && (COLUMNS == 16 || COLUMNS == 32 || COLUMNS % BOX_COLUMNS == 0));

    uint32_t address;

    SB_METHOD uint32_t panel(unsigned index) const { return address + index * PANEL_BYTES; }

    /* The piece that starts at (row + rows_below, column). The swizzle repeats every eight rows, so
     * `rows_below`, a multiple of 8, costs only a constant offset. */
    SB_METHOD uint32_t piece(unsigned row, unsigned column, unsigned rows_below = 0) const {
        const unsigned swizzle = row % 8 * PITCH / 128;
        return panel(column / PANEL_COLUMNS) + rows_below * PITCH +
               (row * PITCH + (column % PANEL_COLUMNS / PIECE ^ swizzle) * 16);
    }
};

/* A tile as one factor of a product, from `first_line` on. A line is a row of the left factor or a
 * column of the right one. In a K-major tile the lines are its rows, and the depth runs along them.
 * In an MN-major tile the lines are its columns. */
template <class Tile, bool IS_MN_MAJOR_> struct tile_factor {
    static constexpr bool IS_MN_MAJOR = IS_MN_MAJOR_;
    static constexpr int DEPTH = IS_MN_MAJOR ? Tile::ROWS : Tile::COLUMNS;
    static constexpr int STEPS = DEPTH / MMA_DEPTH;

    Tile tile;
    unsigned first_line; /* a multiple of 8; for wgmma on an MN-major tile, of 64 */

    /* For wgmma. A descriptor counts addresses in 16 bytes, so a step only adds a constant. */
    SB_METHOD uint64_t descriptor(int step) const {
        constexpr int STEPS_IN_PANEL = BOX_COLUMNS / MMA_DEPTH;
        const uint32_t start = IS_MN_MAJOR ? tile.panel(first_line / BOX_COLUMNS)
                                           : tile.address + first_line * Tile::PITCH;
        const uint32_t offset = IS_MN_MAJOR ? step * MMA_DEPTH * Tile::PITCH
                                            : step / STEPS_IN_PANEL * Tile::PANEL_BYTES +
                                                  step % STEPS_IN_PANEL * 2 * MMA_DEPTH;
        const uint64_t first = describe_step<IS_MN_MAJOR>(start, 0, Tile::PANEL_BYTES);
        return (first & ~0xffffffffULL) | ((uint32_t)first + offset / 16);
    }

    /* mma.sync's left operand: 16 lines of one step, in four registers. */
    SB_METHOD void load_left(uint32_t *registers, unsigned line, int step) const {
        load<4>(registers, line, step, own_lane() / 8 % 2, own_lane() / 16);
    }

    /* mma.sync's right operands: 8 or 16 lines of one step, in two registers for each 8. */
    template <int LINES = 16>
    SB_METHOD void load_right(uint32_t *registers, unsigned line, int step) const {
        load<LINES / 4>(registers, line, step, own_lane() / 16 % (LINES / 8), own_lane() / 8 % 2);
    }

  private:
    /* Eight lanes give the rows of one 8 x 8 matrix, in the given halves of the lines and step. */
    template <int MATRICES>
    SB_METHOD void load(uint32_t *registers, unsigned line, int step, unsigned line_half,
                        unsigned step_half) const {
        const unsigned row = own_lane() % 8, top = first_line + line, k = step * MMA_DEPTH;
        if constexpr (IS_MN_MAJOR)
            load_matrices_transposed<MATRICES>(
                registers, tile.piece(8 * step_half + row, top + 8 * line_half, k));
        else
            load_matrices<MATRICES>(registers,
                                    tile.piece(8 * line_half + row, k + 8 * step_half, top));
    }
};

template <class Tile> SB_INLINE tile_factor<Tile, false> k_major(Tile tile, unsigned first = 0) {
    return {tile, first};
}

template <class Tile> SB_INLINE tile_factor<Tile, true> mn_major(Tile tile, unsigned first = 0) {
    return {tile, first};
}

/* ---- Tiles in registers ---- */

/* A warp's 16 rows of sums, as both mma.sync and wgmma lay them out. */
template <int COLUMNS> struct accumulator {
    static constexpr int COUNT = COLUMNS / 2;
    float at[COUNT];

    /* Where at[i] lies among the warp's rows and columns. */
    SB_INLINE unsigned row_of(int i) { return own_lane() / 4 + i / 2 % 2 * 8; }
    SB_INLINE unsigned column_of(int i) { return i / 4 * 8 + own_lane() % 4 * 2 + i % 2; }

    SB_METHOD void clear() {
        SB_UNROLL
        for (int i = 0; i < COUNT; i++)
            at[i] = 0;
    }
};

/* A warp's 16 rows of a left factor. at[i] holds what an accumulator's at[2i] and at[2i + 1] do. */
template <int DEPTH> struct fragment { uint32_t at[DEPTH / 4]; };

/* Rounds sums, so that they can be the left factor of another product. A NaN becomes 0x7fff. */
template <int DTYPE, int COLUMNS>
SB_INLINE fragment<COLUMNS> rounded(const accumulator<COLUMNS> &sums) {
    fragment<COLUMNS> made;
    SB_UNROLL
    for (int i = 0; i < COLUMNS / 4; i++)
        made.at[i] = pack<DTYPE>(sums.at[2 * i], sums.at[2 * i + 1]);
    return made;
}

/* Rounds two results for memory, where every NaN is the one quiet, positive NaN. As signed
 * integers, only the 0x7fff that the conversion makes of a NaN lies above that one. */
template <int DTYPE> SB_INLINE uint32_t pack_result(float low, float high) {
    return __vmins2(pack<DTYPE>(low, high), DTYPE == GPU_F16 ? 0x7e007e00 : 0x7fc07fc0);
}

/* ---- Products. Each continues the chains in `sums`, over the whole depth of its factors. ---- */

/* Starts a warpgroup's wgmma, which goes between wgmma_fence and wgmma_commit. Unless it `adds`,
 * the chains start from +0. */
template <int DTYPE, int COLUMNS, class Left, class Right>
SB_INLINE void multiply_async(accumulator<COLUMNS> &sums, Left left, Right right, bool adds) {
    static_assert(Left::DEPTH == Right::DEPTH);
    SB_UNROLL
    for (int step = 0; step < Right::STEPS; step++)
        wgmma<DTYPE, Left::IS_MN_MAJOR, Right::IS_MN_MAJOR>(
            sums.at, left.descriptor(step), right.descriptor(step), adds || step > 0);
}

template <int DTYPE, int COLUMNS, int DEPTH, class Right>
SB_INLINE void multiply_async(accumulator<COLUMNS> &sums, const fragment<DEPTH> &left, Right right,
                              bool adds) {
    static_assert(DEPTH == Right::DEPTH);
    SB_UNROLL
    for (int step = 0; step < Right::STEPS; step++)
        wgmma<DTYPE, Right::IS_MN_MAJOR>(sums.at, left.at + 4 * step, right.descriptor(step),
                                         adds || step > 0);
}

/* One step of one warp's mma.sync, whose left operand is in four registers. */
template <int DTYPE, int COLUMNS, class Right>
SB_INLINE void multiply_step(accumulator<COLUMNS> &sums, const uint32_t *left, Right right,
                             int step) {
    static_assert(COLUMNS % 16 == 0);
    SB_UNROLL
    for (int column = 0; column < COLUMNS; column += 16) {
        uint32_t operands[4];
        right.load_right(operands, column, step);
        mma<DTYPE>(sums.at + column / 2, left, operands);
        mma<DTYPE>(sums.at + column / 2 + 4, left, operands + 2);
    }
}

template <int DTYPE, int COLUMNS, int DEPTH, class Right>
SB_INLINE void multiply_in_warp(accumulator<COLUMNS> &sums, const fragment<DEPTH> &left,
                                Right right) {
    static_assert(DEPTH == Right::DEPTH);
    SB_UNROLL
    for (int step = 0; step < Right::STEPS; step++)
        multiply_step<DTYPE>(sums, left.at + 4 * step, right, step);
}

template <int DTYPE, int COLUMNS, class Left, class Right>
SB_INLINE void multiply_in_warp(accumulator<COLUMNS> &sums, Left left, Right right) {
    static_assert(Left::DEPTH == Right::DEPTH);
    SB_UNROLL
    for (int step = 0; step < Right::STEPS; step++) {
        uint32_t operand[4];
        left.load_left(operand, 0, step);
        multiply_step<DTYPE>(sums, operand, right, step);
    }
}

/* ---- Filling a tile with cp.async ---- */

/* The first THREADS threads copy a matrix of `rows` by `columns`, whose rows start at multiples of
 * 16 bytes, `pitch` bytes apart. Either count may be beyond the tile's, or not above zero. The rest
 * of the tile becomes zeros. The work can be spread over SHARES calls. */
template <int THREADS, int SHARES = 1, class Tile>
SB_INLINE void copy_tile_async(Tile tile, const char *from, int64_t pitch, int rows, int columns,
                               int share = 0) {
    constexpr int ACROSS = Tile::COLUMNS / PIECE, DOWN = THREADS / ACROSS;
    constexpr int PASSES = Tile::ROWS / DOWN;
    static_assert(THREADS % ACROSS == 0 && Tile::ROWS % DOWN == 0);
    const int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * PIECE;
    const int bytes = 2 * min(max(columns - column, 0), (int)PIECE);
    const char *const own = from + row * pitch + 2 * column;
    SB_UNROLL
    for (int pass = 0; pass < PASSES; pass++) {
        const int below = pass * DOWN;
        if (pass * SHARES / PASSES == share)
            copy_async(tile.piece(row + below % 8, column, below - below % 8), own + below * pitch,
                       row + below < rows ? bytes : 0);
    }
}

/* ---- A ring of stages, which a producer fills with TMA and consumers empty ---- */

/* Each stage has a `full` barrier and an `empty` one. Every thread of either role keeps its own
 * copy of this, and advances it once for each stage. */
template <int STAGES> struct pipeline {
    static constexpr int BYTES = 16 * STAGES;

    uint32_t barriers;
    int stage = 0, parity = 0;

    /* One thread calls this, with the arrivals that complete a phase. Then come fence_barrier_init
     * and a barrier for all. */
    SB_METHOD void init(int producers, int consumers) const {
        for (int index = 0; index < STAGES; index++) {
            barrier_init(full(index), producers);
            barrier_init(empty(index), consumers);
        }
    }

    SB_METHOD uint32_t full(int index) const { return barriers + 8 * index; }
    SB_METHOD uint32_t empty(int index) const { return barriers + 8 * (STAGES + index); }
    SB_METHOD int previous() const { return (stage ? stage : STAGES) - 1; }

    SB_METHOD void advance() {
        if (++stage == STAGES)
            stage = 0, parity ^= 1;
    }

    /* The producer waits until the stage is free, and gets the barrier that its loads complete. In
     * the first round it passes at once, since a new barrier's previous phase counts as done. */
    SB_METHOD uint32_t acquire(int bytes) const {
        barrier_wait(empty(stage), parity ^ 1);
        barrier_expect(full(stage), bytes);
        return full(stage);
    }

    /* A consumer waits for the stage, and releases it once its last read of it has finished. */
    SB_METHOD void wait() const { barrier_wait(full(stage), parity); }
    SB_METHOD void release(int index) const { barrier_arrive(empty(index)); }
};

#endif
