/* out[r, i] = (x[r, i] - shift[r]) * scale[r] * weight[r, i] + bias[r, i], or for softmax the same
 * on exp(x - max). A missing step is the identity: minus +0, times 1, or plus -0. */
#include "kernels/rows/rows.h"

#ifdef SB_IN_I64
const sb_rows_kernel sb_rows_kernels_scalar_i64 = {0};
#else
#include "kernels/rows/rescale_line.h"
#include "simd/elementary/log.h"

typedef enum pass { WHOLE_ROWS, SHIFTS, TOTALS, OUTPUTS } pass;

typedef struct job {
    const sb_rows *rows;
    void *const *data;
    real eps;
    pass pass;
    real *shifts, *totals; /* of each piece */
    rescaling *rescalings; /* of each row that is in pieces, once some row needs one */
} job;

typedef struct piece {
    sb_line line;
    int64_t row, first, length, visible;
    const real *x;
    real *buffer, *levels;
    uintptr_t ahead; /* the input that comes next */
    int ahead_bytes;
    real eps;
} piece;

typedef struct last_steps {
    real shift, scale, addend;
} last_steps;

static void rescale_piece(piece *part, rescaling by) {
    rescale(part->buffer, part->x, part->visible, by);
    part->x = part->buffer;
    part->eps = rescaled_eps(by, part->eps);
}

static void open_piece(piece *part, const job *with, int64_t row, int64_t first, real *buffer,
                       char *scratch) {
    const sb_rows *rows = with->rows;
    const sb_lines *lines = &rows->lines;
    const int64_t hidden = rows->queries ? rows->queries - 1 - row % rows->queries : 0;
    const int64_t next = rows->pieces > 1 ? first + rows->piece
                                          : rows->batch * lines->across.axis[0].strides[SB_ROWS_X];
    part->line = sb_line_at(lines, with->data, row);
    part->row = row;
    part->first = first;
    part->length = sb_min(rows->piece, lines->length - first);
    part->visible = sb_max(sb_min(part->length, lines->length - hidden - first), 0);
    part->buffer = buffer;
    part->levels = (real *)scratch + rows->batch * rows->buffer_length;
    part->x = line_read(lines, &part->line, SB_ROWS_X, first, part->visible, buffer);
    part->ahead_bytes = sb_element_bytes(lines->dtypes[SB_ROWS_X]);
    part->ahead = (uintptr_t)part->line.data[SB_ROWS_X] + (uintptr_t)(next * part->ahead_bytes);
    part->eps = with->eps;
    if (with->rescalings)
        rescale_piece(part, with->rescalings[row]);
}

static real first_pass(sb_rows_kind kind, const piece *part) {
    if (kind == SB_ROWS_LAYER_NORM)
        return sum_of_terms(PLAIN_TERMS, part->x, part->visible, 0, NULL, part->levels, 0, 0);
    return kind == SB_ROWS_RMS_NORM ? 0 : largest_of(part->x, part->visible);
}

static real shift_from(const sb_rows *rows, real first) {
    return rows->kind == SB_ROWS_LAYER_NORM ? first / (real)rows->lines.length : first;
}

/* Softmax's exponentials wait in the output if they can, since computing them hides the time that
 * its memory takes to arrive. */
static real *waiting_place(const sb_rows *rows, const piece *part) {
    return rows->bypass_cache
               ? part->buffer
               : line_array(&rows->lines, &part->line, SB_ROWS_OUT, part->first, part->buffer);
}

SB_INLINE real sum_as(term_kind kind, const piece *part, real shift, real *kept) {
    return sum_of_terms(kind, part->x, part->visible, shift, kept, part->levels, part->ahead,
                        part->ahead_bytes);
}

static real second_pass(const sb_rows *rows, const piece *part, real shift) {
    if (rows->kind >= SB_ROWS_LAYER_NORM)
        return sum_as(SQUARED_TERMS, part, shift, NULL);
    if (rows->kind == SB_ROWS_SOFTMAX)
        return sum_as(KEPT_EXPONENTIALS, part, shift, waiting_place(rows, part));
    return sum_as(EXPONENTIALS, part, shift, NULL);
}

static last_steps steps_from(const job *with, const piece *part, real shift, real total) {
    if (with->rows->kind == SB_ROWS_SOFTMAX)
        return (last_steps){0, 1 / total, (real)-0.0};
    if (with->rows->kind < SB_ROWS_LAYER_NORM)
        return (last_steps){shift, 1, -vec_first_lane(vec_log(vec_splat(total)))};
    const real mean = total / (real)with->rows->lines.length;
    return (last_steps){shift, 1 / BY_TYPE(sqrtf, sqrt)(mean + part->eps), (real)-0.0};
}

typedef struct arrays {
    real *out;
    const real *x, *weight, *bias;
} arrays;

/* The steps that a loop takes. The first is for finite factors, which make no NaN. */
typedef enum form { SCALED, UNWEIGHTED, WEIGHTED, BIASED } form;

SB_INLINE vec value_at(form shape, arrays of, last_steps steps, int64_t at, int64_t n) {
    const vec x = vec_load_up_to(of.x + at, n);
    if (shape == SCALED)
        return x * vec_splat(steps.scale);
    const vec y = (x - vec_splat(steps.shift)) * vec_splat(steps.scale);
    if (shape == UNWEIGHTED)
        return vec_canonical(y + vec_splat(steps.addend));
    const vec weighted = y * vec_load_up_to(of.weight + at, n);
    return vec_canonical(shape == BIASED ? vec_add(weighted, vec_load_up_to(of.bias + at, n))
                                         : weighted);
}

SB_INLINE void emit_as(form shape, arrays of, last_steps steps, int64_t count, bool stream) {
    int64_t at = sb_min((int64_t)(-(uintptr_t)of.out % sizeof(vec) / sizeof(real)), count);
    if (at)
        vec_store_first(of.out, value_at(shape, of, steps, 0, at), (int)at);
    for (; stream && at + LANES <= count; at += LANES)
        vec_stream(of.out + at, value_at(shape, of, steps, at, LANES));
    for (; at + LANES <= count; at += LANES)
        vec_store(of.out + at, value_at(shape, of, steps, at, LANES));
    if (at < count)
        vec_store_first(of.out + at, value_at(shape, of, steps, at, count - at), (int)(count - at));
}

SB_INLINE void emit(sb_rows_kind kind, arrays of, last_steps steps, int64_t count, bool stream) {
    if (kind == SB_ROWS_SOFTMAX && !real_is_nan(steps.scale))
        emit_as(SCALED, of, steps, count, stream);
    else if (!of.weight)
        emit_as(UNWEIGHTED, of, steps, count, stream);
    else if (!of.bias)
        emit_as(WEIGHTED, of, steps, count, stream);
    else
        emit_as(BIASED, of, steps, count, stream);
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
    const real *x = with->rows->kind == SB_ROWS_SOFTMAX ? waiting_place(with->rows, part) : part->x;
    for (int64_t at = 0; at < part->length; at += BLOCK) {
        const int64_t first = part->first + at, count = sb_min(BLOCK, part->length - at);
        const int64_t visible = sb_max(sb_min(count, part->visible - at), 0);
        arrays of = {.out = line_array(lines, line, SB_ROWS_OUT, first, outs), .x = x + at};
        if (line->data[SB_ROWS_WEIGHT])
            of.weight = line_read(lines, line, SB_ROWS_WEIGHT, first, count, weights);
        if (line->data[SB_ROWS_BIAS])
            of.bias = line_read(lines, line, SB_ROWS_BIAS, first, count, biases);
        emit(with->rows->kind, of, steps, visible, stream);
        if (visible < count)
            memset(of.out + visible, 0, (size_t)(count - visible) * sizeof(real));
        line_write(lines, line, SB_ROWS_OUT, first, count, of.out);
    }
}

static real sum_of_pieces(const sb_rows *rows, const real *sums, int64_t row, real *levels) {
    return tree_of_run(SB_FOLD_SUM, sums + row * rows->pieces, rows->pieces, levels) + 0;
}

static real shift_of_pieces(const job *with, int64_t row, real *levels) {
    const sb_rows *rows = with->rows;
    if (rows->kind == SB_ROWS_LAYER_NORM)
        return shift_from(rows, sum_of_pieces(rows, with->shifts, row, levels));
    return rows->kind == SB_ROWS_RMS_NORM
               ? 0
               : largest_of(with->shifts + row * rows->pieces, rows->pieces);
}

static bool row_needs_rescaling(const job *with, real shift, real total) {
    return with->rows->kind >= SB_ROWS_LAYER_NORM &&
           needs_rescaling(shift, total / (real)with->rows->lines.length, with->eps);
}

static rescaling rescaling_of_row(const job *with, int64_t row) {
    const sb_line line = sb_line_at(&with->rows->lines, with->data, row);
    return rescaling_of_line(&with->rows->lines, &line, SB_ROWS_X, with->eps,
                             with->rows->kind == SB_ROWS_LAYER_NORM);
}

static void run_piece(const job *with, int64_t item, char *scratch) {
    const sb_rows *rows = with->rows;
    const int64_t pieces = rows->pieces;
    piece part;
    open_piece(&part, with, item / pieces, item % pieces * rows->piece, (real *)scratch, scratch);
    if (with->pass == SHIFTS) {
        with->shifts[item] = first_pass(rows->kind, &part);
        return;
    }
    const real shift = shift_of_pieces(with, part.row, part.levels);
    if (with->pass == TOTALS) {
        with->totals[item] = second_pass(rows, &part, shift);
        return;
    }
    if (rows->kind == SB_ROWS_SOFTMAX && waiting_place(rows, &part) == part.buffer)
        second_pass(rows, &part, shift);
    const real total = sum_of_pieces(rows, with->totals, part.row, part.levels);
    third_pass(with, &part, steps_from(with, &part, shift, total));
}

/* A pass ends in a long chain of dependent steps, which the next row's pass hides. */
static void run_rows(const job *with, int64_t first, int count, char *scratch) {
    const sb_rows *rows = with->rows;
    piece parts[SB_ROWS_BATCH];
    real shifts[SB_ROWS_BATCH], totals[SB_ROWS_BATCH];
    last_steps steps[SB_ROWS_BATCH];
    for (int i = 0; i < count; i++) {
        open_piece(&parts[i], with, first + i, 0, (real *)scratch + i * rows->buffer_length,
                   scratch);
        shifts[i] = shift_from(rows, first_pass(rows->kind, &parts[i]));
    }
    for (int i = 0; i < count; i++)
        totals[i] = second_pass(rows, &parts[i], shifts[i]);
    for (int i = 0; i < count; i++) {
        if (row_needs_rescaling(with, shifts[i], totals[i])) {
            rescale_piece(&parts[i], rescaling_of_row(with, first + i));
            shifts[i] = shift_from(rows, first_pass(rows->kind, &parts[i]));
            totals[i] = second_pass(rows, &parts[i], shifts[i]);
        }
        steps[i] = steps_from(with, &parts[i], shifts[i], totals[i]);
    }
    for (int i = 0; i < count; i++)
        third_pass(with, &parts[i], steps[i]);
}

static void run_items(const void *context, int64_t first, int64_t end, char *scratch) {
    const job *with = context;
    for (int64_t item = first; item < end; item += with->rows->batch) {
        if (with->pass == WHOLE_ROWS)
            run_rows(with, item, (int)sb_min(with->rows->batch, end - item), scratch);
        else
            run_piece(with, item, scratch);
    }
    if (with->rows->bypass_cache)
        stream_fence();
}

static void find_totals(job *with, const sb_launch *launch) {
    const pass first = with->rows->kind == SB_ROWS_RMS_NORM ? TOTALS : SHIFTS;
    for (with->pass = first; with->pass <= TOTALS; with->pass++)
        sb_run_shares(&with->rows->shares, launch, run_items, with);
}

/* For rows in pieces. Returns whether any of them needs a rescaling. */
static bool find_rescalings(const job *with, rescaling *found, real *levels) {
    bool is_any = false;
    for (int64_t row = 0; row < with->rows->lines.count; row++) {
        const bool is_needed =
            row_needs_rescaling(with, shift_of_pieces(with, row, levels),
                                sum_of_pieces(with->rows, with->totals, row, levels));
        found[row] = is_needed ? rescaling_of_row(with, row) : no_rescaling();
        is_any |= is_needed;
    }
    return is_any;
}

static void run(const sb_rows *rows, void *const *data, double eps, const sb_launch *launch) {
    job with = {.rows = rows, .data = data, .eps = (real)eps, .pass = WHOLE_ROWS};
    if (rows->pieces > 1) {
        with.shifts = (real *)(launch->workspace + rows->partials);
        with.totals = with.shifts + rows->shares.items;
        rescaling *rescalings = (rescaling *)(with.totals + rows->shares.items);
        find_totals(&with, launch);
        if (rows->kind >= SB_ROWS_LAYER_NORM &&
            find_rescalings(&with, rescalings, (real *)(rescalings + rows->lines.count))) {
            with.rescalings = rescalings;
            find_totals(&with, launch);
        }
        with.pass = OUTPUTS;
    }
    sb_run_shares(&rows->shares, launch, run_items, &with);
}

const sb_rows_kernel SB_KERNEL(sb_rows_kernels) = {run};
#endif
