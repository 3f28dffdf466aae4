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
