/* Under `ieee`: five products and a pass over the scores, for as many heads at a time as stay in
 * the cache. */
#include "core/kernel_table.h"
#include "kernels/gemm/gemm.h"
#include "ops/attention_backward/attention_backward.h"
#include "ops/attention_backward/chain_plan.h"

#include <inttypes.h>
#include <math.h>

SB_KERNEL_TABLE(sb_scores_kernel, sb_scores_kernels);

enum { SCORES_BYTES_A_THREAD = 1 << 20 };

/* The tensors: the inputs, the mask whether or not there is one, the outputs, and the scores. */
enum { OF_QUERIES = SB_BIAS + 1, OF_KEYS, OF_VALUES, DOTS, GRADIENTS, TENSORS };

/* Their indices. A head of k and v serves a group of q's. */
enum { HEAD, MEMBER, QUERY, KEY, COLUMN, INDICES };

typedef struct indexed {
    sb_dtype dtype;
    int64_t batch_stride, lengths[INDICES], strides[INDICES];
} indexed;

/* Rows and depths are one index, or MEMBER for that with QUERY. */
static const struct product {
    int a, b, out, rows, columns, depth;
} products[] = {{SB_QUERIES, SB_KEYS, DOTS, MEMBER, KEY, COLUMN},
                {SB_OF_RESULT, SB_KEYS_VALUES, GRADIENTS, MEMBER, KEY, COLUMN},
                {GRADIENTS, SB_KEYS, OF_QUERIES, MEMBER, COLUMN, KEY},
                {GRADIENTS, SB_QUERIES, OF_KEYS, KEY, COLUMN, MEMBER},
                {DOTS, SB_OF_RESULT, OF_VALUES, KEY, COLUMN, MEMBER}};

enum { PRODUCTS = SB_COUNT(products), BEFORE_THE_PASS = 2 };

typedef struct backward_plan {
    sb_scores scores;
    int input_count;
    int64_t batches, kv_heads, heads_at_once, width, pitch, offsets[2];
    indexed tensors[TENSORS];
    sb_lines mask_lines;
    sb_shares shares;
    const sb_scores_kernel *kernel;
    sb_gemm gemms[PRODUCTS];
} backward_plan;

static indexed index_operand(const backward_plan *plan, const sb_tensor *tensor, bool is_of_keys) {
    const int64_t *strides = tensor->strides, group = plan->scores.group;
    indexed made = {
        tensor->dtype, strides[0],
        .lengths = {[HEAD] = plan->heads_at_once, [COLUMN] = tensor->shape[3]},
        .strides = {[HEAD] = strides[1] * (is_of_keys ? 1 : group), [COLUMN] = strides[3]}};
    if (!is_of_keys) {
        made.lengths[MEMBER] = group;
        made.strides[MEMBER] = strides[1];
    }
    made.lengths[is_of_keys ? KEY : QUERY] = tensor->shape[2];
    made.strides[is_of_keys ? KEY : QUERY] = strides[2];
    return made;
}

static sb_axes axes_along(const indexed *tensors, const struct product *of, int index) {
    const indexed *a = &tensors[of->a], *b = &tensors[of->b], *out = &tensors[of->out];
    sb_axes axes = {0};
    for (int each = index == MEMBER ? QUERY : index; each >= index; each--)
        sb_axes_add(&axes, (sb_axis){sb_max(a->lengths[each], b->lengths[each]),
                                     {a->strides[each], b->strides[each], out->strides[each]}});
    return axes;
}

static sb_status plan_products(backward_plan *plan, sb_work work, sb_planner *planner) {
    for (int i = 0; i < PRODUCTS; i++) {
        const struct product *of = &products[i];
        const indexed *tensors = plan->tensors;
        const sb_gemm_problem problem = {work,
                                         {tensors[of->a].dtype, tensors[of->b].dtype,
                                          tensors[of->out].dtype, tensors[of->out].dtype},
                                         .batch = axes_along(tensors, of, HEAD),
                                         axes_along(tensors, of, of->rows),
                                         axes_along(tensors, of, of->columns),
                                         .depth = axes_along(tensors, of, of->depth)};
        SB_TRY(sb_gemm_plan(&plan->gemms[i], &problem, planner));
        *planner->kernel = '\0';
    }
    return SB_OK;
}

static void index_all(backward_plan *plan, const sb_problem *problem, sb_work work) {
    const sb_scores *scores = &plan->scores;
    const int64_t member = scores->queries * plan->pitch;
    for (int i = 0; i < SB_BIAS; i++)
        plan->tensors[i] = index_operand(plan, problem->operands[i], i >= SB_KEYS);
    for (int i = 0; i < 3; i++)
        plan->tensors[OF_QUERIES + i] =
            index_operand(plan, problem->operands[plan->input_count + i], i > 0);
    plan->tensors[DOTS] = plan->tensors[GRADIENTS] =
        (indexed){sb_work_dtype(work),
                  0,
                  {plan->heads_at_once, scores->group, scores->queries, scores->keys},
                  {scores->group * member, member, plan->pitch, 1}};
    sb_tensor mask = {
        .rank = 3, .shape = {plan->heads_at_once * scores->group, scores->queries, scores->keys}};
    if (plan->input_count > SB_BIAS) {
        const sb_tensor *given = problem->operands[SB_BIAS];
        for (int axis = 0; axis < 3; axis++)
            mask.strides[axis] = sb_broadcast_stride(given, 4, axis + 1);
        plan->tensors[SB_BIAS] =
            (indexed){mask.dtype = given->dtype, sb_broadcast_stride(given, 4, 0),
                      .strides = {[HEAD] = mask.strides[0] * scores->group}};
    }
    sb_lines_init(&plan->mask_lines, &mask, 1U << 2, (const sb_tensor *[SB_AXIS_OPERANDS]){&mask});
}

sb_status sb_attention_backward_plan(const sb_problem *problem, sb_planner *planner) {
    const sb_arithmetic arithmetic =
        sb_arithmetic_for_all(&planner->settings, problem->operands, SB_BIAS);
    if (arithmetic != SB_ARITHMETIC_IEEE)
        return sb_plan_chain_backward(problem, arithmetic, planner);
    backward_plan *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    const sb_tensor *k = problem->operands[SB_KEYS];
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 3);
    const sb_scores scores = plan->scores = sb_read_scores(problem);
    plan->input_count = problem->input_count;
    plan->batches = k->shape[0], plan->kv_heads = k->shape[1], plan->width = k->shape[3];
    plan->pitch = sb_round_up(scores.keys, 32) + 16;
    const int64_t row_bytes = plan->pitch * sb_work_bytes(work),
                  rows = scores.group * scores.queries;
    if ((double)rows * (double)row_bytes > (double)SB_MAX_ELEMENTS)
        return SB_INVALID("the scores of one head are too many");
    plan->heads_at_once = sb_max(sb_min(planner->settings.threads * (int64_t)SCORES_BYTES_A_THREAD /
                                            sb_max(2 * rows * row_bytes, 1),
                                        plan->kv_heads),
                                 1);
    while (plan->kv_heads % plan->heads_at_once)
        plan->heads_at_once--;
    index_all(plan, problem, work);
    plan->kernel = sb_scores_kernels[planner->settings.isa][work];
    plan->shares = sb_share_out(plan->heads_at_once * rows, 100 + 0.4 * (double)row_bytes,
                                3 * row_bytes + 4 * SB_CACHE_LINE, planner);
    SB_TRY(plan_products(plan, work, planner));
    planner->workspace = sb_round_up(planner->workspace, SB_CACHE_LINE);
    for (int i = 0; i < 2; i++)
        plan->offsets[i] = sb_reserve(&planner->workspace, plan->heads_at_once * rows * row_bytes);
    planner->flops *= (double)(plan->batches * plan->kv_heads) / (double)plan->heads_at_once;
    sb_plan_note(planner, "five gemms, for %" PRId64 " heads of k at a time", plan->heads_at_once);
    return SB_OK;
}

static void run_heads(const backward_plan *plan, const sb_launch *launch, void *const *data) {
    const double scale =
        isnan(launch->scalars[0]) ? 1 / sqrt((double)plan->width) : launch->scalars[0];
    const sb_scores_job job = {&plan->scores, &plan->mask_lines, {data[SB_BIAS]},
                               data[DOTS],    data[GRADIENTS],   plan->pitch,
                               scale};
    for (int i = 0; i < PRODUCTS; i++) {
        const struct product *of = &products[i];
        if (i == BEFORE_THE_PASS)
            sb_run_shares(&plan->shares, launch, plan->kernel->run_rows, &job);
        if (plan->gemms[i].tasks)
            sb_gemm_run(&plan->gemms[i], (void *[]){data[of->a], data[of->b], data[of->out], NULL},
                        1, 0, launch->workspace, launch->threads);
    }
}

sb_status sb_attention_backward_run(const void *state, const sb_launch *launch) {
    const backward_plan *plan = state;
    void *data[TENSORS] = {[DOTS] = launch->workspace + plan->offsets[0],
                           launch->workspace + plan->offsets[1]};
    for (int64_t at = 0; at < plan->batches * plan->kv_heads; at += plan->heads_at_once) {
        for (int operand = 0; operand < plan->input_count + 3; operand++) {
            const int i =
                operand < plan->input_count ? operand : OF_QUERIES + operand - plan->input_count;
            const indexed *tensor = &plan->tensors[i];
            const int64_t offset = at / plan->kv_heads * tensor->batch_stride +
                                   at % plan->kv_heads * tensor->strides[HEAD];
            data[i] = launch->data[operand]
                          ? (char *)launch->data[operand] + offset * sb_element_bytes(tensor->dtype)
                          : NULL;
        }
        run_heads(plan, launch, data);
    }
    return SB_OK;
}
