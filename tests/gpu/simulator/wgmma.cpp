/* wgmma. Its sums leave their registers when it is issued, and come back when it is waited for.
 * Only then does it read shared memory. */
#include "accesses.h"

#include <cstring>

namespace sim {

namespace {

/* The NaN that a register holds while wgmma has its sum. */
constexpr uint32_t IN_FLIGHT = 0x7fc0dead;

enum { WIDEST = 256 };

/* An operand in shared memory, in one of the PTX manual's "canonical layouts". A line is a row of a
 * or a column of b. The manual calls a transposed operand MN-major, and any other K-major. */
struct Layout {
    uint32_t start, leading, stride;
    int swizzle_bytes;
    bool is_transposed;

    Layout(uint64_t descriptor, bool transposed)
        : start((descriptor & 0x3fff) << 4), leading((descriptor >> 16 & 0x3fff) << 4),
          stride((descriptor >> 32 & 0x3fff) << 4),
          swizzle_bytes(descriptor >> 62 ? 256 >> (descriptor >> 62) : 0),
          is_transposed(transposed) {
        if (descriptor & ~UINT64_C(0xc0003fff3fff3fff))
            fail("the descriptor %#lx has a base offset or a reserved bit", descriptor);
        if (swizzle_bytes && start % (8 * swizzle_bytes) >= 128)
            fail("a descriptor starts at %u, which is not in the first row of its swizzle pattern",
                 start);
    }

    /* The address of the eight elements from this one on. They run along the depth, or along the
     * lines if the operand is transposed. */
    uint32_t piece(int line, int depth) const {
        uint32_t offset;
        if (!swizzle_bytes)
            offset = line / 8 * stride + depth / 8 * leading +
                     (is_transposed ? depth : line) % 8 * PIECE_BYTES;
        else if (is_transposed)
            offset = 2 * line / swizzle_bytes * leading + 2 * line % swizzle_bytes +
                     depth / 8 * stride + depth % 8 * swizzle_bytes;
        else
            offset = line / 8 * stride + line % 8 * swizzle_bytes + 2 * depth;
        return swizzle(start + offset, swizzle_bytes);
    }

    /* Calls take(line, depth, value) for eight lines.
     */
    template <class Take> void read_lines(int first, const Clock &issued, Take take) const {
        for (int i = 0; i < MMA_DEPTH; i++) {
            const int line = is_transposed ? 0 : i % 8, depth = is_transposed ? i : i / 8 * 8;
            const uint32_t at = piece(first + line, depth);
            const auto *values = (const uint16_t *)read_async(own_block(), at, PIECE_BYTES, issued);
            for (int j = 0; j < 8; j++)
                is_transposed ? take(j, depth, values[j]) : take(line, depth + j, values[j]);
        }
    }
};

bool is_same_instruction(const Wgmma &a, const Wgmma &b) {
    return a.is_f16 == b.is_f16 && a.transposes_a == b.transposes_a &&
           a.transposes_b == b.transposes_b && a.adds == b.adds && a.width == b.width &&
           a.a == b.a && a.b == b.b;
}

Accumulator &take_sums(Warp &warp, const Wgmma *const *lanes) {
    const int width = lanes[0]->width;
    for (Accumulator &accumulator : warp.accumulators) {
        if (accumulator.registers[0] != lanes[0]->d)
            continue;
        if (accumulator.width != width)
            fail("two wgmmas of different widths are in flight on the same registers");
        return accumulator;
    }
    if (!warp.has_wgmma_fence)
        fail("a wgmma takes registers with no wgmma_fence before it");
    Accumulator &taken = warp.accumulators.emplace_back();
    taken.width = width;
    taken.sums.resize((size_t)MMA_ROWS * width);
    for (int lane = 0; lane < LANES; lane++) {
        taken.registers[lane] = lanes[lane]->d;
        for (int i = 0; i < width / 2; i++)
            taken.sums[place_of_sum(lane, i, width)] =
                std::exchange(lanes[lane]->d[i], __builtin_bit_cast(float, IN_FLIGHT));
    }
    return taken;
}

void return_sums(Warp &warp, const Accumulator &accumulator) {
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < accumulator.width / 2; i++) {
            float &sum = accumulator.registers[lane][i];
            if (__builtin_bit_cast(uint32_t, sum) != IN_FLIGHT)
                fail("a register was changed while a wgmma had it");
            sum = accumulator.sums[place_of_sum(lane, i, accumulator.width)];
        }
    }
    warp.accumulators.remove_if([&](const Accumulator &other) { return &other == &accumulator; });
    warp.has_wgmma_fence = false;
}

void issue(const Wgmma *const *lanes) {
    require_whole_warp("wgmma");
    Warp &warp = *self->warp;
    IssuedWgmma issued = {*lanes[0], &take_sums(warp, lanes), {}, warp.clock};
    issued.accumulator->in_flight++;
    for (int lane = 0; lane < LANES; lane++) {
        if (!is_same_instruction(*lanes[lane], *lanes[0]))
            fail("the lanes of a warp give wgmma different descriptors");
        if (lanes[lane]->a_registers)
            place_a(issued.a, lane, lanes[lane]->a_registers);
    }
    warp.wgmmas.add(std::move(issued));
}

/* Takes what the four warps issued of one instruction. */
void multiply(IssuedWgmma *const *parts) {
    const Wgmma &operands = parts[0]->operands;
    Clock issued_by_all = parts[0]->issued;
    for (int w = 0; w < WARPGROUP_WARPS; w++) {
        IssuedWgmma &part = *parts[w];
        if (!is_same_instruction(part.operands, operands))
            fail("the warps of a warpgroup issue different wgmmas");
        issued_by_all.intersect(part.issued);
        if (!operands.adds)
            std::fill(part.accumulator->sums.begin(), part.accumulator->sums.end(), 0);
        for (int row = 0; row < MMA_ROWS && !operands.a_registers; row += 8)
            Layout(operands.a, operands.transposes_a)
                .read_lines(w * MMA_ROWS + row, part.issued,
                            [&](int line, int k, uint16_t x) { part.a[row + line][k] = x; });
    }
    const Layout layout(operands.b, operands.transposes_b);
    for (int column = 0; column < operands.width; column += MMA_COLUMNS) {
        uint16_t b[MMA_DEPTH][MMA_COLUMNS];
        layout.read_lines(column, issued_by_all,
                          [&](int line, int k, uint16_t x) { b[k][line] = x; });
        for (int w = 0; w < WARPGROUP_WARPS; w++)
            multiply_tile(cluster->launch->gpu->core, operands.is_f16, parts[w]->a, b,
                          &parts[w]->accumulator->sums[column], operands.width);
    }
}

int own_warpgroup() { return (int)self->index.x / (WARPGROUP_WARPS * LANES); }

/* The argument of the wait that is being completed. */
int allowed_pending;

void complete_groups() {
    Warp *warps = own_block().warps + (ptrdiff_t)own_warpgroup() * WARPGROUP_WARPS;
    std::vector<IssuedWgmma> due[WARPGROUP_WARPS];
    for (int w = 0; w < WARPGROUP_WARPS; w++) {
        warps[w].wgmmas.wait(allowed_pending,
                             [&](IssuedWgmma &issued) { due[w].push_back(std::move(issued)); });
        if (due[w].size() != due[0].size())
            fail("the warps of a warpgroup wait for different wgmmas");
    }
    for (size_t i = 0; i < due[0].size(); i++) {
        IssuedWgmma *const parts[] = {&due[0][i], &due[1][i], &due[2][i], &due[3][i]};
        multiply(parts);
        for (int w = 0; w < WARPGROUP_WARPS; w++)
            if (--parts[w]->accumulator->in_flight == 0)
                return_sums(warps[w], *parts[w]->accumulator);
    }
}

void fence(void *const *) { self->warp->has_wgmma_fence = true; }
void commit(void *const *) { self->warp->wgmmas.committed++; }

} // namespace

void wgmma_fence() { execute_in_warp(fence, nullptr); }
void wgmma_commit() { execute_in_warp(commit, nullptr); }

void wgmma(const Wgmma &operands) {
    if (operands.width % MMA_COLUMNS || operands.width > WIDEST)
        fail("no wgmma is %d wide", operands.width);
    Wgmma own = operands;
    execute_in_warp([](void *const *lanes) { issue((const Wgmma *const *)lanes); }, &own);
}

/* A wgmma ends for its whole warpgroup at once, so any one thread may then release its operands. */
void wgmma_wait(int pending) {
    if (own_warpgroup() >= (int)own_block().warpgroups.size())
        fail("wgmma needs a whole warpgroup");
    allowed_pending = pending;
    meet(own_block().warpgroups[own_warpgroup()], WARPGROUP_WARPS * LANES,
         "the rest of its warpgroup, at a wgmma_wait", complete_groups);
}

} // namespace sim
