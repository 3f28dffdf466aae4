#include "core/kernel_table.h"
#include "ops/cross_entropy/cross_entropy.h"

#include <inttypes.h>
#include <string.h>

SB_KERNEL_TABLE(sb_loss_kernel, sb_loss_kernels);

sb_status sb_read_loss(const sb_problem *problem, sb_loss *loss) {
    static const char *const names[] = {"none", "sum", "mean"};
    const char *reduction = sb_attr_value(problem, "reduction")->text;
    *loss = (sb_loss){.ignored = sb_attr_integer(problem, "ignore_index"),
                      .weight = problem->input_count > 2 ? problem->operands[2] : NULL};
    while (strcmp(names[loss->reduction], reduction ? reduction : "mean") != 0)
        if (++loss->reduction > SB_LOSS_MEAN)
            return SB_INVALID("reduction=%s is not none, sum or mean", reduction);
    return sb_attr_axis(problem, &loss->axis);
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *logits = problem->operands[0], *targets = problem->operands[1];
    sb_loss loss;
    SB_TRY(sb_read_loss(problem, &loss));
    const sb_tensor rows = sb_without_axis(logits, loss.axis);
    if (!sb_same_shape(targets, &rows))
        return SB_INVALID(
            "the targets are %s, but logits of %s with their classes on axis %d need %s",
            sb_shape_of(targets).text, sb_shape_of(logits).text, loss.axis,
            sb_shape_of(&rows).text);
    if (loss.weight &&
        (loss.weight->rank != 1 || loss.weight->shape[0] != logits->shape[loss.axis]))
        return SB_INVALID("the weight is %s, but there are %" PRId64 " classes",
                          sb_shape_of(loss.weight).text, logits->shape[loss.axis]);
    return sb_tensor_init(outputs, NULL, logits->dtype,
                          loss.reduction == SB_LOSS_NONE ? rows.rank : 0, rows.shape);
}

static sb_index_rule index_rule(const sb_problem *problem, int input) {
    sb_loss loss;
    if (input != 1 || sb_read_loss(problem, &loss) != SB_OK)
        return (sb_index_rule){0};
    return (sb_index_rule){SB_INDICES, problem->operands[0]->shape[loss.axis], "targets",
                           .has_blank = true, .blank = loss.ignored};
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    sb_loss_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    SB_TRY(sb_read_loss(problem, &made->loss));
    const int axis = made->loss.axis;
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 1);
    const sb_tensor *logits = problem->operands[0],
                    targets = sb_with_axis(problem->operands[1], axis);
    const sb_tensor out = made->loss.reduction == SB_LOSS_NONE
                              ? sb_with_axis(sb_output(problem), axis)
                              : *sb_output(problem);
    sb_tensor weight = made->loss.weight ? *made->loss.weight : (sb_tensor){.rank = 1};
    while (weight.rank < logits->rank - axis)
        weight = sb_with_axis(&weight, weight.rank);
    sb_lines_init(&made->lines, logits, 1U << axis,
                  (const sb_tensor *[]){&out, logits, &targets, &weight});
    sb_rows_plan(&made->rows, SB_ROWS_LOG_TOTAL, (const sb_tensor *[]){NULL, logits, NULL, NULL},
                 1U << axis, work, planner);
    const int64_t column = (made->lines.count + SB_CACHE_LINE) * sb_work_bytes(work);
    made->statistics = sb_reserve(&planner->workspace, 2 * column);
    made->terms = sb_reserve(&planner->workspace, 2 * column);
    made->input_count = problem->input_count;
    made->kernel = sb_loss_kernels[planner->settings.isa][work];
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_loss_plan *made = state;
    void *const *data = launch->data;
    made->rows.kernel->run(&made->rows,
                           (void *[]){launch->workspace + made->statistics, data[0], NULL, NULL}, 0,
                           launch);
    made->kernel->finish(made,
                         (void *[]){data[made->input_count], data[0], data[1],
                                    made->input_count > 2 ? data[2] : NULL},
                         launch->workspace);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_loss loss;
    if (sb_read_loss(problem, &loss) != SB_OK)
        return false;
    axes[0] = 1U << (axis + (axis >= loss.axis));
    axes[1] = 1U << axis;
    return true;
}

static const sb_attr_info axis_attr = {"axis", SB_ATTR_INT, false, -1,
                                       "the logits' axis of classes"},
                          reduction_attr = {"reduction", SB_ATTR_TEXT, false, 0,
                                            "none, sum or mean (default: mean)"},
                          ignore_attr = {"ignore_index", SB_ATTR_INT, false, -100,
                                         "a target that does not count"};
static const sb_attr_info *const attrs[] = {&axis_attr, &reduction_attr, &ignore_attr};

static const char *const cases[] = {"[7] i64[]",
                                    "[0,5] i64[0] reduction=sum",
                                    "[70,11] i64[70]",
                                    "[2,531] i32[2] reduction=none",
                                    "[6,5,7] u8[6,7] [5] axis=1 ignore_index=2",
                                    "[6,5,7] i64[6,7] f32[5] axis=1 ignore_index=2 reduction=none",
                                    NULL};

const sb_op sb_op_cross_entropy = {.info = {.name = "cross_entropy",
                                            .summary = "-log_softmax(logits) at each target",
                                            .inputs = "logits, targets, [weight]",
                                            .min_inputs = 2,
                                            .max_inputs = 3,
                                            .output_count = 1,
                                            SB_ATTRS(attrs),
                                            .dtypes = SB_FLOAT_DTYPES,
                                            .level = SB_LEVEL_BATCH,
                                            .cases = cases},
                                   .own_dtypes = 1 << 1,
                                   .infer = infer,
                                   .index_rule = index_rule,
                                   .kernels = {[SB_CPU] = {plan, run}},
                                   .reference = sb_cross_entropy_reference,
                                   .row_axes = row_axes};
