/* Every line of PTX that the kernels use. The simulator in tests/gpu/simulator has a header of the
 * same name with a counterpart of each function, and is built with that one instead.
 *
 * Shared memory is addressed by 32-bit offsets. DTYPE is GPU_BF16 or GPU_F16. */
#ifndef SB_GPU_PTX_CUH
#define SB_GPU_PTX_CUH

#include "gpu/arguments.h"

/* Begins a kernel that leaves registers for `blocks_at_once` blocks on a multiprocessor. The
 * address of a GRID_CONSTANT parameter may be taken without making a copy of it. */
#define ENTRY(name, threads, blocks_at_once, ...)                                                  \
    extern "C" __global__ void __launch_bounds__(threads, blocks_at_once) name(__VA_ARGS__)
#define GRID_CONSTANT(type) const __grid_constant__ type

namespace ptx {

/* A template's DTYPE cannot be spelled inside an instruction, so there is a branch for each. */
#define FOR_DTYPE(INSTRUCTION, ...)                                                                \
    if constexpr (DTYPE == GPU_F16)                                                                \
        INSTRUCTION("f16", __VA_ARGS__);                                                           \
    else                                                                                           \
        INSTRUCTION("bf16", __VA_ARGS__)

/* ---- Numbers ----------------------------------------------------------------------------- */

/* Any NaN wins, and -0 is below +0. */
SB_INLINE float max_nan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
SB_INLINE float min_nan(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

/* Rounds to nearest, ties to even. A NaN becomes 0x7fff. */
#define PACK(type, pair) asm("cvt.rn." type "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low))
template <int DTYPE> SB_INLINE uint32_t pack(float low, float high) {
    uint32_t pair;
    FOR_DTYPE(PACK, pair);
    return pair;
}

SB_INLINE float widen_f16(uint16_t bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

/* ---- Threads. What concerns a warp needs all 32 of its lanes ----------------------------- */

template <class T> SB_INLINE T shuffle(T x, int lane) { return __shfl_sync(~0U, x, lane); }
template <class T> SB_INLINE T shuffle_xor(T x, int mask) { return __shfl_xor_sync(~0U, x, mask); }
template <class T> SB_INLINE T shuffle_up(T x, int by) { return __shfl_up_sync(~0U, x, by); }
SB_INLINE uint32_t lanes_where(bool x) { return __ballot_sync(~0U, x); }
SB_INLINE bool any_lane(bool x) { return __any_sync(~0U, x); }
SB_INLINE bool all_lanes(bool x) { return __all_sync(~0U, x); }
SB_INLINE int warp_min(int x) { return __reduce_min_sync(~0U, x); }
SB_INLINE int warp_max(int x) { return __reduce_max_sync(~0U, x); }
SB_INLINE uint32_t warp_or(uint32_t x) { return __reduce_or_sync(~0U, x); }
SB_INLINE void sync_warp() { __syncwarp(); }
SB_INLINE void sync_block() { __syncthreads(); }
SB_INLINE bool sync_block_or(bool x) { return __syncthreads_or(x); }

/* Named barriers 1 to 15, for `count` threads in whole warps. Arriving does not wait. */
SB_INLINE void sync_threads(int id, int count) {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(count) : "memory");
}
SB_INLINE void arrive_threads(int id, int count) {
    asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(count) : "memory");
}

/* ---- Shared memory ----------------------------------------------------------------------- */

/* The block's dynamic shared memory, aligned as the 128-byte swizzle needs. */
SB_INLINE char *shared_memory() {
    extern __shared__ __align__(1024) char dynamic_shared_memory[];
    return dynamic_shared_memory;
}

SB_INLINE uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

template <class T> SB_INLINE T *shared_pointer(uint32_t at) {
    return (T *)__cvta_shared_to_generic(at);
}

/* Copies 4, 8 or 16 bytes in the background. Those past `source_bytes` become zeros. */
template <int BYTES = 16>
SB_INLINE void copy_async(uint32_t to, const void *from, int source_bytes = BYTES) {
    const size_t source = __cvta_generic_to_global(from);
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to),
                     "l"(source), "r"(source_bytes)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(source),
                     "n"(BYTES), "r"(source_bytes)
                     : "memory");
}
SB_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/* Waits until at most this many of the thread's latest groups are pending. */
template <int PENDING> SB_INLINE void wait_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

SB_INLINE void prefetch_l2(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

/* ---- mma.sync ----------------------------------------------------------------------------
 *
 * With g = lane / 4 and p = lane % 4 * 2, a lane's word of an 8x8 matrix holds elements (g, p) and
 * (g, p + 1). To load or store 1, 2 or 4 matrices, lane l gives the address of row l % 8 of matrix
 * l / 8. */

#define LOAD_MATRICES(layout)                                                                      \
    if constexpr (COUNT == 4)                                                                      \
        asm volatile("ldmatrix.sync.aligned.m8n8.x4" layout ".shared.b16 {%0,%1,%2,%3}, [%4];"     \
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                              \
                     : "r"(at)                                                                     \
                     : "memory");                                                                  \
    else if constexpr (COUNT == 2)                                                                 \
        asm volatile("ldmatrix.sync.aligned.m8n8.x2" layout ".shared.b16 {%0,%1}, [%2];"           \
                     : "=r"(r[0]), "=r"(r[1])                                                      \
                     : "r"(at)                                                                     \
                     : "memory");                                                                  \
    else                                                                                           \
        asm volatile("ldmatrix.sync.aligned.m8n8.x1" layout ".shared.b16 {%0}, [%1];"              \
                     : "=r"(r[0])                                                                  \
                     : "r"(at)                                                                     \
                     : "memory")

template <int COUNT = 4> SB_INLINE void load_matrices(uint32_t *r, uint32_t at) {
    LOAD_MATRICES("");
}
template <int COUNT = 4> SB_INLINE void load_matrices_transposed(uint32_t *r, uint32_t at) {
    LOAD_MATRICES(".trans");
}

SB_INLINE uint32_t transpose_matrix(uint32_t word) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
    return word;
}

/* Adds the product of a, 16 by 16, and b, 16 by 8, to d.
 *   a holds the pairs at (g, p), (g + 8, p), (g, p + 8) and (g + 8, p + 8).
 *   b holds the pairs at depths p and p + 8 of column g.
 *   d holds (g, p), (g, p + 1), (g + 8, p) and (g + 8, p + 1). */
#define MMA(type, d)                                                                               \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                           \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
template <int DTYPE> SB_INLINE void mma(float *d, const uint32_t *a, const uint32_t *b) {
    FOR_DTYPE(MMA, d);
}

/* ==== The rest is only for *_sm90.cu files ================================================ */

#define STORE_MATRICES(layout)                                                                     \
    if constexpr (COUNT == 4)                                                                      \
        asm volatile("stmatrix.sync.aligned.m8n8.x4" layout                                        \
                     ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(at),                                 \
                     "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])                                    \
                     : "memory");                                                                  \
    else if constexpr (COUNT == 2)                                                                 \
        asm volatile("stmatrix.sync.aligned.m8n8.x2" layout                                        \
                     ".shared.b16 [%0], {%1,%2};" ::"r"(at),                                       \
                     "r"(r[0]), "r"(r[1])                                                          \
                     : "memory");                                                                  \
    else                                                                                           \
        asm volatile("stmatrix.sync.aligned.m8n8.x1" layout ".shared.b16 [%0], {%1};" ::"r"(at),   \
                     "r"(r[0])                                                                     \
                     : "memory")

template <int COUNT = 4> SB_INLINE void store_matrices(uint32_t at, const uint32_t *r) {
    STORE_MATRICES("");
}
template <int COUNT = 4> SB_INLINE void store_matrices_transposed(uint32_t at, const uint32_t *r) {
    STORE_MATRICES(".trans");
}

/* True in one lane of the warp, and always the same one. */
SB_INLINE bool elect_one() {
    uint32_t is_elected;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}"
                 : "=r"(is_elected));
    return is_elected;
}

SB_INLINE int cluster_rank() {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}
SB_INLINE void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/* A warpgroup gives up registers, or waits for those that another has given up. */
template <int COUNT> SB_INLINE void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <int COUNT> SB_INLINE void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

/* TMA and wgmma reach shared memory through the async proxy. They see what a thread stored there,
 * or copied with copy_async, only after this fence. */
SB_INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/* ---- mbarrier. A phase ends when all its arrivals and all its expected bytes have come ---- */

SB_INLINE void barrier_init(uint32_t at, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(at), "r"(arrivals) : "memory");
}

/* Comes after the last barrier_init, and before the block or the cluster synchronises. */
SB_INLINE void fence_barrier_init() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    fence_async_proxy();
}

SB_INLINE void barrier_arrive(uint32_t at) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(at) : "memory");
}

/* Arrives at the barrier with this address in a block of the cluster. */
SB_INLINE void barrier_arrive_in(uint32_t at, int block) {
    asm volatile("{.reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote];}" ::"r"(at),
                 "r"(block)
                 : "memory");
}

/* Adds to the phase's expected bytes, and arrives. */
SB_INLINE void barrier_expect(uint32_t at, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes)
                 : "memory");
}

/* Arrives once all the thread's earlier calls of copy_async are done. */
SB_INLINE void barrier_arrive_after_copies(uint32_t at) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(at) : "memory");
}

/* Waits for the end of the phase with this parity. A fresh barrier is in phase 0, and passes a wait
 * for parity 1 at once. */
SB_INLINE void barrier_wait(uint32_t at, int parity) {
    asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
                 "@!p bra again;}" ::"r"(at),
                 "r"(parity)
                 : "memory");
}

/* ---- TMA ---------------------------------------------------------------------------------
 *
 * One thread copies a box, whose corner has a coordinate for each axis of the map, the contiguous
 * axis first. A load fills what lies outside the tensor with zeros, and counts the whole box's
 * bytes on its barrier. A store skips what lies outside. */

/* In each of the instructions, %0 to %4 are the coordinates. */
#define FOR_RANK(INSTRUCTION)                                                                      \
    static_assert(sizeof...(corner) >= 2 && sizeof...(corner) <= 5);                               \
    const int c[5] = {(int)corner...};                                                             \
    if constexpr (sizeof...(corner) == 2)                                                          \
        INSTRUCTION("2d", "{%0,%1}");                                                              \
    else if constexpr (sizeof...(corner) == 3)                                                     \
        INSTRUCTION("3d", "{%0,%1,%2}");                                                           \
    else if constexpr (sizeof...(corner) == 4)                                                     \
        INSTRUCTION("4d", "{%0,%1,%2,%3}");                                                        \
    else                                                                                           \
        INSTRUCTION("5d", "{%0,%1,%2,%3,%4}")
#define CORNER_AND_MAP "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "l"(&map)
#define INTO_SHARED ".shared::cluster.global.mbarrier::complete_tx::bytes"

#define LOAD_BOX(rank, corner)                                                                     \
    asm volatile("cp.async.bulk.tensor." rank INTO_SHARED " [%6], [%5, " corner                    \
                 "], [%7];" ::CORNER_AND_MAP,                                                      \
                 "r"(to), "r"(barrier)                                                             \
                 : "memory")
template <class... Coordinate>
SB_INLINE void load_box(uint32_t to, const sb_gpu_tensor_map &map, uint32_t barrier,
                        Coordinate... corner) {
    FOR_RANK(LOAD_BOX);
}

/* Loads it into each block of the cluster that has a bit in `blocks`, at the same addresses. */
#define MULTICAST_BOX(rank, corner)                                                                \
    asm volatile("cp.async.bulk.tensor." rank INTO_SHARED ".multicast::cluster [%6], [%5, " corner \
                 "], [%7], %8;" ::CORNER_AND_MAP,                                                  \
                 "r"(to), "r"(barrier), "h"(blocks)                                                \
                 : "memory")
template <class... Coordinate>
SB_INLINE void load_box_multicast(uint32_t to, const sb_gpu_tensor_map &map, uint32_t barrier,
                                  uint16_t blocks, Coordinate... corner) {
    FOR_RANK(MULTICAST_BOX);
}

#define STORE_BOX(rank, corner)                                                                    \
    asm volatile("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group [%5, " corner        \
                 "], [%6];" ::CORNER_AND_MAP,                                                      \
                 "r"(from)                                                                         \
                 : "memory")
template <class... Coordinate>
SB_INLINE void store_box(const sb_gpu_tensor_map &map, uint32_t from, Coordinate... corner) {
    FOR_RANK(STORE_BOX);
}

/* Adjacent bytes, with no map. Both addresses and the size are multiples of 16. */
SB_INLINE void load_bytes(uint32_t to, const void *from, int bytes, uint32_t barrier) {
    asm volatile("cp.async.bulk" INTO_SHARED " [%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(__cvta_generic_to_global(from)), "r"(bytes), "r"(barrier)
                 : "memory");
}

SB_INLINE void prefetch_map(const sb_gpu_tensor_map &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

SB_INLINE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/* Waits until all but this many groups of stores have read their shared memory. */
template <int PENDING> SB_INLINE void wait_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

/* ---- wgmma -------------------------------------------------------------------------------
 *
 * A warpgroup multiplies a, 64 by 16, by b, 16 by N, in the background. Each warp has 16 rows, and
 * d[4j] to d[4j + 3] are mma's d for columns 8j to 8j + 7. Operands in shared memory are given by
 * descriptors, and an `a` in registers is laid out as mma's. Unless it `adds`, d starts from 0. */

/* Comes between any other use of the registers and a wgmma. */
SB_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
SB_INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> SB_INLINE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving a use of these registers across a fence or a wait. */
template <int COUNT> SB_INLINE void pin(float (&registers)[COUNT]) {
    SB_UNROLL
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+f"(registers[i])::"memory");
}
template <int COUNT> SB_INLINE void pin(uint32_t (&registers)[COUNT]) {
    SB_UNROLL
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+r"(registers[i])::"memory");
}

/* The instruction names each of its sums, and inline assembly has no loops. */
#define SUM_NAMES_4 "%0,%1,%2,%3"
#define SUM_NAMES_8 SUM_NAMES_4 ",%4,%5,%6,%7"
#define SUM_NAMES_12 SUM_NAMES_8 ",%8,%9,%10,%11"
#define SUM_NAMES_16 SUM_NAMES_12 ",%12,%13,%14,%15"
#define SUM_NAMES_20 SUM_NAMES_16 ",%16,%17,%18,%19"
#define SUM_NAMES_24 SUM_NAMES_20 ",%20,%21,%22,%23"
#define SUM_NAMES_32 SUM_NAMES_24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define SUM_NAMES_36 SUM_NAMES_32 ",%32,%33,%34,%35"
#define SUM_NAMES_40 SUM_NAMES_36 ",%36,%37,%38,%39"
#define SUM_NAMES_48 SUM_NAMES_40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define SUM_NAMES_64 SUM_NAMES_48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define SUM_NAMES_68 SUM_NAMES_64 ",%64,%65,%66,%67"
#define SUM_NAMES_96                                                                               \
    SUM_NAMES_68 ",%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83"                \
                 ",%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define SUM_NAMES_128                                                                              \
    SUM_NAMES_96                                                                                   \
    ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"                 \
    ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define FOUR_SUMS(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define SIXTEEN_SUMS(i) FOUR_SUMS(i), FOUR_SUMS((i) + 4), FOUR_SUMS((i) + 8), FOUR_SUMS((i) + 12)
#define SUMS_4 FOUR_SUMS(0)
#define SUMS_8 SUMS_4, FOUR_SUMS(4)
#define SUMS_12 SUMS_8, FOUR_SUMS(8)
#define SUMS_16 SUMS_12, FOUR_SUMS(12)
#define SUMS_20 SUMS_16, FOUR_SUMS(16)
#define SUMS_24 SUMS_20, FOUR_SUMS(20)
#define SUMS_32 SUMS_24, FOUR_SUMS(24), FOUR_SUMS(28)
#define SUMS_36 SUMS_32, FOUR_SUMS(32)
#define SUMS_40 SUMS_36, FOUR_SUMS(36)
#define SUMS_48 SUMS_40, FOUR_SUMS(40), FOUR_SUMS(44)
#define SUMS_64 SUMS_48, SIXTEEN_SUMS(48)
#define SUMS_68 SUMS_64, FOUR_SUMS(64)
#define SUMS_96 SUMS_68, SIXTEEN_SUMS(68), FOUR_SUMS(84), FOUR_SUMS(88), FOUR_SUMS(92)
#define SUMS_128 SUMS_96, SIXTEEN_SUMS(96), SIXTEEN_SUMS(112)

#define WGMMA(type, width, count, adds_name, other_names, ...)                                     \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " adds_name ", 0;"                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type               \
                 " {" SUM_NAMES_##count "}, " other_names ";}"                                     \
                 : SUMS_##count                                                                    \
                 : "r"((int)adds), __VA_ARGS__                                                     \
                 : "memory")

/* The arguments after the width are the numbers of the seven operands that follow the sums. */
#define DEFINE_WGMMA(width, n0, n1, n2, n3, n4, n5, n6)                                            \
    template <int DTYPE, int TRANSPOSE_A, int TRANSPOSE_B>                                         \
    SB_INLINE void wgmma(float(&d)[(width) / 2], uint64_t a, uint64_t b, bool adds) {              \
        FOR_DTYPE(WGMMA, width, n0, "%" #n0, "%" #n1 ", %" #n2 ", p, 1, 1, %" #n3 ", %" #n4,       \
                  "l"(a), "l"(b), "n"(TRANSPOSE_A), "n"(TRANSPOSE_B));                             \
    }                                                                                              \
    template <int DTYPE, int TRANSPOSE_B>                                                          \
    SB_INLINE void wgmma(float(&d)[(width) / 2], const uint32_t *a, uint64_t b, bool adds) {       \
        FOR_DTYPE(WGMMA, width, n0, "%" #n0,                                                       \
                  "{%" #n1 ",%" #n2 ",%" #n3 ",%" #n4 "}, %" #n5 ", p, 1, 1, %" #n6, "r"(a[0]),    \
                  "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(TRANSPOSE_B));                      \
    }

DEFINE_WGMMA(8, 4, 5, 6, 7, 8, 9, 10)
DEFINE_WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
DEFINE_WGMMA(24, 12, 13, 14, 15, 16, 17, 18)
DEFINE_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
DEFINE_WGMMA(40, 20, 21, 22, 23, 24, 25, 26)
DEFINE_WGMMA(48, 24, 25, 26, 27, 28, 29, 30)
DEFINE_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
DEFINE_WGMMA(72, 36, 37, 38, 39, 40, 41, 42)
DEFINE_WGMMA(80, 40, 41, 42, 43, 44, 45, 46)
DEFINE_WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
DEFINE_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
DEFINE_WGMMA(136, 68, 69, 70, 71, 72, 73, 74)
DEFINE_WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
DEFINE_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)

} // namespace ptx

#endif
