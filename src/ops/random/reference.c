#include "core/reference_rows.h"
#include "kernels/elementary/elementary.h"
#include "ops/random/random.h"

#include <math.h>

void sb_reference_philox(uint32_t counter[4], uint64_t key) {
    uint32_t low = (uint32_t)key, high = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++, low += 0x9e3779b9, high += 0xbb67ae85) {
        const uint64_t p = UINT64_C(0xd2511f53) * counter[0], q = UINT64_C(0xcd9e8d57) * counter[2];
        counter[0] = (uint32_t)(q >> 32) ^ counter[1] ^ low;
        counter[1] = (uint32_t)q;
        counter[2] = (uint32_t)(p >> 32) ^ counter[3] ^ high;
        counter[3] = (uint32_t)p;
    }
}

/* 64 bits from word number `word` of a block on, the first word being the high half. */
static uint64_t random_bits(uint64_t seed, uint64_t counter, int kind, int word) {
    uint32_t block[5] = {(uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)kind};
    sb_reference_philox(block, seed);
    return (uint64_t)block[word] << 32 | block[word + 1];
}

static sb_number unit_number(const sb_problem *problem, sb_work work, int64_t n, int digits) {
    const int64_t word = work == SB_WORK_F64 ? 2 * n : n;
    const uint64_t bits = random_bits((uint64_t)problem->scalars[SB_FILL_SEED], (uint64_t)word / 4,
                                      problem->op->variant, (int)(word % 4));
    return sb_number_of(work, (double)(bits >> (64 - digits)) / (double)((int64_t)1 << digits));
}

static sb_number normal_number(const sb_problem *problem, sb_work work, int64_t n) {
    const int digits = sb_uniform_digits(sb_work_dtype(work));
    const sb_number u = unit_number(problem, work, n - n % 2, digits),
                    v = unit_number(problem, work, n - n % 2 + 1, digits);
    const sb_number logarithm =
        sb_number_function(SB_LOG, sb_number_subtract(sb_number_of(work, 1), u));
    const sb_number angle = sb_number_multiply(v, sb_number_of(work, 2 * M_PI));
    return sb_number_multiply(sb_number_of(work, sqrt(-2 * logarithm.real)),
                              sb_number_function(n % 2 ? SB_SIN : SB_COS, angle));
}

sb_status sb_fill_reference(const sb_problem *problem) {
    const sb_tensor *out = sb_output(problem);
    const sb_work work = sb_working_type(&out, 1);
    const sb_number first = sb_number_of(work, problem->scalars[SB_FILL_FIRST]);
    const sb_number second = sb_number_of(work, problem->scalars[SB_FILL_SECOND]);
    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(out); flat++) {
        const int64_t n = (int64_t)problem->scalars[SB_FILL_OFFSET] + flat;
        const sb_number part =
            problem->op->variant == SB_NORMAL
                ? sb_number_multiply(normal_number(problem, work, n), second)
                : sb_number_multiply(unit_number(problem, work, n, sb_uniform_digits(out->dtype)),
                                     sb_number_subtract(second, first));
        sb_unravel(flat, out->rank, out->shape, index);
        sb_element_write(out, index, sb_number_add(first, part));
    }
    return SB_OK;
}

static int64_t total_of(const sb_number *weights, int64_t count) {
    return sb_numbers_sum(SB_WORK_I64, weights, count).integer;
}

static int64_t draw_token(const sb_row *row, uint64_t random) {
    const double *scalars = row->problem->scalars;
    const sb_number temperature = sb_number_of(row->work, scalars[SB_SAMPLE_TEMPERATURE]);
    const int64_t count = row->length, best = sb_numbers_first_extreme(row->x, count, true);
    const sb_number largest = row->x[best];
    if (temperature.real == 0 || !isfinite(largest.real))
        return best;
    sb_number *order = row->spare, *weights = row->x;
    sb_numbers_order(order, row->x, count, true);
    for (int64_t i = 0; i < count; i++) {
        const sb_number exponent =
            sb_number_divide(sb_number_subtract(row->x[i], largest), temperature);
        weights[i] =
            sb_number_of(SB_WORK_I64, sb_number_function(SB_EXP, exponent).real * SB_WEIGHT_SCALE);
    }
    for (int64_t i = (int64_t)scalars[SB_SAMPLE_TOP_K]; i > 0 && i < count; i++)
        weights[order[i].integer].integer = 0;
    if (scalars[SB_SAMPLE_TOP_P] < 1) {
        const int64_t needed =
            sb_max((int64_t)(scalars[SB_SAMPLE_TOP_P] * (double)total_of(weights, count)), 1);
        sb_numbers_order(order, weights, count, true);
        for (int64_t i = 0, sum = 0; i < count; sum += weights[order[i++].integer].integer)
            if (sum >= needed)
                weights[order[i].integer].integer = 0;
    }
    const int64_t point =
        (int64_t)((unsigned __int128)random * (uint64_t)total_of(weights, count) >> 64);
    int64_t token = 0;
    for (int64_t sum = weights[0].integer; sum <= point;)
        sum += weights[++token].integer;
    return token;
}

static void sample_row(const sb_row *row) {
    const sb_problem *problem = row->problem;
    int64_t numbers[] = {(int64_t)problem->scalars[SB_SAMPLE_SEED],
                         row->number}; /* seed, counter */
    for (int i = 1; i < problem->input_count; i++) {
        const sb_tensor column = sb_with_axis(problem->operands[i], problem->operands[i]->rank);
        numbers[i - 1] = sb_row_read_integer(row, &column, 0);
    }
    const int64_t token =
        draw_token(row, random_bits((uint64_t)numbers[0], (uint64_t)numbers[1], SB_SAMPLE, 0));
    sb_element_write(sb_output(problem), row->corner,
                     (sb_number){.work = SB_WORK_I64, .integer = token});
}

sb_status sb_sample_reference(const sb_problem *problem) {
    const sb_tensor *logits = problem->operands[0];
    return sb_for_each_row(problem, logits, 1U << (logits->rank - 1), sb_working_type(&logits, 1),
                           sample_row, NULL);
}
