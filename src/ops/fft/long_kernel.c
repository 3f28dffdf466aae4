/* Rows with a long core, by the four-step algorithm. The core is a row-major matrix: transform its
 * columns, multiply by twiddles, transform its rows, and read the result column by column.
 *
 * Each step is a function over a range of vectors, so that a team of workers can share it. */
#include "ops/fft/plan.h"
#include "simd/simd.h"

#ifndef SB_IN_I64
#include "ops/fft/lanes.h"

/* One worker's, or one team's. */
typedef struct fft_job {
    const sb_fft_plan *plan;
    const sb_launch *launch;
    char *panels;
    real *row;
    numbers *transpose; /* [rows / LANES][columns], both rounded up; a lane holds a row */
} fft_job;

/* What a step works on. Not every step uses every field. */
typedef struct row_step {
    const fft_job *job;
    void (*body)(const struct row_step *step, int64_t first, int64_t end, char *panels);
    int64_t count; /* of numbers, columns or rows */
    lanes from, to;
    numbers factors;
    chirp_step which;
    int64_t per_task;
} row_step;

static void run_task(const void *context, int64_t task, int worker) {
    const row_step *step = context;
    const fft_job *job = step->job;
    char *panels = worker ? job->launch->workspace + job->plan->team_panels +
                                (worker - 1) * 2 * job->plan->panel_bytes
                          : job->panels;
    const int64_t first = task * step->per_task;
    step->body(step, first, sb_min(first + step->per_task, step->count), panels);
}

static void run_step(row_step step) {
    enum { TASKS_PER_WORKER = 4 };
    const int team = (int)sb_min(step.job->plan->team, step.job->launch->threads);
    if (team == 1) {
        step.body(&step, 0, step.count, step.job->panels);
        return;
    }
    step.per_task = sb_round_up(sb_divide_up(step.count, TASKS_PER_WORKER * team), LANES);
    sb_parallel(team, sb_divide_up(step.count, step.per_task), run_task, &step);
}

/* A row's first numbers, one in each lane. */
static lanes along(real *data, sb_fft_row row) {
    lanes made = {.row = row, .layout = layout_of(&row, row.step), .ahead = LANES * row.step};
    for (int lane = 0; lane < LANES; lane++)
        made.start[lane] = data + lane * row.step;
    return made;
}

static lanes along_array(real *data) {
    return along(data, (sb_fft_row){.step = 2, .imaginary = 1});
}

/* The same row from its number `last` down. */
static lanes backward_from(const lanes *forward, int64_t last) {
    sb_fft_row row = forward->row;
    row.step = -row.step;
    return along(forward->start[0] - last * row.step, row);
}

/* The twiddles of row t, for the columns from j on. */
SB_INLINE numbers long_twiddles(const sb_fft_long_twiddles *twiddles, int64_t j, int64_t t) {
    enum { GROUP = SB_FFT_TWIDDLE_GROUP };
    const int64_t within = j & (GROUP - 1);
    const real *table = (const real *)twiddles->within + 2 * t * GROUP + within;
    double root[2];
    sb_fft_composed_root(&twiddles->roots, (j - within) * t, root);
    return times((numbers){vec_splat((real)root[0]), vec_splat((real)root[1])},
                 (numbers){vec_load(table), vec_load(table + GROUP)});
}

static void transform_columns(const row_step *step, int64_t first, int64_t end, char *panels) {
    const sb_fft_plan *plan = step->job->plan;
    const sb_fft_long_twiddles twiddles = plan->between_passes;
    const lanes from = step->from;
    const vec sign = step->factors.im;
    const int64_t columns = plan->call.columns, rows = plan->call.core / columns;
    numbers *x = (numbers *)panels, *y = (numbers *)(panels + plan->panel_bytes);
    for (int64_t j = first; j < end; j += LANES) {
        for (int64_t t = 0; t < rows; t++) {
            const int64_t offset = (t * columns + j) * from.row.step;
            prefetch_ahead(&from, LANES - 1, offset);
            const numbers z = load_lanes(&from, offset, end - j);
            x[t] = (numbers){z.re, z.im * sign};
        }
        SB_KERNEL(sb_fft_transform)(&plan->column_passes, x, y);
        for (int64_t t = 0; t < rows; t++)
            y[t] = times(y[t], long_twiddles(&twiddles, j, t));
        memset(y + rows, 0, (size_t)(sb_round_up(rows, LANES) - rows) * sizeof *y);
        for (int64_t t = 0; t < rows; t += LANES) {
            numbers *tile = step->job->transpose + t / LANES * sb_round_up(columns, LANES) + j;
            SB_UNROLL
            for (int is_imaginary = 0; is_imaginary < 2; is_imaginary++) {
                vec square[LANES];
                SB_UNROLL
                for (int i = 0; i < LANES; i++)
                    square[i] = is_imaginary ? y[t + i].im : y[t + i].re;
                vec_transpose(square);
                SB_UNROLL
                for (int i = 0; i < LANES; i++)
                    *(is_imaginary ? &tile[i].im : &tile[i].re) = square[i];
            }
        }
    }
}

static void transform_rows(const row_step *step, int64_t first, int64_t end, char *panels) {
    const sb_fft_plan *plan = step->job->plan;
    const lanes to = step->to;
    const numbers factors = step->factors;
    const int64_t columns = plan->call.columns, rows = plan->call.core / columns;
    numbers *y = (numbers *)panels;
    for (int64_t t = first; t < end; t += LANES) {
        numbers *x = step->job->transpose + t / LANES * sb_round_up(columns, LANES);
        SB_KERNEL(sb_fft_transform)(&plan->passes, x, y);
        for (int64_t k = 0; k < columns; k++) {
            const int64_t offset = (k * rows + t) * to.row.step;
            prefetch_ahead(&to, LANES - 1, offset);
            store_lanes(&to, offset, end - t, finished(y[k], factors));
        }
    }
}

/* The source is conjugated first, if `conjugates` says so. It may be the destination too. */
static void transform(const fft_job *job, lanes from, bool conjugates, lanes to, numbers factors) {
    const sb_fft_call *call = &job->plan->call;
    run_step((row_step){job, transform_columns, call->columns, .from = from,
                        .factors = factors_of(1, conjugates)});
    run_step(
        (row_step){job, transform_rows, call->core / call->columns, .to = to, .factors = factors});
}

static void copy_numbers(const row_step *step, int64_t first, int64_t end, char *panels) {
    const lanes from = step->from, to = step->to;
    const numbers factors = step->factors;
    (void)panels;
    for (int64_t k = first; k < end; k += LANES)
        store_lanes(&to, k * to.row.step, end - k,
                    finished(load_lanes(&from, k * from.row.step, end - k), factors));
}

SB_INLINE numbers real_in_first_lane(numbers z) {
    real parts[LANES];
    vec_store(parts, z.im);
    parts[0] = 0;
    return (numbers){z.re, vec_load(parts)};
}

/* On the way to a real row, it conjugates the bins and drops two of their imaginary parts. */
static void untangle_numbers(const row_step *step, int64_t first, int64_t end, char *panels) {
    const sb_fft_plan *plan = step->job->plan;
    const sb_fft_long_twiddles twiddles = plan->long_untangling;
    const lanes from = step->from, from_end = backward_from(&from, plan->call.points),
                to = step->to, to_end = backward_from(&to, plan->call.points);
    const numbers factors = step->factors;
    const bool is_inverse = plan->call.is_inverse;
    (void)panels;
    for (int64_t k = first; k < end; k += LANES) {
        numbers low = load_lanes(&from, k * from.row.step, end - k),
                high = load_lanes(&from_end, -k * from.row.step, end - k);
        if (is_inverse) {
            low = conjugate(k ? low : real_in_first_lane(low));
            high = conjugate(k ? high : real_in_first_lane(high));
        }
        untangle(&low, &high, long_twiddles(&twiddles, k, 1));
        store_lanes(&to_end, -k * to.row.step, end - k, finished(high, factors));
        store_lanes(&to, k * to.row.step, end - k, finished(low, factors));
    }
}

static void chirp_numbers(const row_step *step, int64_t first, int64_t end, char *panels) {
    const lanes x = along_array(step->job->row), factors = along_array(step->from.start[0]);
    const chirp_step which = step->which;
    (void)panels;
    for (int64_t k = first; k < end; k += LANES) {
        const numbers z = load_lanes(&x, 2 * k, end - k);
        store_lanes(&x, 2 * k, end - k, chirped(which, z, load_lanes(&factors, 2 * k, end - k)));
    }
}

static void bluestein(const fft_job *job) {
    const int64_t n = job->plan->call.points, core = job->plan->call.core;
    const lanes own = along_array(job->row),
                chirp = along_array((real *)(job->launch->workspace + job->plan->chirp)),
                filter = along_array((real *)(job->launch->workspace + job->plan->filter));
    run_step((row_step){job, chirp_numbers, n, .from = chirp, .which = BEFORE});
    memset(job->row + 2 * n, 0, (size_t)(core - n) * 2 * sizeof(real));
    transform(job, own, false, own, factors_of(1, false));
    run_step((row_step){job, chirp_numbers, core, .from = filter, .which = BETWEEN});
    transform(job, own, false, own, factors_of(1, false));
    run_step((row_step){job, chirp_numbers, n, .from = chirp, .which = AFTER});
}

/* The transform reads or writes an operand itself where no pointwise step lies between them. */
static void transform_row(const fft_job *job, lanes x, lanes out) {
    const sb_fft_call *call = &job->plan->call;
    const int64_t n = call->points;
    const bool has_chirp = call->core != n, reads_x = !has_chirp && call->kind != SB_FFT_TO_REAL,
               writes_out = !has_chirp && call->kind != SB_FFT_FROM_REAL;
    const numbers factors = factors_of(result_scale(call, job->launch), call->is_inverse);
    const numbers ones = factors_of(1, false), conjugating = factors_of(1, true);
    const lanes own = along_array(job->row);
    if (call->kind == SB_FFT_TO_REAL && call->is_halved) {
        run_step((row_step){job, untangle_numbers, n / 2 + 1, x, own, .factors = ones});
    } else if (!reads_x) {
        run_step((row_step){job, copy_numbers, x.row.count, x, own,
                            .factors = call->is_inverse ? conjugating : ones});
        if (call->kind == SB_FFT_TO_REAL) {
            job->row[1] = 0;
            run_step((row_step){job, copy_numbers, n / 2, along_array(job->row + 2),
                                backward_from(&own, n - 1), .factors = conjugating});
        }
    }
    if (has_chirp)
        bluestein(job);
    else
        transform(job, reads_x ? x : own, reads_x && call->is_inverse, writes_out ? out : own,
                  writes_out ? factors : ones);
    if (call->kind == SB_FFT_FROM_REAL && call->is_halved) {
        memcpy(job->row + 2 * n, job->row, 2 * sizeof(real));
        run_step((row_step){job, untangle_numbers, n / 2 + 1, own, out, .factors = factors});
    } else if (!writes_out) {
        if (call->kind == SB_FFT_FROM_REAL)
            job->row[1] = 0;
        run_step((row_step){job, copy_numbers, out.row.count, own, out, .factors = factors});
    }
}

static fft_job with_scratch(fft_job shared, char *scratch) {
    shared.panels = scratch;
    shared.row = (real *)(scratch + 2 * shared.plan->panel_bytes);
    shared.transpose = (numbers *)((char *)shared.row + shared.plan->row_bytes);
    return shared;
}

static void run_rows(const void *context, int64_t first, int64_t end, char *scratch) {
    const fft_job own = with_scratch(*(const fft_job *)context, scratch);
    for (int64_t row = first; row < end; row++) {
        int64_t offsets[SB_AXIS_OPERANDS];
        sb_axes_offsets(&own.plan->across, row, offsets);
        lanes places[2];
        for (int i = 0; i < 2; i++)
            places[i] = along((real *)own.launch->data[i] + offsets[i], own.plan->rows[i]);
        transform_row(&own, places[SB_FFT_X], places[SB_FFT_OUT]);
    }
}

static void run(const sb_fft_plan *plan, const sb_launch *launch) {
    const fft_job first =
        with_scratch((fft_job){.plan = plan, .launch = launch}, launch->workspace);
    if (plan->call.core != plan->call.points) {
        real *filter = (real *)(launch->workspace + plan->filter);
        make_chirp(plan, (real *)(launch->workspace + plan->chirp), filter);
        transform(&first, along_array(filter), false, along_array(filter),
                  factors_of((real)(1 / (double)plan->call.core), false));
    }
    if (plan->team > 1)
        run_rows(&first, 0, plan->shares.items, launch->workspace);
    else
        sb_run_shares(&plan->shares, launch, run_rows, &first);
}

const sb_fft_kernel SB_KERNEL(sb_fft_long_kernels) = {LANES, run};
#else
const sb_fft_kernel SB_KERNEL(sb_fft_long_kernels) = {0};
#endif
