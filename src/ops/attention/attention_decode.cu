/* Decoding with mma.sync, on one block for each tile. Four warps share out the keys of a block for
 * their dot products. Meanwhile four more find the weights of the block before, and share out the
 * columns of its values. So no chain is split. Each four keep a ring of cp.async copies full. */
#include "gpu/cuda_kernel.cuh"
#include "ops/attention/decode.cuh"

enum {
    DOT_PITCH = SB_KEY_BLOCK + 8, /* which puts neighbouring heads in different banks */
    DOTS_WRITTEN_BARRIER = 1,
    DOTS_READ_BARRIER
};

/* Block i of k, or of v, goes to slot i % SLOTS. */
template <int HEAD_WIDTH, int SLOTS> struct block_ring {
    using block_tile = shared_tile<SB_KEY_BLOCK, HEAD_WIDTH>;

    const tile_call &c;
    const decode_tile &tile;
    const key_rows from;
    const uint32_t address;
    int fetched = 0;
    key_place place = {}; /* looked up early, so that no copy waits for the block table */

    SB_METHOD block_tile slot(unsigned block) const {
        return {address + block % SLOTS * block_tile::BYTES};
    }

    SB_METHOD void start(int blocks) {
        look_up();
        ROLLED
        for (int block = 0; block < blocks; block++)
            fetch();
    }

    /* Each call commits one group of copies, which is empty past the last block. */
    SB_METHOD void fetch() {
        if (fetched < tile.blocks.count)
            copy_block(slot(fetched), from, place, tile.keys.span, tile.blocks.start(fetched));
        commit_copies();
        fetched++;
        look_up();
    }

    SB_METHOD void look_up() {
        if (fetched < tile.blocks.count)
            place = tile.locate(c, fetched, own_key_in_block());
    }
};

/* A warp multiplies only the keys that it copied, so it can refill their slot at once. */
template <int DTYPE, int HEAD_WIDTH, int SLOTS>
SB_INLINE void find_dots(const tile_call &c, const decode_tile &tile, uint32_t slots, float *dots) {
    block_ring<HEAD_WIDTH, SLOTS> ring{c, tile, rows_of(c, false, tile.of, tile.kv_head), slots};
    const decode_queries<DTYPE, HEAD_WIDTH> queries(c, tile);
    ring.start(SLOTS);
    ROLLED
    for (int block = 0; block < tile.blocks.count; block++) {
        wait_copies<SLOTS - 1>();
        sync_warp();
        const warp_dots own = queries.multiply(ring.slot(block));
        sync_warp();
        ring.fetch();
        if (block > 0)
            sync_threads(DOTS_READ_BARRIER, DECODE_THREADS);
        own.write(dots, DOT_PITCH, DECODE_HEADS);
        sync_threads(DOTS_WRITTEN_BARRIER, DECODE_THREADS);
    }
}

/* From the lanes that hold a head's weights to those that hold its sums. */
SB_INLINE float2 for_sums(float of_head) {
    return make_float2(shuffle(of_head, 4 * sum_head()), shuffle(of_head, 4 * sum_head() + 4));
}

template <int DTYPE, int HEAD_WIDTH, int SLOTS>
SB_INLINE void sum_values(const tile_call &c, const decode_tile &tile, uint32_t slots,
                          const float *dots) {
    constexpr int COLUMNS = HEAD_WIDTH * WARP / WARPGROUP;
    const int first_column = own_warp() % (WARPGROUP / WARP) * COLUMNS;
    block_ring<HEAD_WIDTH, SLOTS> ring{c, tile, rows_of(c, true, tile.of, tile.kv_head), slots};
    ring.start(SLOTS - 1);
    online_softmax<1> softmax = start_softmax(c, tile);
    decode_sums<DTYPE, COLUMNS> sums;
    ROLLED
    for (int block = 0; block < tile.blocks.count; block++) {
        wait_copies<SLOTS - 2>();
        sync_threads(DOTS_WRITTEN_BARRIER, DECODE_THREADS);
        float scores[16];
        read_dots(scores, dots, DOT_PITCH, DECODE_HEADS);
        if (block + 1 < tile.blocks.count)
            arrive_threads(DOTS_READ_BARRIER, DECODE_THREADS);
        ring.fetch();

        uint32_t weights[8];
        softmax.take_block<DTYPE>(scores, tile.blocks.start(block));
        round_weights<DTYPE>(weights, scores);
        sums.rescale(for_sums(softmax_fade(softmax.drop[0])));
        sums.add_block(weights, [&](uint32_t *left, int column, int step) {
            mn_major(ring.slot(block), first_column).load_left(left, column, step);
        });
    }
    sums.finish(c, tile, first_column, for_sums(softmax.top[0]));
}

template <int DTYPE, int HEAD_WIDTH> SB_INLINE void decode(const tile_call &c, unsigned number) {
    static_assert(DECODE_HEADS * DOT_PITCH * sizeof(float) <= TILE_EXTRA_BYTES);
    constexpr int SLOTS = DECODE_SLOTS(HEAD_WIDTH), KEY_SLOTS = SLOTS / 2;
    const decode_tile tile = find_tile(c, number);
    if (!tile.is_decoded())
        return;
    const uint32_t key_slots = shared_address(shared_memory()),
                   value_slots = key_slots + KEY_SLOTS * BLOCK_BYTES(HEAD_WIDTH);
    float *const dots = (float *)(shared_memory() + SLOTS * BLOCK_BYTES(HEAD_WIDTH));
    if (own_warp() < WARPGROUP / WARP)
        find_dots<DTYPE, HEAD_WIDTH, KEY_SLOTS>(c, tile, key_slots, dots);
    else
        sum_values<DTYPE, HEAD_WIDTH, SLOTS - KEY_SLOTS>(c, tile, value_slots, dots);
}

#define DECODE_KERNEL(name, dtype, suffix, width)                                                  \
    CUDA_KERNEL(name##_##suffix##_##width, tile_arguments, DECODE_THREADS, 2) {                    \
        decode<dtype, width>(TILE_CALL, BLOCK);                                                    \
    }
EACH_TILE_KERNEL(DECODE_KERNEL, decode)
