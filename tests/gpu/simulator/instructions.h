/* What a kernel that was compiled for the simulator calls in the simulated driver. Each function
 * acts for the thread that is running. Those named as in src/gpu/ptx.cuh are explained there. */
#ifndef SB_SIMULATOR_INSTRUCTIONS_H
#define SB_SIMULATOR_INSTRUCTIONS_H

#include <stddef.h>
#include <stdint.h>

namespace sim {

struct Index {
    unsigned x, y, z;
};

enum { MOST_PARAMETERS = 16 };

/* A program exports one of these for each kernel, as simulated_NAME. */
struct Kernel {
    void (*run)(void *const *parameters);
    int most_threads, blocks_at_once;
    int parameter_count;
    size_t sizes[MOST_PARAMETERS], alignments[MOST_PARAMETERS];
    char *static_shared, *static_shared_end; /* of all the program's kernels */
    const char *program, *program_end;       /* which holds its constant tables */
};

__attribute__((const)) Index thread_index();
__attribute__((const)) Index block_index();
__attribute__((const)) Index block_size();
__attribute__((const)) Index grid_size();
__attribute__((const)) int cluster_rank();

/* Ends the launch, with a report of the running thread. */
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char *format, ...);

__attribute__((const)) char *shared_memory();
uint32_t shared_address(const void *pointer);
char *shared_pointer(uint32_t at);
void check_atomic(const void *address, size_t bytes);

uint16_t narrow(bool is_f16, float x);
float widen_f16(uint16_t bits);

enum class Reduction { MIN, MAX, OR };
uint64_t shuffle(uint64_t x, int lane);
uint32_t lanes_where(bool x);
int32_t reduce(Reduction reduction, int32_t x);
void sync_warp();
bool sync_block(bool x, int source_line); /* returns whether x holds in any thread */
void sync_threads(int id, int count, bool waits);
void sync_cluster();
void set_registers(int count);

void load_matrices(uint32_t *words, uint32_t at, int count, bool is_transposed);
void store_matrices(const uint32_t *words, uint32_t at, int count, bool is_transposed);
uint32_t transpose_matrix(uint32_t word);
void mma(bool is_f16, float *d, const uint32_t *a, const uint32_t *b);

void copy_async(uint32_t to, const void *from, int bytes, int source_bytes);
void commit_copies();
void wait_copies(int pending);
void barrier_arrive_after_copies(uint32_t at);

void fence_async_proxy();
void barrier_init(uint32_t at, int arrivals);
void barrier_arrive(uint32_t at, int block, int expected_bytes);
void barrier_wait(uint32_t at, int parity);

struct Corner {
    int rank, at[5];
};
void check_map(const void *map);
void load_box(uint32_t to, const void *map, uint32_t barrier, unsigned blocks, Corner corner);
void store_box(const void *map, uint32_t from, Corner corner);
void load_bytes(uint32_t to, const void *from, int bytes, uint32_t barrier);
void commit_stores();
void wait_stores(int pending);

struct Wgmma {
    bool is_f16, transposes_a, transposes_b, adds;
    int width;
    uint64_t a, b;
    const uint32_t *a_registers; /* or null, if `a` describes it */
    float *d;
};
void wgmma_fence();
void wgmma(const Wgmma &operands);
void wgmma_commit();
void wgmma_wait(int pending);

} // namespace sim

#endif
