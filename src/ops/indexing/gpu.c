#include "core/packed.h"
#include "gpu/kernels/kernels.h"
#include "ops/indexing/gpu_arguments.h"
#include "ops/indexing/indexing.h"

extern sb_gpu_program sb_program_indexing;

static sb_status plan_packed(const sb_problem *problem, const sb_lookup *of, sb_planner *planner) {
    const sb_dtype dtype = of->x->dtype;
    sb_lines rows;
    sb_lookup_as_rows(problem, of, &rows);
    const unpack_arguments arguments = {dtype,
                                        of->indices->dtype,
                                        rows.length,
                                        sb_line_stride(&rows, 0),
                                        sb_panel_width(dtype),
                                        sb_panel_bytes(dtype, rows.length) /
                                            sb_element_bytes(dtype),
                                        sb_gpu_axes_of(&rows.across)};
    const sb_gpu_step step = {&sb_program_indexing, SB_WORK_I64, "unpack_rows", rows.count,
                              .buffers = {sb_gpu_operand(2), sb_gpu_operand(0), sb_gpu_operand(1)}};
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}

sb_status sb_lookup_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    const int table = sb_table_input(problem);
    sb_lookup of;
    sb_copy copy;
    SB_TRY(sb_read_lookup(problem, &of));
    if (of.x->format == SB_PACKED)
        return plan_packed(problem, &of, planner);
    sb_lookup_as_copy(problem, &of, &copy);
    return sb_gpu_move(planner, &copy,
                       (sb_gpu_step){.buffers = {sb_gpu_operand(2), sb_gpu_operand(table),
                                                 sb_gpu_operand(1 - table)}});
}

sb_status sb_concat_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    for (int i = 0; i < problem->input_count; i++) {
        sb_concat_part part;
        SB_TRY(sb_read_concat_part(problem, i, &part));
        const sb_gpu_place slice = {SB_GPU_OPERAND, problem->input_count, part.offset};
        SB_TRY(
            sb_gpu_move(planner, &part.copy, (sb_gpu_step){.buffers = {slice, sb_gpu_operand(i)}}));
    }
    return SB_OK;
}
