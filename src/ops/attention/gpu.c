#include "gpu/steps.h"
#include "ops/attention/attention.h"
#include "ops/attention/gpu_arguments.h"

#include <math.h>

extern sb_gpu_program sb_program_attention;

enum { FIRST_LIST = 3, WORKSPACE_BUFFER = 7 };

static attention_view view_of(const sb_attention *call, sb_role role) {
    const sb_tensor *view = &call->views[role];
    const int64_t *last = view->strides + view->rank - 3;
    return (attention_view){view->dtype, view->strides[0], last[0], last[1], last[2]};
}

/* Its strides after the batch axes. */
static attention_list list_of(const sb_attention *call, sb_role role) {
    const sb_tensor *view = &call->views[role];
    attention_list list = {.input =
                               sb_has_role(call, role) ? call->operands[role] - FIRST_LIST : -1,
                           .dtype = view->dtype};
    for (int axis = call->batch_rank; axis < view->rank; axis++)
        list.strides[axis - call->batch_rank] = view->strides[axis];
    return list;
}

static void describe_batch(const sb_attention *call, attention_arguments *p) {
    sb_axes batch = {0}, of_lists = {0};
    for (int axis = call->batch_rank - 1; axis >= 0; axis--) {
        sb_axis tensors = {.length = call->views[SB_Q].shape[axis]}, lists = tensors;
        for (int role = SB_Q; role < SB_ROLE_COUNT; role++) {
            if (role <= SB_ATTENDED)
                tensors.strides[role] = call->views[role].strides[axis];
            else if (sb_has_role(call, (sb_role)role))
                lists.strides[call->operands[role] - FIRST_LIST] = call->views[role].strides[axis];
        }
        sb_axes_add(&batch, tensors);
        sb_axes_add(&of_lists, lists);
    }
    p->batch = sb_gpu_axes_of(&batch);
    p->batch_of_lists = sb_gpu_axes_of(&of_lists);
}

static attention_arguments describe(const sb_attention *call) {
    attention_arguments p = {
        .views = {view_of(call, SB_Q), view_of(call, SB_K), view_of(call, SB_V),
                  view_of(call, SB_ATTENDED)},
        .mask = list_of(call, SB_MASK),
        .key_lengths = list_of(call, SB_KEY_LENGTHS),
        .query_lengths = list_of(call, SB_QUERY_LENGTHS),
        .query_starts = list_of(call, SB_QUERY_STARTS),
        .key_starts = list_of(call, SB_KEY_STARTS),
        .block_table = list_of(call, SB_BLOCK_TABLE),
        .is_dense = call->layout == SB_DENSE,
        .sequences = call->sequences,
        .queries = call->queries,
        .keys = call->keys,
        .block_size = call->block_size,
        .kv_heads = call->kv_heads,
        .group = call->heads / call->kv_heads,
        .depth = call->depth,
        .value_depth = call->value_depth,
        .causal = call->causal,
        .has_offset = call->has_offset,
        .offset = call->offset,
        .window = call->window,
        .usual_scale = sb_attention_scale(call, NAN),
        .lowest_bias = sb_lowest_finite(call->views[SB_MASK].dtype),
        .strip = sb_round_up(call->keys + 1, SB_GPU_HELD),
        .columns = sb_min(sb_power_of_two_at_least(call->value_depth), SB_GPU_THREADS)};
    describe_batch(call, &p);
    return p;
}

sb_status sb_attention_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    sb_attention call;
    SB_TRY(sb_read_attention(problem, true, &call));
    attention_arguments p = describe(&call);
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 1);
    const bool together = !sb_has_role(&call, SB_MASK) && !call.window &&
                          p.queries * p.group > sb_max(call.sequences, 1);
    const int rows = together ? ATTENTION_ROWS : 1;
    p.tiles_of_head = p.is_dense ? sb_divide_up(p.queries * p.group, rows)
                                 : p.queries * p.group / rows + p.sequences + 1;
    p.tiles = call.batches * call.kv_heads * p.tiles_of_head;
    /* A row alone lists the keys that it sees. */
    p.block_bytes = p.strip * (rows * sb_work_bytes(work) + (together ? 0 : (int)sizeof(int64_t)));
    p.blocks = sb_gpu_looping_blocks(p.tiles, p.block_bytes);
    sb_gpu_step step = {
        &sb_program_attention, work, together ? "attend_together" : "attend_alone", p.blocks,
        .buffers = {[AT_OUT] = sb_gpu_operand(problem->input_count),
                    [WORKSPACE_BUFFER] = sb_gpu_scratch(planner, p.blocks * p.block_bytes)}};
    for (int i = 0; i < problem->input_count; i++)
        step.buffers[i + (i >= FIRST_LIST)] = sb_gpu_operand(i);
    return sb_gpu_add(planner, &step, &p, sizeof p);
}
