#include "accesses.h"

#include <cstring>

namespace sim {

namespace {

enum { REMEMBERED = 4 };
Allocation remembered[REMEMBERED];
unsigned next_to_replace;

bool lies_in(const void *address, const void *start, size_t bytes) {
    return (uintptr_t)address - (uintptr_t)start < bytes;
}

void check_alignment(uintptr_t address, size_t alignment) {
    if (address & (alignment - 1))
        fail_with(CUDA_ERROR_MISALIGNED_ADDRESS, "the address %#zx is not a multiple of %zu",
                  (size_t)address, alignment);
}

/* Another lane's access is ordered once the warp has synchronised, which makes its time move on. */
inline bool is_ordered(Stamp stamp) {
    const Warp &warp = *self->warp;
    if (stamp.time() < cluster->began)
        return true;
    if (stamp.is_pending())
        return false;
    if (stamp.agent() == warp.agent)
        return stamp.lane() == self->lane || stamp.time() < warp.time;
    return stamp.time() <= warp.clock.seen(stamp.agent());
}

[[noreturn]] void fail_race(const char *access, uint32_t at, const char *other, Stamp stamp) {
    if (stamp.is_pending() || stamp.agent() >= cluster->warps.size())
        fail("a race: %s of shared memory at %u, without waiting for a copy to there", access, at);
    const Warp &warp = cluster->warps[stamp.agent()];
    fail("a race: %s of shared memory at %u, with no barrier between it and %s by thread %d of the "
         "cluster's block %d",
         access, at, other, int(&warp - warp.block->warps) * LANES + (int)stamp.lane(),
         warp.block->rank);
}

__attribute__((noinline)) void split(PieceHistory &piece, size_t part_bytes) {
    const int shift = __builtin_ctzll(part_bytes);
    for (int i = PIECE_BYTES >> shift; i--;)
        piece.parts[i] = piece.parts[i << shift >> piece.part_shift];
    piece.part_shift = shift;
}

/* A lone byte has no history, since its neighbour may be another thread's. A write that covers a
 * piece leaves its parts alike, so they are joined again. */
template <bool WRITES = false, class Visit>
__attribute__((always_inline)) inline void each_history(Block &block, uint32_t at, size_t bytes,
                                                        Visit visit) {
    size_t offset = at - FIRST_SHARED_ADDRESS;
    for (const size_t end = offset + bytes; offset + 1 < end;) {
        PieceHistory &piece = block.history[offset / PIECE_BYTES];
        const size_t first = offset % PIECE_BYTES;
        const size_t count = std::min(end - offset, PIECE_BYTES - first);
        const size_t edges = first | count, part_bytes = std::max<size_t>(edges & -edges, 2);
        if (part_bytes >> piece.part_shift == 0)
            split(piece, part_bytes);
        const int shift = piece.part_shift;
        for (size_t part = first >> shift; part < (first + count) >> shift; part++)
            visit(piece.parts[part]);
        if (WRITES && count == PIECE_BYTES)
            piece.part_shift = PIECE_SHIFT;
        offset += count;
    }
}

inline void note_read(History &history, Stamp own) {
    if (history.reads[0].agent() != own.agent())
        history.reads[1] = history.reads[0];
    history.reads[0] = own;
}

inline void check_last_write(const History &history, uint32_t at) {
    if (!is_ordered(history.write))
        fail_race("a read", at, "a write", history.write);
}

/* Threads often store one value to one flag, so two plain stores are not held to an order. */
void note_write(Block &block, uint32_t at, size_t bytes, Stamp own) {
    each_history<true>(block, at, bytes, [&](History &history) {
        for (const Stamp read : history.reads)
            if (!is_ordered(read))
                fail_race("a write", at, "a read", read);
        const Stamp write = history.write;
        if ((own.is_pending() || write.is_pending() || write.is_async()) && !is_ordered(write))
            fail_race("a write", at, "a write", write);
        history = {own, {}};
    });
}

__attribute__((noinline)) void check_outside_stack(const void *address, size_t bytes, bool writes) {
    Block &block = own_block();
    const Launch &launch = *cluster->launch;
    if (lies_in(address, block.shared, block.shared_bytes)) {
        const uint32_t at = (const char *)address - block.shared + FIRST_SHARED_ADDRESS;
        if (writes)
            write_shared(block, at, bytes, 1);
        else
            read_shared(block, at, bytes, 1);
        return;
    }
    const Kernel &kernel = *launch.function->kernel;
    const bool is_constant = lies_in(address, kernel.program, kernel.program_end - kernel.program);
    if (writes || !is_constant)
        check_global(address, bytes, 1);
}

/* Most accesses are of a thread's own variables or of the kernel's parameters. */
__attribute__((always_inline)) inline void check_access(const void *address, size_t bytes,
                                                        bool writes) {
    if (!cluster || lies_in(address, self->stack, STACK_BYTES) ||
        (!writes && lies_in(address, &cluster->launch->parameters, sizeof(Parameters))))
        return;
    check_outside_stack(address, bytes, writes);
}

} // namespace

void check_global(const void *address, size_t bytes, size_t alignment) {
    check_alignment((uintptr_t)address, alignment);
    for (const Allocation &allocation : remembered)
        if (allocation.holds(address, bytes))
            return;
    const Allocation found = find_allocation(address);
    if (!found.holds(address, bytes) || (found.owner && found.owner != cluster->launch->gpu))
        fail_with(CUDA_ERROR_ILLEGAL_ADDRESS,
                  "the %zu bytes at %p are out of bounds of this GPU's allocations and of the "
                  "block's shared memory",
                  bytes, address);
    remembered[next_to_replace++ % REMEMBERED] = found;
}

void forget_allocations() { std::fill_n(remembered, REMEMBERED, Allocation{}); }

char *locate_shared(Block &block, uint32_t at, size_t bytes, size_t alignment) {
    check_alignment(at, alignment);
    if (at < FIRST_SHARED_ADDRESS || at - FIRST_SHARED_ADDRESS + bytes > block.shared_bytes)
        fail_with(CUDA_ERROR_ILLEGAL_ADDRESS,
                  "%zu bytes at offset %d are out of bounds of the %zu of shared memory", bytes,
                  (int)at - FIRST_SHARED_ADDRESS, block.shared_bytes);
    return block.shared + (at - FIRST_SHARED_ADDRESS);
}

void check_visible(Block &block, uint32_t at, size_t bytes) {
    each_history(block, at, bytes, [&](History &history) { check_last_write(history, at); });
}

const char *read_shared(Block &block, uint32_t at, size_t bytes, size_t alignment) {
    const char *located = locate_shared(block, at, bytes, alignment);
    const Stamp own = stamp_of(*self);
    each_history(block, at, bytes, [&](History &history) {
        check_last_write(history, at);
        note_read(history, own);
    });
    return located;
}

char *write_shared(Block &block, uint32_t at, size_t bytes, size_t alignment) {
    char *located = locate_shared(block, at, bytes, alignment);
    note_write(block, at, bytes, stamp_of(*self));
    return located;
}

void begin_async_write(Block &block, uint32_t at, size_t bytes, size_t alignment) {
    memset(locate_shared(block, at, bytes, alignment), 0xff, bytes);
    note_write(block, at, bytes, stamp_of(*self, Stamp::PENDING));
}

char *end_async_write(Block &block, uint32_t at, size_t bytes, Stamp stamp) {
    each_history(block, at, bytes, [&](History &history) { history.write = stamp; });
    return locate_shared(block, at, bytes, 1);
}

const char *read_async(Block &block, uint32_t at, size_t bytes, const Clock &issued) {
    const char *located = locate_shared(block, at, bytes, PIECE_BYTES);
    each_history(block, at, bytes, [&](History &history) {
        const Stamp write = history.write;
        note_read(history, stamp_of(*self));
        if (write.time() < cluster->began)
            return;
        if (write.is_pending() || write.time() > issued.seen(write.agent()))
            fail_race("a read by wgmma or TMA", at, "a write", write);
        if (!write.is_async() && write.time() > issued.fenced(write.agent()))
            fail("wgmma or TMA reads what a thread wrote to shared memory at %u, with no proxy "
                 "fence between",
                 at);
    });
    return located;
}

void fence_async_proxy() {
    self->warp->clock.fence();
    tick(*self->warp);
}

char *shared_memory() { return own_block().shared; }

uint32_t shared_address(const void *pointer) {
    if (!lies_in(pointer, own_block().shared, own_block().shared_bytes + 1))
        fail_with(CUDA_ERROR_ILLEGAL_ADDRESS, "%p is not in shared memory", pointer);
    return (const char *)pointer - own_block().shared + FIRST_SHARED_ADDRESS;
}

char *shared_pointer(uint32_t at) { return locate_shared(own_block(), at, 0, 1); }

void check_atomic(const void *address, size_t bytes) {
    if (!lies_in(address, own_block().shared, own_block().shared_bytes))
        check_global(address, bytes, bytes);
}

} // namespace sim

/* The kernels are compiled with -fsanitize=thread,alignment, so the compiler calls these at each
 * plain access. No sanitizer's own library is linked. */
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

#define DEFINE_HOOKS(bytes)                                                                        \
    void __tsan_read##bytes(void *address) { sim::check_access(address, bytes, false); }           \
    void __tsan_write##bytes(void *address) { sim::check_access(address, bytes, true); }
DEFINE_HOOKS(1)
DEFINE_HOOKS(2)
DEFINE_HOOKS(4)
DEFINE_HOOKS(8)
DEFINE_HOOKS(16)

void __tsan_read_range(void *address, size_t bytes) { sim::check_access(address, bytes, false); }
void __tsan_write_range(void *address, size_t bytes) { sim::check_access(address, bytes, true); }
void __tsan_init() {}

struct SourcePlace {
    const char *file;
    uint32_t line;
};

void __ubsan_handle_type_mismatch_v1_abort(const SourcePlace *place, void *address) {
    sim::fail_with(CUDA_ERROR_MISALIGNED_ADDRESS, "%s:%u: the address %p is misaligned",
                   place->file, place->line, address);
}
}
// NOLINTEND(bugprone-reserved-identifier)
