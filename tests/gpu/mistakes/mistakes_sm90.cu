/* Each kernel makes one mistake that the simulator must report, or else does the same thing
 * rightly. launch.c runs them, with a buffer of 8192 bytes and a tensor map of it as one box. */
#include "gpu/cuda_kernel.cuh"

struct choice {
    int64_t errs;
};

enum { THREADS = 256, WARPGROUP = 128, BUFFER_BYTES = BOX_BYTES };

struct scene {
    bool errs;
    char *buffer;
    const sb_gpu_tensor_map &map;
    uint32_t box = shared_address(shared_memory()), barrier = box + BOX_BYTES;
    int thread = threadIdx.x;

    void make_barrier() const {
        if (thread == 0) {
            barrier_init(barrier, 1);
            fence_barrier_init();
        }
        sync_cluster();
    }

    void start_load() const {
        make_barrier();
        if (thread == 0) {
            barrier_expect(barrier, BOX_BYTES);
            load_box(box, map, barrier, 0, 0);
        }
    }

    void arrive_at_partner(int from) const {
        make_barrier();
        if (thread == 0 && cluster_rank() == from)
            barrier_arrive_in(barrier, from ^ 1);
        if (!errs)
            sync_cluster();
    }

    void start_product(float (&sums)[4]) const {
        wgmma<GPU_BF16, 0, 0>(sums, describe_step<0>(box, 0), describe_step<0>(box, 0), false);
        wgmma_commit();
    }

    void write_word(int word) const { store_shared(box + 4 * word, 1U); }
    void read_word(int word) const { *(uint32_t *)buffer = load_shared<uint32_t>(box + 4 * word); }
};

#define MISTAKE(name)                                                                              \
    static void name##_in(const scene &s);                                                         \
    TMA_KERNEL(name, choice, THREADS, 2) {                                                         \
        name##_in({ARGUMENTS->errs != 0, BUFFER(0), MAPS[0]});                                     \
    }                                                                                              \
    static void name##_in(const scene &s)

MISTAKE(past_the_buffer) { s.buffer[BUFFER_BYTES - 1 + s.errs] = 1; }

MISTAKE(past_shared_memory) { s.write_word(2 * BOX_BYTES / 4 - 1 + s.errs); }

MISTAKE(misaligned_vector) { *(uint4 *)(s.buffer + (s.errs ? 8 : 16)) = uint4{}; }

MISTAKE(read_before_barrier) {
    s.write_word(s.thread);
    if (!s.errs)
        sync_block();
    s.read_word(s.thread ^ 32);
}

MISTAKE(barrier_in_two_branches) {
    if (s.errs && s.thread < WARPGROUP)
        sync_block();
    else
        sync_block();
}

MISTAKE(write_before_barrier) {
    s.read_word(s.thread ^ 32);
    if (!s.errs)
        sync_block();
    s.write_word(s.thread);
}

MISTAKE(lanes_unsynchronised) {
    s.write_word(s.thread);
    if (!s.errs)
        sync_warp();
    s.read_word(s.thread ^ 1);
}

MISTAKE(copy_not_waited_for) {
    copy_async(s.box + 16 * s.thread, s.buffer);
    commit_copies();
    s.errs ? wait_copies<1>() : wait_copies<0>();
    s.read_word(4 * s.thread);
}

MISTAKE(load_not_waited_for) {
    s.start_load();
    barrier_wait(s.barrier, s.errs);
    s.read_word(0);
    barrier_wait(s.barrier, 0);
}

MISTAKE(load_left_in_flight) {
    s.start_load();
    if (!s.errs)
        barrier_wait(s.barrier, 0);
}

MISTAKE(store_not_waited_for) {
    if (s.thread != 0)
        return;
    store_box(s.map, s.box, 0, 0);
    commit_stores();
    if (!s.errs)
        wait_stores<0>();
}

MISTAKE(arrival_missing) {
    s.make_barrier();
    if (s.thread == 0 && !s.errs)
        barrier_arrive(s.barrier);
    barrier_wait(s.barrier, 0);
}

/* These two are one mistake, with the blocks running in either order. */
MISTAKE(partner_has_left) { s.arrive_at_partner(1); }
MISTAKE(partner_may_leave) { s.arrive_at_partner(0); }

MISTAKE(proxy_fence_missing) {
    float sums[4];
    s.write_word(s.thread);
    if (!s.errs)
        fence_async_proxy();
    sync_block();
    wgmma_fence();
    s.start_product(sums);
    wgmma_wait<0>();
}

MISTAKE(wgmma_fence_missing) {
    float sums[4];
    if (!s.errs)
        wgmma_fence();
    s.start_product(sums);
    wgmma_wait<0>();
}

MISTAKE(sums_touched_in_flight) {
    float sums[4];
    wgmma_fence();
    s.start_product(sums);
    if (!s.errs)
        wgmma_wait<0>();
    sums[0] = 0;
    wgmma_wait<0>();
}

MISTAKE(operand_overwritten) {
    float sums[4];
    wgmma_fence();
    s.start_product(sums);
    if (!s.errs)
        wgmma_wait<0>();
    sync_block();
    s.write_word(s.thread);
    wgmma_wait<0>();
}

/* Each thread starts with 128 registers. */
MISTAKE(too_many_registers) {
    if (s.thread < WARPGROUP)
        shrink_registers<40>();
    else
        s.errs ? grow_registers<224>() : grow_registers<216>();
}

MISTAKE(nothing) {}
