/* Runs a grid. The thread that was woken last runs first, so one warp gets as far ahead of the
 * others as its barriers allow. */
#include "threads.h"

#include "accesses.h"

#include <cfenv>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <mutex>
#include <sys/mman.h>
#include <ucontext.h>

namespace sim {

Cluster *cluster;
Thread *self;
uint64_t now;

namespace {

enum { GUARD_BYTES = 64 << 10, REGISTERS_IN_MULTIPROCESSOR = 65536, MOST_REGISTERS = 256 };

/* These serve launch after launch, and are never destroyed. */
auto &fibers = *new std::vector<Thread *>;
auto &ready = *new std::vector<Thread *>;
auto &histories = *new std::vector<PieceHistory>;

void *scheduler[5];

/* Unlike swapcontext, these make no system call. GCC wants the two in different functions. */
[[noreturn]] __attribute__((noinline)) void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) void switch_to(void **to, void **from) {
    if (!__builtin_setjmp(from))
        jump(to);
}

Thread *take_ready() {
    Thread *next = ready.back();
    ready.pop_back();
    return next;
}

void yield() {
    Thread *from = self;
    if (ready.empty()) {
        switch_to(scheduler, from->resume);
    } else {
        self = take_ready();
        switch_to(self->resume, from->resume);
    }
}

void check_end_of_block(const Block &block) {
    if (block.incoming_loads)
        fail("the block ends while TMA is still loading into it");
    Clock known;
    for (int i = 0; i < block.warp_count; i++) {
        known.join(block.warps[i].clock);
        if (!block.warps[i].wgmmas.begun.empty())
            fail("the block ends with a wgmma that was never waited for");
    }
    for (const Warp &warp : cluster->warps)
        if (block.visits.seen(warp.agent) > known.seen(warp.agent))
            fail("the block may end before block %d of its cluster has arrived at its mbarrier",
                 warp.block->rank);
}

[[noreturn]] void run_fiber() {
    switch_to(scheduler, self->resume);
    for (;;) {
        cluster->launch->function->kernel->run(cluster->launch->parameters.each);
        if (!self->stores.begun.empty())
            fail("the thread ends with a TMA store that was never waited for");
        self->waits_for = nullptr;
        leave_barriers();
        if (!own_block().live)
            check_end_of_block(own_block());
        yield();
    }
}

/* The stacks' tops are staggered, or they would all compete for the same lines of the cache. */
void add_fiber() {
    void *memory = mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, GUARD_BYTES, PROT_NONE))
        throw std::bad_alloc();
    self = fibers.emplace_back(new Thread());
    self->stack = (char *)memory + GUARD_BYTES;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = self->stack;
    context.uc_stack.ss_size = STACK_BYTES - fibers.size() % 64 * 448;
    context.uc_link = nullptr;
    makecontext(&context, run_fiber, 0);
    if (!__builtin_setjmp(scheduler))
        setcontext(&context);
}

/* After a fault, the fibers are in the middle of a kernel. */
void drop_fibers() {
    for (Thread *fiber : fibers) {
        munmap(fiber->stack - GUARD_BYTES, GUARD_BYTES + STACK_BYTES);
        delete fiber;
    }
    fibers.clear();
    ready.clear();
}

void report(CUresult error, const char *format, va_list values) {
    const Index block = own_block().index;
    fprintf(stderr, "simulator: %s, block (%u, %u, %u), thread %u: ",
            cluster->launch->function->name.c_str(), block.x, block.y, block.z, self->index.x);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    cluster->launch->gpu->fault = error;

    const Kernel &kernel = *cluster->launch->function->kernel;
    void *frames[32];
    std::string offsets;
    for (int i = 0, count = backtrace(frames, std::size(frames)); i < count; i++) {
        char offset[24];
        snprintf(offset, sizeof offset, " %#tx", (char *)frames[i] - 1 - kernel.program);
        if (frames[i] >= kernel.program && frames[i] < kernel.program_end)
            offsets += offset;
    }
    Dl_info program;
    if (!offsets.empty() && dladdr(&kernel, &program))
        fprintf(stderr, "  for the lines, run: addr2line -ipse %s%s\n", program.dli_fname,
                offsets.c_str());
}

void report_deadlock() {
    const Launch &launch = *cluster->launch;
    fprintf(stderr, "simulator: %s: deadlock\n", launch.function->name.c_str());
    for (int i = 0; i < launch.threads * launch.cluster; i++) {
        const Thread &thread = *fibers[i];
        const Index block = thread.warp->block->index;
        if (thread.waits_for && (!thread.index.x || thread.waits_for != fibers[i - 1]->waits_for))
            fprintf(stderr, "  block (%u, %u, %u), from thread %u: %s\n", block.x, block.y, block.z,
                    thread.index.x, thread.waits_for);
    }
    launch.gpu->fault = CUDA_ERROR_LAUNCH_FAILED;
}

void start_block(Block &block, int warp_count) {
    const Launch &launch = *cluster->launch;
    const Kernel &kernel = *launch.function->kernel;
    block.live = launch.threads;
    block.warps = &cluster->warps[(size_t)block.rank * warp_count];
    block.warp_count = warp_count;
    block.warpgroups.resize(warp_count / WARPGROUP_WARPS);
    if (block.shared_bytes)
        memset(block.shared, 0xff, block.shared_bytes);
    for (int i = 0; i < warp_count; i++) {
        Warp &warp = block.warps[i];
        warp.block = &block;
        warp.agent = cluster->agents++;
        warp.registers = std::min<int>(REGISTERS_IN_MULTIPROCESSOR /
                                           (kernel.most_threads * kernel.blocks_at_once) / 8 * 8,
                                       MOST_REGISTERS);
        tick(warp);
    }
    for (int i = 0; i < launch.threads; i++) {
        Thread &thread = *fibers[block.rank * launch.threads + i];
        thread.warp = &block.warps[i / LANES];
        thread.index = {(unsigned)i, 0, 0};
        thread.lane = i % LANES;
        thread.waits_for = "its start";
        thread.copies.begun.clear();
        thread.warp->live++;
        ready.push_back(&thread);
    }
}

/* One that a thread waits for goes first, so the others stay pending. */
void finish_one_transfer() {
    auto &transfers = cluster->transfers;
    auto chosen = std::find_if(transfers.begin(), transfers.end(), [](const Transfer &transfer) {
        return !transfer.barrier->waiting.empty();
    });
    if (chosen == transfers.end())
        chosen = transfers.begin();
    chosen->finish();
    transfers.erase(chosen);
}

void schedule() {
    while (cluster->live && cluster->launch->gpu->fault == CUDA_SUCCESS) {
        if (!ready.empty()) {
            self = take_ready();
            switch_to(self->resume, scheduler);
        } else if (cluster->transfers.empty()) {
            report_deadlock();
        } else if (!__builtin_setjmp(scheduler)) {
            finish_one_transfer();
        }
    }
}

void run_cluster(const Launch &launch, Index first, char *dynamic_shared, size_t pitch) {
    const Kernel &kernel = *launch.function->kernel;
    const int warp_count = (launch.threads + LANES - 1) / LANES;
    Cluster running{};
    cluster = &running;
    running.launch = &launch;
    running.blocks.resize(launch.cluster);
    running.warps.resize((size_t)launch.cluster * warp_count);
    running.live = launch.cluster * launch.threads;
    running.began = ++now;
    for (int rank = 0; rank < launch.cluster; rank++) {
        Block &block = running.blocks[rank];
        block.index = {first.x + rank, first.y, first.z};
        block.rank = rank;
        block.shared = launch.shared_bytes ? dynamic_shared + rank * pitch : kernel.static_shared;
        block.shared_bytes = launch.shared_bytes ? launch.shared_bytes
                                                 : kernel.static_shared_end - kernel.static_shared;
        const size_t pieces = block.shared_bytes / PIECE_BYTES + 1;
        histories.resize(std::max(histories.size(), launch.cluster * pieces));
        block.history = &histories[rank * pieces];
        start_block(block, warp_count);
    }
    schedule();
    cluster = nullptr;
}

} // namespace

/* The blocks run from last to first, since a kernel that relies on their order expects the other.
 */
void run_grid(const Launch &launch) {
    static std::mutex lock;
    const std::lock_guard guard(lock);
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    while ((int)fibers.size() < launch.threads * launch.cluster)
        add_fiber();
    forget_allocations();

    struct alignas(1024) Kibibyte {
        char bytes[1024];
    };
    const size_t kibibytes = launch.shared_bytes / sizeof(Kibibyte) + 2;
    std::vector<Kibibyte> shared(kibibytes * launch.cluster);
    const Index grid = launch.grid;
    for (int64_t first = (int64_t)grid.x * grid.y * grid.z - launch.cluster;
         first >= 0 && launch.gpu->fault == CUDA_SUCCESS; first -= launch.cluster)
        run_cluster(launch,
                    {unsigned(first % grid.x), unsigned(first / grid.x % grid.y),
                     unsigned(first / grid.x / grid.y)},
                    shared[0].bytes, kibibytes * sizeof(Kibibyte));
    if (launch.gpu->fault != CUDA_SUCCESS)
        drop_fibers();
    fesetenv(&callers);
}

void sleep_in(std::vector<Thread *> &list, const char *waits_for) {
    self->waits_for = waits_for;
    list.push_back(self);
    yield();
}

void wake(std::vector<Thread *> &list) {
    ready.insert(ready.end(), list.begin(), list.end());
    list.clear();
}

void fail_with(CUresult error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    report(error, format, values);
    va_end(values);
    jump(scheduler);
}

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    report(CUDA_ERROR_LAUNCH_FAILED, format, values);
    va_end(values);
    jump(scheduler);
}

Index thread_index() { return self->index; }
Index block_index() { return own_block().index; }
Index block_size() { return {(unsigned)cluster->launch->threads, 1, 1}; }
Index grid_size() { return cluster->launch->grid; }
int cluster_rank() { return own_block().rank; }

} // namespace sim
