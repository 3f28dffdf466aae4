/* Householder reflectors, and the reductions that are made of them. */
#include "core/arithmetic_list.h"
#include "ops/linalg/reference.h"
#include "ops/linalg/scaling.h"

#include <math.h>

/* Turns x into v, sets beta, and gives tau. */
static sb_entry make_reflector(sb_entry *x, int64_t count, sb_number *beta) {
    sb_entry tau = sb_entry_like(*x, 0);
    sb_number largest = tau.re;
    bool is_reduced = true;
    for (int64_t i = 0; i < 2 * count; i++) {
        const double part = i % 2 ? x[i / 2].im.real : x[i / 2].re.real;
        largest = sb_number_maximum(largest, sb_number_of(largest.work, fabs(part)));
        is_reduced &= i == 0 || part == 0;
    }
    *beta = x->re;
    if (!is_reduced) {
        const sb_work work = largest.work;
        const sb_number unit =
            sb_number_of(work, sb_power_of_two_near(largest.real, work == SB_WORK_F32));
        for (int64_t i = 0; i < count; i++)
            x[i] = sb_entry_divide_by_real(x[i], unit);
        const double norm = sqrt(sb_entries_inner_product(x, x, count).re.real);
        const sb_number scaled_beta = sb_number_of(work, -copysign(norm, x->re.real));
        const sb_entry divisor = {sb_number_subtract(x->re, scaled_beta), x->im, x->is_complex};
        for (int64_t i = 1; i < count; i++)
            x[i] = sb_entry_divide(x[i], divisor);
        tau = sb_entry_conjugate(*x);
        tau.re = sb_number_subtract(scaled_beta, x->re);
        tau = sb_entry_divide_by_real(tau, scaled_beta);
        *beta = sb_number_multiply(scaled_beta, unit);
    }
    *x = sb_entry_like(*x, 1);
    return tau;
}

/* Applies I - tau * v * v^H to rows `top` and below of the columns of c from `first` on. */
static void reflect(const sb_entry_matrix *c, int64_t top, int64_t first, const sb_entry *v,
                    sb_entry tau) {
    const int64_t count = c->rows - top;
    for (int64_t j = first; j < c->columns && !sb_entry_is_zero(tau); j++) {
        sb_entry *x = sb_entry_at(c, top, j);
        const sb_entry factor = sb_entry_multiply(tau, sb_entries_inner_product(v, x, count));
        for (int64_t i = 0; i < count; i++)
            x[i] = sb_entry_less_product(x[i], v[i], factor);
    }
}

/* Makes the reflector of column k, and applies its conjugate transpose to the later columns. */
static sb_entry reduce_column(const sb_entry_matrix *a, int64_t k, sb_number *beta) {
    const sb_entry tau = make_reflector(sb_entry_at(a, k, k), a->rows - k, beta);
    reflect(a, k, k + 1, sb_entry_at(a, k, k), sb_entry_conjugate(tau));
    return tau;
}

void sb_reference_qr_factor(const sb_reference_job *job) {
    const sb_entry_matrix *a = &job->operands[1], *taus = &job->operands[2];
    for (int64_t k = 0; k < taus->rows; k++) {
        sb_number beta;
        taus->entries[k] = reduce_column(a, k, &beta);
        sb_entry_at(a, k, k)->re = beta;
    }
}

void sb_reference_apply_reflectors(const sb_reference_job *job) {
    const sb_entry_matrix *reflectors = &job->operands[0], *c = &job->operands[3];
    const sb_entry *taus = job->operands[1].entries;
    for (int64_t k = 0; k < reflectors->columns; k++)
        *sb_entry_at(reflectors, k, k) = sb_entry_like(*taus, 1);
    if (sb_attr_integer(job->problem, "adjoint"))
        for (int64_t k = 0; k < reflectors->columns; k++)
            reflect(c, k, 0, sb_entry_at(reflectors, k, k), sb_entry_conjugate(taus[k]));
    else
        for (int64_t k = reflectors->columns - 1; k >= 0; k--)
            reflect(c, k, 0, sb_entry_at(reflectors, k, k), taus[k]);
}

/* y - (a*b + c*d). */
static sb_number less_two(sb_number y, sb_number a, sb_number b, sb_number c, sb_number d) {
    return sb_number_subtract(y, sb_number_add(sb_number_multiply(a, b), sb_number_multiply(c, d)));
}

/* Subtracts v * w^H + w * v^H from the trailing matrix of `count` rows. */
static void update_hermitian(const sb_entry_matrix *a, const sb_entry *v, const sb_entry *w,
                             int64_t count) {
    for (int64_t j = 0; j < count; j++) {
        for (int64_t i = 0; i < count; i++) {
            sb_entry *y = sb_entry_at(a, a->rows - count + i, a->rows - count + j);
            y->re = less_two(y->re, v[i].re, w[j].re, w[i].re, v[j].re);
            if (!y->is_complex)
                continue;
            y->re = less_two(y->re, v[i].im, w[j].im, w[i].im, v[j].im);
            y->im = less_two(y->im, v[i].im, w[j].re, w[i].re, sb_entry_conjugate(v[j]).im);
            y->im = less_two(y->im, w[i].im, v[j].re, v[i].re, sb_entry_conjugate(w[j]).im);
        }
    }
}

static void clear_above(const sb_entry_matrix *a, int64_t row, int64_t column) {
    for (int64_t i = 0; i < row; i++)
        *sb_entry_at(a, i, column) = sb_entry_like(*a->entries, 0);
}

void sb_reference_tridiagonalize(const sb_reference_job *job) {
    const sb_entry_matrix *a = &job->operands[1];
    sb_entry *diagonal = job->operands[2].entries, *off_diagonal = job->operands[3].entries;
    for (int64_t j = 0; j < a->rows; j++) {
        sb_entry_at(a, j, j)->im.real = 0;
        for (int64_t i = j + 1; i < a->rows; i++)
            *sb_entry_at(a, j, i) = sb_entry_conjugate(*sb_entry_at(a, i, j));
    }
    for (int64_t k = 0; k < a->rows; k++) {
        const int64_t count = a->rows - k - 1;
        diagonal[k].re = sb_entry_at(a, k, k)->re;
        clear_above(a, k + 1, k);
        if (!count)
            return;
        sb_entry *v = sb_entry_at(a, k + 1, k), *w = job->spare;
        const sb_entry tau = make_reflector(v, count, &off_diagonal[k].re);
        for (int64_t j = 0; j < count; j++)
            w[j] = sb_entry_multiply(
                tau, sb_entries_inner_product(sb_entry_at(a, k + 1, k + 1 + j), v, count));
        const sb_entry half_tau = sb_entry_divide_by_real(tau, sb_entry_like(tau, 2).re);
        const sb_entry factor = sb_entry_multiply(half_tau, sb_entries_inner_product(w, v, count));
        for (int64_t i = 0; i < count; i++)
            w[i] = sb_entry_less_product(w[i], v[i], factor);
        if (!sb_entry_is_zero(tau))
            update_hermitian(a, v, w, count);
        *v = tau;
    }
}

/* Multiplies row i, from column `first` on, by I - tau * u * u^H. */
static void reflect_row(const sb_entry_matrix *a, int64_t i, int64_t first, const sb_entry *u,
                        sb_entry tau) {
    const int64_t count = a->columns - first;
    sb_entry sum = sb_entry_like(tau, 0);
    for (int64_t start = 0; start < count; start += SB_IEEE_LEAF) {
        sb_entry leaf = sb_entry_like(tau, 0);
        for (int64_t j = start; j < sb_min(start + SB_IEEE_LEAF, count); j++)
            leaf = sb_entry_less_product(leaf, *sb_entry_at(a, i, first + j), u[j]);
        sum = sb_entry_less_product(sum, leaf, sb_entry_like(tau, 1));
    }
    for (int64_t j = 0; j < count; j++) {
        sb_entry *y = sb_entry_at(a, i, first + j);
        *y = sb_entry_less_product(*y, sum, sb_entry_multiply(tau, sb_entry_conjugate(u[j])));
    }
}

void sb_reference_bidiagonalize(const sb_reference_job *job) {
    const sb_entry_matrix *a = &job->operands[1], *right = &job->operands[2];
    sb_entry *diagonal = job->operands[3].entries, *off_diagonal = job->operands[4].entries;
    for (int64_t k = 0; k < a->columns; k++) {
        const sb_entry left_tau = reduce_column(a, k, &diagonal[k].re);
        *sb_entry_at(a, k, k) = left_tau;
        clear_above(a, k, k);
        const int64_t count = a->columns - k - 1;
        if (!count)
            return;
        sb_entry *u = sb_entry_at(right, k, k);
        for (int64_t j = 0; j < count; j++)
            u[j] = sb_entry_conjugate(*sb_entry_at(a, k, k + 1 + j));
        const sb_entry tau = make_reflector(u, count, &off_diagonal[k].re);
        for (int64_t i = k + 1; i < a->rows && !sb_entry_is_zero(tau); i++)
            reflect_row(a, i, k + 1, u, tau);
        *u = tau;
    }
}
