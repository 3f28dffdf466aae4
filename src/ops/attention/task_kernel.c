/* From a task's number to its sequences, and to the kernel for each. */
#include "ops/attention/plan.h"

#ifdef SB_IN_I64
const sb_attention_kernel sb_attention_kernels_scalar_i64 = {0};
#else
#include "base/parallel.h"
#include "ops/attention/tile.h"

typedef enum step { SCORES, VALUES, FINISH } step;

typedef struct job {
    const sb_attention_tiling *plan;
    const sb_launch *launch;
    real scale, softcap;
    step step;
} job;

static tile open_tile(const job *with, int64_t number, int worker) {
    const sb_attention_tiling *plan = with->plan;
    return (tile){plan, with->launch->workspace + worker * plan->scratch_bytes, with->scale,
                  with->softcap,
                  sb_open_tile(&plan->call, plan->shape, with->launch->data, number)};
}

static key_list keys_of(const tile *unit) {
    return SB_KERNEL(sb_visible_keys)(unit, 0, scratch_at(unit, unit->plan->scratch.positions));
}

static void attend_unit(const tile *unit) {
    const sb_attention_scratch *scratch = &unit->plan->scratch;
    const key_list keys = keys_of(unit);
    real largest[SB_UNIT_HEADS], *strip = scratch_at(unit, scratch->strip),
                                 *result = scratch_at(unit, scratch->result);
    if (keys.count) {
        SB_KERNEL(sb_unit_scores)(unit, &keys, 0, keys.count, strip, largest);
        SB_KERNEL(sb_unit_values)(unit, &keys, 0, keys.count, strip, largest, result);
    }
    SB_KERNEL(sb_unit_finish)(unit, result, keys.count > 0, largest);
}

static void attend(const tile *of) {
    const int64_t unit_heads = of->plan->unit_heads;
    if (of->plan->may_be_wide &&
        sb_worth_a_tile(of->rows.queries * sb_divide_up(of->rows.heads, unit_heads), TILE_ROWS) &&
        SB_KERNEL(sb_attend_wide)(of))
        return;
    tile unit = *of;
    unit.rows.queries = 1;
    for (; unit.rows.first_query < of->rows.first_query + of->rows.queries;
         unit.rows.first_query++) {
        for (int64_t head = 0; head < of->rows.heads; head += unit_heads) {
            unit.rows.first_head = of->rows.first_head + head;
            unit.rows.heads = sb_min(unit_heads, of->rows.heads - head);
            attend_unit(&unit);
        }
    }
}

static void run_tile(const void *context, int64_t task, int worker) {
    tile part = open_tile(context, task, worker);
    for (sb_query_tile rest = part.rows; rest.queries;) {
        part.rows = sb_take_sequence(&rest);
        attend(&part);
    }
}

static void run_piece(const void *context, int64_t task, int worker) {
    const job *with = context;
    const sb_attention_tiling *plan = with->plan;
    const int64_t number = with->step == FINISH ? task : task / plan->pieces,
                  piece = task % plan->pieces;
    tile unit = open_tile(with, number, worker);
    sb_query_tile whole = unit.rows;
    unit.rows = sb_take_sequence(&whole);
    const key_list keys = keys_of(&unit);
    const int64_t size = sb_subtree_size(keys.count, plan->pieces, SB_LEAF),
                  used = sb_divide_up(keys.count, size);
    const int64_t first = piece * size, end = sb_min(first + size, keys.count),
                  result_size = SB_UNIT_HEADS * plan->result_pitch;
    char *workspace = with->launch->workspace;
    real *strip = (real *)(workspace + plan->strips) + number * SB_UNIT_HEADS * plan->key_pitch;
    real *largest = (real *)(workspace + plan->largest) + number * plan->pieces * SB_UNIT_HEADS;
    real *results = (real *)(workspace + plan->results) + number * plan->pieces * result_size;
    real overall[SB_UNIT_HEADS];
    for (int head = 0; head < unit.rows.heads && with->step != SCORES; head++) {
        overall[head] = -INFINITY;
        for (int64_t i = 0; i < used; i++)
            if (largest[i * SB_UNIT_HEADS + head] > overall[head])
                overall[head] = largest[i * SB_UNIT_HEADS + head];
    }
    if (with->step == FINISH) {
        SB_KERNEL(sb_unit_finish)(&unit, results, used, overall);
    } else if (piece < used && with->step == SCORES) {
        SB_KERNEL(sb_unit_scores)(&unit, &keys, first, end, strip, largest + piece * SB_UNIT_HEADS);
    } else if (piece < used) {
        SB_KERNEL(sb_unit_values)
        (&unit, &keys, first, end, strip, overall, results + piece * result_size);
    }
}

static void run(const sb_attention_tiling *plan, const sb_launch *launch) {
    const int workers = (int)sb_min(plan->workers, launch->threads);
    job with = {plan, launch,
                (real)sb_attention_scale(&plan->call, launch->scalars[SB_SCALAR_SCALE]),
                (real)launch->scalars[SB_SCALAR_SOFTCAP], SCORES};
    if (plan->pieces == 1) {
        sb_parallel(workers, plan->tiles, run_tile, &with);
        return;
    }
    for (; with.step < FINISH; with.step++)
        sb_parallel(workers, plan->tiles * plan->pieces, run_piece, &with);
    sb_parallel(1, plan->tiles, run_piece, &with);
}

const sb_attention_kernel SB_KERNEL(sb_attention_kernels) = {TILE_ROWS, run};
#endif
