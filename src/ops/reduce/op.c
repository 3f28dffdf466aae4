#include "gpu/steps.h"
#include "ops/reduce/reduce.h"

sb_status sb_reduced_axes(const sb_problem *problem, uint32_t *reduced) {
    return sb_attr_axes(problem, (1U << problem->operands[0]->rank) - 1, reduced);
}

sb_work sb_reduce_work(const sb_problem *problem) {
    const sb_work work = sb_working_type(problem->operands, 2);
    return work == SB_WORK_I64 && problem->op->variant == SB_MEAN ? SB_WORK_F64 : work;
}

static bool keeps_axes(const sb_problem *problem) {
    return sb_attr_value(problem, "keepdims")->integers[0] != 0;
}

static sb_dtype usual_dtype(sb_reduction reduction, sb_dtype dtype) {
    if (reduction >= SB_ARGMAX)
        return SB_I64;
    if (sb_is_float(sb_part_dtype(dtype)) || reduction >= SB_MAX)
        return dtype;
    return reduction == SB_MEAN ? SB_F64 : SB_I64;
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    const sb_tensor *x = problem->operands[0];
    const sb_reduction reduction = (sb_reduction)problem->op->variant;
    uint32_t reduced;
    SB_TRY(sb_reduced_axes(problem, &reduced));
    int64_t shape[SB_MAX_RANK] = {0};
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(reduced >> axis & 1))
            shape[rank++] = x->shape[axis];
        else if (x->shape[axis] == 0 && reduction >= SB_MAX)
            return SB_INVALID("axis %d of shape %s is empty, so there is nothing to choose from",
                              axis, sb_shape_of(x).text);
        else if (keeps_axes(problem))
            shape[rank++] = 1;
    }
    return sb_tensor_init(outputs, NULL, usual_dtype(reduction, x->dtype), rank, shape);
}

sb_status sb_reduce_as_fold(const sb_problem *problem, sb_fold_problem *wanted) {
    static const sb_fold_kind kinds[] = {SB_FOLD_SUM, SB_FOLD_SUM, SB_FOLD_PROD, SB_FOLD_SUM,
                                         SB_FOLD_MAX, SB_FOLD_MIN, SB_FOLD_MAX,  SB_FOLD_MIN};
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    const sb_reduction reduction = (sb_reduction)problem->op->variant;
    if (sb_is_complex(out->dtype) && !sb_is_complex(x->dtype))
        return SB_INVALID("the output is complex, but x is not");
    *wanted = (sb_fold_problem){.kind = kinds[reduction],
                                .mean = reduction == SB_MEAN,
                                .squares = reduction == SB_SUM_OF_SQUARES,
                                .position = reduction >= SB_ARGMAX,
                                .work = sb_reduce_work(problem),
                                .x_dtype = sb_part_dtype(x->dtype),
                                .out_dtype = sb_part_dtype(out->dtype)};
    const int parts = 1 + sb_is_complex(x->dtype);
    sb_axes_add(&wanted->kept, (sb_axis){parts, {1, 1}});
    uint32_t reduced;
    SB_TRY(sb_reduced_axes(problem, &reduced));
    for (int axis = x->rank - 1, out_axis = out->rank; axis >= 0; axis--) {
        const bool kept = !(reduced >> axis & 1);
        out_axis -= kept || keeps_axes(problem);
        sb_axes_add(
            kept ? &wanted->kept : &wanted->reduced,
            (sb_axis){x->shape[axis],
                      {parts * x->strides[axis], kept ? parts * out->strides[out_axis] : 0}});
    }
    return SB_OK;
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    sb_fold_problem wanted;
    SB_TRY(sb_reduce_as_fold(problem, &wanted));
    sb_fold *fold = sb_plan_state(planner, sizeof *fold);
    if (!fold)
        return SB_ERROR_MEMORY;
    sb_fold_plan(fold, &wanted, planner);
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    sb_fold_run(state, launch->data[0], launch->data[1], 1, launch->workspace, launch->threads);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    uint32_t reduced;
    if (sb_reduced_axes(problem, &reduced) != SB_OK)
        return false;
    uint32_t left = keeps_axes(problem) ? ~0U : ~reduced; /* the input's axes in the output */
    for (int i = 0; i < axis; i++)
        left &= left - 1;
    axes[0] = left & -left;
    return !(axes[0] & reduced);
}

static const sb_attr_info axis_attr = {"axis", SB_ATTR_INTS, false, 0,
                                       "the axes to reduce (default: all)"},
                          keepdims_attr = {"keepdims", SB_ATTR_INT, false, 0,
                                           "keep the reduced axes, with length 1"};
static const sb_attr_info *const attrs[] = {&axis_attr, &keepdims_attr};

#define CASES                                                                                      \
    "[]", "[0,3] axis=1", "[4999]", "[5,333] axis=-1", "[75,21] axis=0 keepdims=1",                \
        "[37,5] axis=1", "[6,5,23] axis=0,2", "[3,9,2,19] axis=1 keepdims=1"

static const char *const cases[] = {CASES, NULL};
static const char *const sum_cases[] = {CASES, "c64[1999]", "c128[6,5,23] axis=0,2",
                                        "c64[75,21] axis=0 ->c128", NULL};

#define REDUCTION(op_name, reduction, text)                                                        \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = "x",                                                                    \
                 .min_inputs = 1,                                                                  \
                 .max_inputs = 1,                                                                  \
                 .output_count = 1,                                                                \
                 SB_ATTRS(attrs),                                                                  \
                 .dtypes = (reduction) <= SB_MEAN ? SB_ALL_DTYPES : SB_REAL_DTYPES,                \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (reduction) <= SB_MEAN ? sum_cases : cases},                             \
        .variant = (reduction), .fixed_dtype = (reduction) >= SB_ARGMAX, .infer = infer,           \
        .kernels = {[SB_CPU] = {plan, run}, SB_ON_GPUS(sb_reduce_gpu_plan)},                       \
        .reference = sb_reduce_reference, .row_axes = row_axes                                     \
    }

const sb_op sb_op_sum = REDUCTION("sum", SB_SUM, "the sum, by a fixed tree");
const sb_op sb_op_mean = REDUCTION("mean", SB_MEAN, "the sum divided by the number of terms");
const sb_op sb_op_prod = REDUCTION("prod", SB_PROD, "the product, by a fixed tree");
const sb_op sb_op_max = REDUCTION("max", SB_MAX, "the largest element; NaN wins");
const sb_op sb_op_min = REDUCTION("min", SB_MIN, "the smallest element; NaN wins");
const sb_op sb_op_argmax = REDUCTION("argmax", SB_ARGMAX, "the first index of the largest element");
const sb_op sb_op_argmin =
    REDUCTION("argmin", SB_ARGMIN, "the first index of the smallest element");

const sb_op sb_op_sum_of_squares = {.info = {.name = "sum_of_squares",
                                             .summary = "the sum of x * x, by a fixed tree",
                                             .inputs = "x",
                                             .min_inputs = 1,
                                             .max_inputs = 1,
                                             .output_count = 1,
                                             SB_ATTRS(attrs),
                                             .dtypes = SB_FLOAT_DTYPES,
                                             .level = SB_LEVEL_BATCH,
                                             .cases = cases},
                                    .variant = SB_SUM_OF_SQUARES,
                                    .infer = infer,
                                    .kernels = {[SB_CPU] = {plan, run}},
                                    .reference = sb_reduce_reference,
                                    .row_axes = row_axes};
