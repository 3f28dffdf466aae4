/* Products on Hopper. A block stays on its multiprocessor and takes tile after tile. One thread,
 * the producer, fills a ring of stages with TMA, and runs ahead into the next tile. Each consumer
 * is a warpgroup that keeps the chains of 64 rows with wgmma, and then runs their epilogue. */
#include "gpu/kernels/mma_product.cuh"

enum { PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232, BOTH_BLOCKS = 3 };

/* The block's shared memory, and its place among the others. */
template <int ROWS_, int COLUMNS_, int DEPTH_, int STAGES> struct block_state {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, DEPTH = DEPTH_;
    static constexpr int CONSUMER_WARPS = ROWS / WARP_ROWS;
    static constexpr int STAGE_BYTES = MMA_STAGE_BYTES(ROWS, COLUMNS, DEPTH);
    static constexpr int BUFFERS_AT = STAGES * STAGE_BYTES;
    static constexpr int BARRIERS_AT = BUFFERS_AT + CONSUMER_WARPS * 2 * MMA_BUFFER_BYTES;
    static_assert(BARRIERS_AT + pipeline<STAGES>::BYTES ==
                  WGMMA_SHARED_BYTES(ROWS, COLUMNS, DEPTH, STAGES));

    uint32_t memory;
    pipeline<STAGES> ring;
    unsigned pairs; /* 1 in a cluster of two, and else 0 */

    SB_METHOD explicit block_state(const mma_arguments &p)
        : memory(shared_address(shared_memory())), ring{memory + BARRIERS_AT},
          pairs(p.multicast != MMA_NO_MULTICAST) {}

    SB_METHOD uint32_t a_tile() const { return memory + ring.stage * STAGE_BYTES; }
    SB_METHOD uint32_t b_tile() const { return a_tile() + 2 * ROWS * DEPTH; }
    SB_METHOD uint32_t buffer(unsigned warp, unsigned which) const {
        return memory + BUFFERS_AT + (2 * warp + which) * MMA_BUFFER_BYTES;
    }

    SB_METHOD int rank() const { return blockIdx.x & pairs; }
    SB_METHOD int first_tile() const { return blockIdx.x >> pairs; }
    SB_METHOD int tile_step() const { return gridDim.x >> pairs; }

    SB_METHOD void sync() const { pairs ? sync_cluster() : sync_block(); }

    /* In a cluster, either producer may write a stage of both blocks, so a warp tells both. */
    SB_METHOD void release(int stage) const {
        if (pairs && own_lane() < 2)
            barrier_arrive_in(ring.empty(stage), own_lane());
        else if (own_lane() == 0)
            ring.release(stage);
    }
};

/* ---- The producer ---- */

/* Where one input's lines for a tile lie in its tensor map. */
template <int INPUT, int LINES, int DEPTH> struct input_boxes {
    const sb_gpu_tensor_map &map;
    bool is_mn_major, is_multicast;
    int line, batch[MMA_BATCH_AXES];

    SB_METHOD input_boxes(const mma_arguments &p, const sb_gpu_tensor_map *maps,
                          const tile_place &at)
        : map(maps[INPUT]), is_mn_major(p.is_mn_major[INPUT]), is_multicast(p.multicast == INPUT),
          line(INPUT == GEMM_A ? at.row : at.column) {
        SB_UNROLL
        for (int axis = 0; axis < MMA_BATCH_AXES; axis++)
            batch[axis] = p.batch[axis].strides[INPUT] ? at.batch[axis] : 0;
    }

    /* The blocks of a cluster take turns at loading the input that they share. */
    SB_METHOD void load(uint32_t address, uint32_t full, int term, bool has_turn) const {
        if (is_multicast && !has_turn)
            return;
        if (is_mn_major)
            load_panels(input_tile<LINES, DEPTH, true>{address}, full, line, term);
        else
            load_panels(input_tile<LINES, DEPTH, false>{address}, full, term, line);
    }

    template <class Tile>
    SB_METHOD void load_panels(Tile tile, uint32_t full, int inner, int outer) const {
        SB_UNROLL
        for (int panel = 0; panel < Tile::PANELS; panel++)
            load_panel(tile.panel(panel), full, inner + panel * BOX_COLUMNS, outer);
    }

    SB_METHOD void load_panel(uint32_t to, uint32_t full, int inner, int outer) const {
        if (is_multicast)
            load_box_multicast(to, map, full, BOTH_BLOCKS, inner, outer, batch[0], batch[1],
                               batch[2]);
        else
            load_box(to, map, full, inner, outer, batch[0], batch[1], batch[2]);
    }
};

template <class Block>
SB_INLINE void produce(Block &block, const mma_arguments &p, const sb_gpu_tensor_map *maps) {
    for (int tile = block.first_tile(); tile < p.tiles; tile += block.tile_step()) {
        const tile_place at = place_tile<Block::ROWS, Block::COLUMNS>(p, tile, block.rank());
        const input_boxes<GEMM_A, Block::ROWS, Block::DEPTH> a(p, maps, at);
        const input_boxes<GEMM_B, Block::COLUMNS, Block::DEPTH> b(p, maps, at);
        ROLLED
        for (int term = at.first_term; term < at.first_term + at.terms; term += Block::DEPTH) {
            const uint32_t full =
                block.ring.acquire(MMA_STAGE_BYTES(p.loaded_rows, Block::COLUMNS, Block::DEPTH));
            const bool has_turn = block.ring.stage % 2 == block.rank();
            b.load(block.b_tile(), full, term, has_turn);
            a.load(block.a_tile(), full, term, has_turn);
            block.ring.advance();
        }
    }
}

/* ---- A consumer ---- */

/* One stage's wgmma is always in flight while the next is issued. ptxas serialises them if it sees
 * a path on which the sums are undefined, or the loop does not run. */
template <class Variant, class Block>
SB_INLINE void main_loop(Block &block, accumulator<Block::COLUMNS> &sums, unsigned group,
                         int terms) {
    int term = 0;
    pin(sums.at);
    ROLLED
    do {
        const auto a = input_factor<Block::ROWS, Block::DEPTH, Variant::A_IS_MN_MAJOR>(
            block.a_tile(), group * GROUP_ROWS);
        const auto b =
            input_factor<Block::COLUMNS, Block::DEPTH, Variant::B_IS_MN_MAJOR>(block.b_tile(), 0);
        block.ring.wait();
        wgmma_fence();
        multiply_async<Variant::DTYPE>(sums, a, b, term > 0);
        wgmma_commit();
        wgmma_wait<1>();
        if (term > 0)
            block.release(block.ring.previous());
        block.ring.advance();
    } while ((term += Block::DEPTH) < terms);
    wgmma_wait<0>();
    pin(sums.at);
    block.release(block.ring.previous());
}

/* A c that is the same for all rows. A lane holds two columns of each 64. They are fetched before
 * the main loop, which hides the wait. */
template <int COLUMNS> struct bias_row {
    uint32_t fetched[COLUMNS / WARP];

    SB_METHOD void fetch(const epilogue &to, const tile_place &at) {
        const int64_t start = at.matrix_offset(to.p, GEMM_C);
        SB_UNROLL
        for (int i = 0; i < COLUMNS / WARP; i++) {
            const int column = at.column + i / 2 * BOX_COLUMNS + 2 * own_lane() + i % 2;
            fetched[i] = to.fetch_c(start + min(column, to.p.columns.length - 1) *
                                                to.p.columns.strides[GEMM_C]);
        }
    }

    SB_METHOD void add_to(accumulator<COLUMNS> &sums, const epilogue &to) const {
        SB_UNROLL
        for (int i = 0; i < COLUMNS / WARP; i++) {
            const float held = to.scaled_c(fetched[i]);
            SB_UNROLL
            for (int piece = 0; piece < BOX_COLUMNS / PIECE; piece++) {
                const float bias = shuffle(held, 4 * piece + own_lane() % 4);
                float *const upper = sums.at + i / 2 * BOX_COLUMNS / 2 + 4 * piece + i % 2;
                upper[0] += bias;
                upper[2] += bias; /* eight rows below */
            }
        }
    }
};

/* Each warp rounds its own rows, 64 columns at a time, into one of its two buffers. TMA writes that
 * out while the warp fills the other, or starts on the next tile. */
template <int DTYPE, class Block>
SB_INLINE void store_boxes(const Block &block, const sb_gpu_tensor_map &map, const tile_place &at,
                           const accumulator<Block::COLUMNS> &sums, unsigned warp) {
    constexpr int BOXES = Block::COLUMNS / BOX_COLUMNS;
    const unsigned lane = own_lane();
    SB_UNROLL
    for (int box = 0; box < BOXES; box++) {
        const shared_tile<WARP_ROWS, BOX_COLUMNS> buffer = {block.buffer(warp, box % 2)};
        if (lane == 0)
            wait_stores<(BOXES > 1)>();
        sync_warp();
        SB_UNROLL
        for (int column = 0; column < BOX_COLUMNS; column += 16) {
            const float *const results = sums.at + (box * BOX_COLUMNS + column) / 2;
            uint32_t packed[4];
            SB_UNROLL
            for (int i = 0; i < 4; i++)
                packed[i] = pack_result<DTYPE>(results[2 * i], results[2 * i + 1]);
            store_matrices(buffer.piece(lane % 16, column + lane / 16 * PIECE), packed);
        }
        fence_async_proxy();
        sync_warp();
        if (lane == 0) {
            store_box(map, buffer.address, at.column + box * BOX_COLUMNS,
                      at.row + (int)warp * WARP_ROWS, at.batch[0], at.batch[1], at.batch[2]);
            commit_stores();
        }
    }
}

template <class Block>
SB_INLINE void consume(Block &block, const epilogue &to, const sb_gpu_tensor_map *maps,
                       unsigned warp, bool is_stopped) {
    /* A narrower tile is less than a box, so it has neither an MN-major b nor stores by TMA. */
    constexpr bool HAS_WHOLE_BOXES = Block::COLUMNS >= BOX_COLUMNS;
    const mma_arguments &p = to.p;
    const bool stores_boxes = HAS_WHOLE_BOXES && p.stores_boxes;
    accumulator<Block::COLUMNS> sums;
    sums.clear();
    for (int tile = block.first_tile(); tile < p.tiles; tile += block.tile_step()) {
        const tile_place at = place_tile<Block::ROWS, Block::COLUMNS>(p, tile, block.rank());
        bias_row<Block::COLUMNS> bias = {};
        if (stores_boxes && to.adds_c())
            bias.fetch(to, at);

        with_variant(p, [&](auto variant) {
            if constexpr (HAS_WHOLE_BOXES || !decltype(variant)::B_IS_MN_MAJOR)
                main_loop<decltype(variant)>(block, sums, warp / (WARPGROUP / WARP), at.terms);
        });

        if (is_stopped)
            continue;
        if (!stores_boxes) {
            write_sums<1>(to, at, &sums, block.buffer(warp, 0), at.row + warp * WARP_ROWS,
                          at.column);
        } else if constexpr (HAS_WHOLE_BOXES) {
            if (to.alpha != 1)
                SB_UNROLL
            for (float &sum : sums.at)
                sum *= to.alpha;
            if (to.adds_c())
                bias.add_to(sums, to);
            if (p.dtypes[GEMM_OUT] == GPU_BF16)
                store_boxes<GPU_BF16>(block, maps[GEMM_OUT], at, sums, warp);
            else
                store_boxes<GPU_F16>(block, maps[GEMM_OUT], at, sums, warp);
        }
    }
    if (own_lane() == 0)
        wait_stores<0>();
}

template <class Block>
SB_INLINE void multiply_tiles(const epilogue &to, const sb_gpu_tensor_map *maps, bool is_stopped) {
    /* Only the widest sums need more than an even share of the registers. */
    constexpr bool MOVES_REGISTERS = Block::COLUMNS > 128;
    Block block(to.p);
    const unsigned warp = own_warp();
    if (warp == 0 && elect_one()) {
        block.ring.init(1, Block::CONSUMER_WARPS << block.pairs);
        fence_barrier_init();
    } else if (warp == Block::CONSUMER_WARPS && elect_one()) {
        prefetch_map(maps[GEMM_A]);
        prefetch_map(maps[GEMM_B]);
        if (to.p.stores_boxes)
            prefetch_map(maps[GEMM_OUT]);
    }
    sync_warp();
    block.sync();

    if (warp >= Block::CONSUMER_WARPS) {
        if constexpr (MOVES_REGISTERS)
            shrink_registers<PRODUCER_REGISTERS>();
        if (warp == Block::CONSUMER_WARPS && elect_one())
            produce(block, to.p, maps);
    } else {
        if constexpr (MOVES_REGISTERS)
            grow_registers<CONSUMER_REGISTERS>();
        consume(block, to, maps, warp, is_stopped);
    }

    /* A block's shared memory must outlive its partner's arrivals at the barriers there. */
    sync_warp();
    if (block.pairs)
        sync_cluster();
}

/* After a bad index, a kernel must write nothing. TMA_KERNEL would wait for that flag before the
 * first load. Here only the epilogue heeds it, since a product of few rows cannot spare that wait.
 */
#define WGMMA_KERNEL(rows, columns, depth, stages, cost)                                           \
    ENTRY(wgmma_##rows##x##columns, WGMMA_THREADS(rows), 1, BUFFER_PARAMETERS,                     \
          GRID_CONSTANT(mma_arguments) arguments, GRID_CONSTANT(tensor_maps) maps) {               \
        multiply_tiles<block_state<rows, columns, depth, stages>>(EPILOGUE, MAPS,                  \
                                                                  STOP_FLAGS->is_stopped);         \
    }

WGMMA_KERNEL_LIST(WGMMA_KERNEL)
