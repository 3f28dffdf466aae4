#include "ops/attention_backward/chain_plan.h"

#include "core/kernel_table.h"
#include "kernels/tree.h"
#include "ops/attention_backward/attention_backward.h"

SB_KERNEL_TABLE(sb_chain_backward_kernel, sb_chain_backward_kernels);

sb_attention sb_forward_call(const sb_problem *problem) {
    const sb_scores scores = sb_read_scores(problem);
    const int64_t *q = problem->operands[SB_QUERIES]->shape,
                  *v = problem->operands[SB_KEYS_VALUES]->shape;
    sb_attention call = {.layout = SB_DENSE,
                         .batch_rank = 1,
                         .batches = q[0],
                         .heads = q[1],
                         .kv_heads = v[1],
                         .queries = scores.queries,
                         .depth = q[3],
                         .value_depth = v[3],
                         .keys = scores.keys,
                         .causal = scores.causal,
                         .has_offset = true,
                         .offset = scores.offset,
                         .window = scores.window};
    static const sb_role roles[] = {[SB_OF_RESULT] = SB_ATTENDED,
                                    [SB_QUERIES] = SB_Q,
                                    [SB_KEYS] = SB_K,
                                    [SB_KEYS_VALUES] = SB_V,
                                    [SB_BIAS] = SB_MASK};
    for (int role = 0; role < SB_ROLE_COUNT; role++)
        call.operands[role] = -1;
    for (int input = 0; input <= SB_BIAS && sb_backward_tensor(problem, input); input++) {
        sb_tensor *view = &call.views[roles[input]];
        call.operands[roles[input]] = sb_backward_position(problem, input);
        *view = sb_with_rank(sb_backward_tensor(problem, input), 4);
        for (int axis = 0; axis < view->rank; axis++)
            view->strides[axis] *= view->shape[axis] != 1;
    }
    call.operands[SB_SINKS] = sb_backward_position(problem, SB_SINK_SCORES);
    if (sb_has_role(&call, SB_SINKS))
        call.views[SB_SINKS] = *problem->operands[call.operands[SB_SINKS]];
    return call;
}

static void reserve_workspace(sb_chain_backward *plan, sb_planner *planner) {
    const sb_attention *call = &plan->forward.call;
    const int64_t pitch = plan->forward.pitch,
                  stack_bytes = sb_tree_levels(sb_head_group(call)) * sb_sums_bytes(pitch);
    int64_t *used = &plan->forward.scratch_bytes;
    plan->scratch.grad = sb_reserve(used, sb_factor_bytes(pitch));
    plan->scratch.score_gradients = sb_reserve(used, sb_factor_bytes(SB_KEY_BLOCK));
    plan->scratch.slopes = sb_reserve(used, sb_sums_bytes(SB_KEY_BLOCK));
    plan->scratch.transposed = sb_reserve(used, sb_factor_bytes(SB_ROW_BLOCK));
    plan->scratch.value_sums = sb_reserve(used, sb_sums_bytes(pitch));
    plan->scratch.key_stack = sb_reserve(used, stack_bytes);
    plan->scratch.value_stack = sb_reserve(used, stack_bytes);
    planner->workspace = plan->forward.workers * *used;
    plan->statistics = sb_reserve(&planner->workspace, call->batches * call->heads * call->queries *
                                                           (int64_t)sizeof(sb_query_statistics));
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_chain_backward *plan = state;
    plan->kernel->run(plan, launch);
    return SB_OK;
}

sb_status sb_plan_chain_backward(const sb_problem *problem, sb_arithmetic arithmetic,
                                 sb_planner *planner) {
    const sb_attention call = sb_forward_call(problem);
    /* Past this, the size of the workers' scratch could overflow. */
    if (sb_max(call.depth, call.value_depth) > INT32_MAX)
        return SB_INVALID("on tensor cores, a head's width must be below 2^31");
    sb_chain_backward *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    /* As is usual, this counts five products, and not those that are computed again. */
    planner->flops = 2 * sb_visible_pairs(&call) * (double)(3 * call.depth + 2 * call.value_depth);
    sb_divide_chain_attention(&plan->forward, &call, arithmetic, planner);
    plan->first_output = problem->input_count;
    for (int i = 0; i < problem->op->info.output_count; i++)
        plan->outputs[i] = *problem->operands[plan->first_output + i];
    plan->key_blocks = call.batches * call.kv_heads * sb_divide_up(call.keys, SB_KEY_BLOCK);
    plan->kernel = sb_chain_backward_kernels[planner->settings.isa][SB_WORK_F32];
    planner->run = run;
    planner->tasks = sb_max(plan->forward.tiles, plan->key_blocks);
    plan->forward.workers = (int)sb_min(plan->forward.workers, sb_max(planner->tasks, 1));
    reserve_workspace(plan, planner);
    sb_plan_note(planner, "%s chains, by tiles of queries and then by blocks of keys",
                 sb_arithmetic_name(arithmetic));
    return SB_OK;
}
