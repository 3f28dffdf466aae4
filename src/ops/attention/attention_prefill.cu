/* Prefill with mma.sync. A block takes a tile of 64 rows, 16 for each warp. It has one buffer for
 * keys and one for values, and fills each while it multiplies by the other. */
#include "gpu/cuda_kernel.cuh"
#include "ops/attention/prefill.cuh"

template <int DTYPE, int HEAD_WIDTH> SB_INLINE void prefill(const tile_call &c, unsigned number) {
    using block_tile = shared_tile<SB_KEY_BLOCK, HEAD_WIDTH>;
    constexpr bool UNROLLS_COPIES = HEAD_WIDTH < 256;
    static_assert(PREFILL_ROWS * sizeof(row_record) <= TILE_EXTRA_BYTES);
    const uint32_t base = shared_address(shared_memory());
    const block_tile queries{base}, keys{base + block_tile::BYTES},
        values{base + 2 * block_tile::BYTES};
    row_record *const records = (row_record *)(shared_memory() + 3 * block_tile::BYTES);
    const int first_row = own_warp() * WARP_ROWS, own_row = first_row + own_lane() % WARP_ROWS;

    const prefill_tile tile = find_tile<PREFILL_ROWS>(c, number);
    if (!tile.has_rows)
        return;
    const uint16_t *q_row;
    const row_record record = describe_row(c, tile, own_row, q_row);
    if (own_lane() < WARP_ROWS)
        records[own_row] = record;
    copy_rows<WARP_ROWS>(queries, first_row, q_row, {0, PREFILL_ROWS}, c.a.depth);
    commit_copies();
    sync_block();

    const key_rows k = rows_of(c, false, tile.of, tile.kv_head),
                   v = rows_of(c, true, tile.of, tile.kv_head);
    for (tile_pass pass = {{0, 0}, -1, false}; !pass.is_last;) {
        pass = find_pass<PREFILL_ROWS>(records, pass.phase + 1);
        const key_blocks blocks = blocks_of(pass.span, pass.phase);
        warp_rows<DTYPE, HEAD_WIDTH> rows(records + first_row, pass, c.scale2());
        key_place place = {};
        const auto fetch_keys = [&](int block) {
            if (block >= blocks.count)
                return;
            place = locate_key(c, tile.of, pass.span, blocks.start(block) + own_key_in_block());
            copy_block<UNROLLS_COPIES>(keys, k, place, pass.span, blocks.start(block));
            commit_copies();
        };

        fetch_keys(0);
        for (int block = 0; block < blocks.count; block++) {
            wait_copies<0>();
            sync_block();
            copy_block<UNROLLS_COPIES>(values, v, place, pass.span, blocks.start(block));
            commit_copies();
            accumulator<SB_KEY_BLOCK> scores;
            scores.clear();
            multiply_in_warp<DTYPE>(scores, k_major(queries, first_row), k_major(keys));

            wait_copies<0>();
            sync_block();
            fetch_keys(block + 1);
            rows.softmax.template take_block<DTYPE>(scores.at, blocks.start(block));
            rows.rescale();
            const fragment<SB_KEY_BLOCK> weights = rounded<DTYPE>(scores);
            const uint32_t ones[2] = {TWO_ONES<DTYPE>, TWO_ONES<DTYPE>};
            SB_UNROLL
            for (int step = 0; step < SB_KEY_BLOCK / MMA_DEPTH; step++) {
                multiply_step<DTYPE>(rows.sums, weights.at + 4 * step, mn_major(values), step);
                mma<DTYPE>(rows.total.at, weights.at + 4 * step, ones);
            }
        }
        rows.finish(c, row_outputs(records + first_row, pass));
    }
    wait_copies<0>(); /* for the queries, if no row had a key */
}

#define PREFILL_KERNEL(name, dtype, suffix, width)                                                 \
    CUDA_KERNEL(name##_##suffix##_##width, tile_arguments, TILE_THREADS, width == 64 ? 3 : 2) {    \
        prefill<dtype, width>(TILE_CALL, BLOCK);                                                   \
    }
EACH_TILE_KERNEL(PREFILL_KERNEL, prefill_mma)
