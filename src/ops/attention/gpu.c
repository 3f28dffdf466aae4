/* Plans the kernels that take any layout, and hands the others what they can take. */
#include "ops/attention/gpu.h"

#include "core/arithmetic.h"
#include "gpu/kernels/kernels.h"
#include "ops/attention/gpu_plan.h"
#include "ops/attention/gpu_tiles.h"

#include <math.h>

extern sb_gpu_program sb_program_attention, sb_program_attention_plain;

enum { MOST_KEYS_IN_RUN = (1 << 24) - 1 };

static attention_view view_of(const sb_attention *call, sb_role role) {
    const sb_tensor *view = &call->views[role];
    const int64_t *last = view->strides + view->rank - 3;
    return (attention_view){view->dtype, view->strides[0], last[0], last[1], last[2]};
}

/* Its strides after the batch axes. */
static attention_list list_of(const sb_attention *call, sb_role role) {
    const sb_tensor *view = &call->views[role];
    attention_list list = {.input = sb_has_role(call, role) ? sb_attention_buffer_of(role) - AT_MASK
                                                            : -1,
                           .dtype = view->dtype};
    for (int axis = call->batch_rank; axis < view->rank; axis++)
        list.strides[axis - call->batch_rank] = view->strides[axis];
    return list;
}

static void describe_batch(const sb_attention *call, attention_arguments *p) {
    sb_axes batch = {0}, of_lists = {0};
    for (int axis = call->batch_rank - 1; axis >= 0; axis--) {
        sb_axis tensors = {.length = call->views[SB_Q].shape[axis]}, lists = tensors;
        for (int role = SB_Q; role < SB_SINKS; role++) {
            if (role <= SB_ATTENDED)
                tensors.strides[role] = call->views[role].strides[axis];
            else if (sb_has_role(call, (sb_role)role))
                lists.strides[sb_attention_buffer_of((sb_role)role) - AT_MASK] =
                    call->views[role].strides[axis];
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

void sb_attention_bind(sb_gpu_step *step, const sb_attention *call,
                       const sb_attention_buffers *buffers) {
    for (int role = 0; role < SB_SINKS; role++)
        if (sb_has_role(call, (sb_role)role))
            step->buffers[sb_attention_buffer_of((sb_role)role)] = buffers->of[role];
    step->buffers[AT_WORKSPACE] = (sb_gpu_place){.kind = SB_GPU_WORKSPACE};
}

static sb_status add_ieee(sb_planner *planner, const sb_attention *call,
                          const sb_attention_buffers *buffers, sb_work work) {
    attention_arguments p = describe(call);
    const bool together = !sb_has_role(call, SB_MASK) && !call->window &&
                          p.queries * p.group > sb_max(call->sequences, 1);
    const int rows = together ? ATTENTION_ROWS : 1;
    p.tiles_of_head = p.is_dense ? sb_divide_up(p.queries * p.group, rows)
                                 : p.queries * p.group / rows + p.sequences + 1;
    p.tiles = call->batches * call->kv_heads * p.tiles_of_head;
    /* A row alone lists the keys that it sees. */
    p.block_bytes = p.strip * (rows * sb_work_bytes(work) + (together ? 0 : (int)sizeof(int64_t)));
    p.blocks = sb_gpu_looping_blocks(p.tiles, p.block_bytes);
    sb_gpu_step step = {&sb_program_attention, work, together ? "attend_together" : "attend_alone",
                        .blocks = p.blocks};
    sb_attention_bind(&step, call, buffers);
    p.strips_place = sb_gpu_scratch(planner, p.blocks * p.block_bytes).offset;
    p.sinks = buffers->sinks;
    return sb_gpu_add(planner, &step, &p, sizeof p);
}

sb_status sb_attention_gpu_sinks(sb_planner *planner, const sb_tensor *given, sb_gpu_place place,
                                 attention_sinks *sinks) {
    sb_tensor copied;
    SB_TRY(sb_tensor_init(&copied, NULL, given->dtype, 1, given->shape));
    const sb_gpu_place scratch =
        sb_gpu_scratch(planner, sb_tensor_count(&copied) * sb_element_bytes(copied.dtype));
    *sinks = (attention_sinks){true, scratch.offset, copied.dtype};
    sb_copy copy;
    sb_copy_init(&copy, &copied, given, NULL, 0);
    return sb_gpu_move(planner, &copy, (sb_gpu_step){.buffers = {scratch, place}});
}

sb_status sb_attention_gpu_runs(sb_planner *planner, const sb_attention *call, sb_gpu_place mask,
                                attention_runs *runs) {
    *runs = (attention_runs){.offset = -1};
    if (!sb_has_role(call, SB_MASK) || call->keys > MOST_KEYS_IN_RUN)
        return SB_OK;
    /* A row that the mask broadcasts is read once, unless only some of the batch axes repeat it. */
    const int64_t *strides = call->views[SB_MASK].strides, *shape = call->views[SB_Q].shape;
    const int head_axis = call->batch_rank, query_axis = head_axis + 1;
    sb_axes rows = {0};
    if (strides[query_axis]) {
        runs->query = 1;
        sb_axes_add(&rows, (sb_axis){call->queries, {strides[query_axis]}});
    }
    if (strides[head_axis]) {
        runs->head = sb_axes_count(&rows);
        sb_axes_add(&rows, (sb_axis){call->heads, {strides[head_axis]}});
    }
    for (int axis = 0; axis < head_axis; axis++)
        runs->batch = strides[axis] ? sb_axes_count(&rows) : runs->batch;
    for (int axis = head_axis - 1; axis >= 0 && runs->batch; axis--)
        sb_axes_add(&rows, (sb_axis){shape[axis], {strides[axis]}});

    const sb_dtype dtype = call->views[SB_MASK].dtype;
    const mask_arguments p = {.dtype = dtype,
                              .keys = call->keys,
                              .stride = strides[query_axis + 1],
                              .group = sb_gpu_group_for(call->keys),
                              .lowest_bias = sb_lowest_finite(dtype),
                              .rows = sb_gpu_axes_of(&rows)};
    const sb_gpu_place place = sb_gpu_scratch(planner, p.rows.count * (int)sizeof(attention_run));
    const sb_gpu_step step = {&sb_program_attention_plain, SB_WORK_F32, "find_runs",
                              sb_divide_up(p.rows.count * p.group, SB_GPU_THREADS),
                              .buffers = {mask, place}};
    runs->offset = place.offset;
    return sb_gpu_add(planner, &step, &p, sizeof p);
}

/* Reserves the plain kernel's strips, for at most `most_blocks`. A tile is one query of one head.
 */
static attention_arguments describe_plain(sb_planner *planner, const sb_attention *call,
                                          const sb_attention_buffers *buffers,
                                          int64_t most_blocks) {
    attention_arguments p = describe(call);
    p.arithmetic = planner->settings.arithmetic;
    p.tiles = sb_attention_row_count(call);
    p.strip = sb_round_up(call->keys, SB_KEY_BLOCK);
    const int64_t tops = p.strip / SB_KEY_BLOCK + 1, sums = call->value_depth + 1;
    const int64_t listed_keys = sb_has_role(call, SB_MASK) ? p.strip : 0;
    p.block_bytes = listed_keys * (int)sizeof(int64_t) +
                    sb_round_up(p.strip + tops + sums, 2) * (int)sizeof(float);
    p.blocks = sb_gpu_looping_blocks(sb_min(p.tiles, most_blocks), p.block_bytes);
    p.strips_place = sb_gpu_scratch(planner, p.blocks * p.block_bytes).offset;
    p.sinks = buffers->sinks;
    p.statistics_place = sb_attention_statistics_place(buffers);
    return p;
}

sb_status sb_attention_gpu_forward(sb_planner *planner, const sb_attention *call,
                                   const sb_attention_buffers *buffers) {
    if (!sb_attention_row_count(call))
        return SB_OK;
    const bool has_mask = sb_has_role(call, SB_MASK);
    sb_attention_tiles tiles;
    sb_gpu_step plain = {&sb_program_attention_plain, SB_WORK_F32, .kernel = "attend_plain"};
    sb_attention_bind(&plain, call, buffers);
    if (!sb_attention_choose_tiles(planner, call, &tiles) ||
        (has_mask && buffers->runs.offset < 0)) {
        const attention_arguments p = describe_plain(planner, call, buffers, INT64_MAX);
        plain.blocks = p.blocks;
        return sb_gpu_add(planner, &plain, &p, sizeof p);
    }

    /* The plain kernel follows for the rows that the others mark, and stands in for them if a run
     * has a soft cap, or operands that are not aligned. It gets few strips, since most runs need
     * none. */
    attention_arguments p = describe_plain(planner, call, buffers, tiles.multiprocessors);
    p.redo_place = tiles.prefill || has_mask ? sb_gpu_scratch(planner, p.tiles).offset : -1;
    SB_TRY(sb_attention_add_tiles(planner, call, buffers, &tiles, p.redo_place));
    plain.blocks = p.blocks;
    sb_gpu_step marked = plain;
    marked.kernel = "attend_marked";
    marked.when = plain.unless = sb_attention_launch_fits;
    if (p.redo_place >= 0)
        SB_TRY(sb_gpu_add(planner, &marked, &p, sizeof p));
    return sb_gpu_add(planner, &plain, &p, sizeof p);
}

sb_status sb_attention_gpu_plan(const sb_problem *problem, sb_planner *planner) {
    sb_attention call;
    SB_TRY(sb_read_attention(problem, true, &call));
    sb_attention_buffers buffers = sb_attention_operands(&call);
    if (sb_has_role(&call, SB_SINKS))
        SB_TRY(sb_attention_gpu_sinks(planner, &call.views[SB_SINKS], buffers.of[SB_SINKS],
                                      &buffers.sinks));
    if (sb_arithmetic_for_all(&planner->settings, problem->operands, 3) == SB_ARITHMETIC_IEEE)
        return add_ieee(planner, &call, &buffers,
                        sb_working_type(problem->operands, problem->input_count + 1));
    sb_attention_tiles tiles;
    if (sb_attention_choose_tiles(planner, &call, &tiles))
        SB_TRY(sb_attention_gpu_runs(planner, &call, buffers.of[SB_MASK], &buffers.runs));
    return sb_attention_gpu_forward(planner, &call, &buffers);
}
