#include "base/host.h"
#include "core/reference_complex.h"
#include "kernels/elementary/elementary.h"
#include "ops/fft/fft.h"

#include <string.h>

static sb_number negated(sb_number x) { return sb_number_of(x.work, -x.real); }

static sb_complex number(sb_work work, double re, double im) {
    return (sb_complex){sb_number_of(work, re), sb_number_of(work, im)};
}

static sb_complex rounded(sb_work work, sb_complex z) { return number(work, z.re.real, z.im.real); }

static sb_complex minus(sb_complex a, sb_complex b) {
    return (sb_complex){sb_number_subtract(a.re, b.re), sb_number_subtract(a.im, b.im)};
}

static sb_complex times_minus_i(sb_complex z) { return (sb_complex){z.im, negated(z.re)}; }

static sb_complex times(sb_complex z, sb_complex w) {
    return (sb_complex){sb_number_fma(z.re, w.re, negated(sb_number_multiply(z.im, w.im))),
                        sb_number_fma(z.re, w.im, sb_number_multiply(z.im, w.re))};
}

static sb_complex scaled_and_added(sb_complex z, sb_number scale, sb_complex sum) {
    return (sb_complex){sb_number_fma(z.re, scale, sum.re), sb_number_fma(z.im, scale, sum.im)};
}

/* exp(-2 pi i k / n) in f64, from the nearest quarter turn. */
static sb_complex root(int64_t k, int64_t n) {
    const int64_t quarters = (8 * k + n) / (2 * n);
    const double share = (double)(4 * k - quarters * n) / (double)n;
    const sb_number angle = sb_number_of(SB_WORK_F64, share * 0x1.921fb54442d18p0);
    sb_complex z = {sb_number_function(SB_COS, angle), negated(sb_number_function(SB_SIN, angle))};
    for (int64_t turn = 0; turn < quarters; turn++)
        z = times_minus_i(z);
    return z;
}

static sb_complex composed_root(sb_work work, int64_t k, int64_t n) {
    const int64_t fine = k % SB_FFT_FINE_ROOTS;
    return rounded(work, sb_complex_multiply(root(k - fine, n), root(fine, n)));
}

static sb_complex long_twiddle(sb_work work, int64_t j, int64_t t, int64_t n) {
    const int64_t within = j % SB_FFT_TWIDDLE_GROUP;
    return times(composed_root(work, (j - within) * t, n), composed_root(work, within * t, n));
}

/* Output t of the butterfly on x[0], x[step], x[2 * step]... */
static sb_complex butterfly(const sb_complex *x, int64_t step, int radix, int t) {
    if (radix == 2)
        return t ? minus(x[0], x[step]) : sb_complex_add(x[0], x[step]);
    if (radix == 4) {
        const sb_complex even = butterfly(x, 2 * step, 2, t % 2),
                         odd = butterfly(x + step, 2 * step, 2, t % 2),
                         turned = t % 2 ? times_minus_i(odd) : odd;
        return t < 2 ? sb_complex_add(even, turned) : minus(even, turned);
    }
    const sb_work work = x->re.work;
    const int lower = 2 * t < radix ? t : radix - t;
    sb_complex u = x[0], v = number(work, 0, 0);
    for (int s = 1; 2 * s < radix; s++) {
        const sb_complex a = x[s * step], b = x[(radix - s) * step],
                         w = rounded(work, root(s * lower % radix, radix));
        u = scaled_and_added(sb_complex_add(a, b), w.re, u);
        if (t)
            v = scaled_and_added(minus(a, b), w.im, v);
    }
    return t == lower ? minus(u, times_minus_i(v)) : sb_complex_add(u, times_minus_i(v));
}

/* Each transform replaces x, and overwrites `spare`, which has room for twice its length. */
static void short_transform(sb_complex *x, int64_t n, sb_complex *spare) {
    if (n == 1)
        return;
    const int radix = sb_fft_radix(n);
    const int64_t m = n / radix;
    for (int t = 0; t < radix; t++) {
        sb_complex *y = spare + t * m;
        for (int64_t j = 0; j < m; j++) {
            y[j] = butterfly(x + j, m, radix, t);
            if (t && m > 1)
                y[j] = times(y[j], rounded(x->re.work, root(j * t, n)));
        }
        short_transform(y, m, spare + n);
    }
    for (int64_t k = 0; k < n; k++)
        x[k] = spare[k % radix * m + k / radix];
}

static void core_transform(const sb_fft_call *call, sb_complex *x, sb_complex *spare) {
    const int64_t n = call->core, columns = call->columns;
    if (!columns) {
        short_transform(x, n, spare);
        return;
    }
    const int64_t rows = n / columns;
    for (int64_t j = 0; j < columns; j++) {
        for (int64_t t = 0; t < rows; t++)
            spare[t] = x[t * columns + j];
        short_transform(spare, rows, spare + rows);
        for (int64_t t = 0; t < rows; t++)
            x[t * columns + j] = times(spare[t], long_twiddle(x->re.work, j, t, n));
    }
    for (int64_t t = 0; t < rows; t++)
        short_transform(x + t * columns, columns, spare);
    for (int64_t k = 0; k < n; k++)
        spare[k] = x[k % rows * columns + k / rows];
    memcpy(x, spare, (size_t)n * sizeof *x);
}

/* `spare` has room for four times the core. */
static void bluestein(const sb_fft_call *call, sb_complex *x, sb_complex *spare) {
    const sb_work work = x->re.work;
    const int64_t n = call->points, m = call->core;
    const sb_complex zero = number(work, 0, 0);
    sb_complex *chirp = spare + 2 * m, *filter = spare + 3 * m;
    for (int64_t k = n; k < m; k++)
        x[k] = filter[k] = zero;
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        chirp[k] = composed_root(work, square, 2 * n);
        filter[k] = filter[(m - k) % m] = sb_complex_conjugate(chirp[k]);
        x[k] = times(x[k], chirp[k]);
    }
    core_transform(call, filter, spare);
    core_transform(call, x, spare);
    const sb_number scale = sb_number_of(work, 1 / (double)m);
    for (int64_t k = 0; k < m; k++)
        x[k] = sb_complex_conjugate(times(x[k], scaled_and_added(filter[k], scale, zero)));
    core_transform(call, x, spare);
    for (int64_t k = 0; k < n; k++)
        x[k] = times(sb_complex_conjugate(x[k]), chirp[k]);
}

static void untangle(const sb_fft_call *call, sb_complex *x) {
    const sb_work work = x->re.work;
    for (int64_t k = 0; 2 * k <= call->points; k++) {
        const sb_complex a = x[k], b = sb_complex_conjugate(x[call->points - k]),
                         w = call->columns ? long_twiddle(work, k, 1, call->length)
                                           : rounded(work, root(k, call->length)),
                         even = sb_complex_add(a, b), odd = times_minus_i(times(minus(a, b), w));
        x[call->points - k] = sb_complex_conjugate(minus(even, odd));
        x[k] = sb_complex_add(even, odd);
    }
}

static void transform_row(const sb_fft_call *call, sb_complex *x, sb_complex *spare) {
    const int64_t n = call->points;
    if (call->kind == SB_FFT_TO_REAL) {
        x[0].im.real = 0;
        if (call->is_halved) {
            x[n].im.real = 0;
            untangle(call, x);
        } else {
            for (int64_t k = 1; 2 * k < n; k++)
                x[n - k] = sb_complex_conjugate(x[k]);
        }
    }
    (call->core == n ? core_transform : bluestein)(call, x, spare);
    if (call->kind == SB_FFT_FROM_REAL && call->is_halved) {
        x[n] = x[0];
        untangle(call, x);
    } else if (call->kind == SB_FFT_FROM_REAL) {
        x[0].im.real = 0;
    }
}

/* Reads or writes the row of `tensor` at `index`, whose last used entry selects the part. */
static void move_row(const sb_problem *problem, const sb_fft_call *call, bool writes,
                     int64_t *index, sb_complex *x) {
    const sb_tensor *tensor = problem->operands[writes];
    const sb_work work = sb_working_type(problem->operands, 2);
    const bool is_real = call->kind == (writes ? SB_FFT_TO_REAL : SB_FFT_FROM_REAL);
    const double half = call->kind == SB_FFT_FROM_REAL && call->is_halved ? 0.5 : 1;
    const sb_number scale = sb_number_of(work, problem->scalars[0] * half);
    for (int64_t i = 0; i < tensor->shape[call->axis]; i++) {
        for (int part = 0; part < (is_real ? 1 : 2); part++) {
            index[call->axis] = i;
            if (!is_real)
                index[tensor->rank - 1] = part;
            const bool is_paired = is_real && call->is_halved,
                       is_imaginary = is_paired ? i % 2 : part;
            sb_complex *z = &x[is_paired ? i / 2 : i];
            sb_number *held = is_imaginary ? &z->im : &z->re;
            const sb_number given = writes ? *held : sb_element_read(tensor, index, work);
            *held = is_imaginary && call->is_inverse ? negated(given) : given;
            if (writes)
                sb_element_write(tensor, index, sb_number_fma(*held, scale, sb_number_of(work, 0)));
        }
    }
}

sb_status sb_fft_reference(const sb_problem *problem) {
    sb_fft_call call;
    SB_TRY(sb_fft_read_call(problem, &call));
    sb_tensor rows = *problem->operands[0];
    rows.rank -= call.kind != SB_FFT_FROM_REAL;
    rows.shape[call.axis] = 1;
    sb_complex *x = sb_allocate((size_t)(5 * call.core + 1) * sizeof *x);
    if (!x)
        return SB_ERROR_MEMORY;
    for (int64_t row = 0, index[SB_MAX_RANK]; row < sb_tensor_count(&rows); row++) {
        sb_unravel(row, rows.rank, rows.shape, index);
        for (int64_t k = 0; k <= call.core; k++)
            x[k] = number(sb_working_type(problem->operands, 2), 0, 0);
        move_row(problem, &call, false, index, x);
        transform_row(&call, x, x + call.core + 1);
        move_row(problem, &call, true, index, x);
    }
    sb_free(x);
    return SB_OK;
}
