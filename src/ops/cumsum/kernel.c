/* out[i] = tree(x, i + 1) + 0. That tree adds to the sum within i's block, from the nearest to the
 * farthest, the finished subtrees before it, which a binary counter keeps. */
#include "kernels/lines/access.h"
#include "kernels/vector_tree.h"
#include "ops/cumsum/cumsum.h"

enum { BLOCK = 1024, GROUP = 16 };

typedef struct job {
    const sb_cumsum_plan *plan;
    void *data[SB_AXIS_OPERANDS];
    real *totals;
    bool writes; /* otherwise it finds the totals */
} job;

SB_INLINE real plus(real a, real b) {
#ifdef SB_IN_I64
    return vec_add(a, b);
#else
    return a + b;
#endif
}

/* Level l holds the sum of 2^l elements. */
typedef struct counter {
    real levels[SB_MAX_TREE_LEVELS];
    int64_t count;
} counter;

static void push(counter *sums, real subtree, int64_t length) {
    int level = __builtin_ctzll((uint64_t)length);
    for (; sums->count >> level & 1; level++)
        subtree = plus(sums->levels[level], subtree);
    sums->levels[level] = subtree;
    sums->count += length;
}

/* Writes a group's running sums from zero, by Sklansky's scan, and returns the last. */
SB_INLINE real scan_group(real *out, const real *x) {
    real y[GROUP];
    SB_UNROLL
    for (int i = 0; i < GROUP; i++)
        y[i] = x[i];
    SB_UNROLL
    for (int level = 0; level < 4; level++) {
        SB_UNROLL
        for (int i = 0; i < GROUP; i++)
            if (i >> level & 1)
                y[i] = plus(y[(i >> level << level) - 1], y[i]);
    }
    SB_UNROLL
    for (int i = 0; i < GROUP; i++)
        out[i] = y[i];
    return y[GROUP - 1];
}

/* `values` holds whole groups. */
static void scan_block(real *values, int64_t count, counter *before) {
    real totals[BLOCK / GROUP];
    for (int64_t at = 0; at < count; at += GROUP)
        totals[at / GROUP] = scan_group(values + at, values + at);
    for (int64_t at = 0; at < count; at += GROUP) {
        vec sums[GROUP / LANES];
        for (int i = 0; i < GROUP / LANES; i++)
            sums[i] = vec_load(values + at + i * LANES);
        for (uint64_t left = (uint64_t)before->count; left; left &= left - 1)
            for (int i = 0; i < GROUP / LANES; i++)
                sums[i] = vec_add(vec_splat(before->levels[__builtin_ctzll(left)]), sums[i]);
        for (int i = 0; i < GROUP / LANES; i++)
            vec_store(values + at + i * LANES, vec_canonical(vec_add(sums[i], vec_zero())));
        push(before, totals[at / GROUP], GROUP);
    }
}

static void run_piece(const job *with, int64_t item) {
    const sb_cumsum_plan *plan = with->plan;
    const sb_lines *lines = &plan->lines;
    const int64_t earlier = item % plan->pieces, first = earlier * plan->piece;
    const int64_t end = sb_min(first + plan->piece, lines->length);
    const sb_line line = sb_line_at(lines, with->data, item / plan->pieces);
    _Alignas(SB_CACHE_LINE) real values[BLOCK + LANES];
    counter before;
    before.count = 0;
    for (int64_t i = item - earlier; with->writes && i < item; i++)
        push(&before, with->totals[i], plan->piece);
    if (!with->writes && end == lines->length)
        return; /* nothing comes after the last piece */
    for (int64_t at = first; at < end; at += BLOCK) {
        const int64_t count = sb_min(BLOCK, end - at);
        if (with->writes) {
            SB_KERNEL(sb_line_gather)(lines, &line, SB_CUMSUM_X, at, count, values);
            memset(values + count, 0, (size_t)(-count & (GROUP - 1)) * sizeof(real));
            scan_block(values, count, &before);
            SB_KERNEL(sb_line_scatter)(lines, &line, SB_CUMSUM_OUT, at, count, values);
        } else {
            const real *x = line_read(lines, &line, SB_CUMSUM_X, at, count, values);
            push(&before, tree_of_run(SB_FOLD_SUM, x, count, values), count);
            with->totals[item] = before.levels[sb_bit_length(before.count) - 1];
        }
    }
}

static void run_pieces(const void *context, int64_t first, int64_t end, char *scratch) {
    (void)scratch;
    for (int64_t item = first; item < end; item++)
        run_piece(context, item);
}

static void run(const sb_cumsum_plan *plan, const sb_launch *launch) {
    job with = {.plan = plan, .data = {launch->data[1], launch->data[0]}};
    if (plan->pieces > 1) {
        with.totals = (real *)(launch->workspace + plan->totals);
        sb_run_shares(&plan->shares, launch, run_pieces, &with);
    }
    with.writes = true;
    sb_run_shares(&plan->shares, launch, run_pieces, &with);
}

const sb_cumsum_kernel SB_KERNEL(sb_cumsum_kernels) = {run};
