#include "core/kernel_table.h"
#include "kernels/order/order.h"
#include "ops/scatter_add/scatter_add.h"

SB_KERNEL_TABLE(sb_scatter_kernel, sb_scatter_kernels);

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[0], *source = problem->operands[2];
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    SB_TRY(sb_check_fits_across("source", source, x, axis));
    SB_TRY(sb_check_broadcasts("indices", problem->operands[1], source));
    if (problem->operands[1]->rank && problem->operands[1]->rank != source->rank)
        return SB_INVALID("the indices, %s, need the rank of the source, %s; give them length 1 "
                          "where they repeat",
                          sb_shape_of(problem->operands[1]).text, sb_shape_of(source).text);
    if (sb_is_float(source->dtype) && !sb_is_float(x->dtype))
        return SB_INVALID("x is %s, so the source cannot be %s", sb_dtype_name(x->dtype),
                          sb_dtype_name(source->dtype));
    return sb_tensor_init(outputs, NULL, x->dtype, x->rank, x->shape);
}

static sb_index_rule index_rule(const sb_problem *problem, int input) {
    int axis;
    if (input != 1 || sb_attr_axis(problem, &axis) != SB_OK)
        return (sb_index_rule){0};
    return (sb_index_rule){
        .kind = SB_INDICES, .limit = problem->operands[0]->shape[axis], .name = "indices"};
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    sb_scatter_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const sb_tensor *x = problem->operands[0], *source = problem->operands[2],
                    *out = sb_output(problem);
    const sb_work work = sb_working_type(problem->operands, 3);
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    sb_copy_init(&made->copy, out, x, NULL, 0);
    sb_lines_init(&made->lines, source, 1U << axis,
                  (const sb_tensor *[]){out, NULL, problem->operands[1], source});
    const int64_t length = made->lines.length;
    made->out_stride = out->strides[axis];
    made->values = sb_round_up(2 * length * (int64_t)sizeof(sb_item), SB_CACHE_LINE);
    made->shares =
        sb_share_out(length ? made->lines.count : 0, 30 * (double)length,
                     made->values + 2 * (length + SB_CACHE_LINE) * sb_work_bytes(work), planner);
    made->kernel = sb_scatter_kernels[planner->settings.isa][work];
    planner->in_place[0] = sb_same_layout(x, out);
    planner->flops = (double)sb_tensor_count(source);
    sb_plan_note(planner, "sort by index, then a tree for each");
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_scatter_plan *made = state;
    void *const *data = launch->data;
    if (data[3] != data[0])
        sb_copy_all(&made->copy, data[3], data[0], NULL, launch);
    const sb_scatter_job job = {made, {data[3], NULL, data[1], data[2]}};
    sb_run_shares(&made->shares, launch, made->kernel->add_lines, &job);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    const sb_tensor *x = problem->operands[0];
    int indexed;
    sb_broadcast_row_axes(problem, 0, x->rank, axis, axes);
    return sb_attr_axis(problem, &indexed) == SB_OK && axis != indexed &&
           problem->operands[2]->shape[axis] == x->shape[axis];
}

static const sb_attr_info axis_attr = {"axis", SB_ATTR_INT, false, 0, "the axis that is indexed"};
static const sb_attr_info *const attrs[] = {&axis_attr};
static const char *const cases[] = {"[4] i64[0] [0]", "[5] i64[300] [300]",
                                    "[30,7] i32[19,1] [19,7]", "[3,9,4] u8[2,11,4] [2,11,4] axis=1",
                                    NULL};

const sb_op sb_op_scatter_add = {
    .info = {.name = "scatter_add",
             .summary = "x, with each element of the source added where its index says",
             .inputs = "x, indices, source",
             .min_inputs = 3,
             .max_inputs = 3,
             .output_count = 1,
             SB_ATTRS(attrs),
             .dtypes = SB_NUMBER_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = cases},
    .fixed_dtype = true,
    .infer = infer,
    .index_rule = index_rule,
    .kernels = {[SB_CPU] = {plan, run}},
    .reference = sb_scatter_add_reference,
    .row_axes = row_axes};
