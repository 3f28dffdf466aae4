/* Products on mma.sync, for compute capability 8.0 and later. A block takes one tile. Its threads
 * copy stages ahead with cp.async, and each warp keeps the chains of its own part of the tile.
 *
 * A chain is never split, so few rows fill the GPU by narrow tiles: in the narrowest, a warp has
 * only eight columns. */
#include "gpu/kernels/mma_product.cuh"

template <int ROWS_, int COLUMNS_, int DEPTH_, int STAGES_, int WARPS_DOWN, int WARPS_ACROSS_>
struct block_shape {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, DEPTH = DEPTH_, STAGES = STAGES_;
    static constexpr int WARPS_ACROSS = WARPS_ACROSS_, THREADS = WARPS_DOWN * WARPS_ACROSS * WARP;
    static constexpr int OWN_ROWS = ROWS / WARPS_DOWN, OWN_COLUMNS = COLUMNS / WARPS_ACROSS;
    static constexpr int STRIPS = OWN_ROWS / WARP_ROWS, STEPS = DEPTH / MMA_DEPTH;
    static constexpr int A_BYTES = 2 * ROWS * DEPTH;
    static constexpr int STAGE_BYTES = MMA_STAGE_BYTES(ROWS, COLUMNS, DEPTH);

    SB_INLINE unsigned own_top() {
        return threadIdx.x / WARP / WARPS_ACROSS % WARPS_DOWN * OWN_ROWS;
    }
    SB_INLINE unsigned own_left() { return threadIdx.x / WARP % WARPS_ACROSS * OWN_COLUMNS; }
};

/* The rest of one input's lines for a tile, from the next stage that is to be copied. */
template <class Shape, int INPUT, bool IS_MN_MAJOR> struct input_stream {
    static constexpr int LINES = INPUT == GEMM_A ? Shape::ROWS : Shape::COLUMNS;
    const char *next;
    int64_t pitch;
    int lines, terms;

    SB_METHOD input_stream(const mma_arguments &p, const char *data, const tile_place &at) {
        const mma_axis &axis = INPUT == GEMM_A ? p.rows : p.columns;
        const int first = INPUT == GEMM_A ? at.row : at.column;
        next = data + 2 * (at.matrix_offset(p, INPUT) + first * axis.strides[INPUT] +
                           at.first_term * p.depth.strides[INPUT]);
        pitch = 2 * (IS_MN_MAJOR ? p.depth : axis).strides[INPUT];
        lines = axis.length - first;
        terms = at.terms;
    }

    /* Past the end of the depth, this writes zeros and reads nothing. */
    template <int SHARES> SB_METHOD void copy(uint32_t stage, int share) {
        const input_tile<LINES, Shape::DEPTH, IS_MN_MAJOR> tile = {
            stage + (INPUT == GEMM_A ? 0 : Shape::A_BYTES)};
        copy_tile_async<Shape::THREADS, SHARES>(tile, next, pitch, IS_MN_MAJOR ? terms : lines,
                                                IS_MN_MAJOR ? lines : terms, share);
        if (share == SHARES - 1) {
            next += Shape::DEPTH * (IS_MN_MAJOR ? pitch : 2);
            terms -= Shape::DEPTH;
        }
    }
};

/* A warp's operands for one step. */
template <class Shape, class Variant> struct step_operands {
    static constexpr int COLUMNS = Shape::OWN_COLUMNS, AT_ONCE = COLUMNS < 16 ? COLUMNS : 16;
    uint32_t a[Shape::STRIPS][4], b[COLUMNS / 4];

    SB_METHOD void load(uint32_t stage, int step) {
        const auto left = input_factor<Shape::ROWS, Shape::DEPTH, Variant::A_IS_MN_MAJOR>(
            stage, Shape::own_top());
        const auto right = input_factor<Shape::COLUMNS, Shape::DEPTH, Variant::B_IS_MN_MAJOR>(
            stage + Shape::A_BYTES, Shape::own_left());
        SB_UNROLL
        for (int strip = 0; strip < Shape::STRIPS; strip++)
            left.load_left(a[strip], strip * WARP_ROWS, step);
        SB_UNROLL
        for (int column = 0; column < COLUMNS; column += AT_ONCE)
            right.template load_right<AT_ONCE>(b + column / 4, column, step);
    }

    SB_METHOD void multiply(accumulator<COLUMNS> *sums) const {
        SB_UNROLL
        for (int strip = 0; strip < Shape::STRIPS; strip++)
            SB_UNROLL
        for (int column = 0; column < COLUMNS; column += 8)
            mma<Variant::DTYPE>(sums[strip].at + column / 2, a[strip], b + column / 4);
    }
};

/* Operands are loaded a step ahead, across the barrier too, and the copies are spread between the
 * steps. So the chain of mma instructions waits for neither. */
template <class Shape, class Variant>
SB_INLINE void main_loop(const mma_arguments &p, const char *a_data, const char *b_data,
                         const tile_place &at, accumulator<Shape::OWN_COLUMNS> *sums) {
    constexpr int STAGES = Shape::STAGES, LAST_STEP = Shape::STEPS - 1;
    input_stream<Shape, GEMM_A, Variant::A_IS_MN_MAJOR> a(p, a_data, at);
    input_stream<Shape, GEMM_B, Variant::B_IS_MN_MAJOR> b(p, b_data, at);
    const uint32_t first_stage = shared_address(shared_memory()),
                   last_stage = first_stage + (STAGES - 1) * Shape::STAGE_BYTES;
    uint32_t reading = first_stage, writing = first_stage;
    ROLLED
    for (; writing != last_stage; writing += Shape::STAGE_BYTES) {
        a.template copy<1>(writing, 0);
        b.template copy<1>(writing, 0);
        commit_copies();
    }
    wait_copies<STAGES - 2>();
    sync_block();

    step_operands<Shape, Variant> operands[2];
    operands[0].load(reading, 0);
    ROLLED
    for (int term = 0; term < at.terms; term += Shape::DEPTH) {
        SB_UNROLL
        for (int step = 0; step < LAST_STEP; step++) {
            a.template copy<LAST_STEP>(writing, step);
            b.template copy<LAST_STEP>(writing, step);
            operands[(step + 1) % 2].load(reading, step + 1);
            operands[step % 2].multiply(sums);
        }
        commit_copies();
        wait_copies<STAGES - 2>();
        sync_block();
        writing = reading;
        reading = reading == last_stage ? first_stage : reading + Shape::STAGE_BYTES;
        operands[0].load(reading, 0);
        operands[LAST_STEP % 2].multiply(sums);
    }
}

template <class Shape>
SB_INLINE void multiply_tile(const epilogue &to, const char *a, const char *b, unsigned tile) {
    tile_place at = place_tile<Shape::ROWS, Shape::COLUMNS>(to.p, tile, 0);
    accumulator<Shape::OWN_COLUMNS> sums[Shape::STRIPS];
    SB_UNROLL
    for (int strip = 0; strip < Shape::STRIPS; strip++)
        sums[strip].clear();
    with_variant(to.p,
                 [&](auto variant) { main_loop<Shape, decltype(variant)>(to.p, a, b, at, sums); });

    /* Finding the place again frees its registers for the main loop. The shuffle keeps the compiler
     * from seeing that it is the same. */
    at = place_tile<Shape::ROWS, Shape::COLUMNS>(to.p, shuffle(tile, 0), 0);

    /* The epilogue's buffers take the place of the stages. */
    wait_copies<0>();
    sync_block();
    const uint32_t buffer = shared_address(shared_memory()) + threadIdx.x / WARP * MMA_BUFFER_BYTES;
    write_sums<Shape::STRIPS>(to, at, sums, buffer, at.row + Shape::own_top(),
                              at.column + Shape::own_left());
}

#define MMA_KERNEL(rows, columns, depth, stages, warps_down, warps_across, cost)                   \
    CUDA_KERNEL(mma_##rows##x##columns, mma_arguments, (warps_down) * (warps_across)*WARP, 2) {    \
        multiply_tile<block_shape<rows, columns, depth, stages, warps_down, warps_across>>(        \
            EPILOGUE, BUFFER(0), BUFFER(1), (unsigned)BLOCK);                                      \
    }

MMA_KERNEL_LIST(MMA_KERNEL)
