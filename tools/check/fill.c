/* Seeded inputs for cases. */
#include "check/case.h"
#include "core/reference.h"

#include <math.h>
#include <string.h>

/* The high half of a 64-bit linear congruential generator, twice. */
uint64_t check_random(uint64_t *state) {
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

void check_fill(const sb_tensor *tensor, uint64_t seed, bool special) {
    if (sb_is_complex(tensor->dtype)) {
        const sb_tensor re = sb_complex_part(tensor, 0), im = sb_complex_part(tensor, 1);
        check_fill(&re, seed, special);
        check_fill(&im, ~seed, special);
        return;
    }
    const size_t bytes = sb_dtype_size(tensor->dtype);
    const int64_t count = sb_tensor_count(tensor);
    /* Rare in a large tensor, or they would turn every sum into NaN. */
    const uint64_t rarity = 4 + (uint64_t)count / 24;
    for (int64_t flat = 0; flat < count; flat++) {
        int64_t index[SB_MAX_RANK];
        sb_unravel(flat, tensor->rank, tensor->shape, index);
        const uint64_t bits = check_random(&seed), draw = check_random(&seed);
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

static void fill_indices(const sb_tensor *tensor, uint64_t seed, sb_index_kind kind,
                         int64_t limit) {
    const int64_t count = sb_tensor_count(tensor);
    for (int64_t flat = 0; flat < count; flat++) {
        const uint64_t bits = check_random(&seed);
        int64_t value = (int64_t)(bits % (uint64_t)sb_max(limit + (kind == SB_LENGTHS), 1));
        if (kind == SB_STARTS) /* uneven shares, with some rows left over */
            value = flat ? ((flat - 1) * limit + value) / (count - 1) : 0;
        int64_t index[SB_MAX_RANK];
        sb_unravel(flat, tensor->rank, tensor->shape, index);
        sb_element_write(tensor, index, (sb_number){.work = SB_WORK_I64, .integer = value});
    }
}

/* Scales each element down by a power of two. In f16, some become subnormal. */
static void spread_exponents(const sb_tensor *tensor, uint64_t seed) {
    enum { SPREAD = 12 };
    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(tensor); flat++) {
        sb_unravel(flat, tensor->rank, tensor->shape, index);
        sb_number value = sb_element_read(tensor, index, SB_WORK_F64);
        value.real = ldexp(value.real, -(int)(check_random(&seed) % SPREAD));
        sb_element_write(tensor, index, value);
    }
}

static void copy_first_halves(const sb_tensor *tensor, double sign) {
    const int last = tensor->rank - 1;
    for (int64_t flat = 0, index[SB_MAX_RANK]; last >= 0 && flat < sb_tensor_count(tensor);
         flat++) {
        const int64_t half = tensor->shape[last] / 2;
        sb_unravel(flat, tensor->rank, tensor->shape, index);
        if (index[last] >= half)
            continue;
        sb_number value = sb_element_read(tensor, index, SB_WORK_F64);
        value.real *= sign;
        index[last] += half;
        sb_element_write(tensor, index, value);
    }
}

static void apply_patterns(const check_case *call, int input, uint64_t seed) {
    const sb_tensor *tensor = &call->tensors[input];
    if (!sb_is_float(tensor->dtype))
        return;
    if (call->patterns[CHECK_WIDE] >> input & 1)
        spread_exponents(tensor, ~seed);
    if (call->patterns[CHECK_REPEATS] >> input & 1)
        copy_first_halves(tensor, 1);
    if (call->patterns[CHECK_CANCELS] >> input & 1)
        copy_first_halves(tensor, -1);
}

void check_case_fill(const check_case *call, bool special) {
    check_case_fill_from(call, special + 1, special);
}

void check_case_fill_from(const check_case *call, uint64_t seed, bool special) {
    for (int i = 0; i < call->input_count; i++, seed += 2) {
        sb_index_kind kind = SB_NOT_INDICES;
        int64_t limit = 0;
        sb_infer_indices(call->op, check_operands(call->tensors).list, call->input_count,
                         call->attrs, call->attr_count, i, &kind, &limit);
        if (kind == SB_NOT_INDICES)
            check_fill(&call->tensors[i], seed, special);
        else
            fill_indices(&call->tensors[i], seed, kind, limit);
        apply_patterns(call, i, seed);
    }
}
