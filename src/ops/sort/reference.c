#include "core/reference_rows.h"
#include "ops/sort/sort.h"

static void sort_row(const sb_row *row) {
    const sb_sort *sort = row->context;
    const sb_tensor *const *operands = row->problem->operands, *x = operands[0];
    sb_number *order = row->spare;
    sb_numbers_order(order, row->x, row->length, sort->descending);
    for (int64_t i = 0; i < sort->kept; i++) {
        if (sort->values)
            sb_element_copy(operands[sort->values], sb_row_index(row, x, i).at, x,
                            sb_row_index(row, x, order[i].integer).at);
        if (sort->indices)
            sb_row_write(row, operands[sort->indices], i, order[i]);
    }
}

sb_status sb_sort_reference(const sb_problem *problem) {
    sb_sort sort;
    SB_TRY(sb_read_sort(problem, &sort));
    return sb_for_each_row(problem, problem->operands[0], 1U << sort.axis,
                           sb_working_type(problem->operands, 1), sort_row, &sort);
}
