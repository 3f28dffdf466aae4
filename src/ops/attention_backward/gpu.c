/* Describes a call for the GPU kernels, and plans it under `ieee`. */
#include "ops/attention_backward/gpu.h"

#include "core/arithmetic.h"
#include "ops/attention/gpu.h"

#include <math.h>

extern sb_gpu_program sb_program_attention_gradients;

_Static_assert((int)IN_GRAD == SB_OF_RESULT && (int)IN_Q == SB_QUERIES && (int)IN_K == SB_KEYS &&
                   (int)IN_V == SB_KEYS_VALUES && (int)IN_MASK == SB_BIAS,
               "the inputs are the first buffers");

static sb_backward_call read_call(const sb_problem *problem) {
    sb_backward_call call = {.scores = sb_read_scores(problem)};
    for (int at = 0; at < SB_SINK_SCORES; at++) {
        const int operand = sb_backward_position(problem, at);
        if (operand < 0)
            continue;
        call.tensors[at] = sb_with_rank(problem->operands[operand], 4);
        call.places[at] = sb_gpu_operand(operand);
        for (int axis = 0; axis < 4; axis++)
            call.tensors[at].strides[axis] *= call.tensors[at].shape[axis] != 1;
    }
    const sb_scores *scores = &call.scores;
    const int64_t *q = call.tensors[SB_QUERIES].shape, *v = call.tensors[SB_KEYS_VALUES].shape;
    const bool has_mask = sb_backward_position(problem, SB_BIAS) >= 0;
    call.arguments = (gradient_arguments){
        .batches = q[0],
        .heads = q[1],
        .kv_heads = v[1],
        .group = scores->group,
        .queries = q[2],
        .keys = v[2],
        .width = q[3],
        .value_width = v[3],
        .first_offset = scores->window ? scores->offset - scores->window + 1 : -q[2],
        .end_offset = scores->causal ? scores->offset + 1 : v[2],
        .has_mask = has_mask,
        .arithmetic = sb_arithmetic_for_all(problem->settings, problem->operands, SB_BIAS),
        .usual_scale = 1 / sqrt((double)q[3]),
        .lowest_bias = has_mask ? sb_lowest_finite(call.tensors[SB_BIAS].dtype) : 0};
    return call;
}

sb_status sb_start_backward_call(const sb_problem *problem, sb_planner *planner,
                                 sb_backward_call *call) {
    *call = read_call(problem);
    const int sinks = sb_backward_position(problem, SB_SINK_SCORES);
    return sinks < 0 ? SB_OK
                     : sb_attention_gpu_sinks(planner, problem->operands[sinks],
                                              sb_gpu_operand(sinks), &call->arguments.sinks);
}

sb_backward_step sb_backward_step_of(const sb_backward_call *call, bool of_keys) {
    sb_backward_step made = {{.work = SB_WORK_F32}, call->arguments};
    static const int outputs[2][2] = {{SB_GRADIENT_OF_Q, SB_SINK_TERMS},
                                      {SB_GRADIENT_OF_K, SB_GRADIENT_OF_V}};
    for (int buffer = 0; buffer <= SECOND_OUTPUT; buffer++) {
        const int at = buffer < FIRST_OUTPUT ? buffer : outputs[of_keys][buffer - FIRST_OUTPUT];
        const int64_t *strides = call->tensors[at].strides;
        made.step.buffers[buffer] = call->places[at];
        made.arguments.views[buffer] = (gradient_view){call->tensors[at].dtype, strides[0],
                                                       strides[1], strides[2], strides[3]};
    }
    made.step.buffers[IN_WORKSPACE] = (sb_gpu_place){.kind = SB_GPU_WORKSPACE};
    return made;
}

sb_backward_step sb_backward_terms_step_of(const sb_backward_call *call) {
    sb_backward_step made = sb_backward_step_of(call, false);
    for (int buffer = IN_GRAD + 1; buffer < IN_WORKSPACE; buffer++)
        made.step.buffers[buffer] = (sb_gpu_place){.kind = SB_GPU_NOWHERE};
    return made;
}

void sb_give_backward_strips(sb_planner *planner, sb_backward_step *made, int64_t rows,
                             int64_t strip_bytes, int64_t most_blocks) {
    gradient_arguments *p = &made->arguments;
    p->rows = rows;
    p->strip_bytes = strip_bytes;
    p->blocks = made->step.blocks = sb_min(sb_gpu_looping_blocks(rows, strip_bytes), most_blocks);

    /* No strip outlives its step, so all steps have theirs at the end of the other scratch. */
    const int64_t end = p->strips_at + sb_round_up(p->blocks * strip_bytes, SB_CACHE_LINE);
    planner->workspace = sb_max(planner->workspace, end);
}

/* Both a query's sums and a pair are four numbers. */
static sb_status plan_ieee(const sb_problem *problem, sb_planner *planner) {
    sb_backward_call call;
    SB_TRY(sb_start_backward_call(problem, planner, &call));
    gradient_arguments *p = &call.arguments;
    const sb_work work = sb_backward_work(problem);
    const int64_t record_bytes = 4 * (int64_t)sb_work_bytes(work);
    const int64_t rows[] = {p->batches * p->heads * p->queries, p->batches * p->kv_heads * p->keys},
                  pairs[] = {p->keys, p->group * p->queries};
    p->terms_at = sb_gpu_scratch(planner, rows[0] * record_bytes).offset;
    p->strips_at = sb_gpu_scratch(planner, 0).offset;
    for (int of_keys = 0; of_keys < 2; of_keys++) {
        sb_backward_step made = sb_backward_step_of(&call, of_keys);
        made.step.program = &sb_program_attention_gradients;
        made.step.work = work;
        made.step.kernel = of_keys ? "gradients_of_keys" : "gradient_of_queries";
        sb_give_backward_strips(planner, &made, rows[of_keys], pairs[of_keys] * record_bytes,
                                INT64_MAX);
        SB_TRY(sb_add_backward_step(planner, &made));
    }
    return SB_OK;
}

sb_status sb_attention_backward_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    if (sb_arithmetic_for_all(problem->settings, problem->operands, SB_BIAS) == SB_ARITHMETIC_IEEE)
        return plan_ieee(problem, planner);
    return sb_plan_backward_chains(problem, planner, true);
}
