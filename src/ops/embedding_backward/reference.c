#include "base/host.h"
#include "core/reference_rows.h"
#include "ops/embedding_backward/embedding_backward.h"

sb_status sb_embedding_backward_reference(const sb_problem *problem) {
    const sb_tensor *grad = problem->operands[0], *out = sb_output(problem);
    const sb_work work = sb_working_type(problem->operands, 3);
    sb_number *rows = sb_allocate_numbers(2 * grad->shape[0]);
    if (!rows)
        return SB_ERROR_MEMORY;
    sb_number *terms = rows + grad->shape[0];
    for (int64_t row = 0; row < out->shape[0]; row++) {
        int64_t count = 0;
        for (int64_t i = 0; i < grad->shape[0] && row != sb_attr_integer(problem, "padding_row");
             i++)
            if (sb_element_read(problem->operands[1], &i, SB_WORK_I64).integer == row)
                rows[count++].integer = i;
        for (int64_t column = 0; column < out->shape[1]; column++) {
            for (int64_t i = 0; i < count; i++)
                terms[i] = sb_element_read(grad, (int64_t[]){rows[i].integer, column}, work);
            sb_element_write(out, (int64_t[]){row, column}, sb_numbers_sum(work, terms, count));
        }
    }
    sb_free(rows);
    return SB_OK;
}
