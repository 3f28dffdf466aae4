/* The barriers that lie in shared memory, and count arrivals and bytes. */
#include "accesses.h"

namespace sim {

namespace {

enum { BYTES = 8, LARGEST_COUNT = (1 << 20) - 1 };

void end_phase_if_complete(Mbarrier &barrier) {
    if (barrier.missing_arrivals || barrier.missing_bytes)
        return;
    barrier.missing_arrivals = barrier.arrivals;
    barrier.parity ^= 1;
    barrier.gathered.set(barrier.agent, ++now);
    barrier.released = barrier.gathered;
    wake(barrier.waiting);
}

} // namespace

Mbarrier &find_mbarrier(Block &block, uint32_t at) {
    const auto found = block.mbarriers.find(at);
    if (found == block.mbarriers.end())
        fail("block %d of the cluster has no mbarrier at %u yet", block.rank, at);
    check_visible(block, at, BYTES);
    return found->second;
}

Block &visit_block(int rank) {
    if (rank < 0 || rank >= (int)cluster->blocks.size())
        fail("the cluster has no block %d", rank);
    Block &block = cluster->blocks[rank];
    if (!block.live)
        fail("block %d of the cluster has already ended", rank);
    return block;
}

void arrive(Mbarrier &barrier, Warp &warp) {
    if (barrier.missing_arrivals-- == 0)
        fail("an mbarrier gets more than its %d arrivals in one phase", barrier.arrivals);
    barrier.gathered.join(warp.clock);
    tick(warp);
    end_phase_if_complete(barrier);
}

void complete_bytes(Mbarrier &barrier, int bytes) {
    barrier.missing_bytes -= bytes;
    end_phase_if_complete(barrier);
}

void barrier_init(uint32_t at, int arrivals) {
    if (arrivals < 1 || arrivals > LARGEST_COUNT || cluster->agents == MOST_AGENTS)
        fail("an mbarrier cannot be made for %d arrivals", arrivals);
    write_shared(own_block(), at, BYTES, BYTES);
    Mbarrier &barrier = own_block().mbarriers[at] = {};
    barrier.agent = cluster->agents++;
    barrier.arrivals = barrier.missing_arrivals = arrivals;
}

void barrier_arrive(uint32_t at, int rank, int expected_bytes) {
    Block &block = visit_block(rank);
    Mbarrier &barrier = find_mbarrier(block, at);
    barrier.missing_bytes += expected_bytes;
    if (expected_bytes < 0 || barrier.missing_bytes > LARGEST_COUNT)
        fail("an mbarrier cannot expect %d bytes", barrier.missing_bytes);
    if (&block != &own_block())
        block.visits.set(self->warp->agent, self->warp->time);
    arrive(barrier, *self->warp);
}

void barrier_wait(uint32_t at, int parity) {
    if (parity != 0 && parity != 1)
        fail("an mbarrier's parity is 0 or 1, not %d", parity);
    Mbarrier &barrier = find_mbarrier(own_block(), at);
    while (barrier.parity == parity)
        sleep_in(barrier.waiting, "an mbarrier");
    Warp &warp = *self->warp;
    if (warp.clock.seen(barrier.agent) < barrier.released.seen(barrier.agent)) {
        warp.clock.join(barrier.released);
        tick(warp);
    }
}

} // namespace sim
