#include "gpu/steps.h"
#include "ops/random/gpu_arguments.h"
#include "ops/random/random.h"

extern sb_gpu_program sb_program_random;

sb_status sb_fill_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *out = sb_output(problem);
    sb_lines lines;
    sb_lines_init(&lines, out, UINT32_MAX, (const sb_tensor *[]){out, NULL, NULL, NULL});
    const fill_arguments arguments = {problem->op->variant, out->dtype,
                                      sb_uniform_digits(out->dtype), sb_gpu_axes_of(&lines.along)};
    const sb_gpu_step step = {&sb_program_random, sb_working_type(&out, 1), "fill",
                              sb_divide_up(lines.length, SB_GPU_THREADS),
                              .buffers = {sb_gpu_operand(0)}};
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}

sb_status sb_sample_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    sb_lines lines;
    sb_sample_lines(problem, &lines);
    sample_arguments arguments = {.dtypes = {SB_I64, -1, -1, -1},
                                  .tokens = lines.length,
                                  .stride = sb_line_stride(&lines, SB_SAMPLE_LOGITS),
                                  .each = sb_divide_up(lines.length, SB_GPU_THREADS),
                                  .rows = sb_gpu_axes_of(&lines.across)};
    const int64_t block_bytes = 2 * arguments.each * SB_GPU_THREADS * (int64_t)sizeof(uint64_t);
    arguments.blocks = sb_gpu_looping_blocks(lines.count, block_bytes);
    sb_gpu_step step = {
        &sb_program_random, sb_working_type(problem->operands, 1), "sample", arguments.blocks,
        .buffers = {
            sb_gpu_operand(problem->input_count), [4] = sb_gpu_scratch(planner, arguments.blocks *
                                                                                    block_bytes)}};
    for (int i = 0; i < problem->input_count; i++) {
        arguments.dtypes[SB_SAMPLE_LOGITS + i] = problem->operands[i]->dtype;
        step.buffers[SB_SAMPLE_LOGITS + i] = sb_gpu_operand(i);
    }
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}
