#include "core/kernel_table.h"
#include "ops/resample/resample.h"

SB_KERNEL_TABLE(sb_resample_kernel, sb_resample_kernels);

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *const *inputs = problem->operands, *starts = inputs[SB_RESAMPLE_STARTS],
                           *indices = inputs[SB_RESAMPLE_INDICES];
    sb_tensor out = *inputs[SB_RESAMPLE_X];
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    if (starts->rank != 1 || !starts->shape[0])
        return SB_INVALID("the starts are %s, not [outputs + 1]", sb_shape_of(starts).text);
    if (indices->rank != 1)
        return SB_INVALID("the indices are %s, not [taps]", sb_shape_of(indices).text);
    if (problem->input_count > SB_RESAMPLE_WEIGHTS &&
        !sb_same_shape(inputs[SB_RESAMPLE_WEIGHTS], indices))
        return SB_INVALID("the weights are %s, but the indices are %s",
                          sb_shape_of(inputs[SB_RESAMPLE_WEIGHTS]).text, sb_shape_of(indices).text);
    out.shape[axis] = starts->shape[0] - 1;
    return sb_tensor_init(outputs, NULL, out.dtype, out.rank, out.shape);
}

static sb_index_rule index_rule(const sb_problem *problem, int input) {
    const sb_tensor *const *inputs = problem->operands;
    int axis;
    if (input == SB_RESAMPLE_STARTS)
        return (sb_index_rule){
            .kind = SB_STARTS, .limit = inputs[SB_RESAMPLE_INDICES]->shape[0], .name = "starts"};
    if (input != SB_RESAMPLE_INDICES || sb_attr_axis(problem, &axis) != SB_OK)
        return (sb_index_rule){0};
    return (sb_index_rule){
        .kind = SB_INDICES, .limit = inputs[SB_RESAMPLE_X]->shape[axis], .name = "indices"};
}

/* Sets `across`, and `adjacent` if the lines are read where they lie. They are if enough of them,
 * or all, lie side by side in both x and the output, or if the taps take only a few elements of
 * each. */
static void find_lines(sb_resample_plan *made, const sb_tensor *x, const sb_tensor *out, int axis) {
    enum { SPARSE = 8 };
    sb_axes all = {0};
    for (int other = x->rank - 1; other >= 0; other--)
        if (other != axis)
            sb_axes_add(&all, (sb_axis){x->shape[other], {x->strides[other], out->strides[other]}});
    sb_axes_sort(&all, 1);
    sb_axes_merge(&all);
    const sb_axis *fastest = &all.axis[0];
    const int64_t side_by_side =
        fastest->strides[0] == 1 && fastest->strides[1] == 1 ? fastest->length : 1;
    if (2 * side_by_side >= made->kernel->lanes ||
        made->inputs[SB_RESAMPLE_INDICES].shape[0] < made->length / SPARSE ||
        sb_axes_count(&all) == side_by_side)
        made->adjacent = side_by_side;
    for (int i = made->adjacent > 1; i < all.rank; i++)
        sb_axes_add(&made->across, all.axis[i]);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    enum { MOST_COLUMNS = 2048, ITEMS_PER_THREAD = 8 };
    const sb_tensor *x = problem->operands[SB_RESAMPLE_X], *out = sb_output(problem);
    sb_resample_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    if (sb_tensor_count(out) == 0)
        return SB_OK;
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    const sb_work work = sb_resample_work(problem);
    *made = (sb_resample_plan){.input_count = problem->input_count,
                               .out_dtype = out->dtype,
                               .length = x->shape[axis],
                               .outputs = out->shape[axis],
                               .x_stride = x->strides[axis],
                               .out_stride = out->strides[axis],
                               .kernel = sb_resample_kernels[planner->settings.isa][work]};
    for (int i = 0; i < problem->input_count; i++)
        made->inputs[i] = *problem->operands[i];
    find_lines(made, x, out, axis);

    const int64_t lanes = made->kernel->lanes, lines = sb_axes_count(&made->across),
                  taps = made->inputs[SB_RESAMPLE_INDICES].shape[0], place = sizeof(sb_place);
    const double cycles = 2 * (double)(taps + made->outputs); /* for a vector */
    if (made->adjacent) {
        made->columns = sb_even_block(made->adjacent, MOST_COLUMNS, lanes);
        const int64_t blocks = lines * sb_divide_up(made->adjacent, made->columns),
                      parts = sb_divide_up(ITEMS_PER_THREAD * planner->settings.threads, blocks);
        made->parts = sb_min(parts, made->outputs);
        made->shares = sb_share_out(blocks * made->parts,
                                    cycles * (double)made->columns / (double)(lanes * made->parts),
                                    0, planner);
    } else {
        const int64_t vector = lanes * sb_work_bytes(work);
        int64_t bytes = 0;
        made->scratch.box = sb_reserve(&bytes, made->length * vector);
        made->scratch.results = sb_reserve(&bytes, made->outputs * vector);
        made->scratch.x_places = sb_reserve(&bytes, made->length * place);
        made->scratch.out_places = sb_reserve(&bytes, made->outputs * place);
        made->shares = sb_share_out(sb_divide_up(lines, lanes), 2 * cycles, bytes, planner);
    }
    made->starts_at =
        sb_reserve(&planner->workspace, (made->outputs + 1) * (int64_t)sizeof(int64_t));
    made->taps_at = sb_reserve(&planner->workspace, taps * (int64_t)sizeof(sb_resample_tap));
    planner->flops = 2 * (double)taps * (double)sb_tensor_count(out) / (double)made->outputs;
    sb_plan_note(planner, "lanes across %s lines", made->adjacent ? "adjacent" : "transposed");
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    ((const sb_resample_plan *)state)->kernel->run(state, launch);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    int resampled;
    axes[SB_RESAMPLE_X] = 1U << axis;
    return sb_attr_axis(problem, &resampled) == SB_OK && axis != resampled;
}

static const sb_attr_info axis_attr = {"axis", SB_ATTR_INT, false, -1,
                                       "the axis that the indices run along"};
static const sb_attr_info *const attrs[] = {&axis_attr};
static const char *const cases[] = {"[0,4] i64[3] i64[5]",
                                    "[3,0] i64[3] i64[0]",
                                    "[19,11] i64[24] i64[70] [70]",
                                    "[2,9,37] i32[6] u8[20] axis=1",
                                    "bf16[7,3,70] i64[12] i64[30] f32[30] axis=0",
                                    "f32[3,2100] i64[3] i64[5] f32[5] axis=0",
                                    NULL};

const sb_op sb_op_resample = {
    .info = {.name = "resample",
             .summary = "output o along an axis is the weighted sum of the elements of x at "
                        "indices[starts[o]:starts[o + 1]]",
             .inputs = "x, starts, indices, [weights]",
             .min_inputs = 3,
             .max_inputs = 4,
             .output_count = 1,
             SB_ATTRS(attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = cases},
    .own_dtypes = 1U << SB_RESAMPLE_STARTS | 1U << SB_RESAMPLE_INDICES,
    .infer = infer,
    .index_rule = index_rule,
    .kernels = {[SB_CPU] = {plan, run}},
    .reference = sb_resample_reference,
    .row_axes = row_axes};
