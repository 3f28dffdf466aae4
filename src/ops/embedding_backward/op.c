#include "core/kernel_table.h"
#include "ops/embedding_backward/embedding_backward.h"

SB_KERNEL_TABLE(sb_table_kernel, sb_table_kernels);

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *grad = problem->operands[0], *indices = problem->operands[1];
    if (grad->rank != 2 || indices->rank != 1 || indices->shape[0] != grad->shape[0])
        return SB_INVALID(
            "grad is %s and the indices %s, but they must be [count, width] and [count]",
            sb_shape_of(grad).text, sb_shape_of(indices).text);
    return sb_tensor_init(outputs, NULL, grad->dtype, 2,
                          (int64_t[]){sb_attr_integer(problem, "rows"), grad->shape[1]});
}

static sb_index_rule index_rule(const sb_problem *problem, int input) {
    if (input != 1)
        return (sb_index_rule){0};
    return (sb_index_rule){SB_INDICES, sb_attr_integer(problem, "rows"), .name = "indices"};
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *grad = problem->operands[0], *indices = problem->operands[1],
                    *out = sb_output(problem);
    const sb_work work = sb_working_type(problem->operands, 3);
    const int64_t count = grad->shape[0], bytes = sb_work_bytes(work);
    sb_table_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    sb_lines_init(&made->grad, grad, 1U << 1, (const sb_tensor *[SB_AXIS_OPERANDS]){grad});
    sb_lines_init(&made->table, out, 1U << 1, (const sb_tensor *[SB_AXIS_OPERANDS]){out});
    made->index_dtype = indices->dtype;
    made->index_stride = indices->strides[0];
    made->padding_row = sb_attr_integer(problem, "padding_row");
    const double reads = (double)count / (double)sb_max(out->shape[0], 1);
    made->shares =
        sb_share_out(out->shape[0], (1 + reads) * (20 + 0.1 * (double)(out->shape[1] * bytes)),
                     (sb_bit_length(count) + 2) * SB_TABLE_BLOCK * bytes, planner);
    made->items = sb_reserve(&planner->workspace, 2 * count * (int64_t)sizeof(sb_item));
    made->kernel = sb_table_kernels[planner->settings.isa][work];
    planner->flops = (double)sb_tensor_count(grad);
    sb_plan_note(planner, "sort by index, then a tree of rows for each");
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_table_plan *made = state;
    const int64_t count = made->grad.count;
    sb_item *items = (sb_item *)(launch->workspace + made->items);
    for (int64_t i = 0; i < count; i++)
        items[i] = (sb_item){
            (uint64_t)sb_read_integer(launch->data[1], made->index_dtype, i * made->index_stride),
            i};
    const sb_table_job job = {made,
                              {launch->data[0]},
                              {launch->data[2]},
                              count ? sb_order_least(items, items + count, count, count) : items};
    sb_run_shares(&made->shares, launch, made->kernel->fill_rows, &job);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    (void)problem;
    axes[0] = 1U << 1;
    return axis == 1;
}

static const sb_attr_info rows = {"rows", SB_ATTR_INT, true, 0, "of the table"},
                          padding = {"padding_row", SB_ATTR_INT, false, -1,
                                     "a row that gets no gradient"};
static const sb_attr_info *const attrs[] = {&rows, &padding};
static const char *const cases[] = {"[70,9] i64[70] rows=5", "[6,300] i32[6] rows=11",
                                    "[0,3] i64[0] rows=2", "[19,17] u8[19] rows=3 padding_row=1",
                                    NULL};

const sb_op sb_op_embedding_backward = {
    .info = {.name = "embedding_backward",
             .summary = "a table with the sum of grad's rows for each index",
             .inputs = "grad, indices",
             .min_inputs = 2,
             .max_inputs = 2,
             .output_count = 1,
             SB_ATTRS(attrs),
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = cases},
    .own_dtypes = 1 << 1,
    .infer = infer,
    .index_rule = index_rule,
    .kernels = {[SB_CPU] = {plan, run}},
    .reference = sb_embedding_backward_reference,
    .row_axes = row_axes};
