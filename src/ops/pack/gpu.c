#include "core/packed.h"
#include "gpu/steps.h"
#include "ops/pack/gpu_arguments.h"
#include "ops/pack/pack.h"

extern sb_gpu_program sb_program_pack;

sb_status sb_pack_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *weight = problem->operands[0];
    const sb_dtype dtype = weight->dtype;
    const pack_arguments arguments = {dtype,
                                      weight->shape[0],
                                      weight->shape[1],
                                      weight->strides[0],
                                      weight->strides[1],
                                      sb_panel_width(dtype),
                                      sb_panel_bytes(dtype, weight->shape[1]) /
                                          sb_element_bytes(dtype)};
    const sb_gpu_step step = {&sb_program_pack, SB_WORK_I64, "pack",
                              sb_divide_up(arguments.rows, arguments.width),
                              .buffers = {sb_gpu_operand(0), sb_gpu_operand(1)}};
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}
