/* values[i] = tree over r in [first, first + count) of x[i, r], for one block of outputs. */
#include "kernels/fold/fold.h"
#include "kernels/strided/convert.h"
#include "kernels/vector_tree.h"

enum { X = SB_FOLD_X, OUT = SB_FOLD_OUT, GROUP = 8 /* rows joined in registers */ };

/* One task's share of the problem, and its scratch. */
typedef struct fold_task {
    const sb_fold_pass *pass;
    const void *x;
    int64_t width, pitch; /* outputs, and the same in whole vectors */
    int64_t first, count; /* terms */
    real *values, *stack, *block;
    int64_t *positions;
    sb_place *outputs, *terms;
} fold_task;

SB_INLINE bool is_extreme(real x, real extreme) { return (x == extreme) | real_is_nan(x); }

/* The terms that `count` elements give: themselves, or their squares, which go in `room`. */
static const real *terms_of(const fold_task *task, const real *x, int64_t count, real *room) {
    if (!task->pass->problem.squares)
        return x;
    for (int64_t i = 0; i < count; i += LANES) {
        const vec value = vec_load_up_to(x + i, count - i);
        vec_store_up_to(room + i, vec_multiply(value, value), count - i);
    }
    return room;
}

/* ---- Along the terms of one output ---- */

static const real *fetch_run(const fold_task *task, int64_t output, int64_t done) {
    const sb_fold_problem *problem = &task->pass->problem;
    const void *x = sb_offset(task->x, problem->x_dtype, task->outputs[output].offset);
    const int64_t count = sb_min(task->pass->chunk, task->count - done);
    const real *run = SB_KERNEL(sb_gather_run)(task->block, task->terms, x, problem->x_dtype,
                                               &problem->reduced, X, task->first + done, count);
    return terms_of(task, run, count, task->block);
}

SB_INLINE void fold_along(sb_fold_kind kind, const fold_task *task) {
    const int64_t chunk = task->pass->chunk;
    for (int64_t output = 0; output < task->width; output++) {
        real held[SB_MAX_TREE_LEVELS], value = 0;
        for (int64_t done = 0, item = 0; done < task->count; done += chunk, item++) {
            const bool last = done + chunk >= task->count;
            value = tree_of_run(kind, fetch_run(task, output, done),
                                sb_min(chunk, task->count - done), task->stack);
            for (uint64_t levels = sb_tree_merges(item, last); levels; levels &= levels - 1)
                value = vec_first_lane(
                    join(kind, vec_splat(held[__builtin_ctzll(levels)]), vec_splat(value)));
            held[sb_tree_level(item)] = value;
        }
        task->values[output] = value;
    }
}

/* The index of the first extreme, or `count`. */
static int64_t search_run(const real *x, int64_t count, real extreme) {
    enum { STRIDE = 64 };
    int64_t at = 0;
    for (; at + STRIDE <= count; at += STRIDE) {
        int found = 0;
        for (int i = 0; i < STRIDE; i++)
            found |= is_extreme(x[at + i], extreme);
        if (found)
            break;
    }
    while (at < count && !is_extreme(x[at], extreme))
        at++;
    return at;
}

static void locate_along(const fold_task *task) {
    for (int64_t output = 0; output < task->width; output++) {
        int64_t at = 0;
        for (int64_t done = 0; at == done && done < task->count; done += task->pass->chunk)
            at += search_run(fetch_run(task, output, done),
                             sb_min(task->pass->chunk, task->count - done), task->values[output]);
        task->positions[output] = task->first + at;
    }
}

/* ---- Across outputs ---- */

/* Points rows[r] at term `done + r` of all the task's outputs. Returns how many there are. */
static int64_t fetch_rows(const fold_task *task, int64_t done, const real **rows) {
    const sb_fold_problem *problem = &task->pass->problem;
    const int64_t count = sb_min(task->pass->chunk, task->count - done);
    sb_axes_places(&problem->reduced, X, task->first + done, count, task->terms);
    if (problem->x_dtype == REAL_DTYPE && task->outputs[0].run >= task->width) {
        for (int64_t r = 0; r < count; r++)
            rows[r] = (const real *)task->x + task->outputs[0].offset + task->terms[r].offset;
        return count;
    }
    const sb_gather gather = {.to = task->block,
                              .step_pitch = task->pitch,
                              .panel_pitch = LINE,
                              .from = task->x,
                              .dtype = problem->x_dtype,
                              .lanes = task->outputs,
                              .lane_count = task->width,
                              .steps = task->terms,
                              .step_count = count};
    SB_KERNEL(sb_gather_block)(&gather);
    for (int64_t r = 0; r < count; r++)
        rows[r] = task->block + r * task->pitch;
    return count;
}

SB_INLINE vec join_group(sb_fold_kind kind, const real *const *rows, int64_t count, int64_t lane,
                         int64_t lanes) {
    vec v[GROUP];
    SB_UNROLL
    for (int r = 0; r < GROUP; r++)
        v[r] = r < count ? vec_load_up_to(rows[r] + lane, lanes) : vec_splat(identity(kind));
    return join(kind, join(kind, join(kind, v[0], v[1]), join(kind, v[2], v[3])),
                join(kind, join(kind, v[4], v[5]), join(kind, v[6], v[7])));
}

SB_INLINE void fold_across(sb_fold_kind kind, const fold_task *task) {
    const int64_t width = task->width, pitch = task->pitch;
    const real *rows[SB_LEAF];
    for (int64_t done = 0; done < task->count; done += task->pass->chunk) {
        const int64_t fetched = fetch_rows(task, done, rows);
        for (int64_t r = 0; task->pass->problem.squares && r < fetched; r++)
            rows[r] = terms_of(task, rows[r], width, task->block + r * pitch);
        for (int64_t r = 0; r < fetched; r += GROUP) {
            const int64_t item = (done + r) / GROUP, count = fetched - r;
            const bool last = done + r + GROUP >= task->count;
            const uint64_t merges = sb_tree_merges(item, last);
            real *stack = task->stack,
                 *to = last ? task->values : stack + sb_tree_level(item) * pitch;
            for (int64_t lane = 0; lane < width; lane += LANES) {
                vec value = count >= GROUP && lane + LANES <= width
                                ? join_group(kind, rows + r, GROUP, lane, LANES)
                                : join_group(kind, rows + r, count, lane, width - lane);
                for (uint64_t levels = merges; levels; levels &= levels - 1)
                    value =
                        join(kind, vec_load(stack + __builtin_ctzll(levels) * pitch + lane), value);
                vec_store(to + lane, value);
            }
        }
    }
}

/* Backwards, so that the lowest position is the last one written. */
static void locate_across(const fold_task *task) {
    const real *rows[SB_LEAF], *extremes = task->values;
    const int64_t chunk = task->pass->chunk, width = task->width, first = task->first;
    int64_t *positions = task->positions;
    for (int64_t done = (task->count - 1) / chunk * chunk; done >= 0; done -= chunk)
        for (int64_t r = fetch_rows(task, done, rows) - 1; r >= 0; r--)
            for (int64_t i = 0; i < width; i++)
                if (is_extreme(rows[r][i], extremes[i]))
                    positions[i] = first + done + r;
}

/* ---- One task ---- */

SB_INLINE void fold_as(sb_fold_kind kind, const fold_task *task) {
    if (task->count == 0)
        for (int64_t i = 0; i < task->width; i++)
            task->values[i] = identity(kind);
    else if (task->pass->along)
        fold_along(kind, task);
    else
        fold_across(kind, task);
}

static void write_values(const sb_fold_job *job, const fold_task *task) {
    const sb_fold_problem *problem = &task->pass->problem;
    for (int64_t i = 0; i < task->width; i += LANES) {
        vec value = vec_load_up_to(task->values + i, task->width - i);
        if (problem->kind == SB_FOLD_SUM)
            value = vec_add(value, vec_zero());
#ifndef SB_IN_I64
        if (problem->mean)
            value = vec_divide(value, vec_splat((real)job->divisor));
#endif
        vec_store(task->values + i,
                  vec_canonical(vec_multiply(vec_splat((real)job->scale), value)));
    }
    SB_KERNEL(sb_scatter)(job->out, problem->out_dtype, task->outputs, task->values, task->width);
}

static void write_positions(const sb_fold_job *job, const fold_task *task, int64_t first_output) {
    for (int64_t i = 0; i < task->width; i++) {
        int64_t position = task->positions[i];
        if (job->partial_positions)
            position = job->partial_positions[position * task->pass->outputs + first_output + i];
        ((int64_t *)job->out)[task->outputs[i].offset] = position;
    }
}

static void run_task(const void *context, int64_t index, int worker) {
    const sb_fold_job *job = context;
    const sb_fold_pass *pass = job->pass;
    const sb_fold_problem *problem = &pass->problem;
    char *scratch = job->scratch + worker * pass->scratch.bytes;
    const int64_t part = index % pass->parts, first_output = index / pass->parts * pass->width;
    const int64_t width = sb_min(pass->width, pass->outputs - first_output);
    const fold_task task = {
        .pass = pass,
        .x = job->x,
        .width = width,
        .pitch = sb_round_up(width, LINE),
        .first = part * pass->part_length,
        .count = sb_min(pass->part_length, pass->terms - part * pass->part_length),
        .values = (real *)(scratch + pass->scratch.values),
        .stack = (real *)(scratch + pass->scratch.stack),
        .block = (real *)(scratch + pass->scratch.block),
        .positions = (int64_t *)(scratch + pass->scratch.positions),
        .outputs = (sb_place *)(scratch + pass->scratch.output_places),
        .terms = (sb_place *)(scratch + pass->scratch.term_places),
    };
    sb_axes_places(&problem->kept, X, first_output, width, task.outputs);
    switch (problem->kind) {
    case SB_FOLD_SUM: fold_as(SB_FOLD_SUM, &task); break;
    case SB_FOLD_PROD: fold_as(SB_FOLD_PROD, &task); break;
    case SB_FOLD_MAX: fold_as(SB_FOLD_MAX, &task); break;
    case SB_FOLD_MIN: fold_as(SB_FOLD_MIN, &task); break;
    }
    if (problem->position)
        (pass->along ? locate_along : locate_across)(&task);

    if (pass->parts > 1) {
        const int64_t at = part * pass->outputs + first_output;
        memcpy((real *)job->partial_values + at, task.values, (size_t)width * sizeof(real));
        if (problem->position)
            memcpy(job->partial_positions + at, task.positions, (size_t)width * sizeof(int64_t));
        return;
    }
    sb_axes_places(&problem->kept, OUT, first_output, width, task.outputs);
    if (problem->position)
        write_positions(job, &task, first_output);
    else
        write_values(job, &task);
}

const sb_fold_kernel SB_KERNEL(sb_fold_kernels) = {run_task};
