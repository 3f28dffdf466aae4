/* The plan under a tensor-core arithmetic: the forward pass again, each query's terms, q's
 * gradient, each head's share of k's and v's, and the sum of those shares. */
#include "gpu/kernels/kernels.h"
#include "ops/attention/gpu.h"
#include "ops/attention_backward/chain_plan.h"
#include "ops/attention_backward/gpu.h"

extern sb_gpu_program sb_program_attention_gradient_chains;

/* Gives a tensor of this shape a row-major layout in the workspace. */
static sb_status reserve_tensor(sb_planner *planner, sb_dtype dtype, const int64_t *shape,
                                sb_tensor *tensor, sb_gpu_place *place) {
    sb_tensor made;
    SB_TRY(sb_tensor_init(&made, NULL, dtype, 4, shape));
    *place = sb_gpu_scratch(planner, sb_tensor_count(&made) * sb_element_bytes(dtype));
    for (int axis = 0; axis < 4; axis++)
        made.strides[axis] *= made.shape[axis] != 1;
    *tensor = made;
    return SB_OK;
}

static sb_status add_copy(sb_planner *planner, const sb_backward_call *to,
                          const sb_backward_call *from, int at) {
    sb_copy copy;
    sb_copy_init(&copy, &to->tensors[at], &from->tensors[at], NULL, 0);
    return sb_gpu_move(planner, &copy,
                       (sb_gpu_step){.buffers = {to->places[at], from->places[at]}});
}

/* A copy costs little beside the products, so a layout is no reason to leave the tensor cores. The
 * gradient of a plain sum, whose strides are all 0, is a common case. */
static sb_status copy_unfit_operands(sb_planner *planner, const sb_backward_call *given,
                                     sb_backward_call *call) {
    for (int at = 0; at <= SB_GRADIENT_OF_Q; at++) {
        const sb_tensor *tensor = &given->tensors[at];
        if (at == SB_BIAS || sb_backward_layout_fits(tensor))
            continue;
        SB_TRY(reserve_tensor(planner, tensor->dtype, tensor->shape, &call->tensors[at],
                              &call->places[at]));
        if (at < SB_BIAS)
            SB_TRY(add_copy(planner, call, given, at));
    }
    return SB_OK;
}

/* Sends the gradients of k and v to the workspace, for each head of q. They are summed in f32, so
 * f64 would add nothing. */
static sb_status reserve_shares(sb_planner *planner, sb_backward_call *call) {
    for (int at = SB_GRADIENT_OF_K; at <= SB_GRADIENT_OF_V; at++) {
        sb_tensor *tensor = &call->tensors[at];
        tensor->shape[1] = call->arguments.heads;
        SB_TRY(reserve_tensor(planner, tensor->dtype == SB_F64 ? SB_F32 : tensor->dtype,
                              tensor->shape, tensor, &call->places[at]));
    }
    return SB_OK;
}

/* Leaves each query's result and statistics in the workspace, and the runs of any mask. */
static sb_status add_forward(const sb_problem *problem, sb_planner *planner,
                             sb_backward_call *call) {
    static const sb_role roles[] = {
        [SB_QUERIES] = SB_Q, [SB_KEYS] = SB_K, [SB_KEYS_VALUES] = SB_V, [SB_BIAS] = SB_MASK};
    gradient_arguments *p = &call->arguments;
    sb_attention forward = sb_forward_call(problem);
    sb_attention_buffers buffers = {.sinks = p->sinks};
    for (int at = SB_QUERIES; at < SB_BIAS + p->has_mask; at++) {
        forward.views[roles[at]] = call->tensors[at];
        buffers.of[roles[at]] = call->places[at];
    }
    const sb_tensor *grad = &call->tensors[SB_OF_RESULT];
    SB_TRY(reserve_tensor(planner, grad->dtype, grad->shape, &forward.views[SB_ATTENDED],
                          &buffers.of[SB_ATTENDED]));
    buffers.statistics = sb_gpu_scratch(planner, p->batches * p->heads * p->queries *
                                                     (int64_t)sizeof(attention_statistics));
    p->result_at = buffers.of[SB_ATTENDED].offset;
    p->statistics_at = buffers.statistics.offset;
    if (!sb_tensor_count(grad)) /* then every query is idle */
        return SB_OK;
    SB_TRY(sb_attention_gpu_runs(planner, &forward, buffers.of[SB_MASK], &buffers.runs));
    p->runs = buffers.runs;
    return sb_attention_gpu_forward(planner, &forward, &buffers);
}

/* A head's records are padded with idle queries, as far as any tile can reach. */
static void reserve_records(sb_planner *planner, gradient_arguments *p, bool on_tensor_cores) {
    p->query_pitch = on_tensor_cores
                         ? sb_round_up(p->queries + SUMMARY_QUERIES, 2 * (int64_t)SUMMARY_QUERIES)
                         : p->queries;
    const int64_t count = p->batches * p->heads * p->query_pitch;
    p->terms_at = sb_gpu_scratch(planner, count * (int64_t)sizeof(query_terms)).offset;
    if (on_tensor_cores) {
        p->reaches_at = sb_gpu_scratch(planner, count * (int64_t)sizeof(query_reach)).offset;
        p->summaries_at =
            sb_gpu_scratch(planner, count / SUMMARY_QUERIES * (int64_t)sizeof(query_summary))
                .offset;
        p->nan_flag_at = sb_gpu_scratch(planner, sizeof(int32_t)).offset;
    }
    p->strips_at = sb_gpu_scratch(planner, 0).offset;
}

/* What the plain kernels are for. */
typedef enum plain_duty { ALL_ROWS, ALL_ROWS_UNLESS_IT_FITS, NAN_ROWS_IF_IT_FITS } plain_duty;

static sb_status add_plain_step(sb_planner *planner, sb_backward_step *made, const char *kernel,
                                plain_duty duty) {
    made->step.program = &sb_program_attention_gradient_chains;
    made->step.kernel = kernel;
    made->step.unless = duty == ALL_ROWS_UNLESS_IT_FITS ? sb_backward_launch_fits : NULL;
    made->step.when = duty == NAN_ROWS_IF_IT_FITS ? sb_backward_launch_fits : NULL;
    made->arguments.only_nan_rows = duty == NAN_ROWS_IF_IT_FITS;
    return sb_add_backward_step(planner, made);
}

static sb_status add_plain_terms(sb_planner *planner, const sb_backward_call *call,
                                 plain_duty duty) {
    sb_backward_step made = sb_backward_terms_step_of(call);
    made.arguments.rows = made.arguments.batches * made.arguments.heads * made.arguments.queries;
    made.step.blocks = sb_divide_up(made.arguments.rows, SB_GPU_THREADS);
    return add_plain_step(planner, &made, "find_query_terms", duty);
}

/* Behind the tensor cores they seldom have work, and few blocks keep their strips small. */
static sb_status add_plain_gradients(sb_planner *planner, const sb_backward_call *call,
                                     plain_duty duty) {
    const gradient_arguments *p = &call->arguments;
    const int64_t tokens[] = {p->queries, p->keys},
                  most_blocks = duty == ALL_ROWS
                                    ? INT64_MAX
                                    : 2 * (int64_t)sb_gpu_facts_of(planner)->multiprocessors;
    for (int of_keys = 0; of_keys < 2; of_keys++) {
        sb_backward_step made = sb_backward_step_of(call, of_keys);
        sb_give_backward_strips(planner, &made, p->batches * p->heads * tokens[of_keys],
                                tokens[!of_keys] * (int64_t)sizeof(chained_pair), most_blocks);
        SB_TRY(
            add_plain_step(planner, &made, of_keys ? "chains_of_keys" : "chains_of_queries", duty));
    }
    return SB_OK;
}

/* The kernel reads the shares in the places of k and v. */
static sb_status add_sum_over_group(sb_planner *planner, sb_backward_call given,
                                    const sb_backward_call *call) {
    const gradient_arguments *p = &call->arguments;
    for (int i = 0; i < 2; i++) {
        given.tensors[SB_KEYS + i] = call->tensors[SB_GRADIENT_OF_K + i];
        given.places[SB_KEYS + i] = call->places[SB_GRADIENT_OF_K + i];
    }
    sb_backward_step made = sb_backward_step_of(&given, true);
    made.arguments.rows = p->batches * p->kv_heads * p->keys;
    made.step.blocks = sb_divide_up(
        made.arguments.rows * sb_divide_up(sb_max(p->width, p->value_width), 4), SB_GPU_THREADS);
    return add_plain_step(planner, &made, "sum_over_group", ALL_ROWS);
}

sb_status sb_plan_backward_chains(const sb_problem *problem, sb_planner *planner,
                                  bool redoes_nan_rows) {
    sb_backward_call given;
    SB_TRY(sb_start_backward_call(problem, planner, &given));
    sb_backward_call call = given;
    const bool on_tensor_cores = sb_backward_suits_tensor_cores(&call, planner);
    const bool has_shares =
        call.arguments.group != 1 ||
        (on_tensor_cores && !(sb_backward_layout_fits(&call.tensors[SB_GRADIENT_OF_K]) &&
                              sb_backward_layout_fits(&call.tensors[SB_GRADIENT_OF_V])));
    if (on_tensor_cores)
        SB_TRY(copy_unfit_operands(planner, &given, &call));
    if (has_shares)
        SB_TRY(reserve_shares(planner, &call));
    SB_TRY(add_forward(problem, planner, &call));
    reserve_records(planner, &call.arguments, on_tensor_cores);

    const plain_duty duty = on_tensor_cores ? ALL_ROWS_UNLESS_IT_FITS : ALL_ROWS;
    if (on_tensor_cores)
        SB_TRY(sb_add_backward_tensor_cores(planner, &call));
    SB_TRY(add_plain_terms(planner, &call, duty));
    SB_TRY(add_plain_gradients(planner, &call, duty));
    if (on_tensor_cores && redoes_nan_rows)
        SB_TRY(add_plain_gradients(planner, &call, NAN_ROWS_IF_IT_FITS));

    if (call.places[SB_GRADIENT_OF_Q].kind == SB_GPU_WORKSPACE)
        SB_TRY(add_copy(planner, &given, &call, SB_GRADIENT_OF_Q));
    return has_shares ? add_sum_over_group(planner, given, &call) : SB_OK;
}
