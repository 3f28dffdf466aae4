#include "ops/attention/plan.h"

#include "base/parallel.h"
#include "core/kernel_table.h"
#include "kernels/tree.h"
#include "ops/attention/chain_plan.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_attention_kernel, sb_attention_kernels);

static void choose_tiles(sb_attention_tiling *plan) {
    const sb_attention *call = &plan->call;
    const int rows = plan->kernel->tile_rows;
    const bool masks_heads =
        sb_has_role(call, SB_MASK) && call->views[SB_MASK].strides[call->batch_rank];
    const bool one_query_each = call->layout == SB_PAGED && !sb_has_role(call, SB_QUERY_STARTS);
    plan->unit_heads = masks_heads ? 1 : sb_even_block(sb_head_group(call), SB_UNIT_HEADS, 1);
    plan->shape.heads = sb_even_block(sb_head_group(call), rows, 1);
    plan->shape.queries = one_query_each ? 1 : sb_min(rows / plan->shape.heads, call->queries);
    while (plan->shape.queries > 1 && sb_count_tiles(call, plan->shape) < plan->workers)
        plan->shape.queries = sb_divide_up(plan->shape.queries, 2);
    plan->may_be_wide =
        sb_count_tiles(call, plan->shape) >= plan->workers &&
        sb_worth_a_tile(plan->shape.queries * sb_divide_up(plan->shape.heads, plan->unit_heads),
                        rows);
    if (!plan->may_be_wide)
        plan->shape.heads = plan->unit_heads, plan->shape.queries = 1;
    plan->tiles = sb_count_tiles(call, plan->shape);
    const bool uneven = plan->tiles % plan->workers && plan->tiles < 4 * plan->workers;
    plan->pieces = !plan->may_be_wide && uneven
                       ? sb_min(sb_divide_up(4 * plan->workers, plan->tiles),
                                sb_divide_up(sb_max(call->keys, 1), SB_LEAF))
                       : 1;
}

static void reserve_workspace(sb_attention_tiling *plan, int64_t bytes, sb_planner *planner) {
    const sb_attention *call = &plan->call;
    const int64_t line = SB_CACHE_LINE / bytes;
    const int64_t rows = sb_max(plan->may_be_wide ? plan->kernel->tile_rows : 0, SB_UNIT_HEADS);
    plan->key_pitch = sb_round_up(call->keys, SB_LEAF) + line;
    plan->row_pitch = sb_round_up(sb_max(call->depth, call->value_depth), line);
    plan->result_pitch = sb_round_up(call->value_depth, line) + line; /* the total comes last */
    const int64_t listed = sb_has_role(call, SB_MASK) ? plan->key_pitch : 0;
    const int64_t result = rows * plan->result_pitch * bytes;

    sb_attention_scratch *scratch = &plan->scratch;
    int64_t *used = &plan->scratch_bytes;
    scratch->queries = sb_reserve(used, rows * plan->row_pitch * bytes);
    scratch->rows = sb_reserve(used, SB_LEAF * plan->row_pitch * bytes);
    scratch->result = sb_reserve(used, result);
    scratch->stack = sb_reserve(used, sb_tree_levels(plan->key_pitch / SB_LEAF) * result);
    scratch->strip = sb_reserve(used, plan->pieces > 1 ? 0 : rows * plan->key_pitch * bytes);
    scratch->levels = sb_reserve(used, (plan->key_pitch / 2 + line) * bytes);
    scratch->positions = sb_reserve(used, listed * (int64_t)sizeof(int64_t));
    scratch->spare_positions = sb_reserve(used, listed * (int64_t)sizeof(int64_t));
    scratch->biases = sb_reserve(used, listed * bytes);
    planner->workspace = plan->workers * plan->scratch_bytes;
    if (plan->pieces > 1) {
        plan->strips =
            sb_reserve(&planner->workspace, plan->tiles * SB_UNIT_HEADS * plan->key_pitch * bytes);
        plan->largest = sb_reserve(&planner->workspace, planner->tasks * SB_UNIT_HEADS * bytes);
        plan->results = sb_reserve(&planner->workspace, planner->tasks * result);
    }
}

/* Of each cache, only the blocks in the table are read. */
static void count_blocks_read(const sb_problem *problem, const sb_attention *call,
                              sb_planner *planner) {
    const int64_t entries = sb_tensor_count(problem->operands[call->operands[SB_BLOCK_TABLE]]);
    for (int operand = 1; operand <= 2; operand++) {
        const sb_tensor *cache = problem->operands[operand];
        if (entries < cache->shape[0])
            sb_plan_touches(planner, operand, sb_tensor_count(cache) / cache->shape[0] * entries);
    }
}

static sb_status plan_ieee(const sb_attention *call, sb_work work, sb_planner *planner) {
    sb_attention_tiling *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    plan->call = *call;
    plan->kernel = sb_attention_kernels[planner->settings.isa][work];
    plan->workers = sb_useful_workers(planner->settings.threads, planner->flops / 16);
    choose_tiles(plan);
    planner->tasks = plan->tiles * plan->pieces;
    plan->workers = (int)sb_min(plan->workers, planner->tasks);
    reserve_workspace(plan, sb_work_bytes(work), planner);
    sb_plan_note(planner, "%s tiles of %" PRId64 " queries by %" PRId64 " heads, keys in %" PRId64,
                 plan->may_be_wide ? "wide" : "narrow", plan->shape.queries, plan->shape.heads,
                 plan->pieces);
    return SB_OK;
}

sb_status sb_attention_plan(const sb_problem *problem, sb_planner *planner) {
    sb_attention call;
    SB_TRY(sb_read_attention(problem, true, &call));
    planner->check_scalars = sb_check_softcap;
    if (sb_tensor_count(sb_output(problem)) == 0)
        return SB_OK;
    planner->flops = 2 * sb_visible_pairs(&call) * (double)(call.depth + call.value_depth);
    if (call.layout == SB_PAGED)
        count_blocks_read(problem, &call, planner);
    const sb_arithmetic arithmetic =
        sb_arithmetic_for_all(&planner->settings, problem->operands, SB_V + 1);
    if (arithmetic != SB_ARITHMETIC_IEEE)
        return sb_plan_chain_attention(&call, arithmetic, planner);
    return plan_ieee(&call, sb_working_type(problem->operands, problem->input_count + 1), planner);
}

sb_status sb_attention_run(const void *state, const sb_launch *launch) {
    const sb_attention_tiling *plan = state;
    plan->kernel->run(plan, launch);
    return SB_OK;
}
