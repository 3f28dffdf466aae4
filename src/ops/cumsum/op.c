#include "core/kernel_table.h"
#include "ops/cumsum/cumsum.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_cumsum_kernel, sb_cumsum_kernels);

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[0];
    SB_TRY(sb_attr_axis(problem, &(int){0}));
    return sb_tensor_init(outputs, NULL, sb_is_float(x->dtype) ? x->dtype : SB_I64, x->rank,
                          x->shape);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const double cycles = 2;
    sb_cumsum_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    const sb_work work = sb_working_type(problem->operands, 2);
    int axis;
    SB_TRY(sb_attr_axis(problem, &axis));
    sb_lines_init(&made->lines, x, 1U << axis, (const sb_tensor *[]){out, x, NULL, NULL});
    planner->flops = (double)sb_tensor_count(x);
    const int workers = sb_useful_workers(planner->settings.threads, cycles * planner->flops / 2);
    made->piece = sb_piece_length(&made->lines, workers, SB_MAX_ELEMENTS);
    made->pieces = sb_divide_up(made->lines.length, made->piece);
    made->shares =
        sb_share_out(made->lines.count * made->pieces,
                     40 + cycles * (double)sb_min(made->piece, made->lines.length), 0, planner);
    if (made->pieces > 1)
        made->totals = sb_reserve(&planner->workspace, made->shares.items * sb_work_bytes(work));
    made->kernel = sb_cumsum_kernels[planner->settings.isa][work];
    planner->in_place[0] = sb_same_layout(x, out);
    sb_plan_note(planner, "scans of %" PRId64 ", each in %" PRId64, made->lines.length,
                 made->pieces);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    ((const sb_cumsum_plan *)state)->kernel->run(state, launch);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    int along;
    axes[0] = 1U << axis;
    return sb_attr_axis(problem, &along) == SB_OK && axis != along;
}

static const sb_attr_info axis_attr = {"axis", SB_ATTR_INT, false, -1, "the axis to sum along"};
static const sb_attr_info *const attrs[] = {&axis_attr};
static const char *const cases[] = {"[1]",         "[3,0]",    "[5,37]", "[21,2,3] axis=0",
                                    "f32[2,1300]", "f64[700]", NULL};

const sb_op sb_op_cumsum = {.info = {.name = "cumsum",
                                     .summary = "the sum of the elements up to each one",
                                     .inputs = "x",
                                     .min_inputs = 1,
                                     .max_inputs = 1,
                                     .output_count = 1,
                                     SB_ATTRS(attrs),
                                     .dtypes = SB_REAL_DTYPES,
                                     .level = SB_LEVEL_BATCH,
                                     .cases = cases},
                            .infer = infer,
                            .kernels = {[SB_CPU] = {plan, run}},
                            .reference = sb_cumsum_reference,
                            .row_axes = row_axes};
