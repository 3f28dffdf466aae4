#include "ops/attention/plan.h"

#include "base/parallel.h"
#include "core/kernel_table.h"
#include "kernels/tree.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_attention_kernel, sb_attention_kernels);

static int64_t count_tiles(const sb_attention_tiling *plan) {
    const sb_attention *call = &plan->call;
    return call->batches * call->kv_heads * sb_divide_up(plan->group, plan->tile_heads) *
           sb_divide_up(call->queries, plan->tile_queries);
}

static void choose_tiles(sb_attention_tiling *plan) {
    const sb_attention *call = &plan->call;
    const int rows = plan->kernel->tile_rows;
    const bool masks_heads =
        sb_has_role(call, SB_MASK) && call->views[SB_MASK].strides[call->batch_rank];
    const bool one_query_each = call->layout == SB_PAGED && !sb_has_role(call, SB_QUERY_STARTS);
    plan->unit_heads = masks_heads ? 1 : sb_even_block(plan->group, SB_UNIT_HEADS, 1);
    plan->tile_heads = sb_even_block(plan->group, rows, 1);
    plan->tile_queries = one_query_each ? 1 : sb_min(rows / plan->tile_heads, call->queries);
    while (plan->tile_queries > 1 && count_tiles(plan) < plan->workers)
        plan->tile_queries = sb_divide_up(plan->tile_queries, 2);
    plan->may_be_wide =
        count_tiles(plan) >= plan->workers &&
        sb_worth_a_tile(plan->tile_queries * sb_divide_up(plan->tile_heads, plan->unit_heads),
                        rows);
    if (!plan->may_be_wide)
        plan->tile_heads = plan->unit_heads, plan->tile_queries = 1;
    plan->tiles = count_tiles(plan);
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

/* The pairs of a query and a key that it sees, if nothing but the causal rule hides any. */
static double visible_pairs(const sb_attention *call) {
    const double queries = (double)call->queries;
    double keys =
        (double)call->keys / (double)(call->layout == SB_RAGGED ? sb_max(call->sequences, 1) : 1);
    if (call->causal && call->layout != SB_PAGED) {
        const double share = queries / (double)sb_max(sb_max(call->keys, call->queries), 1);
        keys *= 1 - share / 2;
    }
    if (call->window && keys > (double)call->window)
        keys = (double)call->window;
    return (double)(call->batches * call->heads) * queries * keys;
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

sb_status sb_attention_plan(const sb_problem *problem, sb_planner *planner) {
    sb_attention_tiling *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    const sb_attention *call = &plan->call;
    SB_TRY(sb_read_attention(problem, true, &plan->call));
    if (sb_tensor_count(sb_output(problem)) == 0)
        return SB_OK;
    const sb_work work = sb_working_type(problem->operands, problem->input_count + 1);
    plan->kernel = sb_attention_kernels[planner->settings.isa][work];
    plan->group = call->heads / call->kv_heads;
    planner->flops = 2 * visible_pairs(call) * (double)(call->depth + call->value_depth);
    plan->workers = sb_useful_workers(planner->settings.threads, planner->flops / 16);
    if (call->layout == SB_PAGED)
        count_blocks_read(problem, call, planner);
    choose_tiles(plan);
    planner->tasks = plan->tiles * plan->pieces;
    plan->workers = (int)sb_min(plan->workers, planner->tasks);
    reserve_workspace(plan, sb_work_bytes(work), planner);
    sb_plan_note(planner, "%s tiles of %" PRId64 " queries by %" PRId64 " heads, keys in %" PRId64,
                 plan->may_be_wide ? "wide" : "narrow", plan->tile_queries, plan->tile_heads,
                 plan->pieces);
    return SB_OK;
}

sb_status sb_attention_run(const void *state, const sb_launch *launch) {
    const sb_attention_tiling *plan = state;
    plan->kernel->run(plan, launch);
    return SB_OK;
}
