/* The state of the launch that is running. Its clusters run one after another, and each thread of
 * a cluster is a fiber, which runs until it must wait. */
#ifndef SB_SIMULATOR_THREADS_H
#define SB_SIMULATOR_THREADS_H

#include "clock.h"
#include "driver.h"

#include <deque>
#include <list>
#include <map>
#include <utility>

#pragma GCC visibility push(hidden)
namespace sim {

enum { LANES = 32, WARPGROUP_WARPS = 4, NAMED_BARRIERS = 16 };

/* As on the GPUs, the first KiB of shared memory is the system's. */
enum { FIRST_SHARED_ADDRESS = 1024 };

struct Parameters {
    alignas(128) char bytes[4096];
    void *each[MOST_PARAMETERS];
};

struct Launch {
    Gpu *gpu;
    CUfunction function;
    Index grid;
    int threads, cluster;
    unsigned shared_bytes;
    Parameters parameters;
};

struct Thread;
struct Block;

/* Work that a thread or warp has begun. It happens as late as it may: when its group is waited
 * for. So a missing wait always shows. */
template <class Work> struct Groups {
    struct Begun {
        Work work;
        long group;
    };
    std::vector<Begun> begun;
    long committed = 0;

    void add(Work work) { begun.push_back({std::move(work), committed}); }

    /* Takes out the work of all but the latest `pending` groups. */
    template <class Finish> void wait(long pending, Finish finish) {
        auto next = begun.begin();
        for (; next != begun.end() && next->group < committed - pending; ++next)
            finish(next->work);
        begun.erase(begun.begin(), next);
    }
};

/* Where threads wait for each other. */
struct Rendezvous {
    int arrived = 0, expected = 0;
    int source_line = 0; /* at which they wait, if it is the block's barrier */
    bool any = false;
    Clock clock;
    std::vector<Thread *> waiting;
};

struct Mbarrier {
    unsigned agent;
    int arrivals, missing_arrivals, missing_bytes = 0, parity = 0;
    Clock gathered, released; /* in this phase, and up to the last one */
    std::vector<Thread *> waiting;
};

/* A warp's 16 rows of sums, while wgmma has them. */
struct Accumulator {
    float *registers[LANES];
    int width, in_flight;
    std::vector<float> sums;
};

struct IssuedWgmma {
    Wgmma operands; /* lane 0's */
    Accumulator *accumulator;
    uint16_t a[MMA_ROWS][MMA_DEPTH]; /* if it came in registers */
    Clock issued;
};

struct Warp {
    Block *block;
    unsigned agent;
    Clock clock;
    uint64_t time; /* its own entry in the clock */
    int live = 0, registers;

    /* The instruction at which some of its lanes wait for the others. */
    void (*instruction)(void *const *operands) = nullptr;
    void *operands[LANES] = {};
    std::vector<Thread *> waiting;

    Groups<IssuedWgmma> wgmmas;
    std::list<Accumulator> accumulators;
    bool has_wgmma_fence = false;
};

/* The latest accesses to some bytes of shared memory. The two reads are of different warps. */
struct History {
    Stamp write, reads[2];
};

/* A piece of 16 bytes is split into equal parts, as small as its accesses have been. */
enum { PIECE_SHIFT = 4, PIECE_BYTES = 1 << PIECE_SHIFT };
struct PieceHistory {
    int part_shift = PIECE_SHIFT;
    History parts[PIECE_BYTES / 2];
};

struct Block {
    Index index;
    int rank, live;
    char *shared;
    size_t shared_bytes;
    PieceHistory *history;
    Warp *warps;
    int warp_count, spare_registers = 0;
    std::vector<Thread *> waiting_for_registers;
    Rendezvous barriers[NAMED_BARRIERS];
    std::vector<Rendezvous> warpgroups;
    std::map<uint32_t, Mbarrier> mbarriers;
    Clock visits; /* the latest access by each warp of another block */
    int incoming_loads = 0;
};

struct AsyncCopy {
    uint32_t to;
    const void *from;
    int bytes, source_bytes;
    long number;
};

struct Thread {
    void *resume[5]; /* for __builtin_setjmp */
    char *stack;
    Warp *warp;
    Index index;
    unsigned lane;
    const char *waits_for; /* null once it has ended */
    bool any;              /* the result of the barrier that it last passed */
    Groups<AsyncCopy> copies;
    long copies_begun;
    Groups<std::function<void()>> stores;
};

/* A copy that ends at an mbarrier. It happens only when no thread can go on without one. */
struct Transfer {
    Mbarrier *barrier;
    std::function<void()> finish;
};

struct Cluster {
    const Launch *launch;
    std::vector<Block> blocks;
    std::vector<Warp> warps;
    Rendezvous barrier;
    std::deque<Transfer> transfers;
    unsigned agents;
    int live;
    uint64_t began; /* any access before this time was an earlier cluster's */
};

enum { STACK_BYTES = 256 << 10 };

extern Cluster *cluster;
extern Thread *self;
extern uint64_t now;

inline Block &own_block() { return *self->warp->block; }

/* Later accesses of the warp count as coming after its earlier ones. */
inline void tick(Warp &warp) { warp.clock.set(warp.agent, warp.time = ++now); }

void run_grid(const Launch &launch);

/* The running thread sleeps in the list until another wakes that list. */
void sleep_in(std::vector<Thread *> &list, const char *waits_for);
void wake(std::vector<Thread *> &list);

[[noreturn]] __attribute__((format(printf, 2, 3))) void fail_with(CUresult error,
                                                                  const char *format, ...);

/* ---- barriers.cpp ---- */

/* Each lane brings its operands, and the last to come executes the instruction for them all. A lane
 * that has ended has null operands. */
void execute_in_warp(void (*instruction)(void *const *operands), void *operands);

template <class Operands, void (*INSTRUCTION)(Operands *const *lanes)> void in_warp(Operands &own) {
    execute_in_warp([](void *const *lanes) { INSTRUCTION((Operands *const *)lanes); }, &own);
}

/* For the instructions that the PTX manual leaves undefined if a lane has ended. */
void require_whole_warp(const char *instruction);

/* The last of `expected` threads to come calls `complete`, if it is not null. */
void meet(Rendezvous &rendezvous, int expected, const char *name, void (*complete)() = nullptr);

/* Takes the running thread out of the barriers that count the threads still alive. */
void leave_barriers();

/* ---- mbarriers.cpp ---- */

Mbarrier &find_mbarrier(Block &block, uint32_t at);
Block &visit_block(int rank);
void arrive(Mbarrier &barrier, Warp &warp);
void complete_bytes(Mbarrier &barrier, int bytes);

} // namespace sim
#pragma GCC visibility pop

#endif
