/* Attention's gradients with mma.sync and cp.async. Every warp computes, and all of them copy the
 * next stage meanwhile. */
#include "ops/attention_backward/gradient_tiles.cuh"

struct warp_products {
    static constexpr bool IS_FOR_GROUP = false;

    template <int DTYPE, class Sums, class Left, class Right>
    SB_INLINE void start(Sums &sums, const Left &left, Right right, bool adds) {
        if (!adds)
            sums.clear();
        multiply_in_warp<DTYPE>(sums, left, right);
    }

    template <int PENDING, class... Registers> SB_INLINE void finish(Registers &...) {}
};

/* Where a head's tokens of one input lie. */
struct token_rows {
    const char *start;
    int64_t pitch;
    int count, width;

    SB_METHOD token_rows(const gradient_arguments &p, char *const *buffers, int input,
                         query_head of)
        : start(buffers[input] + 2 * row_start(&p, input, of, 0)), pitch(2 * p.views[input].row),
          count(input == IN_K || input == IN_V ? p.keys : p.queries),
          width(input == IN_Q || input == IN_K ? p.width : p.value_width) {}

    template <int THREADS, class Tile> SB_METHOD void copy_to(Tile tile, int first) const {
        copy_tile_async<THREADS>(tile, start + first * pitch, pitch, count - first, width);
    }
};

template <class Shape>
SB_INLINE void differentiate(const gradient_arguments &p, unsigned block, double scale,
                             char *const *buffers) {
    constexpr int THREADS = Shape::GROUPS * WARPGROUP, STREAMED = Shape::STREAMED;
    static_assert(Shape::STAGES == 2);
    const block_place place = place_of<Shape>(p, block);
    const head_records records(p, buffers[IN_WORKSPACE], place.of.number);
    SB_UNROLL
    for (int i = 0; i < 2 * Shape::ROW_GROUPS; i++)
        token_rows(p, buffers, i % 2 ? Shape::OWN_RIGHT : Shape::OWN_LEFT, place.of)
            .copy_to<THREADS>(Shape::own(i / 2, i % 2), place.first_row + i / 2 * GROUP_ROWS);
    commit_copies();

    const token_rows left(p, buffers, Shape::LEFT, place.of),
        right(p, buffers, Shape::RIGHT, place.of);
    const auto fetch = [&](int stage, int first) {
        left.copy_to<THREADS>(Shape::streamed(stage, false), first);
        right.copy_to<THREADS>(Shape::streamed(stage, true), first);
        const int query = first + threadIdx.x % STREAMED;
        if (Shape::OF_KEYS && threadIdx.x < 2 * STREAMED)
            copy_async(Shape::records(stage) + threadIdx.x * sizeof(query_terms),
                       threadIdx.x < STREAMED ? (const void *)(records.terms + query)
                                              : (const void *)(records.reaches + query));
        commit_copies();
    };

    gradient_warp<Shape, warp_products> warp(p, place, own_warp(), scale);
    wait_copies<0>();
    sync_block();
    warp.hold_own_rows();
    int stage = 0;
    for_each_pass<Shape>(records, place.first_row, [&](int pass, token_span span) {
        if (span.first < span.end)
            fetch(stage, span.first);
        warp.begin_pass(records, pass);
        ROLLED
        for (int first = span.first; first < span.end; first += STREAMED, stage ^= 1) {
            /* After the barrier this stage is whole, and no warp still reads the other. */
            wait_copies<0>();
            sync_block();
            if (first + STREAMED < span.end)
                fetch(stage ^ 1, first + STREAMED);
            warp.take_stage(stage, first);
        }
    });
    warp.write_gradients(buffers[FIRST_OUTPUT], buffers[SECOND_OUTPUT], buffers[IN_WORKSPACE]);
}

#define MMA_KERNEL(name, dtype, width, of_keys)                                                    \
    CUDA_KERNEL(mma_##name, gradient_arguments, GRADIENT_THREADS(width, of_keys, false), 1) {      \
        char *const buffers[] = ALL_BUFFERS;                                                       \
        differentiate<gradient_shape<dtype, width, of_keys, false>>(*ARGUMENTS, BLOCK,             \
                                                                    values.scalars[0], buffers);   \
    }

GRADIENT_KERNELS(MMA_KERNEL)
