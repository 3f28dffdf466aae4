#include "core/reference_rows.h"
#include "ops/cumsum/cumsum.h"

/* With h the largest power of two below n, tree(x, n) is tree(x, h) + tree(x + h, n - h). So the
 * trees of all lengths come from those of the two parts. */
static void trees(sb_number *x, int64_t count) {
    if (count < 2)
        return;
    const int64_t half = sb_power_of_two_at_most(count - 1);
    trees(x, half);
    trees(x + half, count - half);
    for (int64_t i = half; i < count; i++)
        x[i] = sb_number_add(x[half - 1], x[i]);
}

static void scan(const sb_row *row) {
    trees(row->x, row->length);
    for (int64_t i = 0; i < row->length; i++)
        sb_row_write(row, sb_output(row->problem), i,
                     sb_number_add(row->x[i], sb_number_of(row->work, 0)));
}

sb_status sb_cumsum_reference(const sb_problem *problem) {
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    return sb_for_each_row(problem, problem->operands[0], 1U << axis,
                           sb_working_type(problem->operands, 2), scan, NULL);
}
