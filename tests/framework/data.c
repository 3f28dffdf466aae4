/* Tensors and seeded values for tests. */
#include "core/reference.h"
#include "framework/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *test_allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) {
        perror("test_allocate");
        exit(1);
    }
    return memset(memory, 0xa5, bytes);
}

sb_tensor test_tensor(void *data, sb_dtype dtype, int rank, const int64_t *shape) {
    sb_tensor tensor = {.rank = -1}; /* which every call refuses */
    sb_tensor_init(&tensor, data, dtype, rank, shape);
    return tensor;
}

/* The high half of a 64-bit linear congruential generator, twice. */
uint64_t test_random(uint64_t *state) {
    uint64_t bits = 0;
    for (int half = 0; half < 2; half++) {
        *state = *state * 6364136223846793005 + 1442695040888963407;
        bits = bits << 32 | *state >> 32;
    }
    return bits;
}

static double special_value(sb_dtype dtype, uint64_t choice) {
    const double tiny = dtype == SB_F64 ? 1e-310 : dtype == SB_F16 ? 1e-6 : 1e-39;
    const double values[] = {0, 0, 0, 1, 1, 2.5, tiny, tiny, 1e-20, 6e4, 3e38, INFINITY};
    return values[choice / 2 % SB_COUNT(values)] * (choice % 2 ? -1 : 1);
}

void test_fill(const sb_tensor *tensor, uint64_t seed, bool special) {
    const size_t bytes = sb_dtype_size(tensor->dtype);
    const int64_t count = sb_tensor_count(tensor);
    /* Rare in a large tensor, or they would turn every sum into NaN. */
    const uint64_t rarity = 4 + (uint64_t)count / 24;
    for (int64_t flat = 0; flat < count; flat++) {
        int64_t index[SB_MAX_RANK];
        sb_unravel(flat, tensor->rank, tensor->shape, index);
        const uint64_t bits = test_random(&seed), draw = test_random(&seed);
        const bool odd_one = special && draw % rarity == 0;
        if (!sb_is_float(tensor->dtype)) {
            const int64_t small =
                tensor->dtype == SB_BOOL ? (int64_t)(bits % 2) : (int64_t)(bits % 19) - 9;
            memcpy(sb_element_at(tensor, index), odd_one ? (const void *)&bits : &small, bytes);
        } else if (odd_one && bits >> 60 < 2) {
            memset(sb_element_at(tensor, index), 0xff, bytes); /* a NaN with sign and payload */
        } else {
            const double ordinary = (double)(int64_t)bits * 0x1p-62 * (draw >> 62 ? 1 : 3);
            sb_element_write(
                tensor, index,
                sb_number_of(SB_WORK_F64, odd_one ? special_value(tensor->dtype, bits) : ordinary));
        }
    }
}
