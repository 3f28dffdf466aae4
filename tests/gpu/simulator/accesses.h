/* Checks of a kernel's accesses to memory: bounds, alignment and, in shared memory, order. Each
 * function fails the launch if the running thread may not make the access. */
#ifndef SB_SIMULATOR_ACCESSES_H
#define SB_SIMULATOR_ACCESSES_H

#include "threads.h"

#pragma GCC visibility push(hidden)
namespace sim {

/* The bytes must lie in one allocation that this GPU can reach. */
void check_global(const void *address, size_t bytes, size_t alignment);

/* Comes before each launch, since check_global remembers the allocations that it has found. */
void forget_allocations();

/* Only checks bounds and alignment. */
char *locate_shared(Block &block, uint32_t at, size_t bytes, size_t alignment);

/* The last write must be ordered before the running thread. */
void check_visible(Block &block, uint32_t at, size_t bytes);

const char *read_shared(Block &block, uint32_t at, size_t bytes, size_t alignment);
char *write_shared(Block &block, uint32_t at, size_t bytes, size_t alignment);

/* Between these two, the bytes are garbage, and any other access to them fails. */
void begin_async_write(Block &block, uint32_t at, size_t bytes, size_t alignment);
char *end_async_write(Block &block, uint32_t at, size_t bytes, Stamp stamp);

/* For TMA and wgmma, when they end. The last write must have been ordered before their issue, and
 * if a thread made it, a proxy fence must have come between. */
const char *read_async(Block &block, uint32_t at, size_t bytes, const Clock &issued);

inline Stamp stamp_of(const Thread &thread, Stamp::Kind kind = Stamp::PLAIN) {
    return {thread.warp->time, thread.warp->agent, thread.lane, kind};
}

/* Within each eight rows of 128 bytes, the pieces of 16 bytes are permuted by the row's number. A
 * swizzle of 64 or 32 bytes uses only two bits of that, or one. */
inline uint32_t swizzle(uint32_t at, int swizzle_bytes) {
    return swizzle_bytes ? at ^ (at >> 7 & (swizzle_bytes / 16 - 1)) << 4 : at;
}

} // namespace sim
#pragma GCC visibility pop

#endif
