#include "ops/attention/chain_plan.h"

#include "base/parallel.h"
#include "core/kernel_table.h"
#include "kernels/strided/axes.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_chain_attention_kernel, sb_chain_attention_kernels);

enum { FLOPS_A_CYCLE = 3, PITCH_UNIT = 32 };

/* The more rows a tile has, the more often it uses each key that it has widened. */
static sb_tile_shape choose_shape(const sb_attention *call, int workers) {
    const bool one_query_each = call->layout == SB_PAGED && !sb_has_role(call, SB_QUERY_STARTS);
    sb_tile_shape shape = {sb_even_block(sb_max(sb_head_group(call), 1), SB_ROW_BLOCK, 1), 1};
    if (!one_query_each)
        shape.queries = sb_min(SB_ROW_BLOCK / shape.heads, sb_max(call->queries, 1));
    while (shape.queries > 1 && sb_count_tiles(call, shape) < workers)
        shape.queries = sb_divide_up(shape.queries, 2);
    while (shape.heads > 1 && sb_count_tiles(call, shape) < workers)
        shape.heads = sb_divide_up(shape.heads, 2);
    return shape;
}

void sb_divide_chain_attention(sb_chain_attention *plan, const sb_attention *call,
                               sb_arithmetic arithmetic, const sb_planner *planner) {
    plan->call = *call;
    plan->arithmetic = arithmetic;
    plan->workers = sb_useful_workers(planner->settings.threads, planner->flops / FLOPS_A_CYCLE);
    plan->shape = choose_shape(call, plan->workers);
    plan->tiles = sb_count_tiles(call, plan->shape);
    plan->pitch = sb_round_up(sb_max(call->depth, call->value_depth + 1), PITCH_UNIT);
    int64_t *used = &plan->scratch_bytes;
    plan->scratch.queries = sb_reserve(used, sb_factor_bytes(plan->pitch));
    plan->scratch.weights = sb_reserve(used, sb_factor_bytes(SB_KEY_BLOCK));
    plan->scratch.columns = sb_reserve(used, sb_factor_bytes(plan->pitch));
    plan->scratch.sums = sb_reserve(used, sb_sums_bytes(plan->pitch));
    plan->scratch.places = sb_reserve(used, plan->pitch * (int64_t)sizeof(sb_place));
}

static sb_status run(const void *state, const sb_launch *launch) {
    const sb_chain_attention *plan = state;
    plan->kernel->run(plan, launch);
    return SB_OK;
}

sb_status sb_plan_chain_attention(const sb_attention *call, sb_arithmetic arithmetic,
                                  sb_planner *planner) {
    sb_chain_attention *plan = sb_plan_state(planner, sizeof *plan);
    if (!plan)
        return SB_ERROR_MEMORY;
    sb_divide_chain_attention(plan, call, arithmetic, planner);
    plan->kernel = sb_chain_attention_kernels[planner->settings.isa][SB_WORK_F32];
    plan->workers = (int)sb_min(plan->workers, plan->tiles);
    planner->run = run;
    planner->tasks = plan->tiles;
    planner->workspace = plan->workers * plan->scratch_bytes;
    sb_plan_note(planner, "%s chains, in tiles of %" PRId64 " queries by %" PRId64 " heads",
                 sb_arithmetic_name(arithmetic), plan->shape.queries, plan->shape.heads);
    return SB_OK;
}
