/* Where the threads of a warp, a block or a cluster wait for each other. */
#include "threads.h"

namespace sim {

namespace {

void execute_if_all_have_come(Warp &warp, int arrived) {
    if (!warp.instruction || arrived < warp.live)
        return;
    tick(warp);
    std::exchange(warp.instruction, nullptr)(warp.operands);
    tick(warp);
    wake(warp.waiting);
}

void release(Rendezvous &rendezvous) {
    for (Thread *thread : rendezvous.waiting)
        thread->any = rendezvous.any;
    const Warp *last = nullptr;
    for (Thread *thread : rendezvous.waiting) {
        if (thread->warp == std::exchange(last, thread->warp))
            continue;
        thread->warp->clock.join(rendezvous.clock);
        tick(*thread->warp);
    }
    wake(rendezvous.waiting);
    rendezvous.clock.clear();
    rendezvous.arrived = rendezvous.expected = 0;
    rendezvous.any = false;
}

void come_to(Rendezvous &rendezvous) {
    const Warp &warp = *self->warp;
    if (rendezvous.clock.seen(warp.agent) != warp.time)
        rendezvous.clock.join(warp.clock);
    rendezvous.arrived++;
}

/* The last to come does not sleep, but is released with the others. */
void release_with_self(Rendezvous &rendezvous) {
    self->any = rendezvous.any;
    self->warp->clock.join(rendezvous.clock);
    tick(*self->warp);
    release(rendezvous);
}

void do_nothing(void *const *) {}

void change_registers(int *const *counts) {
    require_whole_warp("setmaxnreg");
    Warp &warp = *self->warp;
    Block &block = *warp.block;
    const int count = *counts[0];
    if (count < 24 || count > 256 || count % 8)
        fail("setmaxnreg takes a multiple of 8 from 24 to 256, not %d", count);
    while (count - warp.registers > block.spare_registers)
        sleep_in(block.waiting_for_registers, "setmaxnreg, for registers that no warp gives up");
    block.spare_registers -= count - warp.registers;
    warp.registers = count;
    wake(block.waiting_for_registers);
}

} // namespace

void execute_in_warp(void (*instruction)(void *const *operands), void *operands) {
    Warp &warp = *self->warp;
    if (warp.instruction && warp.instruction != instruction)
        fail("the lanes of a warp are at different instructions that each need them all");
    warp.instruction = instruction;
    warp.operands[self->lane] = operands;
    const int arrived = (int)warp.waiting.size() + 1;
    if (arrived < warp.live)
        sleep_in(warp.waiting, "the other lanes of its warp");
    else
        execute_if_all_have_come(warp, arrived);
}

void require_whole_warp(const char *instruction) {
    if (self->warp->live != LANES)
        fail("%s needs all 32 lanes, and some have ended", instruction);
}

void meet(Rendezvous &rendezvous, int expected, const char *name, void (*complete)()) {
    come_to(rendezvous);
    if (rendezvous.arrived < expected) {
        sleep_in(rendezvous.waiting, name);
        return;
    }
    if (complete)
        complete();
    release_with_self(rendezvous);
}

void leave_barriers() {
    Warp &warp = *self->warp;
    Block &block = *warp.block;
    warp.operands[self->lane] = nullptr;
    warp.live--, block.live--, cluster->live--;
    execute_if_all_have_come(warp, (int)warp.waiting.size());
    if (block.live && block.barriers[0].arrived == block.live)
        release(block.barriers[0]);
    if (cluster->live && cluster->barrier.arrived == cluster->live)
        release(cluster->barrier);
}

void sync_warp() { execute_in_warp(do_nothing, nullptr); }

/* CUDA C++ defines __syncthreads only where the whole block reaches the same call. */
bool sync_block(bool x, int source_line) {
    Block &block = own_block();
    Rendezvous &barrier = block.barriers[0];
    if (barrier.arrived && barrier.source_line != source_line)
        fail("threads meet at the block's barrier from lines %d and %d; use a named barrier",
             barrier.source_line, source_line);
    barrier.source_line = source_line;
    barrier.any |= x;
    meet(barrier, block.live, "the block's barrier");
    return self->any;
}

void sync_threads(int id, int count, bool waits) {
    if (id < 1 || id >= NAMED_BARRIERS || count < LANES || count % LANES)
        fail("there is no named barrier %d for %d threads", id, count);
    Rendezvous &barrier = own_block().barriers[id];
    sync_warp(); /* the hardware counts whole warps */
    require_whole_warp("a named barrier");
    if (barrier.arrived && barrier.expected != count)
        fail("named barrier %d is in use for %d threads, not %d", id, barrier.expected, count);
    barrier.expected = count;
    if (waits) {
        meet(barrier, count, "a named barrier");
        return;
    }
    come_to(barrier);
    tick(*self->warp);
    if (barrier.arrived == count)
        release(barrier);
    sync_warp(); /* so that no lane arrives again before the others have */
}

void sync_cluster() { meet(cluster->barrier, cluster->live, "the cluster's barrier"); }

void set_registers(int count) { in_warp<int, change_registers>(count); }

} // namespace sim
