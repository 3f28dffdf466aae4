#include "core/reference_rows.h"
#include "kernels/elementary/elementary.h"
#include "ops/rope/rope.h"

static sb_number f32(double value) { return sb_number_of(SB_WORK_F32, value); }

static sb_number angle_of(const sb_row *row, int64_t pair, int64_t pairs) {
    const sb_problem *problem = row->problem;
    const sb_tensor positions = sb_with_axis(problem->operands[1], problem->operands[1]->rank);
    const sb_number exponent = sb_number_divide(f32(2 * (double)pair), f32(2 * (double)pairs));
    const sb_number frequency =
        problem->input_count > 2
            ? sb_element_read(problem->operands[2], &pair, SB_WORK_F32)
            : sb_number_divide(f32(1), sb_number_pow(f32(problem->scalars[0]), exponent));
    const sb_number position =
        sb_element_read(&positions, sb_row_index(row, &positions, 0).at, SB_WORK_F32);
    return sb_number_of(row->work, sb_number_multiply(position, frequency).real);
}

static void rotate(const sb_row *row) {
    const sb_rotation *rotation = row->context;
    const sb_tensor *const *operands = row->problem->operands, *out = sb_output(row->problem);
    for (int64_t i = 0; i < rotation->pairs; i++) {
        const bool listed = rotation->source == SB_BY_TABLES;
        const sb_number c = listed ? sb_row_read(row, operands[1], i)
                                   : sb_number_function(SB_COS, angle_of(row, i, rotation->pairs));
        const sb_number s = listed ? sb_row_read(row, operands[2], i)
                                   : sb_number_function(SB_SIN, angle_of(row, i, rotation->pairs));
        const int64_t first = rotation->interleaved ? 2 * i : i,
                      second = first + (rotation->interleaved ? 1 : rotation->pairs);
        const sb_number a = row->x[first], b = row->x[second];
        sb_row_write(row, out, first,
                     sb_number_subtract(sb_number_multiply(a, c), sb_number_multiply(b, s)));
        sb_row_write(row, out, second,
                     sb_number_add(sb_number_multiply(b, c), sb_number_multiply(a, s)));
    }
    for (int64_t i = 2 * rotation->pairs; i < row->length; i++)
        sb_row_write(row, out, i, row->x[i]);
}

sb_status sb_rope_reference(const sb_problem *problem) {
    const sb_tensor *x = problem->operands[0];
    sb_rotation rotation;
    SB_TRY(sb_read_rotation(problem, true, &rotation));
    return sb_for_each_row(problem, x, 1U << (x->rank - 1), rotation.work, rotate, &rotation);
}
