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
    real scale;
    step step;
} job;

static void shift_data(tile *of, sb_role role, int axis, int64_t steps) {
    const sb_tensor *view = &of->plan->call.views[role];
    if (of->data[role] && view->strides[axis])
        of->data[role] += steps * view->strides[axis] * sb_element_bytes(view->dtype);
}

/* Whatever sequences its queries belong to. */
static tile open_tile(const job *with, int64_t number, int worker) {
    const sb_attention_tiling *plan = with->plan;
    const sb_attention *call = &plan->call;
    const int64_t blocks = sb_divide_up(call->queries, plan->tile_queries),
                  parts = sb_divide_up(plan->group, plan->tile_heads);
    const int64_t within = number / blocks % parts * plan->tile_heads,
                  kv_head = number / blocks / parts % call->kv_heads;
    tile of = {.plan = plan,
               .scratch = with->launch->workspace + worker * plan->scratch_bytes,
               .scale = with->scale,
               .first_query = number % blocks * plan->tile_queries,
               .first_head = kv_head * plan->group + within,
               .heads = sb_min(plan->tile_heads, plan->group - within)};
    of.queries = sb_min(plan->tile_queries, call->queries - of.first_query);
    for (int role = 0; role < SB_ROLE_COUNT; role++)
        of.data[role] =
            sb_has_role(call, (sb_role)role) ? with->launch->data[call->operands[role]] : NULL;
    int64_t batch = number / blocks / parts / call->kv_heads;
    for (int axis = call->batch_rank - 1; axis >= 0; batch /= call->views[SB_Q].shape[axis--])
        for (int role = 0; role <= SB_QUERY_LENGTHS; role++)
            shift_data(&of, (sb_role)role, axis, batch % call->views[SB_Q].shape[axis]);
    for (int role = SB_K; role <= SB_V; role++)
        shift_data(&of, (sb_role)role, call->views[role].rank - 3, kv_head);
    return of;
}

static int64_t listed(const tile *of, sb_role role, int64_t i, int64_t otherwise) {
    const sb_tensor *view = &of->plan->call.views[role];
    return of->data[role] ? sb_read_integer(of->data[role], view->dtype, i * view->strides[0])
                          : otherwise;
}

/* The last sequence that starts at or before the first query; `sequences` if it is in none. */
static int64_t find_sequence(const tile *of) {
    int64_t low = 0;
    for (int64_t high = of->plan->call.sequences; low < high;) {
        const int64_t middle = (low + high + 1) / 2;
        if (listed(of, SB_QUERY_STARTS, middle, middle) <= of->first_query)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Narrows a tile to the sequence of its first query. Queries in no sequence see no keys. */
static tile first_sequence(tile of) {
    const sb_attention *call = &of.plan->call;
    int64_t start = 0, end = 0;
    if (call->layout == SB_DENSE) {
        end = listed(&of, SB_QUERY_LENGTHS, 0, call->queries);
        of.key_count = listed(&of, SB_KEY_LENGTHS, 0, call->keys);
    } else {
        const int64_t i = find_sequence(&of);
        if (i == call->sequences)
            return of;
        start = listed(&of, SB_QUERY_STARTS, i, i);
        end = listed(&of, SB_QUERY_STARTS, i + 1, i + 1);
        const int64_t first_key = listed(&of, SB_KEY_STARTS, i, start);
        of.key_count =
            listed(&of, SB_KEY_LENGTHS, i, listed(&of, SB_KEY_STARTS, i + 1, end) - first_key);
        shift_data(&of, SB_BLOCK_TABLE, 0, i);
        for (int role = SB_K; role <= SB_V && call->layout == SB_RAGGED; role++)
            shift_data(&of, (sb_role)role, 1, first_key);
    }
    of.shift = call->has_offset ? call->offset - start : of.key_count - end;
    if (of.first_query < end)
        of.queries = sb_min(of.queries, end - of.first_query);
    else
        of.key_count = 0;
    return of;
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
    SB_KERNEL(sb_unit_finish)(unit, result, keys.count > 0);
}

static void attend(const tile *of) {
    const int64_t unit_heads = of->plan->unit_heads;
    if (of->plan->may_be_wide &&
        sb_worth_a_tile(of->queries * sb_divide_up(of->heads, unit_heads), TILE_ROWS) &&
        SB_KERNEL(sb_attend_wide)(of))
        return;
    tile unit = *of;
    unit.queries = 1;
    for (; unit.first_query < of->first_query + of->queries; unit.first_query++) {
        for (int64_t head = 0; head < of->heads; head += unit_heads) {
            unit.first_head = of->first_head + head;
            unit.heads = sb_min(unit_heads, of->heads - head);
            attend_unit(&unit);
        }
    }
}

static void run_tile(const void *context, int64_t task, int worker) {
    for (tile rest = open_tile(context, task, worker); rest.queries;) {
        const tile part = first_sequence(rest);
        attend(&part);
        rest.first_query += part.queries;
        rest.queries -= part.queries;
    }
}

static void run_piece(const void *context, int64_t task, int worker) {
    const job *with = context;
    const sb_attention_tiling *plan = with->plan;
    const int64_t number = with->step == FINISH ? task : task / plan->pieces,
                  piece = task % plan->pieces;
    const tile unit = first_sequence(open_tile(with, number, worker));
    const key_list keys = keys_of(&unit);
    const int64_t size = sb_subtree_size(keys.count, plan->pieces, SB_LEAF),
                  used = sb_divide_up(keys.count, size);
    const int64_t first = piece * size, end = sb_min(first + size, keys.count),
                  result_size = SB_UNIT_HEADS * plan->result_pitch;
    char *workspace = with->launch->workspace;
    real *strip = (real *)(workspace + plan->strips) + number * SB_UNIT_HEADS * plan->key_pitch;
    real *largest = (real *)(workspace + plan->largest) + number * plan->pieces * SB_UNIT_HEADS;
    real *results = (real *)(workspace + plan->results) + number * plan->pieces * result_size;
    if (with->step == FINISH) {
        SB_KERNEL(sb_unit_finish)(&unit, results, used);
    } else if (piece < used && with->step == SCORES) {
        SB_KERNEL(sb_unit_scores)(&unit, &keys, first, end, strip, largest + piece * SB_UNIT_HEADS);
    } else if (piece < used) {
        real overall[SB_UNIT_HEADS];
        for (int head = 0; head < unit.heads; head++) {
            overall[head] = -INFINITY;
            for (int64_t i = 0; i < used; i++)
                if (largest[i * SB_UNIT_HEADS + head] > overall[head])
                    overall[head] = largest[i * SB_UNIT_HEADS + head];
        }
        SB_KERNEL(sb_unit_values)
        (&unit, &keys, first, end, strip, overall, results + piece * result_size);
    }
}

static void run(const sb_attention_tiling *plan, const sb_launch *launch) {
    const int workers = (int)sb_min(plan->workers, launch->threads);
    job with = {plan, launch, (real)sb_attention_scale(&plan->call, launch->scalars[0]), SCORES};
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
