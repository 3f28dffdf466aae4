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

/* The tensors: those of a call, whether or not it has them, and the scores. */
enum { DOTS = SB_BACKWARD_TENSORS, GRADIENTS, TENSORS };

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
                {GRADIENTS, SB_KEYS, SB_GRADIENT_OF_Q, MEMBER, COLUMN, KEY},
                {GRADIENTS, SB_QUERIES, SB_GRADIENT_OF_K, KEY, COLUMN, MEMBER},
                {DOTS, SB_OF_RESULT, SB_GRADIENT_OF_V, KEY, COLUMN, MEMBER}};

enum { PRODUCTS = SB_COUNT(products), BEFORE_THE_PASS = 2 };

typedef struct backward_plan {
    sb_scores scores;
    int positions[SB_BACKWARD_TENSORS];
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
    for (int i = SB_GRADIENT_OF_Q; i <= SB_GRADIENT_OF_V; i++)
        plan->tensors[i] =
            index_operand(plan, sb_backward_tensor(problem, i), i > SB_GRADIENT_OF_Q);
    const sb_tensor *sinks = sb_backward_tensor(problem, SB_SINK_SCORES);
    if (sinks) {
        const sb_tensor of_queries = {.dtype = sinks->dtype, .strides = {0, sinks->strides[0]}};
        plan->tensors[SB_SINK_SCORES] = index_operand(plan, &of_queries, false);
        plan->tensors[SB_SINK_TERMS] =
            index_operand(plan, sb_backward_tensor(problem, SB_SINK_TERMS), false);
    }
    plan->tensors[DOTS] = plan->tensors[GRADIENTS] =
        (indexed){sb_work_dtype(work),
                  0,
                  {plan->heads_at_once, scores->group, scores->queries, scores->keys},
                  {scores->group * member, member, plan->pitch, 1}};
    sb_tensor mask = {
        .rank = 3, .shape = {plan->heads_at_once * scores->group, scores->queries, scores->keys}};
    const sb_tensor *given = sb_backward_tensor(problem, SB_BIAS);
    if (given) {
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
    planner->check_scalars = sb_check_softcap;
    if (arithmetic != SB_ARITHMETIC_IEEE)
        return sb_plan_chain_backward(problem, arithmetic, planner);
    backward_plan *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    const sb_tensor *k = problem->operands[SB_KEYS];
    const sb_work work = sb_backward_work(problem);
    const sb_scores scores = plan->scores = sb_read_scores(problem);
    for (int i = 0; i < SB_BACKWARD_TENSORS; i++)
        plan->positions[i] = sb_backward_position(problem, i);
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
                                SB_SCORES_ARRAYS * row_bytes + 4 * SB_CACHE_LINE, planner);
    SB_TRY(plan_products(plan, work, planner));
    planner->workspace = sb_round_up(planner->workspace, SB_CACHE_LINE);
    for (int i = 0; i < 2; i++)
        plan->offsets[i] = sb_reserve(&planner->workspace, plan->heads_at_once * rows * row_bytes);
    planner->flops *= (double)(plan->batches * plan->kv_heads) / (double)plan->heads_at_once;
    sb_plan_note(planner, "five gemms, for %" PRId64 " heads of k at a time", plan->heads_at_once);
    return SB_OK;
}

static sb_query_values values_of(const backward_plan *plan, void *const *data, int tensor) {
    const indexed *of = &plan->tensors[tensor];
    return (sb_query_values){data[tensor], of->dtype, of->strides[MEMBER], of->strides[QUERY]};
}

static void run_heads(const backward_plan *plan, const sb_launch *launch, void *const *data) {
    const double given = launch->scalars[SB_SCALAR_SCALE],
                 scale = isnan(given) ? 1 / sqrt((double)plan->width) : given;
    const sb_scores_job job = {&plan->scores,
                               &plan->mask_lines,
                               {data[SB_BIAS]},
                               data[DOTS],
                               data[GRADIENTS],
                               plan->pitch,
                               scale,
                               launch->scalars[SB_SCALAR_SOFTCAP],
                               values_of(plan, data, SB_SINK_SCORES),
                               values_of(plan, data, SB_SINK_TERMS)};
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
        for (int i = 0; i < SB_BACKWARD_TENSORS; i++) {
            char *start = plan->positions[i] < 0 ? NULL : launch->data[plan->positions[i]];
            const indexed *tensor = &plan->tensors[i];
            const int64_t offset = at / plan->kv_heads * tensor->batch_stride +
                                   at % plan->kv_heads * tensor->strides[HEAD];
            data[i] = start ? start + offset * sb_element_bytes(tensor->dtype) : NULL;
        }
        run_heads(plan, launch, data);
    }
    return SB_OK;
}
