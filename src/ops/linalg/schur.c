#include "ops/linalg/schur.h"
#include "ops/linalg/scaling.h"

#include <math.h>

/* The matrix is scaled to about 1. Products of two entries above NEGLIGIBLE cannot underflow. */
static const double EPSILON = 0x1p-52, NEGLIGIBLE = 0x1p-400;

/* ---- Complex numbers, and columns of them ---- */

static sb_pair plus(sb_pair a, sb_pair b) { return (sb_pair){a.re + b.re, a.im + b.im}; }
static sb_pair minus(sb_pair a, sb_pair b) { return (sb_pair){a.re - b.re, a.im - b.im}; }
static sb_pair scaled(sb_pair a, double by) { return (sb_pair){a.re * by, a.im * by}; }
static sb_pair shrunk(sb_pair a, double by) { return (sb_pair){a.re / by, a.im / by}; }
static sb_pair conjugate(sb_pair a) { return (sb_pair){a.re, 0 - a.im}; }
static double size_of(sb_pair a) { return fabs(a.re) + fabs(a.im); }
static double squared(sb_pair a) { return a.re * a.re + a.im * a.im; }
static double larger(double a, double b) { return a > b ? a : b; }

static sb_pair times(sb_pair a, sb_pair b) {
    return (sb_pair){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static sb_pair over(sb_pair a, sb_pair b) {
    const double unit = sb_power_of_two_near(size_of(b), false);
    b = shrunk(b, unit);
    return shrunk(shrunk(times(a, conjugate(b)), squared(b)), unit);
}

/* One of the two square roots. That of a negative real number has a positive imaginary part. */
static sb_pair root_of(sb_pair a) {
    if (a.im == 0)
        return a.re < 0 ? (sb_pair){0, sqrt(-a.re)} : (sb_pair){sqrt(a.re), 0};
    const double unit = sb_power_of_two_near(size_of(a), false);
    const double large = sqrt((sqrt(squared(shrunk(a, unit))) * unit + fabs(a.re)) / 2);
    const double small = large > 0 ? a.im / (2 * large) : 0;
    return a.re < 0 ? (sb_pair){small, large} : (sb_pair){large, small};
}

/* The part of a matrix whose first entry is (i, j). */
static sb_split_matrix from_entry(sb_split_matrix a, int64_t i, int64_t j) {
    return (sb_split_matrix){a.re + j * a.height + i, a.im + j * a.height + i, a.rows - i,
                             a.height};
}

static inline void add_real_multiple(double *restrict y, const double *x, double factor,
                                     int64_t count) {
    for (int64_t i = 0; i < count; i++)
        y[i] += x[i] * factor;
}

static inline void add_complex_multiple(double *restrict re, double *restrict im, sb_split_matrix x,
                                        sb_pair factor, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        re[i] = re[i] + x.re[i] * factor.re - x.im[i] * factor.im;
        im[i] = im[i] + x.re[i] * factor.im + x.im[i] * factor.re;
    }
}

/* y += x * factor, on their first columns. */
SB_INLINE void add_multiple(sb_split_matrix y, sb_split_matrix x, sb_pair factor, int64_t count,
                            bool is_complex) {
    if (is_complex)
        add_complex_multiple(y.re, y.im, x, factor, count);
    else
        add_real_multiple(y.re, x.re, factor.re, count);
}

static void fill_column(sb_split_matrix x, sb_pair value, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sb_set_pair(x, i, 0, value);
}

static void shrink_column(sb_split_matrix x, double by, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sb_set_pair(x, i, 0, shrunk(sb_pair_at(x, i, 0), by));
}

static double largest_part(sb_split_matrix x, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = larger(largest, larger(fabs(x.re[i]), fabs(x.im[i])));
    return largest;
}

/* Scales a column to about 1, and gives its norm then. `unit` gets what it was divided by. */
static double scaled_norm(sb_split_matrix x, int64_t count, double *unit) {
    *unit = sb_power_of_two_near(largest_part(x, count), false);
    shrink_column(x, *unit, count);
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += squared(sb_pair_at(x, i, 0));
    return sqrt(squares);
}

/* ---- Similarities by Householder reflectors ---- */

/* Rows and columns `first` to `last` of the matrix. */
typedef struct span {
    int64_t first, last;
} span;

/* The sweeps spend their time on reflectors of three entries. */
enum { BULGE = 3 };

static void reflect_three_real_columns(double *restrict x, double *restrict y, double *restrict z,
                                       const double *v, double tau, int64_t rows) {
    const double v1 = v[1], v2 = v[2];
    for (int64_t i = 0; i < rows; i++) {
        const double sum = x[i] + y[i] * v1 + z[i] * v2;
        x[i] -= sum * tau;
        y[i] -= sum * (tau * v1);
        z[i] -= sum * (tau * v2);
    }
}

/* a = a * (I - tau * v * v^H), on the first `rows` rows of a. */
static void reflect_rows(const sb_eigenproblem *problem, sb_split_matrix a, int64_t rows,
                         sb_pair tau, int64_t count) {
    const sb_split_matrix v = problem->spare, sums = from_entry(problem->spare, 0, 1);
    if (count == BULGE && !problem->is_complex) {
        reflect_three_real_columns(a.re, a.re + a.height, a.re + 2 * a.height, v.re, tau.re, rows);
        return;
    }
    fill_column(sums, (sb_pair){0, 0}, rows);
    for (int64_t j = 0; j < count; j++)
        add_multiple(sums, from_entry(a, 0, j), sb_pair_at(v, j, 0), rows, problem->is_complex);
    for (int64_t j = 0; j < count; j++)
        add_multiple(from_entry(a, 0, j), sums,
                     times(scaled(tau, -1), conjugate(sb_pair_at(v, j, 0))), rows,
                     problem->is_complex);
}

/* a = (I - tau * v * v^H)^H * a, on the first `columns` columns of a. */
SB_INLINE void reflect_columns(const sb_eigenproblem *problem, sb_split_matrix a, int64_t columns,
                               sb_pair tau, int64_t count) {
    const sb_split_matrix v = problem->spare;
    for (int64_t j = 0; j < columns; j++) {
        const sb_split_matrix x = from_entry(a, 0, j);
        sb_pair sum = {0, 0};
        if (problem->is_complex) {
            for (int64_t i = 0; i < count; i++)
                sum = minus(sum, times(conjugate(sb_pair_at(v, i, 0)), sb_pair_at(x, i, 0)));
            add_multiple(x, v, times(conjugate(tau), sum), count, true);
        } else {
            for (int64_t i = 0; i < count; i++)
                sum.re -= v.re[i] * x.re[i];
            add_real_multiple(x.re, v.re, tau.re * sum.re, count);
        }
    }
}

/* Takes the vector in the first spare column to a multiple of its first axis, by a similarity on
 * the rows and columns `on`, and gives that multiple. The matrix has zeros below row `last_row` in
 * those columns, and the caller sees to what lies left of them. Outside `block`, the matrix matters
 * only to the eigenvectors. */
static sb_pair reflect(const sb_eigenproblem *problem, span on, int64_t last_row, span block) {
    const sb_split_matrix a = problem->matrix, v = problem->spare;
    const int64_t count = on.last - on.first + 1;
    if (largest_part(from_entry(v, 1, 0), count - 1) == 0)
        return sb_pair_at(v, 0, 0);
    double unit;
    const double norm = scaled_norm(v, count, &unit);
    const sb_pair alpha = sb_pair_at(v, 0, 0), beta = {-copysign(norm, alpha.re), 0};
    const sb_pair tau = shrunk(minus(beta, alpha), beta.re);
    for (int64_t i = 1; i < count; i++)
        sb_set_pair(v, i, 0, over(sb_pair_at(v, i, 0), minus(alpha, beta)));
    sb_set_pair(v, 0, 0, (sb_pair){1, 0});
    if (problem->vectors.rows) {
        block = (span){0, a.rows - 1};
        reflect_rows(problem, from_entry(problem->vectors, 0, on.first), a.rows, tau, count);
    }
    const sb_split_matrix rest = from_entry(a, on.first, on.first);
    if (count == BULGE) /* with a constant length, the loops unroll */
        reflect_columns(problem, rest, block.last - on.first + 1, tau, BULGE);
    else
        reflect_columns(problem, rest, block.last - on.first + 1, tau, count);
    reflect_rows(problem, from_entry(a, block.first, on.first), last_row - block.first + 1, tau,
                 count);
    return scaled(beta, unit);
}

/* Clears the rows `on` of the column just left of them, but for the first. */
static void clear_column(const sb_eigenproblem *problem, span on, int64_t last_row, span block) {
    const sb_split_matrix x = from_entry(problem->matrix, on.first, on.first - 1);
    const int64_t count = on.last - on.first + 1;
    for (int64_t i = 0; i < count; i++)
        sb_set_pair(problem->spare, i, 0, sb_pair_at(x, i, 0));
    fill_column(x, (sb_pair){0, 0}, count);
    sb_set_pair(x, 0, 0, reflect(problem, on, last_row, block));
}

/* ---- Balancing ---- */

/* Scales the matrix to about 1, and gives what it was divided by. */
static double normalize(sb_split_matrix a) {
    double largest = 0;
    for (int64_t j = 0; j < a.rows; j++)
        largest = larger(largest, largest_part(from_entry(a, 0, j), a.rows));
    const double unit = sb_power_of_two_near(largest, false);
    for (int64_t j = 0; j < a.rows; j++)
        shrink_column(from_entry(a, 0, j), unit, a.rows);
    return unit;
}

static void swap_entries(sb_split_matrix a, int64_t i, int64_t j, int64_t other_i,
                         int64_t other_j) {
    const sb_pair held = sb_pair_at(a, i, j);
    sb_set_pair(a, i, j, sb_pair_at(a, other_i, other_j));
    sb_set_pair(a, other_i, other_j, held);
}

static void exchange(const sb_eigenproblem *problem, int64_t one, int64_t other) {
    for (int64_t i = 0; i < problem->matrix.rows; i++)
        swap_entries(problem->matrix, i, one, i, other);
    for (int64_t j = 0; j < problem->matrix.rows; j++)
        swap_entries(problem->matrix, one, j, other, j);
    for (int64_t i = 0; i < problem->vectors.rows; i++)
        swap_entries(problem->vectors, i, one, i, other);
}

/* Whether row or column `at` has only zeros within the block, but for its diagonal entry. */
static bool is_isolated(sb_split_matrix a, span block, int64_t at, bool is_row) {
    for (int64_t k = block.first; k <= block.last; k++)
        if (k != at && size_of(sb_pair_at(a, is_row ? at : k, is_row ? k : at)) != 0)
            return false;
    return true;
}

/* Moves the eigenvalues that can be read off to the ends, where they stay exact. */
static span isolate_eigenvalues(const sb_eigenproblem *problem) {
    span block = {0, problem->matrix.rows - 1};
    for (int64_t at = block.last; at >= block.first;) {
        if (is_isolated(problem->matrix, block, at, true)) {
            exchange(problem, at, block.last);
            at = --block.last;
        } else if (is_isolated(problem->matrix, block, at, false)) {
            exchange(problem, at, block.first++);
            at = block.last;
        } else {
            at--;
        }
    }
    return block;
}

/* Brings the sizes of row and column `at` together by a power of two, if that shrinks their sum. */
static bool balance_one(const sb_eigenproblem *problem, span block, int64_t at) {
    const sb_split_matrix a = problem->matrix;
    double row = 0, column = 0;
    for (int64_t k = block.first; k <= block.last; k++) {
        row += size_of(sb_pair_at(a, at, k));
        column += size_of(sb_pair_at(a, k, at));
    }
    if (row < NEGLIGIBLE * NEGLIGIBLE || column < NEGLIGIBLE * NEGLIGIBLE)
        return false;
    const double factor = sb_power_of_two_near(sqrt(2 * column / row), false);
    double *total = &problem->spare.re[at];
    if (row * factor + column / factor >= 0.95 * (row + column) || *total * factor < NEGLIGIBLE ||
        *total * factor > 1 / NEGLIGIBLE)
        return false;
    *total *= factor;
    for (int64_t k = 0; k < a.rows; k++)
        sb_set_pair(a, at, k, scaled(sb_pair_at(a, at, k), factor));
    shrink_column(from_entry(a, 0, at), factor, a.rows);
    shrink_column(from_entry(problem->vectors, 0, at), factor, problem->vectors.rows);
    return true;
}

/* True if a row was scaled so much that errors may grow when that is undone. */
static bool balance(const sb_eigenproblem *problem, span block) {
    enum { MOST_ROUNDS = 100, HARMLESS_FACTOR = 8 };
    fill_column(problem->spare, (sb_pair){1, 0}, problem->matrix.rows);
    bool has_changed = true;
    for (int round = 0; has_changed && round < MOST_ROUNDS; round++) {
        has_changed = false;
        for (int64_t at = block.first; at <= block.last; at++)
            has_changed |= balance_one(problem, block, at);
    }
    for (int64_t at = block.first; at <= block.last; at++)
        if (larger(problem->spare.re[at], 1 / problem->spare.re[at]) > HARMLESS_FACTOR)
            return true;
    return false;
}

/* ---- The QR iteration ---- */

/* Of the 2x2 block at (k, k). `near` is the eigenvalue that is nearer to its last entry. `far` is
 * that entry plus `offset`, and of a real block's conjugate pair it has the positive part. */
typedef struct two_eigenvalues {
    sb_pair near, far, offset;
} two_eigenvalues;

static two_eigenvalues eigenvalues_at(sb_split_matrix a, int64_t k, bool is_real) {
    const sb_pair corner = sb_pair_at(a, k + 1, k + 1);
    const sb_pair half_gap = scaled(minus(sb_pair_at(a, k, k), corner), 0.5);
    const sb_pair coupling = times(sb_pair_at(a, k, k + 1), sb_pair_at(a, k + 1, k));
    const sb_pair root = root_of(plus(times(half_gap, half_gap), coupling));
    const bool is_opposed = times(conjugate(half_gap), root).re < 0;
    two_eigenvalues found = {corner, corner, (is_opposed ? minus : plus)(half_gap, root)};
    found.far = plus(corner, found.offset);
    if (is_real && root.im != 0)
        found.near = conjugate(found.far);
    else if (size_of(found.offset) != 0)
        found.near = minus(corner, over(coupling, found.offset));
    return found;
}

/* Francis's sweep with two shifts. For a real matrix they are conjugates, so it stays real. */
static void sweep(const sb_eigenproblem *problem, span block, bool is_exceptional) {
    const sb_split_matrix a = problem->matrix, top = from_entry(a, block.first, block.first);
    const int64_t last = block.last;
    sb_pair shift = eigenvalues_at(a, last - 1, !problem->is_complex).near;
    if (is_exceptional) { /* the usual shifts have stalled, as they do on a cyclic permutation */
        const double size =
            size_of(sb_pair_at(a, last, last - 1)) + size_of(sb_pair_at(a, last - 1, last - 2));
        shift = plus(sb_pair_at(a, last, last), (sb_pair){0.75 * size, 0.6 * size});
    }
    /* The first column of (A - one shift) * (A - the other). */
    const sb_pair gap = minus(sb_pair_at(top, 0, 0), shift), below = sb_pair_at(top, 1, 0);
    const sb_pair other_gap = problem->is_complex ? gap : conjugate(gap);
    const sb_pair rise = minus(sb_pair_at(top, 1, 1), sb_pair_at(top, 0, 0));
    sb_set_pair(problem->spare, 0, 0,
                plus(times(gap, other_gap), times(sb_pair_at(top, 0, 1), below)));
    sb_set_pair(problem->spare, 1, 0, times(below, plus(rise, plus(gap, other_gap))));
    sb_set_pair(problem->spare, 2, 0, times(below, sb_pair_at(top, 2, 1)));
    reflect(problem, (span){block.first, block.first + 2}, sb_min(block.first + 3, last), block);
    for (int64_t k = block.first + 1; k < last; k++)
        clear_column(problem, (span){k, sb_min(k + 2, last)}, sb_min(k + 3, last), block);
}

/* Sets the entry left of (k, k) to zero if it is negligible, and says so. */
static bool splits_before(sb_split_matrix a, int64_t k) {
    double neighbours = size_of(sb_pair_at(a, k - 1, k - 1)) + size_of(sb_pair_at(a, k, k));
    if (neighbours == 0 && k > 1)
        neighbours = size_of(sb_pair_at(a, k - 1, k - 2));
    if (size_of(sb_pair_at(a, k, k - 1)) > larger(EPSILON * neighbours, NEGLIGIBLE))
        return false;
    sb_set_pair(a, k, k - 1, (sb_pair){0, 0});
    return true;
}

/* From Hessenberg form to a triangle that has blocks of one or two rows on its diagonal. */
static bool iterate(const sb_eigenproblem *problem) {
    enum { SWEEPS_PER_ROW = 30, FEWEST_ROWS = 10, EXCEPTIONAL_EVERY = 10 };
    int64_t sweeps_left = SWEEPS_PER_ROW * sb_max(problem->matrix.rows, FEWEST_ROWS), stalled = 0;
    for (int64_t last = problem->matrix.rows - 1; last > 0;) {
        int64_t first = last;
        while (first > 0 && !splits_before(problem->matrix, first))
            first--;
        if (last - first < 2) {
            last = first - 1;
            stalled = 0;
        } else if (--sweeps_left < 0) {
            return false;
        } else {
            sweep(problem, (span){first, last}, ++stalled % EXCEPTIONAL_EVERY == 0);
        }
    }
    return true;
}

/* Makes each block of two rows triangular, by a reflector onto one of its eigenvectors. */
static void split_blocks(const sb_eigenproblem *problem, bool is_real) {
    const sb_split_matrix a = problem->matrix;
    for (int64_t k = 0; k + 1 < a.rows; k++) {
        if (size_of(sb_pair_at(a, k + 1, k)) == 0)
            continue;
        const two_eigenvalues found = eigenvalues_at(a, k, is_real);
        sb_set_pair(problem->spare, 0, 0, found.offset);
        sb_set_pair(problem->spare, 1, 0, sb_pair_at(a, k + 1, k));
        reflect(problem, (span){k, k + 1}, k + 1, (span){k, k + 1});
        sb_set_pair(a, k, k, found.far);
        sb_set_pair(a, k + 1, k, (sb_pair){0, 0});
        sb_set_pair(a, k + 1, k + 1, found.near);
    }
}

/* ---- Eigenvectors ---- */

/* Gives a column the norm 1, and makes its first largest entry real and positive. */
static void normalize_vector(sb_split_matrix x) {
    double unit;
    const double norm = scaled_norm(x, x.rows, &unit);
    int64_t largest = 0;
    for (int64_t i = 1; i < x.rows; i++)
        largest = squared(sb_pair_at(x, i, 0)) > squared(sb_pair_at(x, largest, 0)) ? i : largest;
    const sb_pair peak = sb_pair_at(x, largest, 0);
    const sb_pair phase = shrunk(conjugate(peak), sqrt(squared(peak)));
    for (int64_t i = 0; i < x.rows; i++)
        sb_set_pair(x, i, 0,
                    plus(shrunk(times(sb_pair_at(x, i, 0), phase), norm), (sb_pair){0, 0}));
    x.im[largest] = 0;
}

/* Solves for the triangle's eigenvector j, and puts the matrix's in column j of the vectors. A
 * repeated eigenvalue is moved by a rounding, and the solution is scaled down as it grows. */
static void find_vector(const sb_eigenproblem *problem, int64_t j, bool is_real) {
    const sb_split_matrix a = problem->matrix, x = problem->spare, sum = from_entry(x, 0, 1);
    const sb_pair value = sb_pair_at(a, j, j);
    const double least_gap = larger(EPSILON * size_of(value), NEGLIGIBLE);
    fill_column(x, (sb_pair){0, 0}, j);
    sb_set_pair(x, j, 0, (sb_pair){1, 0});
    for (int64_t k = j; k > 0; k--) {
        add_multiple(x, from_entry(a, 0, k), sb_pair_at(x, k, 0), k, true);
        const sb_pair gap = minus(value, sb_pair_at(a, k - 1, k - 1));
        const sb_pair solved =
            over(sb_pair_at(x, k - 1, 0), size_of(gap) < least_gap ? (sb_pair){least_gap, 0} : gap);
        sb_set_pair(x, k - 1, 0, solved);
        if (size_of(solved) > 0x1p100)
            shrink_column(x, sb_power_of_two_near(size_of(solved), false), j + 1);
    }
    fill_column(sum, (sb_pair){0, 0}, a.rows);
    for (int64_t k = 0; k <= j; k++)
        add_multiple(sum, from_entry(problem->vectors, 0, k), sb_pair_at(x, k, 0), a.rows, true);
    for (int64_t i = 0; is_real && value.im == 0 && i < a.rows; i++)
        sum.im[i] = 0;
    normalize_vector(sum);
    for (int64_t i = 0; i < a.rows; i++) {
        sb_set_pair(problem->vectors, i, j, sb_pair_at(sum, i, 0));
        if (is_real && value.im > 0)
            sb_set_pair(problem->vectors, i, j + 1, conjugate(sb_pair_at(sum, i, 0)));
    }
}

/* By falling real part, and then by falling magnitude of the imaginary part. The sort is stable,
 * so a conjugate pair stays together. */
static void find_order(const sb_eigenproblem *problem) {
    int64_t *order = problem->order;
    for (int64_t i = 0; i < problem->matrix.rows; i++) {
        const sb_pair own = sb_pair_at(problem->matrix, i, i);
        int64_t place = i;
        for (; place > 0; place--) {
            const sb_pair earlier = sb_pair_at(problem->matrix, order[place - 1], order[place - 1]);
            if (earlier.re != own.re ? !(earlier.re < own.re) : fabs(earlier.im) >= fabs(own.im))
                break;
            order[place] = order[place - 1];
        }
        order[place] = i;
    }
}

/* Whether every eigenvector of the given matrix, which is scaled to about 1, fits its value. */
static bool has_small_residuals(const sb_eigenproblem *problem) {
    const int64_t rows = problem->matrix.rows;
    const sb_split_matrix residual = problem->spare;
    for (int64_t j = 0; j < rows; j++) {
        const sb_split_matrix x = from_entry(problem->vectors, 0, j);
        fill_column(residual, (sb_pair){0, 0}, rows);
        add_multiple(residual, x, scaled(sb_pair_at(problem->matrix, j, j), -1), rows, true);
        for (int64_t k = 0; k < rows; k++)
            add_multiple(residual, from_entry(problem->given, 0, k), sb_pair_at(x, k, 0), rows,
                         true);
        if (!(largest_part(residual, rows) <= 16 * EPSILON * (double)rows))
            return false;
    }
    return true;
}

/* Balancing keeps the small eigenvalues of a badly scaled matrix accurate, but now and then it
 * ruins an eigenvector. Where it could, the vectors are found and checked even if they are not
 * wanted, so that the values do not depend on that. */
static bool solve(sb_eigenproblem problem, bool may_balance) {
    const sb_split_matrix a = problem.matrix;
    const bool wants_vectors = problem.vectors.rows > 0, is_real = !problem.is_complex;
    problem.vectors.rows = a.rows;
    for (int64_t j = 0; j < a.rows; j++)
        for (int64_t i = 0; i < a.rows; i++) {
            sb_set_pair(a, i, j, sb_pair_at(problem.given, i, j));
            sb_set_pair(problem.vectors, i, j, (sb_pair){i == j, 0});
        }
    const span block = isolate_eigenvalues(&problem);
    const bool needs_check = may_balance && balance(&problem, block);
    problem.vectors.rows = wants_vectors || needs_check ? a.rows : 0;
    const double unit = normalize(a);
    for (int64_t k = block.first + 1; k < block.last; k++)
        clear_column(&problem, (span){k, block.last}, block.last, block);
    if (!iterate(&problem))
        return false;

    problem.is_complex = true;
    split_blocks(&problem, is_real);
    for (int64_t j = problem.vectors.rows - 1; j >= 0; j--)
        if (!is_real || sb_pair_at(a, j, j).im >= 0) /* a pair's first vector gives its second */
            find_vector(&problem, j, is_real);
    for (int64_t j = 0; j < a.rows; j++)
        sb_set_pair(a, j, j, scaled(sb_pair_at(a, j, j), unit));
    return !needs_check || has_small_residuals(&problem);
}

static bool is_finite(sb_split_matrix a) {
    for (int64_t j = 0; j < a.rows; j++)
        for (int64_t i = 0; i < a.rows; i++)
            if (!isfinite(sb_pair_at(a, i, j).re) || !isfinite(sb_pair_at(a, i, j).im))
                return false;
    return true;
}

bool sb_solve_eigenproblem(const sb_eigenproblem *problem) {
    const sb_pair not_found = {NAN, NAN}, zero = {0, 0};
    const double unit = normalize(problem->given);
    const bool is_solved =
        is_finite(problem->given) && (solve(*problem, true) || solve(*problem, false));
    for (int64_t j = 0; j < problem->matrix.rows; j++) {
        const sb_split_matrix value = from_entry(problem->matrix, j, j);
        sb_set_pair(value, 0, 0,
                    is_solved ? plus(scaled(sb_pair_at(value, 0, 0), unit), zero) : not_found);
        if (!is_solved)
            fill_column(from_entry(problem->vectors, 0, j), not_found, problem->vectors.rows);
    }
    find_order(problem);
    return is_solved;
}

/* An odd number of cache lines, so that a row's entries do not compete for the same sets. */
static int64_t height_for(int64_t rows) { return (sb_divide_up(rows, 8) | 1) * 8; }

/* Each plane holds three matrices and the two spare columns, side by side. */
static int64_t plane_size(int64_t rows) { return height_for(rows) * (3 * rows + 2); }

int64_t sb_eigenproblem_bytes(int64_t rows) {
    return (2 * plane_size(rows) + rows) * (int64_t)sizeof(double);
}

sb_eigenproblem sb_eigenproblem_in(void *memory, int64_t rows, bool is_complex, bool has_vectors) {
    double *re = memory, *im = re + plane_size(rows);
    const sb_split_matrix all = {re, im, rows, height_for(rows)};
    sb_eigenproblem problem = {.given = all,
                               .matrix = from_entry(all, 0, rows),
                               .vectors = from_entry(all, 0, 2 * rows),
                               .spare = from_entry(all, 0, 3 * rows),
                               .is_complex = is_complex,
                               .order = (int64_t *)(im + plane_size(rows))};
    problem.vectors.rows = has_vectors ? rows : 0;
    return problem;
}
