/* out[r, i] = (x[r, i] - shift[r]) * scale[r] * weight[r, i] + bias[r, i], or for softmax the same
 * on exp(x - max). A missing step is the identity: minus +0, times 1, or plus -0. */
#include "kernels/rows/rows.h"

#ifdef SB_IN_I64
const sb_rows_kernel sb_rows_kernels_scalar_i64 = {0};
#else
#include "kernels/lines/access.h"
#include "kernels/rows/passes.h"
#include "simd/elementary/log.h"

typedef enum pass { WHOLE_ROWS, SHIFTS, TOTALS, OUTPUTS } pass;

typedef struct job {
    const sb_rows *rows;
    void *const *data;
    real eps;
    pass pass;
    real *shifts, *totals; /* of each piece */
} job;

typedef struct piece {
    sb_line line;
    int64_t row, first, length, visible;
    const real *x;
    real *buffer, *levels;
    uintptr_t ahead; /* the next row's input */
    int ahead_bytes;
} piece;

typedef struct last_steps {
    real shift, scale, addend;
} last_steps;

static piece open_piece(const job *with, int64_t row, int64_t first, char *scratch) {
    const sb_rows *rows = with->rows;
    const sb_lines *lines = &rows->lines;
    piece part = {.line = sb_line_at(lines, with->data, row),
                  .row = row,
                  .first = first,
                  .length = sb_min(rows->piece, lines->length - first),
                  .buffer = (real *)scratch,
                  .levels = (real *)scratch + rows->buffer_length};
    const int64_t hidden = rows->queries ? rows->queries - 1 - row % rows->queries : 0;
    part.visible = sb_max(sb_min(part.length, lines->length - hidden - first), 0);
    part.x = line_read(lines, &part.line, SB_ROWS_X, first, part.visible, part.buffer);
    part.ahead_bytes = sb_element_bytes(lines->dtypes[SB_ROWS_X]);
    const int64_t next =
        rows->pieces > 1 ? first + rows->piece : lines->across.axis[0].strides[SB_ROWS_X];
    part.ahead = (uintptr_t)part.line.data[SB_ROWS_X] + (uintptr_t)(next * part.ahead_bytes);
    return part;
}

static real first_pass(sb_rows_kind kind, const piece *part) {
    if (kind == SB_ROWS_LAYER_NORM)
        return sum_of_terms(PLAIN_TERMS, part->x, part->visible, 0, NULL, part->levels, 0, 0);
    return kind == SB_ROWS_RMS_NORM ? 0 : largest_of(part->x, part->visible);
}

static real shift_from(const sb_rows *rows, real first) {
    return rows->kind == SB_ROWS_LAYER_NORM ? first / (real)rows->lines.length : first;
}

SB_RARE real sum_of_exponentials(const piece *part, real shift) {
    return sum_of_terms(EXP_TERMS_KEPT, part->x, part->visible, shift, part->buffer, part->levels,
                        part->ahead, part->ahead_bytes);
}

/* The exponentials take the place of any x in the buffer. */
static real second_pass(const job *with, piece *part, real shift) {
    const sb_rows *rows = with->rows;
    if (rows->kind >= SB_ROWS_LAYER_NORM)
        return sum_of_terms(SQUARED_TERMS, part->x, part->visible, shift, NULL, part->levels,
                            part->ahead, part->ahead_bytes);
    const real total = sum_of_exponentials(part, shift);
    if (rows->kind == SB_ROWS_SOFTMAX)
        part->x = part->buffer;
    else if (rows->kind == SB_ROWS_LOG_SOFTMAX && with->pass == WHOLE_ROWS)
        line_read(&rows->lines, &part->line, SB_ROWS_X, part->first, part->visible, part->buffer);
    return total;
}

static last_steps steps_from(const job *with, real shift, real total) {
    if (with->rows->kind == SB_ROWS_SOFTMAX)
        return (last_steps){0, 1 / total, (real)-0.0};
    if (with->rows->kind < SB_ROWS_LAYER_NORM)
        return (last_steps){shift, 1, -vec_first_lane(vec_log(vec_splat(total)))};
    const real mean = total / (real)with->rows->lines.length;
    return (last_steps){shift, 1 / BY_TYPE(sqrtf, sqrt)(mean + with->eps), (real)-0.0};
}

typedef struct arrays {
    real *out;
    const real *x, *weight, *bias;
} arrays;

SB_INLINE vec value_at(arrays of, last_steps steps, int64_t at, int64_t n) {
    vec y = (vec_load_up_to(of.x + at, n) - vec_splat(steps.shift)) * vec_splat(steps.scale);
    if (of.weight)
        y = y * vec_load_up_to(of.weight + at, n);
    return vec_canonical(y + (of.bias ? vec_load_up_to(of.bias + at, n) : vec_splat(steps.addend)));
}

SB_INLINE void emit_as(arrays of, last_steps steps, int64_t count, bool stream) {
    int64_t at = sb_min((int64_t)(-(uintptr_t)of.out % sizeof(vec) / sizeof(real)), count);
    if (at)
        vec_store_first(of.out, value_at(of, steps, 0, at), (int)at);
    for (; stream && at + LANES <= count; at += LANES)
        vec_stream(of.out + at, value_at(of, steps, at, LANES));
    for (; at + LANES <= count; at += LANES)
        vec_store(of.out + at, value_at(of, steps, at, LANES));
    if (at < count)
        vec_store_first(of.out + at, value_at(of, steps, at, count - at), (int)(count - at));
}

static void emit(arrays of, last_steps steps, int64_t count, bool stream) {
    if (!of.weight)
        emit_as((arrays){of.out, of.x, NULL, NULL}, steps, count, stream);
    else if (!of.bias)
        emit_as((arrays){of.out, of.x, of.weight, NULL}, steps, count, stream);
    else
        emit_as(of, steps, count, stream);
}

static void third_pass(const job *with, const piece *part, last_steps steps) {
    enum { BLOCK = 1024 };
    const sb_lines *lines = &with->rows->lines;
    const sb_line *line = &part->line;
    if (with->rows->kind == SB_ROWS_LOG_TOTAL) {
        real *out = (real *)with->data[SB_ROWS_OUT] + 2 * part->row;
        if (part->first == 0)
            out[0] = steps.shift, out[1] = -steps.addend;
        return;
    }
    _Alignas(SB_CACHE_LINE) real outs[BLOCK], weights[BLOCK], biases[BLOCK];
    const bool stream = with->rows->bypass_cache && line_is_plain(lines, SB_ROWS_OUT);
    for (int64_t at = 0; at < part->length; at += BLOCK) {
        const int64_t first = part->first + at, count = sb_min(BLOCK, part->length - at);
        const int64_t visible = sb_max(sb_min(count, part->visible - at), 0);
        arrays of = {.out = line_array(lines, line, SB_ROWS_OUT, first, outs), .x = part->x + at};
        if (line->data[SB_ROWS_WEIGHT])
            of.weight = line_read(lines, line, SB_ROWS_WEIGHT, first, count, weights);
        if (line->data[SB_ROWS_BIAS])
            of.bias = line_read(lines, line, SB_ROWS_BIAS, first, count, biases);
        emit(of, steps, visible, stream);
        if (visible < count)
            memset(of.out + visible, 0, (size_t)(count - visible) * sizeof(real));
        line_write(lines, line, SB_ROWS_OUT, first, count, of.out);
    }
}

static real sum_of_pieces(const real *sums, const piece *part, int64_t pieces) {
    return tree_of_run(SB_FOLD_SUM, sums + part->row * pieces, pieces, part->levels) + 0;
}

static void run_piece(const job *with, int64_t item, char *scratch) {
    const sb_rows *rows = with->rows;
    const int64_t pieces = rows->pieces;
    piece part = open_piece(with, item / pieces, item % pieces * rows->piece, scratch);
    if (with->pass == SHIFTS) {
        with->shifts[item] = first_pass(rows->kind, &part);
        return;
    }
    const real shift = rows->kind == SB_ROWS_RMS_NORM ? 0
                       : rows->kind == SB_ROWS_LAYER_NORM
                           ? shift_from(rows, sum_of_pieces(with->shifts, &part, pieces))
                           : largest_of(with->shifts + part.row * pieces, pieces);
    if (with->pass == TOTALS) {
        with->totals[item] = second_pass(with, &part, shift);
        return;
    }
    if (rows->kind == SB_ROWS_SOFTMAX)
        second_pass(with, &part, shift);
    third_pass(with, &part, steps_from(with, shift, sum_of_pieces(with->totals, &part, pieces)));
}

static void run_row(const job *with, int64_t row, char *scratch) {
    piece part = open_piece(with, row, 0, scratch);
    const real shift = shift_from(with->rows, first_pass(with->rows->kind, &part));
    const real total = second_pass(with, &part, shift);
    third_pass(with, &part, steps_from(with, shift, total));
}

static void run_items(const void *context, int64_t first, int64_t end, char *scratch) {
    const job *with = context;
    for (int64_t item = first; item < end; item++)
        (with->pass == WHOLE_ROWS ? run_row : run_piece)(with, item, scratch);
    if (with->rows->bypass_cache)
        stream_fence();
}

static void run(const sb_rows *rows, void *const *data, double eps, const sb_launch *launch) {
    job with = {.rows = rows, .data = data, .eps = (real)eps, .pass = WHOLE_ROWS};
    if (rows->pieces == 1) {
        sb_run_shares(&rows->shares, launch, run_items, &with);
        return;
    }
    with.shifts = (real *)(launch->workspace + rows->partials);
    with.totals = with.shifts + rows->shares.items;
    for (with.pass = rows->kind == SB_ROWS_RMS_NORM ? TOTALS : SHIFTS; with.pass <= OUTPUTS;
         with.pass++)
        sb_run_shares(&rows->shares, launch, run_items, &with);
}

const sb_rows_kernel SB_KERNEL(sb_rows_kernels) = {run};
#endif
