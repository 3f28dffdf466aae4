#include "kernels/lines/lines.h"
#include "kernels/order/order.h"
#include "ops/sort/sort.h"

#include <inttypes.h>
#include <string.h>

enum { X, VALUES, INDICES };

typedef struct sort_plan {
    sb_sort sort;
    sb_lines lines;
    sb_shares shares;
} sort_plan;

sb_status sb_read_sort(const sb_problem *problem, sb_sort *sort) {
    const sb_sorting kind = (sb_sorting)problem->op->variant;
    *sort = (sb_sort){.descending =
                          sb_attr_integer(problem, kind == SB_TOPK ? "largest" : "descending") != 0,
                      .values = kind != SB_ARGSORT,
                      .indices = kind == SB_TOPK ? 2 : kind == SB_ARGSORT};
    SB_TRY(sb_attr_axis(problem, &sort->axis));
    const int64_t length = problem->operands[0]->shape[sort->axis];
    sort->kept = kind == SB_TOPK ? sb_attr_integer(problem, "k") : length;
    if (sort->kept < 0 || sort->kept > length)
        return SB_INVALID("k is %" PRId64 ", but axis %d has %" PRId64 " elements", sort->kept,
                          sort->axis, length);
    return SB_OK;
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    sb_tensor kept = *problem->operands[0];
    sb_sort sort;
    SB_TRY(sb_read_sort(problem, &sort));
    kept.shape[sort.axis] = sort.kept;
    if (sort.values)
        SB_TRY(sb_tensor_init(outputs++, NULL, kept.dtype, kept.rank, kept.shape));
    return sort.indices ? sb_tensor_init(outputs, NULL, SB_I64, kept.rank, kept.shape) : SB_OK;
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    sort_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const sb_sort *sort = &made->sort;
    const sb_tensor *const *operands = problem->operands;
    SB_TRY(sb_read_sort(problem, &made->sort));
    sb_lines_init(&made->lines, operands[0], 1U << sort->axis,
                  (const sb_tensor *[]){operands[0], sort->values ? operands[sort->values] : NULL,
                                        sort->indices ? operands[sort->indices] : NULL, NULL});
    made->shares =
        sb_share_out(made->lines.count, (double)(3 * made->lines.length + 30 * sort->kept),
                     2 * made->lines.length * (int64_t)sizeof(sb_item), planner);
    sb_plan_note(planner, "radix sort, keeping %" PRId64 " of %" PRId64, sort->kept,
                 made->lines.length);
    return SB_OK;
}

typedef struct job {
    const sort_plan *plan;
    void *data[SB_AXIS_OPERANDS];
} job;

static void sort_lines(const void *context, int64_t first, int64_t end, char *scratch) {
    const job *with = context;
    const sb_sort *sort = &with->plan->sort;
    const sb_lines *lines = &with->plan->lines;
    const int64_t bytes = sb_element_bytes(lines->dtypes[X]), stride = sb_line_stride(lines, X);
    sb_item *items = (sb_item *)scratch;
    for (int64_t number = first; number < end; number++) {
        const sb_line line = sb_line_at(lines, with->data, number);
        sb_order_keys(items, line.data[X], lines->dtypes[X], stride, lines->length,
                      sort->descending);
        const sb_item *least =
            sb_order_least(items, items + lines->length, lines->length, sort->kept);
        for (int64_t i = 0; sort->values && i < sort->kept; i++)
            memcpy(line.data[VALUES] + i * sb_line_stride(lines, VALUES) * bytes,
                   line.data[X] + least[i].index * stride * bytes, (size_t)bytes);
        for (int64_t i = 0; sort->indices && i < sort->kept; i++)
            ((int64_t *)line.data[INDICES])[i * sb_line_stride(lines, INDICES)] = least[i].index;
    }
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sort_plan *made = state;
    void *const *data = launch->data;
    const job with = {made,
                      {data[0], made->sort.values ? data[made->sort.values] : NULL,
                       made->sort.indices ? data[made->sort.indices] : NULL}};
    sb_run_shares(&made->shares, launch, sort_lines, &with);
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_sort sort;
    axes[0] = 1U << axis;
    return sb_read_sort(problem, &sort) == SB_OK && axis != sort.axis;
}

static const sb_attr_info axis_attr = {"axis", SB_ATTR_INT, false, -1, "the axis to order"},
                          descending_attr = {"descending", SB_ATTR_INT, false, 0,
                                             "put the largest first"},
                          k_attr = {"k", SB_ATTR_INT, true, 0, "how many to keep"},
                          largest_attr = {"largest", SB_ATTR_INT, false, 1,
                                          "keep the largest, or with 0 the smallest"};
static const sb_attr_info *const sort_attrs[] = {&axis_attr, &descending_attr},
                                 *const topk_attrs[] = {&k_attr, &axis_attr, &largest_attr};

static const char *const sort_cases[] = {
    "[1]", "[3,0]", "[5,17] descending=1", "[2,300]", "[70,2] axis=0 descending=1", NULL};
static const char *const topk_cases[] = {"[3,4] k=0", "[5,17] k=17", "[2,300] k=5",
                                         "[150,2] axis=0 k=30 largest=0", NULL};

#define SORTING(op_name, kind, text, attr_list, case_list)                                         \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = "x",                                                                    \
                 .min_inputs = 1,                                                                  \
                 .max_inputs = 1,                                                                  \
                 .output_count = 1 + ((kind) == SB_TOPK),                                          \
                 SB_ATTRS(attr_list),                                                              \
                 .dtypes = SB_REAL_DTYPES,                                                         \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list)},                                                            \
        .variant = (kind), .fixed_dtype = true, .infer = infer,                                    \
        .kernels = {[SB_CPU] = {plan, run}}, .reference = sb_sort_reference, .row_axes = row_axes  \
    }

const sb_op sb_op_sort =
    SORTING("sort", SB_SORT, "x in order; stable, with NaN as the largest", sort_attrs, sort_cases);
const sb_op sb_op_argsort =
    SORTING("argsort", SB_ARGSORT, "the indices that sort x", sort_attrs, sort_cases);
const sb_op sb_op_topk = SORTING(
    "topk", SB_TOPK, "the k largest values in order, and their indices", topk_attrs, topk_cases);
