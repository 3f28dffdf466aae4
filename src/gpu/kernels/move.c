#include "gpu/kernels/kernels.h"
#include "gpu/kernels/move_arguments.h"

#include <string.h>

extern sb_gpu_program sb_program_move;

enum { SHORTEST_SIDE = 16 };

/* The axis along which x is adjacent, if the output is so along another and a tile pays. Else 0. */
static int transposed_axis(const sb_axes *axes) {
    const int down = sb_axes_fastest(axes, MOVE_X);
    return down > 0 && axes->axis[0].strides[MOVE_OUT] == 1 &&
                   axes->axis[down].strides[MOVE_X] == 1 &&
                   sb_min(axes->axis[0].length, axes->axis[down].length) >= SHORTEST_SIDE
               ? down
               : 0;
}

static sb_status add_transpose(sb_planner *planner, const sb_copy *copy, int down,
                               sb_gpu_step step) {
    const sb_axis *axis = copy->axes.axis;
    sb_axes matrices = {0};
    for (int i = 1; i < copy->axes.rank; i++)
        if (i != down)
            sb_axes_add(&matrices, axis[i]);
    transpose_arguments arguments = {.size = copy->bytes,
                                     .width = axis[0].length,
                                     .height = axis[down].length,
                                     .out_pitch = axis[down].strides[MOVE_OUT],
                                     .x_pitch = axis[0].strides[MOVE_X],
                                     .across = sb_divide_up(axis[0].length, MOVE_TILE),
                                     .matrices = sb_gpu_axes_of(&matrices)};
    arguments.tiles = arguments.across * sb_divide_up(arguments.height, MOVE_TILE);
    step.kernel = "transpose";
    step.blocks = arguments.tiles * arguments.matrices.count;
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}

/* Returns the number of blocks. */
static int64_t lay_boxes(move_boxes *boxes, const sb_axes *axes) {
    if (!sb_axes_count(axes))
        return 0;
    const sb_axis line = sb_gpu_lines_of(&boxes->lines, axes);
    boxes->length = line.length;
    memcpy(boxes->strides, line.strides, sizeof boxes->strides);
    boxes->lanes = sb_min(sb_power_of_two_at_least(sb_divide_up(line.length, 4)), SB_GPU_THREADS);
    boxes->blocks_in_line = sb_divide_up(line.length, 4 * boxes->lanes);
    return boxes->blocks_in_line * sb_divide_up(boxes->lines.count, SB_GPU_THREADS / boxes->lanes);
}

sb_status sb_gpu_move(sb_planner *planner, const sb_copy *copy, sb_gpu_step step) {
    const bool indexed = step.buffers[MOVE_INDICES].kind != SB_GPU_NOWHERE;
    const int down = indexed || copy->bytes > 4 ? 0 : transposed_axis(&copy->axes);
    step.program = &sb_program_move;
    step.work = SB_WORK_I64;
    if (down)
        return add_transpose(planner, copy, down, step);
    move_arguments arguments = {.size = copy->bytes,
                                .index_dtype = indexed ? (int)copy->index_dtype : -1,
                                .index_stride = copy->step};
    step.kernel = "move";
    step.blocks = lay_boxes(&arguments.boxes, &copy->axes);
    return sb_gpu_add(planner, &step, &arguments, sizeof arguments);
}
