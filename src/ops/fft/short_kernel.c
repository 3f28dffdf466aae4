/* Rows with a short core. A panel holds one of them in each lane, from its load to its store. */
#include "ops/fft/plan.h"
#include "simd/simd.h"

#ifndef SB_IN_I64
#include "ops/fft/lanes.h"

/* Lanes from `count` on repeat the last row, so that they can be read and written like the rest. */
static void find_rows(const sb_fft_plan *plan, void *const *data, int64_t first, int64_t count,
                      lanes found[2]) {
    const sb_axis *fastest = &plan->across.axis[0];
    int64_t offsets[SB_AXIS_OPERANDS] = {0}, left = 0;
    bool is_even = count == LANES;
    for (int lane = 0; lane < LANES; lane++, left--) {
        if (lane < count && !left) {
            sb_axes_offsets(&plan->across, first + lane, offsets);
            left = plan->across.rank ? fastest->length - (first + lane) % fastest->length : 1;
            is_even &= !lane;
        } else if (lane < count) {
            offsets[SB_FFT_X] += fastest->strides[SB_FFT_X];
            offsets[SB_FFT_OUT] += fastest->strides[SB_FFT_OUT];
        }
        for (int i = 0; i < 2; i++)
            found[i].start[lane] = (real *)data[i] + offsets[i];
    }
    for (int i = 0; i < 2; i++) {
        found[i].row = plan->rows[i];
        found[i].ahead = LANES * fastest->strides[i];
        found[i].layout = is_even ? layout_of(&plan->rows[i], fastest->strides[i]) : SCATTERED;
    }
}

/* A dense row is moved in square tiles, which are transposed. This is the numbers in one. */
static int tile_numbers(const sb_fft_row *row) {
    if (LANES == 1 || row->step != (row->is_real ? 1 : 2))
        return 0;
    return row->is_real ? LANES : row->imaginary == 1 ? LANES / 2 : 0;
}

/* Once for each cache line of a dense row. */
SB_INLINE void prefetch_tile(const lanes *rows, int64_t offset) {
    if (offset % LINE == 0) {
        SB_UNROLL
        for (int lane = 0; lane < LANES; lane++)
            prefetch_ahead(rows, lane, offset);
    }
}

static void load_panel(const lanes *rows, bool conjugates, numbers *to) {
    const lanes from = *rows;
    const vec sign = factors_of(1, conjugates).im;
    const int tile = tile_numbers(&from.row);
    int64_t k = 0;
    for (; tile && k + tile <= from.row.count; k += tile) {
        prefetch_tile(&from, k * from.row.step);
        SB_UNROLL
        for (int first = 0; first < LANES; first += SLICE) {
            vec slice[SLICE];
            vec_load_slice(slice, (const char *const *)from.start, k * from.row.step + first);
            if (from.row.is_real) {
                SB_UNROLL
                for (int i = 0; i < SLICE; i++)
                    to[k + first + i] = (numbers){slice[i], vec_zero()};
            } else {
                SB_UNROLL
                for (int i = 0; i + 1 < SLICE; i += 2)
                    to[k + (first + i) / 2] = (numbers){slice[i], slice[i + 1] * sign};
            }
        }
    }
    for (; from.layout != SCATTERED && k < from.row.count; k++) {
        prefetch_ahead(&from, LANES - 1, k * from.row.step);
        const numbers z = load_lanes(&from, k * from.row.step, LANES);
        to[k] = (numbers){z.re, z.im * sign};
    }
    /* A vector cannot be read back at once from single stores, so these have a loop of their own.
     */
    for (int64_t i = k; i < from.row.count; i++) {
        SB_UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            const real *z = from.start[lane] + i * from.row.step;
            ((real *)&to[i].re)[lane] = z[0];
            ((real *)&to[i].im)[lane] = z[from.row.imaginary];
        }
    }
    for (; k < from.row.count; k++) {
        if (from.row.is_real)
            to[k].im = vec_zero();
        else
            to[k].im *= sign;
    }
}

static void store_panel(const lanes *rows, numbers factors, const numbers *from) {
    const lanes to = *rows;
    const int tile = tile_numbers(&to.row);
    int64_t k = 0;
    for (; tile && k + tile <= to.row.count; k += tile) {
        prefetch_tile(&to, k * to.row.step);
        vec square[LANES];
        if (to.row.is_real) {
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = finished(from[k + i], factors).re;
        } else {
            SB_UNROLL
            for (int i = 0; i < LANES; i++) {
                const numbers z = finished(from[k + i / 2], factors);
                square[i] = i % 2 ? z.im : z.re;
            }
        }
        vec_transpose(square);
        SB_UNROLL
        for (int lane = 0; lane < LANES; lane++)
            vec_store(to.start[lane] + k * to.row.step, square[lane]);
    }
    for (; k < to.row.count; k++) {
        prefetch_ahead(&to, LANES - 1, k * to.row.step);
        store_lanes(&to, k * to.row.step, LANES, finished(from[k], factors));
    }
}

static void untangle_panel(const sb_fft_plan *plan, numbers *x) {
    const real *twiddles = plan->short_untangling;
    for (int64_t k = 0, mirror = plan->call.points; k <= mirror; k++, mirror--) {
        numbers low = x[k], high = x[mirror];
        untangle(&low, &high, splat(twiddles + 2 * k));
        x[mirror] = high;
        x[k] = low;
    }
}

SB_INLINE void chirp_panel(chirp_step step, numbers *to, const numbers *from, const real *factors,
                           int64_t count) {
    for (int64_t k = 0; k < count; k++)
        to[k] = chirped(step, from[k], splat(factors + 2 * k));
}

typedef struct fft_job {
    const sb_fft_plan *plan;
    const sb_launch *launch;
    real *chirp, *filter;
} fft_job;

static void bluestein(const fft_job *job, numbers *x, numbers *out) {
    const sb_fft_plan *plan = job->plan;
    const int64_t n = plan->call.points, core = plan->call.core;
    chirp_panel(BEFORE, x, x, job->chirp, n);
    memset(x + n, 0, (size_t)(core - n) * sizeof *x);
    SB_KERNEL(sb_fft_transform)(&plan->passes, x, out);
    chirp_panel(BETWEEN, out, out, job->filter, core);
    SB_KERNEL(sb_fft_transform)(&plan->passes, out, x);
    chirp_panel(AFTER, out, x, job->chirp, n);
}

static void transform_panel(const fft_job *job, numbers *x, numbers *out) {
    const sb_fft_call *call = &job->plan->call;
    const int64_t n = call->points;
    if (call->kind == SB_FFT_TO_REAL && call->is_halved) {
        x[0].im = x[n].im = vec_zero();
        untangle_panel(job->plan, x);
    } else if (call->kind == SB_FFT_TO_REAL) {
        x[0].im = vec_zero();
        for (int64_t k = 1; 2 * k < n; k++)
            x[n - k] = conjugate(x[k]);
    }
    if (call->core == n)
        SB_KERNEL(sb_fft_transform)(&job->plan->passes, x, out);
    else
        bluestein(job, x, out);
    if (call->kind == SB_FFT_FROM_REAL && call->is_halved) {
        out[n] = out[0];
        untangle_panel(job->plan, out);
    } else if (call->kind == SB_FFT_FROM_REAL) {
        out[0].im = vec_zero();
    }
}

static void run_panels(const void *context, int64_t first, int64_t end, char *scratch) {
    const fft_job *job = context;
    const sb_fft_plan *plan = job->plan;
    const int64_t rows = sb_axes_count(&plan->across);
    const numbers factors =
        factors_of(result_scale(&plan->call, job->launch), plan->call.is_inverse);
    numbers *x = (numbers *)scratch, *out = (numbers *)(scratch + plan->panel_bytes);
    for (int64_t row = first * LANES; row < end * LANES; row += LANES) {
        lanes places[2];
        find_rows(plan, job->launch->data, row, sb_min(LANES, rows - row), places);
        load_panel(&places[SB_FFT_X], plan->call.is_inverse, x);
        transform_panel(job, x, out);
        store_panel(&places[SB_FFT_OUT], factors, out);
    }
}

static void make_filter(const fft_job *job) {
    const sb_fft_plan *plan = job->plan;
    char *scratch = job->launch->workspace;
    numbers *x = (numbers *)scratch, *out = (numbers *)(scratch + plan->panel_bytes);
    make_chirp(plan, job->chirp, job->filter);
    for (int64_t k = 0; k < plan->call.core; k++)
        x[k] = splat(job->filter + 2 * k);
    SB_KERNEL(sb_fft_transform)(&plan->passes, x, out);
    const real scale = (real)(1 / (double)plan->call.core);
    for (int64_t k = 0; k < plan->call.core; k++) {
        job->filter[2 * k] = vec_first_lane(out[k].re) * scale;
        job->filter[2 * k + 1] = vec_first_lane(out[k].im) * scale;
    }
}

static void run(const sb_fft_plan *plan, const sb_launch *launch) {
    const fft_job job = {plan, launch, (real *)(launch->workspace + plan->chirp),
                         (real *)(launch->workspace + plan->filter)};
    if (plan->call.core != plan->call.points)
        make_filter(&job);
    sb_run_shares(&plan->shares, launch, run_panels, &job);
}

const sb_fft_kernel SB_KERNEL(sb_fft_short_kernels) = {LANES, run};
#else
const sb_fft_kernel SB_KERNEL(sb_fft_short_kernels) = {0};
#endif
