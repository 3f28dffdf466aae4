/* Stands in for src/gpu/ptx.cuh, which explains each function. */
#ifndef SB_GPU_PTX_CUH
#define SB_GPU_PTX_CUH

#include "gpu/arguments.h"

#define GRID_CONSTANT(type) const type &
#define ENTRY(...) ENTRY_WITH_EXPANDED_NAME(__VA_ARGS__)
#define ENTRY_WITH_EXPANDED_NAME(name, threads, blocks_at_once, ...)                               \
    static void entry_##name(__VA_ARGS__);                                                         \
    extern "C" const sim::Kernel simulated_##name =                                                \
        sim::describe<entry_##name>(entry_##name, threads, blocks_at_once);                        \
    static void entry_##name(__VA_ARGS__)

namespace ptx {

inline float max_nan(float a, float b) {
    return a != a || b != b ? __uint_as_float(0x7fffffff) : fmaxf(a, b);
}
inline float min_nan(float a, float b) {
    return a != a || b != b ? __uint_as_float(0x7fffffff) : fminf(a, b);
}
template <int DTYPE> uint32_t pack(float low, float high) {
    return sim::narrow(DTYPE == GPU_F16, low) | (uint32_t)sim::narrow(DTYPE == GPU_F16, high) << 16;
}
using sim::widen_f16;

template <class T> T shuffle(T x, int lane) {
    uint64_t word = 0;
    memcpy(&word, &x, sizeof x);
    word = sim::shuffle(word, lane & 31);
    memcpy(&x, &word, sizeof x);
    return x;
}
template <class T> T shuffle_xor(T x, int mask) { return shuffle(x, threadIdx.x ^ mask); }
template <class T> T shuffle_up(T x, int by) {
    const int lane = threadIdx.x % 32;
    return shuffle(x, lane < by ? lane : lane - by);
}
using sim::lanes_where;
inline bool any_lane(bool x) { return lanes_where(x); }
inline bool all_lanes(bool x) { return !lanes_where(!x); }
inline int warp_min(int x) { return sim::reduce(sim::Reduction::MIN, x); }
inline int warp_max(int x) { return sim::reduce(sim::Reduction::MAX, x); }
inline uint32_t warp_or(uint32_t x) { return sim::reduce(sim::Reduction::OR, x); }
using sim::sync_warp;
inline bool sync_block_or(bool x, int line = __builtin_LINE()) { return sim::sync_block(x, line); }
inline void sync_block(int line = __builtin_LINE()) { sim::sync_block(false, line); }
inline void sync_threads(int id, int count) { sim::sync_threads(id, count, true); }
inline void arrive_threads(int id, int count) { sim::sync_threads(id, count, false); }

using sim::shared_address;
using sim::shared_memory;
template <class T> T *shared_pointer(uint32_t at) { return (T *)sim::shared_pointer(at); }

template <int BYTES = 16> void copy_async(uint32_t to, const void *from, int source_bytes = BYTES) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16);
    sim::copy_async(to, from, BYTES, source_bytes);
}
using sim::commit_copies;
template <int PENDING> void wait_copies() { sim::wait_copies(PENDING); }
inline void prefetch_l2(const void *) {}

template <int COUNT = 4> void load_matrices(uint32_t *r, uint32_t at) {
    sim::load_matrices(r, at, COUNT, false);
}
template <int COUNT = 4> void load_matrices_transposed(uint32_t *r, uint32_t at) {
    sim::load_matrices(r, at, COUNT, true);
}
using sim::transpose_matrix;
template <int DTYPE> void mma(float *d, const uint32_t *a, const uint32_t *b) {
    sim::mma(DTYPE == GPU_F16, d, a, b);
}

template <int COUNT = 4> void store_matrices(uint32_t at, const uint32_t *r) {
    sim::store_matrices(r, at, COUNT, false);
}
template <int COUNT = 4> void store_matrices_transposed(uint32_t at, const uint32_t *r) {
    sim::store_matrices(r, at, COUNT, true);
}

inline bool elect_one() {
    sync_warp();
    return threadIdx.x % 32 == 0;
}
using sim::cluster_rank;
using sim::fence_async_proxy;
using sim::sync_cluster;
template <int COUNT> void shrink_registers() { sim::set_registers(COUNT); }
template <int COUNT> void grow_registers() { sim::set_registers(COUNT); }

using sim::barrier_arrive_after_copies;
using sim::barrier_init;
using sim::barrier_wait;
inline void fence_barrier_init() { fence_async_proxy(); }
inline void barrier_arrive_in(uint32_t at, int block) { sim::barrier_arrive(at, block, 0); }
inline void barrier_arrive(uint32_t at) { barrier_arrive_in(at, cluster_rank()); }
inline void barrier_expect(uint32_t at, int bytes) {
    sim::barrier_arrive(at, cluster_rank(), bytes);
}

template <class... Coordinate>
void load_box_multicast(uint32_t to, const sb_gpu_tensor_map &map, uint32_t barrier,
                        uint16_t blocks, Coordinate... corner) {
    sim::load_box(to, &map, barrier, blocks, {sizeof...(corner), {(int)corner...}});
}
template <class... Coordinate>
void load_box(uint32_t to, const sb_gpu_tensor_map &map, uint32_t barrier, Coordinate... corner) {
    load_box_multicast(to, map, barrier, 1 << cluster_rank(), corner...);
}
template <class... Coordinate>
void store_box(const sb_gpu_tensor_map &map, uint32_t from, Coordinate... corner) {
    sim::store_box(&map, from, {sizeof...(corner), {(int)corner...}});
}
using sim::commit_stores;
using sim::load_bytes;
inline void prefetch_map(const sb_gpu_tensor_map &map) { sim::check_map(&map); }
template <int PENDING> void wait_stores() { sim::wait_stores(PENDING); }

using sim::wgmma_commit;
using sim::wgmma_fence;
template <int PENDING> void wgmma_wait() { sim::wgmma_wait(PENDING); }
template <class T, int COUNT> void pin(T (&)[COUNT]) {}
template <int DTYPE, int TRANSPOSE_A, int TRANSPOSE_B, int COUNT>
void wgmma(float (&d)[COUNT], uint64_t a, uint64_t b, bool adds) {
    sim::wgmma({DTYPE == GPU_F16, TRANSPOSE_A, TRANSPOSE_B, adds, 2 * COUNT, a, b, nullptr, d});
}
template <int DTYPE, int TRANSPOSE_B, int COUNT>
void wgmma(float (&d)[COUNT], const uint32_t *a, uint64_t b, bool adds) {
    sim::wgmma({DTYPE == GPU_F16, false, TRANSPOSE_B, adds, 2 * COUNT, 0, b, a, d});
}

} // namespace ptx

#endif
