/* Copies the inputs that the tensor cores cannot read in place, such as a gradient whose rows have
 * a vocabulary's odd length. A copy costs one pass over the input, and plain code far more. */
#include "core/packed.h"
#include "gpu/kernels/mma.h"

/* Long rows of a copy start at whole cache lines, where the padding is small beside them. */
enum { CACHE_LINE_ELEMENTS = 64, LONG_ROW = 8 * CACHE_LINE_ELEMENTS };

static bool is_aligned_step(const sb_axis *axis, int operand) {
    return axis->strides[operand] >= 0 && axis->strides[operand] % SB_MMA_ALIGNMENT == 0;
}

bool sb_mma_has_aligned_rows(const sb_axis *inner, const sb_axis *outer, int operand) {
    return (inner->length <= 1 || inner->strides[operand] == 1) &&
           (outer->length <= 1 || (outer->strides[operand] && is_aligned_step(outer, operand)));
}

static bool are_aligned_steps(const sb_axes *axes, int first, int operand) {
    for (int i = first; i < axes->rank; i++)
        if (!is_aligned_step(&axes->axis[i], operand))
            return false;
    return true;
}

static sb_axes *lines_of(sb_gemm_problem *problem, int input) {
    return input == GEMM_A ? &problem->rows : &problem->columns;
}

static bool is_readable(sb_gemm_problem *problem, int input) {
    const sb_axes *lines = lines_of(problem, input);
    const sb_axis *depth = problem->depth.axis;
    for (int i = 1; i < problem->depth.rank; i++)
        if (depth[i].strides[input] != depth[i - 1].strides[input] * depth[i - 1].length)
            return false;
    return (sb_mma_has_aligned_rows(depth, lines->axis, input) ||
            sb_mma_has_aligned_rows(lines->axis, depth, input)) &&
           are_aligned_steps(lines, 1, input) && are_aligned_steps(&problem->batch, 0, input);
}

/* A dense copy in the making. `elements` is the stride of the next axis. */
typedef struct dense_copy {
    sb_copy copy;
    int64_t elements;
} dense_copy;

/* Returns the axis's stride in the copy. */
static int64_t add_axis(dense_copy *to, int64_t length, int64_t stride) {
    const int64_t dense_stride = to->elements;
    sb_axes_add(&to->copy.axes,
                (sb_axis){length, {[SB_COPY_TO] = dense_stride, [SB_COPY_FROM] = stride}});
    to->elements *= length;
    return dense_stride;
}

static void take_axes(dense_copy *to, sb_axes *axes, int first, int end, int input) {
    for (sb_axis *axis = axes->axis + first; axis < axes->axis + sb_min(end, axes->rank); axis++)
        axis->strides[input] = add_axis(to, axis->length, axis->strides[input]);
}

static void pad_rows(dense_copy *to) {
    to->elements = sb_round_up(to->elements,
                               to->elements >= LONG_ROW ? CACHE_LINE_ELEMENTS : SB_MMA_ALIGNMENT);
}

static sb_status add_copy(sb_planner *planner, dense_copy *made, sb_gpu_place *input) {
    const sb_gpu_place from = *input;
    made->copy.bytes = sizeof(uint16_t);
    made->copy.count = sb_axes_count(&made->copy.axes);
    *input = sb_gpu_scratch(planner, made->elements * made->copy.bytes);
    return sb_gpu_move(planner, &made->copy,
                       (sb_gpu_step){.buffers = {[SB_COPY_TO] = *input, [SB_COPY_FROM] = from}});
}

/* The copy keeps the input's orientation, so that neither its reads nor its writes are strided. */
static sb_status copy_input(sb_planner *planner, sb_gemm_problem *problem, int input,
                            sb_gpu_place *place) {
    sb_axes *lines = lines_of(problem, input);
    const bool is_k_major = problem->depth.rank && sb_gpu_gemm_is_along_depth(problem, input);
    const int inner_line_axes = is_k_major ? 0 : 1;
    dense_copy made = {.elements = 1};
    take_axes(&made, lines, 0, inner_line_axes, input);
    if (!is_k_major)
        pad_rows(&made);
    take_axes(&made, &problem->depth, 0, SB_MAX_AXES, input);
    pad_rows(&made);
    take_axes(&made, lines, inner_line_axes, SB_MAX_AXES, input);
    take_axes(&made, &problem->batch, 0, SB_MAX_AXES, input);
    return add_copy(planner, &made, place);
}

/* From the layout of core/packed.h, with its padding, to [depth][columns]. */
static sb_status unpack_weights(sb_planner *planner, sb_gemm_problem *problem,
                                sb_gpu_place *place) {
    const sb_dtype dtype = problem->dtypes[GEMM_B];
    const int64_t width = sb_panel_width(dtype), depth = sb_axes_count(&problem->depth);
    const int64_t bytes = sb_element_bytes(dtype), first = sb_packed_offset(dtype, depth, 0, 0);
    dense_copy made = {.elements = 1};
    add_axis(&made, width, (sb_packed_offset(dtype, depth, 1, 0) - first) / bytes);
    add_axis(&made, sb_divide_up(sb_axes_count(&problem->columns), width),
             sb_panel_bytes(dtype, depth) / bytes);
    const int64_t pitch =
        add_axis(&made, 2, (sb_packed_offset(dtype, depth, 0, 1) - first) / bytes);
    add_axis(&made, sb_divide_up(depth, 2), 2 * width);
    problem->packed = false;
    problem->columns.axis[0].strides[GEMM_B] = problem->columns.rank ? 1 : 0;
    problem->depth.axis[0].strides[GEMM_B] = problem->depth.rank ? pitch : 0;
    place->offset += first;
    return add_copy(planner, &made, place);
}

sb_status sb_mma_align_inputs(sb_planner *planner, sb_gemm_problem *problem,
                              sb_gpu_place *buffers) {
    if (problem->packed)
        SB_TRY(unpack_weights(planner, problem, &buffers[GEMM_B]));
    for (int input = GEMM_A; input <= GEMM_B; input++) {
        if (!is_readable(problem, input))
            SB_TRY(copy_input(planner, problem, input, &buffers[input]));
        sb_axes_merge(lines_of(problem, input));
    }
    sb_axes_merge(&problem->depth);
    sb_axes_merge(&problem->batch);
    return SB_OK;
}
