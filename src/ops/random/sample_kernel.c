/* weight[i] = floor(2^40 exp((x[i] - max) / temperature)), filtered by top_k and top_p. The token
 * is the first at which the running total passes a random share of the whole. The totals are
 * integers, so no order of adding them can matter. */
#include "ops/random/random.h"

#ifdef SB_IN_I64
const sb_random_kernel sb_sample_kernels_scalar_i64 = {0};
#else
#include "kernels/lines/access.h"
#include "kernels/order/order.h"
#include "kernels/rows/passes.h"
#include "ops/random/philox.h"

typedef struct arrays {
    sb_item *items, *spare;
    int64_t *weights;
    real *logits;
} arrays;

static int64_t first_largest(const real *x, int64_t count) {
    const real largest = largest_of(x, count);
    bool has_nan = false;
    for (int64_t i = 0; i < count; i++)
        has_nan |= x[i] != x[i];
    int64_t at = 0;
    while (has_nan ? x[at] == x[at] : x[at] != largest)
        at++;
    return at;
}

/* Keeps the weights of the first `kept` items alone, and returns their total. */
static int64_t keep_only(int64_t *weights, int64_t count, sb_item *items, int64_t kept) {
    int64_t total = 0;
    for (int64_t i = 0; i < kept; i++)
        items[i].key = (uint64_t)weights[items[i].index];
    memset(weights, 0, (size_t)count * sizeof *weights);
    for (int64_t i = 0; i < kept; i++)
        total += weights[items[i].index] = (int64_t)items[i].key;
    return total;
}

static int64_t keep_nucleus(arrays in, int64_t count, int64_t total, double share) {
    const int64_t needed = sb_min(sb_max((int64_t)(share * (double)total), 1), total);
    /* Tokens this light weigh too little, even all together, to be needed. */
    const int64_t light = (total - needed) / count;
    int64_t heavy = 0, kept = 0;
    for (int64_t i = 0; i < count; i++) {
        in.items[heavy] = (sb_item){~(uint64_t)in.weights[i], i};
        heavy += in.weights[i] > light;
    }
    sb_item *sorted = sb_order_least(in.items, in.spare, heavy, heavy);
    for (int64_t sum = 0; sum < needed; kept++)
        sum += in.weights[sorted[kept].index];
    return keep_only(in.weights, count, sorted, kept);
}

static int64_t draw_token(const double *scalars, const real *x, int64_t count, uint64_t random,
                          arrays in) {
    const real temperature = (real)scalars[SB_SAMPLE_TEMPERATURE];
    const int64_t best = first_largest(x, count), top_k = (int64_t)scalars[SB_SAMPLE_TOP_K];
    if (temperature == 0 || !isfinite(x[best]))
        return best;
    const vec largest = vec_splat(x[best]);
    real *scaled = (real *)in.spare;
    for (int64_t i = 0; i < count; i += LANES) {
        const vec power = (vec_load_up_to(x + i, count - i) - largest) / vec_splat(temperature);
        vec_store(scaled + i, vec_exp_not_positive(power) * K(SB_WEIGHT_SCALE));
    }
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++)
        total += in.weights[i] = (int64_t)scaled[i];
    if (top_k && top_k < count) {
        sb_order_keys(in.items, x, REAL_DTYPE, 1, count, true);
        total =
            keep_only(in.weights, count, sb_order_least(in.items, in.spare, count, top_k), top_k);
    }
    if (scalars[SB_SAMPLE_TOP_P] < 1)
        total = keep_nucleus(in, count, total, scalars[SB_SAMPLE_TOP_P]);
    int64_t left = (int64_t)((unsigned __int128)random * (uint64_t)total >> 64), token = 0;
    while ((left -= in.weights[token]) >= 0)
        token++;
    return token;
}

static uint64_t row_number(const sb_lines *lines, const sb_line *line, int operand,
                           uint64_t otherwise) {
    return line->data[operand]
               ? (uint64_t)sb_read_integer(line->data[operand], lines->dtypes[operand], 0)
               : otherwise;
}

static void sample(const void *context, int64_t first, int64_t end, char *scratch) {
    const sb_random_job *job = context;
    const sb_lines *lines = &job->plan->lines;
    const int64_t room = sb_round_up(lines->length, SB_CACHE_LINE);
    arrays in = {.items = (sb_item *)scratch, .spare = (sb_item *)scratch + room};
    in.weights = (int64_t *)(in.spare + room);
    in.logits = (real *)(in.weights + room);
    for (int64_t row = first; row < end; row++) {
        const sb_line line = sb_line_at(lines, job->data, row);
        const philox_block block = philox(
            row_number(lines, &line, SB_SAMPLE_SEEDS, (uint64_t)job->scalars[SB_SAMPLE_SEED]),
            row_number(lines, &line, SB_SAMPLE_COUNTERS, (uint64_t)row), SB_SAMPLE);
        const real *x = line_read(lines, &line, SB_SAMPLE_LOGITS, 0, lines->length, in.logits);
        *(int64_t *)line.data[SB_SAMPLE_OUT] =
            draw_token(job->scalars, x, lines->length, (uint64_t)block.a << 32 | block.b, in);
    }
}

const sb_random_kernel SB_KERNEL(sb_sample_kernels) = {sample};
#endif
