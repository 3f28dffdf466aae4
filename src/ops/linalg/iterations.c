#include "ops/linalg/iterations.h"
#include "ops/linalg/scaling.h"

#include <math.h>

enum { SWEEPS_PER_ROW = 30 };

/* The rotation that takes (f, g) to (r, 0). */
typedef struct givens {
    double c, s, r;
} givens;

/* The matrix is scaled to about 1, so the squares can only underflow. */
static givens givens_of(double f, double g) {
    if (g == 0)
        return (givens){1, 0, f};
    double unit = 1;
    if (f * f + g * g < 0x1p-900) {
        unit = 0x1p-600;
        f /= unit;
        g /= unit;
    }
    const double r = copysign(sqrt(f * f + g * g), f);
    return (givens){f / r, g / r, r * unit};
}

static double hypotenuse(double a, double b) { return fabs(givens_of(a, b).r); }

/* An unreduced block, read forwards or backwards, so that its smaller end comes last. The sweeps
 * then run from large entries to small ones, which keeps a graded matrix's small values accurate.
 * Read backwards, a bidiagonal matrix is transposed, so its two sides change places. */
typedef struct block {
    const sb_iteration *of;
    int64_t origin, step;
} block;

static double *diagonal_at(const block *b, int64_t i) {
    return &b->of->diagonal[b->origin + i * b->step];
}

/* The entry between places i and i + 1. */
static double *off_diagonal_at(const block *b, int64_t i) {
    return &b->of->off_diagonal[b->origin + i * b->step - (b->step < 0)];
}

static void rotate(const block *b, sb_side side, int64_t i, givens by) {
    if (!b->of->rotate)
        return;
    if (b->of->is_bidiagonal && b->step < 0)
        side = side == SB_LEFT_VECTORS ? SB_RIGHT_VECTORS : SB_LEFT_VECTORS;
    const int64_t place = b->origin + i * b->step;
    b->of->rotate(b->of->context, side, place, place + b->step, by.c, by.s);
}

/* Sets the entry between places i and i + 1 to zero if it is negligible, and says so. */
static bool splits_after(const block *b, int64_t i) {
    const double squared_tolerance = b->of->in_f32 ? 0x1p-50 : 0x1p-102, least = 0x1p-212;
    double *entry = off_diagonal_at(b, i);
    const double neighbours = fabs(*diagonal_at(b, i) * *diagonal_at(b, i + 1));
    if (*entry * *entry > squared_tolerance * neighbours + least)
        return false;
    *entry = 0;
    return true;
}

/* With Wilkinson's shift: the trailing 2x2 matrix's eigenvalue that is nearer to its last entry. */
static void sweep_tridiagonal(const block *b, int64_t first, int64_t last) {
    const double corner = *diagonal_at(b, last), beside = *off_diagonal_at(b, last - 1);
    const double half_gap = (*diagonal_at(b, last - 1) - corner) / 2;
    const double shift = corner - beside * (beside / (half_gap + givens_of(half_gap, beside).r));
    givens by = {1, 1, 0};
    double lead = *diagonal_at(b, first) - shift, moved = 0;
    for (int64_t i = first; i < last; i++) {
        const double coupling = by.c * *off_diagonal_at(b, i);
        by = givens_of(lead, by.s * *off_diagonal_at(b, i));
        if (i > first)
            *off_diagonal_at(b, i - 1) = by.r;
        const double own = *diagonal_at(b, i) - moved;
        const double change = (*diagonal_at(b, i + 1) - own) * by.s + 2 * by.c * coupling;
        moved = by.s * change;
        *diagonal_at(b, i) = own + moved;
        lead = by.c * change - coupling;
        rotate(b, SB_LEFT_VECTORS, i, by);
    }
    *diagonal_at(b, last) -= moved;
    *off_diagonal_at(b, last - 1) = lead;
}

/* Demmel and Kahan's sweep. It subtracts nothing, and deflates a zero on the diagonal at once. */
static void sweep_without_shift(const block *b, int64_t first, int64_t last) {
    givens right = {1, 0, 0}, left = {1, 0, 0};
    for (int64_t i = first; i < last; i++) {
        right = givens_of(*diagonal_at(b, i) * right.c, *off_diagonal_at(b, i));
        if (i > first)
            *off_diagonal_at(b, i - 1) = left.s * right.r;
        left = givens_of(left.c * right.r, *diagonal_at(b, i + 1) * right.s);
        *diagonal_at(b, i) = left.r;
        rotate(b, SB_RIGHT_VECTORS, i, right);
        rotate(b, SB_LEFT_VECTORS, i, left);
    }
    const double rest = *diagonal_at(b, last) * right.c;
    *diagonal_at(b, last) = rest * left.c;
    *off_diagonal_at(b, last - 1) = rest * left.s;
}

/* The trailing 2x2 matrix's smaller singular value, or 0 where a shift would be lost in rounding
 * or would stall at a diagonal entry that is all but zero. */
static double bidiagonal_shift(const block *b, int64_t first, int64_t last) {
    double least = INFINITY, largest = 0;
    for (int64_t i = first; i <= last; i++) {
        const double size = fabs(*diagonal_at(b, i));
        const double beside = i < last ? fabs(*off_diagonal_at(b, i)) : 0;
        least = size < least ? size : least;
        largest = size + beside > largest ? size + beside : largest;
    }
    const double f = fabs(*diagonal_at(b, last - 1)), g = *off_diagonal_at(b, last - 1);
    const double h = fabs(*diagonal_at(b, last));
    const double shift = f * (2 * h / (hypotenuse(f + h, g) + hypotenuse(f - h, g)));
    return least <= 0x1p-52 * largest || shift <= 0x1p-26 * fabs(*diagonal_at(b, first)) ? 0
                                                                                         : shift;
}

/* Golub and Kahan's sweep. */
static void sweep_bidiagonal(const block *b, int64_t first, int64_t last) {
    const double shift = bidiagonal_shift(b, first, last), top = *diagonal_at(b, first);
    if (shift == 0) {
        sweep_without_shift(b, first, last);
        return;
    }
    double lead = (fabs(top) - shift) * (copysign(1, top) + shift / top);
    double bulge = *off_diagonal_at(b, first);
    for (int64_t i = first; i < last; i++) {
        double *own = diagonal_at(b, i), *next = diagonal_at(b, i + 1);
        const givens right = givens_of(lead, bulge);
        if (i > first)
            *off_diagonal_at(b, i - 1) = right.r;
        const double beside = *off_diagonal_at(b, i);
        const double upper = right.c * beside - right.s * *own, lower = right.c * *next;
        const givens left = givens_of(right.c * *own + right.s * beside, right.s * *next);
        *own = left.r;
        lead = left.c * upper + left.s * lower;
        *next = left.c * lower - left.s * upper;
        if (i + 1 < last) {
            bulge = left.s * *off_diagonal_at(b, i + 1);
            *off_diagonal_at(b, i + 1) *= left.c;
        }
        rotate(b, SB_RIGHT_VECTORS, i, right);
        rotate(b, SB_LEFT_VECTORS, i, left);
    }
    *off_diagonal_at(b, last - 1) = lead;
}

/* Diagonalises places `low` to `high`, unless the sweeps that are left run out. */
static bool diagonalize(const sb_iteration *iteration, int64_t low, int64_t high, int64_t *sweeps) {
    const bool backwards = fabs(iteration->diagonal[low]) < fabs(iteration->diagonal[high]);
    const block b = {iteration, backwards ? high : low, backwards ? -1 : 1};
    for (int64_t last = high - low; last > 0;) {
        int64_t first = last;
        while (first > 0 && !splits_after(&b, first - 1))
            first--;
        if (first == last)
            last--;
        else if (--*sweeps < 0)
            return false;
        else
            (iteration->is_bidiagonal ? sweep_bidiagonal : sweep_tridiagonal)(&b, first, last);
    }
    return true;
}

static void find_order(const sb_iteration *iteration) {
    const double *values = iteration->diagonal;
    int64_t *order = iteration->order;
    for (int64_t i = 0; i < iteration->length; i++) {
        int64_t place = i;
        for (; place > 0; place--) {
            const double earlier = values[order[place - 1]];
            if (iteration->is_bidiagonal ? fabs(earlier) >= fabs(values[i]) : earlier <= values[i])
                break;
            order[place] = order[place - 1];
        }
        order[place] = i;
    }
}

bool sb_iterate(const sb_iteration *iteration) {
    const int64_t length = iteration->length;
    double largest = 0;
    for (int64_t i = 0; i < 2 * length - 1; i++) {
        const double size = fabs((i % 2 ? iteration->off_diagonal : iteration->diagonal)[i / 2]);
        if (!isfinite(size))
            return false;
        largest = size > largest ? size : largest;
    }
    const double unit = sb_power_of_two_near(largest, false);
    for (int64_t i = 0; i < 2 * length - 1; i++)
        (i % 2 ? iteration->off_diagonal : iteration->diagonal)[i / 2] /= unit;

    const block whole = {iteration, 0, 1};
    int64_t sweeps = SWEEPS_PER_ROW * length;
    for (int64_t low = 0, high = 0; low < length; low = ++high) {
        while (high + 1 < length && !splits_after(&whole, high))
            high++;
        if (!diagonalize(iteration, low, high, &sweeps))
            return false;
    }
    find_order(iteration);
    for (int64_t i = 0; i < length; i++)
        iteration->diagonal[i] *= unit;
    return true;
}
