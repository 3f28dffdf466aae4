#include "core/reference_rows.h"

#include "base/host.h"

#include <math.h>

sb_number *sb_allocate_numbers(int64_t count) {
    return sb_allocate((size_t)sb_min(count + 1, SB_MAX_ELEMENTS) * sizeof(sb_number));
}

sb_status sb_for_each_row(const sb_problem *problem, const sb_tensor *x, uint32_t along,
                          sb_work work, void (*visit)(const sb_row *row), void *context) {
    sb_row row = {
        .problem = problem, .context = context, .work = work, .rank = x->rank, .length = 1};
    int64_t across[SB_MAX_RANK], count = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        row.length *= row.shape[axis] = along >> axis & 1 ? x->shape[axis] : 1;
        count *= across[axis] = along >> axis & 1 ? 1 : x->shape[axis];
    }
    if (!(row.x = sb_allocate_numbers(2 * row.length)))
        return SB_ERROR_MEMORY;
    row.spare = row.x + row.length;
    for (; row.number < count; row.number++) {
        sb_unravel(row.number, x->rank, across, row.corner);
        for (int64_t i = 0; i < row.length; i++)
            row.x[i] = sb_row_read(&row, x, i);
        visit(&row);
    }
    sb_free(row.x);
    return SB_OK;
}

sb_index sb_row_index(const sb_row *row, const sb_tensor *tensor, int64_t i) {
    int64_t within[SB_MAX_RANK];
    sb_unravel(i, row->rank, row->shape, within);
    sb_index index = {0};
    for (int axis = row->rank - tensor->rank, own = 0; axis < row->rank; axis++, own++)
        index.at[own] = row->corner[axis] + within[axis];
    return index;
}

sb_number sb_row_read(const sb_row *row, const sb_tensor *tensor, int64_t i) {
    return sb_element_read(tensor, sb_row_index(row, tensor, i).at, row->work);
}

int64_t sb_row_read_integer(const sb_row *row, const sb_tensor *tensor, int64_t i) {
    return sb_element_read(tensor, sb_row_index(row, tensor, i).at, SB_WORK_I64).integer;
}

void sb_row_write(const sb_row *row, const sb_tensor *tensor, int64_t i, sb_number value) {
    sb_element_write(tensor, sb_row_index(row, tensor, i).at, value);
}

sb_number sb_row_mean(const sb_row *row, const sb_number *values) {
    return sb_number_divide(sb_numbers_sum(row->work, values, row->length),
                            sb_number_of(row->work, (double)row->length));
}

static sb_number root_of(sb_number x) { return sb_number_of(x.work, sqrt(x.real)); }

/* Sets the mean and the squares, and returns the variance. */
static sb_number two_passes(const sb_row *row, bool centres, sb_row_moments *found) {
    found->mean = centres ? sb_row_mean(row, row->x) : sb_number_of(row->work, 0);
    for (int64_t i = 0; i < row->length; i++) {
        const sb_number d = sb_number_subtract(row->x[i], found->mean);
        row->spare[i] = sb_number_multiply(d, d);
    }
    found->squares = sb_numbers_sum(row->work, row->spare, row->length);
    return sb_number_divide(found->squares, sb_number_of(row->work, (double)row->length));
}

static bool needs_rescaling(sb_number mean, sb_number variance, sb_number eps) {
    const bool is_f32 = mean.work == SB_WORK_F32;
    const double under_root = sb_number_add(variance, eps).real;
    return !(is_f32 ? isnormal((float)under_root) : isnormal(under_root)) ||
           root_of(variance).real * (is_f32 ? 0x1p12 : 0x1p26) < fabs(mean.real);
}

/* Replaces row->x by (x - c) * s, and sets the origin to c and the scale to s. */
static void rescale(const sb_row *row, bool centres, sb_number eps, sb_row_moments *found) {
    double lowest = INFINITY, highest = -INFINITY, size = root_of(eps).real;
    for (int64_t i = 0; i < row->length; i++) {
        lowest = row->x[i].real < lowest ? row->x[i].real : lowest;
        highest = row->x[i].real > highest ? row->x[i].real : highest;
    }
    const double c = !centres ? 0 : lowest > 0 ? lowest : highest < 0 ? highest : 0;
    for (int64_t i = 0; i < row->length; i++) {
        row->x[i] = sb_number_subtract(row->x[i], sb_number_of(row->work, c));
        size = fabs(row->x[i].real) > size ? fabs(row->x[i].real) : size;
    }
    const double least = row->work == SB_WORK_F32 ? 0x1p-126 : 0x1p-1022;
    double power = least;
    while (power < 1 / least && 2 * power <= size)
        power *= 2;
    const sb_number s = sb_number_of(row->work, 1 / power);
    for (int64_t i = 0; i < row->length; i++)
        row->x[i] = sb_number_multiply(row->x[i], s);
    found->origin = sb_number_of(row->work, c);
    found->scale = s;
}

sb_row_moments sb_row_find_moments(const sb_row *row, bool centres, double eps, bool may_rescale) {
    const sb_number one = sb_number_of(row->work, 1);
    sb_row_moments found = {.origin = sb_number_of(row->work, 0), .scale = one};
    sb_number added = sb_number_of(row->work, eps), variance = two_passes(row, centres, &found);
    if (may_rescale && needs_rescaling(found.mean, variance, added)) {
        rescale(row, centres, added, &found);
        added = sb_number_multiply(sb_number_multiply(added, found.scale), found.scale);
        variance = two_passes(row, centres, &found);
    }
    found.factor = sb_number_divide(one, root_of(sb_number_add(variance, added)));
    return found;
}

sb_row_factors sb_row_standardize(const sb_row *row, bool centres, double eps) {
    const sb_row_moments found = sb_row_find_moments(row, centres, eps, true);
    for (int64_t i = 0; i < row->length; i++)
        row->x[i] = sb_number_multiply(sb_number_subtract(row->x[i], found.mean), found.factor);
    return (sb_row_factors){found.factor, found.scale};
}

static bool is_below(sb_number a, sb_number b) {
    return sb_number_less(a, b) || (isnan(b.real) && !isnan(a.real));
}

static bool precedes(const sb_number *x, int64_t a, int64_t b, bool descending) {
    if (is_below(x[a], x[b]) || is_below(x[b], x[a]))
        return is_below(x[a], x[b]) != descending;
    return a < b;
}

/* Shell's sort, which needs no memory. No two indices tie, so any sort gives this order. */
void sb_numbers_order(sb_number *order, const sb_number *x, int64_t count, bool descending) {
    for (int64_t i = 0; i < count; i++)
        order[i] = (sb_number){.work = SB_WORK_I64, .integer = i};
    for (int64_t gap = count; gap > 1;) {
        gap = gap / 3 + 1;
        for (int64_t i = gap; i < count; i++) {
            const int64_t moving = order[i].integer;
            int64_t at = i;
            for (; at >= gap && precedes(x, moving, order[at - gap].integer, descending); at -= gap)
                order[at] = order[at - gap];
            order[at].integer = moving;
        }
    }
}
