/* Attention's gradients with wgmma and TMA. The block's last warpgroup is the producer, and fills a
 * ring of stages. The others are consumers. They are not held in step, so the tensor cores can work
 * for one while the other computes its weights. */
#include "ops/attention_backward/gradient_tiles.cuh"

enum { PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232 };

struct warpgroup_products {
    static constexpr bool IS_FOR_GROUP = true;

    template <int DTYPE, class Sums, class Left, class Right>
    SB_INLINE void start(Sums &sums, const Left &left, Right right, bool adds) {
        wgmma_fence();
        multiply_async<DTYPE>(sums, left, right, adds);
        wgmma_commit();
    }

    template <int PENDING, class... Registers> SB_INLINE void finish(Registers &...registers) {
        wgmma_wait<PENDING>();
        (pin(registers), ...);
    }
};

/* An input's map is [batch, head, token, column], and has length 1 on an axis that broadcasts. */
template <class Tile>
SB_INLINE void load_tokens(Tile tile, const gradient_arguments &p, const sb_gpu_tensor_map *maps,
                           int input, query_head of, int first_token, uint32_t barrier) {
    const int head = input == IN_K || input == IN_V ? of.kv_head : of.head;
    SB_UNROLL
    for (int panel = 0; panel < Tile::PANELS; panel++)
        load_box(tile.panel(panel), maps[input], barrier, panel * BOX_COLUMNS, first_token,
                 p.views[input].head ? head : 0, p.views[input].batch ? (int)of.batch : 0);
}

template <class Shape>
SB_INLINE void load_stage(const gradient_arguments &p, const sb_gpu_tensor_map *maps, query_head of,
                          const head_records &records, pipeline<Shape::STAGES> ring, int first) {
    constexpr int RECORD_BYTES = Shape::OF_KEYS ? Shape::RECORD_BYTES : 0, HALF = RECORD_BYTES / 2;
    const uint32_t full = ring.acquire(2 * Shape::streamed_tile::BYTES + RECORD_BYTES);
    load_tokens(Shape::streamed(ring.stage, false), p, maps, Shape::LEFT, of, first, full);
    load_tokens(Shape::streamed(ring.stage, true), p, maps, Shape::RIGHT, of, first, full);
    if constexpr (Shape::OF_KEYS) {
        load_bytes(Shape::records(ring.stage), records.terms + first, HALF, full);
        load_bytes(Shape::records(ring.stage) + HALF, records.reaches + first, HALF, full);
    }
}

/* One warp runs this. The same lane of it starts every load, and keeps its place in the ring. */
template <class Shape>
SB_INLINE void produce(const gradient_arguments &p, const sb_gpu_tensor_map *maps,
                       block_place place, const head_records &records, pipeline<Shape::STAGES> ring,
                       uint32_t own_rows) {
    if (elect_one()) {
        barrier_expect(own_rows, Shape::STAGES_AT);
        SB_UNROLL
        for (int i = 0; i < 2 * Shape::ROW_GROUPS; i++)
            load_tokens(Shape::own(i / 2, i % 2), p, maps,
                        i % 2 ? Shape::OWN_RIGHT : Shape::OWN_LEFT, place.of,
                        place.first_row + i / 2 * GROUP_ROWS, own_rows);
    }
    for_each_pass<Shape>(records, place.first_row, [&](int, token_span span) {
        if (elect_one()) {
            ROLLED
            for (int first = span.first; first < span.end; first += Shape::STREAMED, ring.advance())
                load_stage<Shape>(p, maps, place.of, records, ring, first);
        }
        sync_warp();
    });
}

template <class Shape>
SB_INLINE void differentiate(const gradient_arguments &p, const sb_gpu_tensor_map *maps,
                             unsigned block, double scale, char *first_output, char *second_output,
                             char *workspace) {
    constexpr int CONSUMER_WARPS = 4 * Shape::GROUPS;
    const int warp = own_warp();
    pipeline<Shape::STAGES> ring = {Shape::at(Shape::BARRIERS_AT)};
    const uint32_t own_rows = ring.barriers + ring.BYTES;
    if (threadIdx.x == 0) {
        ring.init(1, CONSUMER_WARPS);
        barrier_init(own_rows, 1);
        fence_barrier_init();
    }
    const block_place place = place_of<Shape>(p, block);
    const head_records records(p, workspace, place.of.number);
    sync_block();

    /* With one consumer, every thread starts with all the registers that it can have. */
    if (warp >= CONSUMER_WARPS) {
        if constexpr (Shape::GROUPS > 1)
            shrink_registers<PRODUCER_REGISTERS>();
        if (warp == CONSUMER_WARPS)
            produce<Shape>(p, maps, place, records, ring, own_rows);
        return;
    }
    if constexpr (Shape::GROUPS > 1)
        grow_registers<CONSUMER_REGISTERS>();
    gradient_warp<Shape, warpgroup_products> consumer(p, place, warp, scale);
    barrier_wait(own_rows, 0);
    consumer.hold_own_rows();
    for_each_pass<Shape>(records, place.first_row, [&](int pass, token_span span) {
        consumer.begin_pass(records, pass);
        ROLLED
        for (int first = span.first; first < span.end; first += Shape::STREAMED, ring.advance()) {
            ring.wait();
            consumer.take_stage(ring.stage, first);
            sync_warp();
            if (own_lane() == 0)
                ring.release(ring.stage);
        }
    });
    consumer.write_gradients(first_output, second_output, workspace);
}

#define WGMMA_KERNEL(name, dtype, width, of_keys)                                                  \
    TMA_KERNEL(wgmma_##name, gradient_arguments, GRADIENT_THREADS(width, of_keys, true), 1) {      \
        differentiate<gradient_shape<dtype, width, of_keys, true>>(                                \
            *ARGUMENTS, MAPS, BLOCK, values.scalars[0], BUFFER(5), BUFFER(6), BUFFER(7));          \
    }

GRADIENT_KERNELS(WGMMA_KERNEL)
