/* A tensor core's arithmetic, written apart from the library's reference and from its kernels. */
#ifndef SB_SIMULATOR_TENSOR_CORE_H
#define SB_SIMULATOR_TENSOR_CORE_H

#include <stdint.h>

namespace sim {

struct TensorCore {
    int step_terms, fraction_bits, lowest_top;
};

enum { MMA_ROWS = 16, MMA_COLUMNS = 8, MMA_DEPTH = 16 };

/* Adds a * b to 16 rows of 8 sums, whose rows are `pitch` apart. */
void multiply_tile(const TensorCore &core, bool is_f16, const uint16_t (&a)[MMA_ROWS][MMA_DEPTH],
                   const uint16_t (&b)[MMA_DEPTH][MMA_COLUMNS], float *sums, int pitch);

/* Where a lane's fragments lie, as src/gpu/ptx.cuh describes it. */
inline int fragment_row(int lane, int half) { return lane / 4 + 8 * half; }
inline int fragment_column(int lane, int half) { return lane % 4 * 2 + 8 * half; }

inline void place_a(uint16_t (&a)[MMA_ROWS][MMA_DEPTH], int lane, const uint32_t *words) {
    for (int i = 0; i < 4; i++) {
        uint16_t *pair = &a[fragment_row(lane, i % 2)][fragment_column(lane, i / 2)];
        pair[0] = (uint16_t)words[i];
        pair[1] = (uint16_t)(words[i] >> 16);
    }
}

/* The place of a lane's d[i] among sums that are `width` to a row. */
inline int place_of_sum(int lane, int i, int width) {
    return fragment_row(lane, i / 2 % 2) * width + fragment_column(lane, i / 4) + i % 2;
}

} // namespace sim

#endif
