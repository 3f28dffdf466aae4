#include "gpu/steps.h"
#include "ops/rope/gpu_arguments.h"
#include "ops/rope/rope.h"

extern sb_gpu_program sb_program_rope;

static sb_status add_frequencies(sb_planner *planner, rope_arguments *arguments,
                                 sb_gpu_place *frequencies) {
    *frequencies = sb_gpu_scratch(planner, arguments->pairs * (int64_t)sizeof(float));
    arguments->strides[SB_ROPE_SECOND] = 1;
    const sb_gpu_step step = {&sb_program_rope, SB_WORK_F32, "frequencies",
                              sb_divide_up(arguments->pairs, SB_GPU_THREADS),
                              .buffers = {*frequencies}};
    return sb_gpu_add(planner, &step, arguments, sizeof *arguments);
}

sb_status sb_rope_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    sb_rotation rotation;
    sb_lines lines;
    sb_axes distinct = {0}, sharing = {0};
    SB_TRY(sb_read_rotation(problem, true, &rotation));
    sb_rope_lines(problem, &lines);
    for (const sb_axis *axis = lines.across.axis; axis < lines.across.axis + lines.across.rank;
         axis++)
        sb_axes_add(axis->strides[SB_ROPE_FIRST] || axis->strides[SB_ROPE_SECOND] ? &distinct
                                                                                  : &sharing,
                    *axis);
    rope_arguments arguments = {.by_tables = rotation.source == SB_BY_TABLES,
                                .interleaved = rotation.interleaved,
                                .pairs = rotation.pairs,
                                .lanes = lines.length - rotation.pairs,
                                .batches = sb_divide_up(sb_axes_count(&sharing), ROPE_BATCH),
                                .distinct = sb_gpu_axes_of(&distinct),
                                .sharing = sb_gpu_axes_of(&sharing)};
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++) {
        arguments.dtypes[operand] = lines.dtypes[operand];
        arguments.strides[operand] = sb_line_stride(&lines, operand);
    }
    sb_gpu_step step = {&sb_program_rope, rotation.work, "rotation",
                        sb_divide_up(arguments.distinct.count * arguments.batches * arguments.lanes,
                                     SB_GPU_THREADS),
                        .buffers = {sb_gpu_operand(problem->input_count), sb_gpu_operand(0),
                                    sb_gpu_operand(1), sb_gpu_operand(2)}};
    if (problem->input_count == 2)
        SB_TRY(add_frequencies(planner, &arguments, &step.buffers[SB_ROPE_SECOND]));
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}
