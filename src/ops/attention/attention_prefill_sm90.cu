/* Prefill with wgmma and TMA. Each block stays on its multiprocessor, and takes tiles of 128 rows.
 *
 * One warpgroup is the producer. It finds the next tile while the last is still being computed,
 * and posts each pass as a job, with its queries. It then feeds two rings, of keys and of values.
 * The other two warpgroups are consumers, with 64 rows each. While a consumer finds the weights of
 * one block, the tensor cores multiply the weights of the block before by their values. */
#include "gpu/cuda_kernel.cuh"
#include "ops/attention/prefill.cuh"

enum {
    CONSUMER_WARPS = WGMMA_ROWS / WARP_ROWS,
    PRODUCER_WARPS = WARPGROUP / WARP,
    PRODUCER_BARRIER = 1,
    TURN_BARRIERS = 2, /* and the next */
    PRODUCER_REGISTERS = 56,
    CONSUMER_REGISTERS = 224
};

struct job {
    tile_pass pass;
    bool is_stop;
};

/* The block's shared memory. Every thread has its own copy of the pipelines' positions. */
template <int HEAD_WIDTH> struct block_memory {
    static constexpr int STAGES = WGMMA_STAGES(HEAD_WIDTH);
    using query_tile = shared_tile<WGMMA_ROWS, HEAD_WIDTH>;
    using block_tile = shared_tile<SB_KEY_BLOCK, HEAD_WIDTH>;
    using ones_tile = shared_tile<8, SB_KEY_BLOCK>;
    static constexpr int KEYS = query_tile::BYTES, VALUES = KEYS + STAGES * block_tile::BYTES,
                         ONES = VALUES + STAGES * block_tile::BYTES,
                         RECORDS = ONES + ones_tile::BYTES,
                         TILES = RECORDS + WGMMA_ROWS * sizeof(row_record),
                         JOB = TILES + PRODUCER_WARPS * sizeof(prefill_tile), BARRIERS = JOB + 32;
    static_assert(sizeof(job) <= BARRIERS - JOB &&
                  BARRIERS + 3 * pipeline<STAGES>::BYTES <= WGMMA_SHARED_BYTES(HEAD_WIDTH));

    uint32_t base = shared_address(shared_memory());
    pipeline<STAGES> keys{base + BARRIERS}, values{keys.barriers + keys.BYTES};
    pipeline<1> jobs{values.barriers + values.BYTES};

    SB_METHOD query_tile queries() const { return {base}; }
    SB_METHOD ones_tile ones() const { return {base + ONES}; }
    SB_METHOD block_tile key_stage() const {
        return {base + KEYS + keys.stage * block_tile::BYTES};
    }
    SB_METHOD block_tile value_stage() const {
        return {base + VALUES + values.stage * block_tile::BYTES};
    }
    SB_METHOD row_record *records() const { return (row_record *)(shared_memory() + RECORDS); }
    SB_METHOD prefill_tile *tiles() const { return (prefill_tile *)(shared_memory() + TILES); }
    SB_METHOD job &posted() const { return *(job *)(shared_memory() + JOB); }
};

/* ---- The producer ---- */

template <int HEAD_WIDTH> struct producer {
    using block_tile = typename block_memory<HEAD_WIDTH>::block_tile;

    const tile_call &c;
    const sb_gpu_tensor_map *maps; /* of k and of v */
    block_memory<HEAD_WIDTH> memory;
    unsigned warp; /* within the warpgroup */

    SB_METHOD void run() {
        const unsigned tiles = c.a.lines * c.a.tiles_of_line;
        /* Every other round deals the tiles out backwards, which evens out the blocks' work. */
        for (unsigned round = 0; round * gridDim.x < tiles; round++) {
            const unsigned number =
                round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
            if (number >= tiles)
                break;
            /* The producer has few registers, so each warp keeps its tile in shared memory. */
            const prefill_tile found = find_tile<WGMMA_ROWS>(c, number);
            prefill_tile &tile = memory.tiles()[warp];
            sync_warp();
            if (own_lane() == 0)
                tile = found;
            sync_warp();
            serve(tile);
        }
        await_empty(memory.jobs);
        post({{}, true});
        wait_copies<0>();
    }

  private:
    /* Each pipeline has a warp of its own, one of whose lanes works it. */
    enum { KEY_WARP, VALUE_WARP, JOB_WARP };

    template <class Work> SB_METHOD void in_one_lane(unsigned of_warp, Work work) const {
        if (warp == of_warp) {
            if (elect_one())
                work();
            sync_warp();
        }
    }

    template <class Pipeline> SB_INLINE void await_empty(const Pipeline &ring) {
        barrier_wait(ring.empty(ring.stage), ring.parity ^ 1);
    }

    /* A job is complete once it is written, and every thread's copies of queries have landed. */
    SB_METHOD void post(job next) {
        commit_copies();
        barrier_arrive_after_copies(memory.jobs.full(0));
        in_one_lane(JOB_WARP, [&] {
            memory.posted() = next;
            barrier_arrive(memory.jobs.full(0));
        });
        memory.jobs.advance();
    }

    SB_METHOD void serve(const prefill_tile &tile) {
        const int own_row = threadIdx.x % WARPGROUP;
        for (tile_pass pass = {{0, 0}, -1, !tile.has_rows}; !pass.is_last;) {
            const uint16_t *q_row;
            const row_record record = describe_row(c, tile, own_row, q_row);
            await_empty(memory.jobs);
            memory.records()[own_row] = record;
            copy_rows<WARP, false>(memory.queries(), warp * WARP, q_row, {0, WGMMA_ROWS},
                                   c.a.depth);
            sync_threads(PRODUCER_BARRIER, WARPGROUP);
            pass = find_pass<WGMMA_ROWS>(memory.records(), pass.phase + 1);
            post({pass, false});
            feed(tile, pass);
        }
    }

    /* A hidden key's score is replaced, so TMA may load any key. A hidden value is multiplied by
     * zero, so TMA is kept from padding and from the unwritten end of a cache. Past the tensor's
     * end it gives zeros itself. */
    SB_METHOD void feed(const prefill_tile &tile, tile_pass pass) {
        const key_blocks blocks = blocks_of(pass.span, pass.phase);
        const int used_end = c.a.runs.offset >= 0 ? pass.span.end : tile.of.key_count;
        const bool ends_tensor = !c.a.page_keys && tile.of.first_key + used_end == c.a.keys;
        for (int block = 0; block < blocks.count; block++) {
            const int first_key = blocks.start(block);
            load(KEY_WARP, memory.keys, memory.key_stage(), maps[0], c.a.k, tile, first_key);
            if (first_key >= pass.span.first &&
                (ends_tensor || first_key + SB_KEY_BLOCK <= used_end))
                load(VALUE_WARP, memory.values, memory.value_stage(), maps[1], c.a.v, tile,
                     first_key);
            else
                copy_edge_values(tile, pass.span, first_key);
            memory.keys.advance();
            memory.values.advance();
        }
    }

    /* A map has an axis of length 1 where its tensor broadcasts. A box never crosses a page. */
    template <class Pipeline>
    SB_METHOD void load(unsigned in_warp, const Pipeline &ring, block_tile to,
                        const sb_gpu_tensor_map &map, const tile_view &view,
                        const prefill_tile &tile, int first_key) const {
        if (warp != in_warp)
            return;
        /* Lane i looks up box i, so that the reads of a block table overlap. */
        const int box_keys = c.a.box_keys, own_key = own_lane() * box_keys % SB_KEY_BLOCK;
        const key_place own = locate_key(c, tile.of, {0, tile.of.key_count}, first_key + own_key);
        const int head = view.head ? tile.kv_head : 0, outer = view.outer ? tile.of.outer : 0;
        in_one_lane(in_warp, [&] { ring.acquire(block_tile::BYTES); });
        ROLLED
        for (int box = 0; box * box_keys < SB_KEY_BLOCK; box++) {
            const int row = shuffle(c.a.page_keys ? own.row & -box_keys : own.row, box),
                      inner = shuffle(view.inner ? own.inner : 0, box);
            in_one_lane(in_warp, [&] {
                SB_UNROLL
                for (int panel = 0; panel < block_tile::PANELS; panel++)
                    load_box(to.panel(panel) + box * box_keys * block_tile::PITCH, map,
                             ring.full(ring.stage), panel * BOX_COLUMNS, row, head, inner, outer);
            });
        }
    }

    /* Only the warp that loads keeps step with the ring, so only it can wait for a stage. */
    SB_METHOD void copy_edge_values(const prefill_tile &tile, key_span span, int first_key) const {
        const key_place place = locate_key(c, tile.of, span, first_key + own_key_in_block());
        in_one_lane(VALUE_WARP, [&] { await_empty(memory.values); });
        sync_threads(PRODUCER_BARRIER, WARPGROUP);
        copy_block<false>(memory.value_stage(), rows_of(c, true, tile.of, tile.kv_head), place,
                          span, first_key);
        commit_copies();
        wait_copies<0>();
        fence_async_proxy();
        sync_threads(PRODUCER_BARRIER, WARPGROUP);
        in_one_lane(VALUE_WARP, [&] { barrier_arrive(memory.values.full(memory.values.stage)); });
    }
};

/* ---- The consumers ---- */

/* The two consumers start their products in turn (ping-pong). Left alone they would keep step, and
 * the tensor cores would idle while both found their weights. */
struct consumer_turns {
    unsigned own; /* 0 or 1 */

    SB_METHOD void take() const { sync_threads(TURN_BARRIERS + own, 2 * WARPGROUP); }
    SB_METHOD void pass() const { arrive_threads(TURN_BARRIERS + 1 - own, 2 * WARPGROUP); }
};

/* A warp has finished with a ring's stage. */
template <class Pipeline> SB_INLINE void release_and_advance(Pipeline &ring) {
    if (own_lane() == 0)
        ring.release(ring.stage);
    ring.advance();
}

template <int DTYPE, int HEAD_WIDTH, class Queries>
SB_INLINE void take_blocks(block_memory<HEAD_WIDTH> &memory, warp_rows<DTYPE, HEAD_WIDTH> &rows,
                           const Queries &queries, key_blocks blocks, consumer_turns turns) {
    /* Each block has new scores, or the compiler would copy its weights to the next one's. */
    using block_scores = accumulator<SB_KEY_BLOCK>;
    fragment<SB_KEY_BLOCK> weights;
    const auto start_scores = [&](block_scores &scores) {
        memory.keys.wait();
        wgmma_fence();
        multiply_async<DTYPE>(scores, queries, k_major(memory.key_stage()), false);
        wgmma_commit();
    };
    const auto weigh = [&](block_scores &scores, int block) {
        pin(scores.at);
        release_and_advance(memory.keys);
        rows.softmax.template take_block<DTYPE>(scores.at, blocks.start(block));
    };
    const auto start_values = [&] {
        memory.values.wait();
        pin(rows.sums.at), pin(rows.total.at), pin(weights.at);
        wgmma_fence();
        SB_UNROLL
        for (int step = 0; step < SB_KEY_BLOCK / MMA_DEPTH; step++) {
            const uint32_t *const left = weights.at + 4 * step;
            wgmma<DTYPE, true>(rows.sums.at, left, mn_major(memory.value_stage()).descriptor(step),
                               true);
            wgmma<DTYPE, false>(rows.total.at, left, k_major(memory.ones()).descriptor(0), true);
        }
        wgmma_commit();
    };
    const auto end_values = [&] {
        wgmma_wait<0>();
        pin(rows.sums.at), pin(rows.total.at), pin(weights.at);
        release_and_advance(memory.values);
    };

    block_scores first_scores;
    turns.take();
    start_scores(first_scores);
    turns.pass();
    wgmma_wait<0>();
    weigh(first_scores, 0);
    weights = rounded<DTYPE>(first_scores);
    ROLLED
    for (int block = 1; block < blocks.count; block++) {
        block_scores scores;
        turns.take();
        start_scores(scores);
        start_values();
        turns.pass();
        wgmma_wait<1>();
        /* This ends with the branch around the masking, which keeps ptxas from hoisting the next
         * wait above the work that hides it. */
        weigh(scores, block);
        end_values();
        rows.rescale();
        weights = rounded<DTYPE>(scores);
    }
    turns.take();
    start_values();
    turns.pass();
    end_values();
}

template <int DTYPE, int HEAD_WIDTH>
SB_INLINE void consume(const tile_call &c, block_memory<HEAD_WIDTH> memory, unsigned warp) {
    const float scale2 = c.scale2();
    const auto end_job = [&] {
        sync_warp();
        release_and_advance(memory.jobs);
    };
    const consumer_turns turns = {warp * WARP / WARPGROUP};
    if (turns.own == 1)
        turns.pass();
    for (memory.jobs.wait(); !memory.posted().is_stop; memory.jobs.wait()) {
        const tile_pass pass = memory.posted().pass;
        const key_blocks found = blocks_of(pass.span, pass.phase),
                         blocks = {shuffle(found.first_key, 0), shuffle(found.count, 0)};
        const row_record *const records = memory.records() + warp * WARP_ROWS;
        const row_outputs outputs(records, pass);
        warp_rows<DTYPE, HEAD_WIDTH> rows(records, pass, scale2);
        if constexpr (HEAD_WIDTH <= 128) {
            /* In registers, the queries halve the scores' reads of shared memory, and leave room
             * there for the next job's. */
            fragment<HEAD_WIDTH> queries;
            SB_UNROLL
            for (int step = 0; step < HEAD_WIDTH / MMA_DEPTH; step++)
                k_major(memory.queries(), warp * WARP_ROWS)
                    .load_left(queries.at + 4 * step, 0, step);
            end_job();
            if (blocks.count)
                take_blocks(memory, rows, queries, blocks, turns);
        } else {
            fence_async_proxy();
            if (blocks.count)
                take_blocks(memory, rows, k_major(memory.queries(), turns.own * GROUP_ROWS), blocks,
                            turns);
            end_job();
        }
        rows.finish(c, outputs);
    }
    if (turns.own == 0) /* so that no barrier is left with arrivals */
        turns.take();
}

template <int DTYPE, int HEAD_WIDTH>
SB_INLINE void prefill(const tile_call &c, const sb_gpu_tensor_map *maps) {
    const block_memory<HEAD_WIDTH> memory;
    const unsigned warp = own_warp();
    if (threadIdx.x == 0) {
        prefetch_map(maps[0]);
        prefetch_map(maps[1]);
        memory.keys.init(1, CONSUMER_WARPS);
        memory.values.init(1, CONSUMER_WARPS);
        memory.jobs.init(WARPGROUP + 1, CONSUMER_WARPS);
        fence_barrier_init();
    }
    if (4 * threadIdx.x < memory.ones().BYTES)
        store_shared(memory.ones().address + 4 * threadIdx.x, TWO_ONES<DTYPE>);
    fence_async_proxy();
    sync_block();

    if (warp >= CONSUMER_WARPS) {
        shrink_registers<PRODUCER_REGISTERS>();
        producer<HEAD_WIDTH>{c, maps, memory, warp - CONSUMER_WARPS}.run();
    } else {
        grow_registers<CONSUMER_REGISTERS>();
        consume<DTYPE, HEAD_WIDTH>(c, memory, warp);
    }
}

#define PREFILL_KERNEL(name, dtype, suffix, width)                                                 \
    TMA_KERNEL(name##_##suffix##_##width, tile_arguments, WGMMA_THREADS, 1) {                      \
        prefill<dtype, width>(TILE_CALL, MAPS);                                                    \
    }
EACH_TILE_KERNEL(PREFILL_KERNEL, prefill_wgmma)
