/* Batch norm where the channels are adjacent in memory. Each operand is then a matrix, with a row
 * for each position and a column for each channel, and lanes run across the columns. */
#include "ops/batch_norm/batch_norm.h"

#ifndef SB_IN_I64
#include "kernels/tree.h"
#include "ops/batch_norm/steps.h"

enum { ROWS = SB_BN_ROWS, COLUMNS = SB_BN_COLUMNS };

typedef struct matrix {
    char *data;
    int64_t pitch; /* in bytes */
    sb_dtype dtype;
} matrix;

/* One item's part of each operand. */
typedef struct block {
    matrix out, x, g;
    int64_t rows, columns;
} block;

typedef struct pass {
    const sb_batch_norm_job *job;
    term_kind kind;
    real *sums;         /* [piece][channel], and with PRODUCTS then the same for the sums of g */
    real *coefficients; /* [coefficient][channel] */
} pass;

/* The loops take `known`, a constant, which is the dtype of every operand or else UNKNOWN. */
enum { UNKNOWN = -1, HALVES = WORKS_IN_F32 ? SB_BF16 : UNKNOWN };

static int dtype_of_all(const block *of) {
    return of->out.dtype == of->x.dtype && of->g.dtype == of->x.dtype ? (int)of->x.dtype : UNKNOWN;
}

SB_INLINE sb_dtype dtype_of(const matrix *operand, int known) {
    return known == UNKNOWN ? operand->dtype : (sb_dtype)known;
}

SB_INLINE vec load_at(const matrix *from, int known, int64_t row, int64_t column, int64_t lanes) {
    const sb_dtype dtype = dtype_of(from, known);
    return vec_load_as(sb_offset(from->data + row * from->pitch, dtype, column), dtype, lanes);
}

/* Takes the subtree of rows number `group` into the stack of kernels/tree.h, whose levels are
 * COLUMNS apart. After the last, the whole tree is in `total`. */
SB_INLINE void carry(vec sum, int64_t group, bool is_last, real *levels, real *total) {
    for (uint64_t merges = sb_tree_merges(group, is_last); merges; merges &= merges - 1)
        sum = vec_load(levels + __builtin_ctzll(merges) * COLUMNS) + sum;
    vec_store(is_last ? total : levels + sb_tree_level(group) * COLUMNS, sum);
}

SB_INLINE vec tree_of_eight(const vec *v) {
    _Static_assert(ROWS == 8, "this is the tree of a group of rows");
    return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

/* Where a block's sums go. Each array starts at its first column, and the second of each pair is
 * for the sums of g. */
typedef struct column_sums {
    const real *means;
    real *levels[2], *totals[2];
} column_sums;

/* One vector of columns of `rows` rows, which +0 pads to a whole group. */
SB_INLINE void sum_group(term_kind kind, int known, const block *in, const column_sums *to,
                         int64_t first, int64_t rows, int64_t column, int64_t lanes) {
    const vec mean = kind == VALUES ? vec_zero() : vec_load_up_to(to->means + column, lanes);
    const bool is_last = first + ROWS >= in->rows;
    vec terms[ROWS], g[ROWS];
    SB_UNROLL
    for (int i = 0; i < ROWS; i++) {
        g[i] = kind == PRODUCTS && i < rows ? load_at(&in->g, known, first + i, column, lanes)
                                            : vec_zero();
        terms[i] = i < rows
                       ? term_of(kind, load_at(&in->x, known, first + i, column, lanes), g[i], mean)
                       : vec_zero();
    }
    carry(tree_of_eight(terms), first / ROWS, is_last, to->levels[0] + column,
          to->totals[0] + column);
    if (kind == PRODUCTS)
        carry(tree_of_eight(g), first / ROWS, is_last, to->levels[1] + column,
              to->totals[1] + column);
}

/* How far ahead of their use the operands are fetched. */
enum { AHEAD_BYTES = 2048 };

/* Reading down the columns hides from the processor that the rows follow each other in memory.
 * So each vector of columns fetches its share of a later group, in the order of the addresses. */
SB_INLINE void prefetch_group(const matrix *from, int known, int64_t first, int64_t column) {
    const int64_t bytes = sb_element_bytes(dtype_of(from, known));
    const uintptr_t start =
        (uintptr_t)from->data +
        (uintptr_t)((first + ROWS) * from->pitch + ROWS * column * bytes + AHEAD_BYTES);
    for (int64_t at = 0; at < ROWS * LANES * bytes; at += SB_CACHE_LINE)
        prefetch_far(start + (uintptr_t)at);
}

SB_INLINE void sum_columns_as(term_kind kind, int known, block in, column_sums to) {
    for (int64_t first = 0; first < in.rows; first += ROWS) {
        int64_t column = 0;
        for (; first + ROWS <= in.rows && column + LANES <= in.columns; column += LANES) {
            prefetch_group(&in.x, known, first, column);
            if (kind == PRODUCTS)
                prefetch_group(&in.g, known, first, column);
            sum_group(kind, known, &in, &to, first, ROWS, column, LANES);
        }
        for (; column < in.columns; column += LANES)
            sum_group(kind, known, &in, &to, first, in.rows - first, column, in.columns - column);
    }
}

SB_INLINE void sum_columns(term_kind kind, const block *in, const column_sums *to) {
    if (dtype_of_all(in) == REAL_DTYPE)
        sum_columns_as(kind, REAL_DTYPE, *in, *to);
    else if (dtype_of_all(in) == HALVES)
        sum_columns_as(kind, HALVES, *in, *to);
    else
        sum_columns_as(kind, UNKNOWN, *in, *to);
}

static matrix matrix_at(const sb_batch_norm_job *job, sb_batch_norm_role role, int64_t row,
                        int64_t column) {
    const sb_lines *lines = &job->plan->lines;
    const int64_t bytes = sb_element_bytes(lines->dtypes[role]),
                  pitch = sb_line_stride(lines, (int)role) * bytes;
    return (matrix){(char *)job->data[role] + row * pitch + column * bytes, pitch,
                    lines->dtypes[role]};
}

/* Without a gradient, x stands in for it. */
static block block_of(const sb_batch_norm_job *job, int64_t item, int64_t *piece, int64_t *column) {
    const sb_batch_norm_plan *plan = job->plan;
    const int64_t blocks = sb_divide_up(plan->lines.count, COLUMNS);
    *piece = item / blocks;
    *column = item % blocks * COLUMNS;
    const int64_t row = *piece * plan->piece;
    return (block){matrix_at(job, SB_BN_OUT, row, *column), matrix_at(job, SB_BN_X, row, *column),
                   matrix_at(job, job->data[SB_BN_GRAD] ? SB_BN_GRAD : SB_BN_X, row, *column),
                   sb_min(plan->piece, plan->lines.length - row),
                   sb_min(COLUMNS, plan->lines.count - *column)};
}

static void sum_pieces(const void *context, int64_t first, int64_t end, char *scratch) {
    const pass *with = context;
    const sb_batch_norm_plan *plan = with->job->plan;
    real *levels = (real *)scratch;
    for (int64_t item = first, piece, column; item < end; item++) {
        const block in = block_of(with->job, item, &piece, &column);
        real *totals = with->sums + piece * plan->pitch + column;
        const column_sums to = {with->coefficients + MEAN * plan->pitch + column,
                                {levels, levels + sb_tree_levels(plan->lines.length) * COLUMNS},
                                {totals, totals + plan->pieces * plan->pitch}};
        if (with->kind == VALUES)
            sum_columns(VALUES, &in, &to);
        else if (with->kind == SQUARES)
            sum_columns(SQUARES, &in, &to);
        else
            sum_columns(PRODUCTS, &in, &to);
    }
}

/* Finishes the tree over the pieces, and leaves it in the first piece's place. */
static void join_pieces(const sb_batch_norm_plan *plan, real *sums) {
    for (int64_t step = 1; step < plan->pieces; step *= 2) {
        for (int64_t piece = 0; piece + step < plan->pieces; piece += 2 * step) {
            real *left = sums + piece * plan->pitch;
            for (int64_t at = 0; at < plan->lines.count; at += LANES)
                vec_store(left + at,
                          vec_load(left + at) + vec_load(left + step * plan->pitch + at));
        }
    }
    for (int64_t at = 0; at < plan->lines.count; at += LANES)
        vec_store(sums + at, vec_load(sums + at) + vec_zero());
}

static void sum_channels(pass *with, term_kind kind, const sb_launch *launch) {
    with->kind = kind;
    sb_run_shares(&with->job->plan->by_block, launch, sum_pieces, with);
    join_pieces(with->job->plan, with->sums);
}

SB_INLINE void write_vector(sb_batch_norm_kind kind, int known, const block *in,
                            const real *coefficients, int64_t pitch, int64_t row, int64_t column,
                            int64_t lanes) {
    const sb_dtype dtype = dtype_of(&in->out, known);
    vec of[SB_BN_COEFFICIENTS];
    for (int i = 0; i < SB_BN_COEFFICIENTS; i++)
        of[i] = vec_load_up_to(coefficients + i * pitch + column, lanes);
    const vec x = load_at(&in->x, known, row, column, lanes),
              g = kind == SB_BATCH_NORM_FORWARD ? x : load_at(&in->g, known, row, column, lanes);
    const int64_t at = column * sb_element_bytes(dtype);
    if (at % SB_CACHE_LINE == 0) {
        prefetch((uintptr_t)in->x.data + (uintptr_t)(row * in->x.pitch + at + AHEAD_BYTES));
        prefetch((uintptr_t)in->g.data + (uintptr_t)(row * in->g.pitch + at + AHEAD_BYTES));
        prefetch((uintptr_t)in->out.data + (uintptr_t)(row * in->out.pitch + at + AHEAD_BYTES));
    }
    vec_store_as(in->out.data + row * in->out.pitch + at, dtype, result_of(kind, x, g, of), lanes);
}

SB_INLINE void write_block_as(sb_batch_norm_kind kind, int known, block in,
                              const real *coefficients, int64_t pitch) {
    for (int64_t row = 0; row < in.rows; row++) {
        int64_t column = 0;
        for (; column + LANES <= in.columns; column += LANES)
            write_vector(kind, known, &in, coefficients, pitch, row, column, LANES);
        if (column < in.columns)
            write_vector(kind, known, &in, coefficients, pitch, row, column, in.columns - column);
    }
}

SB_INLINE void write_block(sb_batch_norm_kind kind, const block *in, const real *coefficients,
                           int64_t pitch) {
    if (dtype_of_all(in) == REAL_DTYPE)
        write_block_as(kind, REAL_DTYPE, *in, coefficients, pitch);
    else if (dtype_of_all(in) == HALVES)
        write_block_as(kind, HALVES, *in, coefficients, pitch);
    else
        write_block_as(kind, UNKNOWN, *in, coefficients, pitch);
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is an sb_share_body
static void write_pieces(const void *context, int64_t first, int64_t end, char *scratch) {
    (void)scratch;
    const pass *with = context;
    const sb_batch_norm_plan *plan = with->job->plan;
    const sb_batch_norm_kind kind = plan->call.kind;
    /* The pass before has left its last pieces in the cache. */
    for (int64_t item = end - 1, piece, column; item >= first; item--) {
        const block in = block_of(with->job, item, &piece, &column);
        const real *coefficients = with->coefficients + column;
        if (kind == SB_BATCH_NORM_FORWARD)
            write_block(SB_BATCH_NORM_FORWARD, &in, coefficients, plan->pitch);
        else if (kind == SB_BATCH_NORM_BACKWARD)
            write_block(SB_BATCH_NORM_BACKWARD, &in, coefficients, plan->pitch);
        else
            write_block(SB_BATCH_NORM_FROZEN, &in, coefficients, plan->pitch);
    }
}

static bool is_hard(const pass *with, int64_t channel) {
    const sb_batch_norm_plan *plan = with->job->plan;
    return channel_needs_rescaling(with->coefficients[MEAN * plan->pitch + channel],
                                   with->sums[channel] / (real)plan->lines.length,
                                   (real)with->job->eps);
}

static void redo_hard_channels(const void *context, int64_t first, int64_t end, char *scratch) {
    const pass *with = context;
    for (int64_t channel = first; channel < end; channel++)
        if (is_hard(with, channel))
            SB_KERNEL(sb_batch_norm_channels)(with->job, channel, channel + 1, scratch);
}

static void keep_coefficients(const pass *with, int64_t channel, const real *coefficients) {
    for (int i = 0; i < SB_BN_COEFFICIENTS; i++)
        with->coefficients[i * with->job->plan->pitch + channel] = coefficients[i];
}

void SB_KERNEL(sb_batch_norm_channels_last)(const sb_batch_norm_job *job, const sb_launch *launch) {
    const sb_batch_norm_plan *plan = job->plan;
    const int64_t channels = plan->lines.count;
    pass with = {.job = job,
                 .sums = (real *)(launch->workspace + plan->sums_at),
                 .coefficients = (real *)(launch->workspace + plan->coefficients_at)};
    real *means = with.coefficients + MEAN * plan->pitch, coefficients[SB_BN_COEFFICIENTS];
    bool has_hard_channel = false;
    if (plan->call.kind == SB_BATCH_NORM_FORWARD) {
        sum_channels(&with, VALUES, launch);
        for (int64_t channel = 0; channel < channels; channel++)
            means[channel] = with.sums[channel] / (real)plan->lines.length;
        sum_channels(&with, SQUARES, launch);
        for (int64_t channel = 0; channel < channels; channel++) {
            has_hard_channel |= is_hard(&with, channel);
            finish_forward(job, channel, means[channel], with.sums[channel], no_rescaling(),
                           coefficients);
            keep_coefficients(&with, channel, coefficients);
        }
    } else {
        real *sums_of_g = with.sums + plan->pieces * plan->pitch;
        for (int64_t channel = 0; channel < channels; channel++)
            means[channel] = read_channel(job, SB_BN_MEAN, channel, 0);
        sum_channels(&with, PRODUCTS, launch);
        join_pieces(plan, sums_of_g);
        for (int64_t channel = 0; channel < channels; channel++) {
            finish_backward(job, channel, sums_of_g[channel], with.sums[channel], coefficients);
            keep_coefficients(&with, channel, coefficients);
        }
    }
    sb_run_shares(&plan->by_block, launch, write_pieces, &with);
    if (has_hard_channel)
        sb_run_shares(&plan->by_channel, launch, redo_hard_channels, &with);
}
#endif
