#include "gpu/kernels/kernels.h"
#include "ops/paged_append/gpu_arguments.h"
#include "ops/paged_append/paged_append.h"

extern sb_gpu_program sb_program_paged_append;

static bool is_in_place(const sb_gpu_launch *launch) {
    return launch->buffers[SB_COPY_TO] == launch->buffers[SB_COPY_FROM];
}

sb_status sb_paged_append_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *const *operands = problem->operands, *slots = operands[SB_APPEND_SLOTS];
    for (int i = 0; i < 2; i++) {
        const sb_tensor *added = operands[SB_APPEND_NEW + i],
                        *out = operands[SB_APPEND_OUTPUTS + i];
        const sb_gpu_place written = sb_gpu_operand(SB_APPEND_OUTPUTS + i);
        sb_copy cache;
        sb_copy_init(&cache, out, operands[SB_APPEND_CACHES + i], NULL, 0);
        SB_TRY(sb_gpu_move(planner, &cache,
                           (sb_gpu_step){.buffers = {written, sb_gpu_operand(SB_APPEND_CACHES + i)},
                                         .unless = is_in_place}));

        sb_axes token = {0};
        sb_axes_add(&token, (sb_axis){added->shape[2], {out->strides[3], added->strides[2]}});
        sb_axes_add(&token, (sb_axis){added->shape[1], {out->strides[1], added->strides[1]}});
        const append_arguments arguments = {sb_element_bytes(out->dtype),
                                            slots->shape[0],
                                            added->strides[0],
                                            slots->dtype,
                                            slots->strides[0],
                                            out->shape[2],
                                            out->strides[0],
                                            out->strides[2],
                                            sb_gpu_axes_of(&token)};
        const sb_gpu_step step = {&sb_program_paged_append, SB_WORK_I64, "append", arguments.tokens,
                                  .buffers = {written, sb_gpu_operand(SB_APPEND_NEW + i),
                                              sb_gpu_operand(SB_APPEND_SLOTS)}};
        SB_TRY(sb_gpu_add(planner, &step, &arguments, sizeof arguments));
    }
    return SB_OK;
}
