/* cp.async, with which each thread copies a few bytes to shared memory. */
#include "accesses.h"

#include <cstring>

namespace sim {

namespace {

void finish_copy(const Thread &thread, const AsyncCopy &copy) {
    char *to = end_async_write(*thread.warp->block, copy.to, copy.bytes, stamp_of(thread));
    memset(to, 0, copy.bytes);
    if (copy.source_bytes)
        memcpy(to, copy.from, copy.source_bytes);
}

} // namespace

void copy_async(uint32_t to, const void *from, int bytes, int source_bytes) {
    if (source_bytes < 0 || source_bytes > bytes)
        fail("cp.async cannot take %d of its %d bytes from the source", source_bytes, bytes);
    if (source_bytes)
        check_global(from, source_bytes, bytes);
    begin_async_write(own_block(), to, bytes, bytes);
    self->copies.add({to, from, bytes, source_bytes, self->copies_begun++});
}

void commit_copies() { self->copies.committed++; }

void wait_copies(int pending) {
    self->copies.wait(pending, [](const AsyncCopy &copy) { finish_copy(*self, copy); });
}

void barrier_arrive_after_copies(uint32_t at) {
    Mbarrier *barrier = &find_mbarrier(own_block(), at);
    const auto finish = [barrier, thread = self, count = self->copies_begun] {
        auto &begun = thread->copies.begun;
        auto next = begun.begin();
        tick(*thread->warp); /* so that the warp's earlier fences do not cover these copies */
        for (; next != begun.end() && next->work.number < count; ++next)
            finish_copy(*thread, next->work);
        begun.erase(begun.begin(), next);
        arrive(*barrier, *thread->warp);
    };
    cluster->transfers.push_back({barrier, finish});
}

} // namespace sim
