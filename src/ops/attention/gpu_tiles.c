#include "ops/attention/gpu_tiles.h"

#include "ops/attention/gpu_plan.h"

#include <math.h>

extern sb_gpu_program sb_program_attention_prefill, sb_program_attention_prefill_sm90,
    sb_program_attention_decode, sb_program_attention_split;

enum {
    PIECE = 8, /* the elements that one copy moves */
    MOST_COUNT = (1 << TILE_COUNT_BITS) - 1,
    MOST_TILES = 1 << 30,
    UNBOUNDED = 2 << TILE_COUNT_BITS, /* as a distance from a query to a key */
    /* Of keys and values that tiles read side by side. It is a third of an H100's L2. */
    SECTION_BYTES = 16 << 20,
    /* Below this, a second launch costs more than splitting saves. */
    LEAST_SPLIT_KEYS = 1024,
    MOST_SPLIT_BYTES = 256 << 20,
    SCORE_BLOCKS_AT_ONCE = 8 /* on a multiprocessor */
};

/* ---- Describing a call ---- */

/* The batch axes of a dense call, joined into an inner one and an outer one. */
typedef struct batch_axes {
    int64_t lengths[2], strides[2][SB_ROLE_COUNT];
} batch_axes;

static bool join_batch_axes(const sb_attention *call, batch_axes *batch) {
    *batch = (batch_axes){.lengths = {1, 1}};
    for (int axis = call->batch_rank - 1, last = -1; axis >= 0; axis--) {
        const int64_t length = call->views[SB_Q].shape[axis];
        if (length == 1)
            continue;
        /* The mask is read through its runs, which count the batches in order. */
        bool continues = last >= 0;
        for (int role = 0; role < SB_ROLE_COUNT && continues; role++)
            continues = role == SB_MASK || call->views[role].strides[axis] ==
                                               batch->strides[last][role] * batch->lengths[last];
        if (!continues && ++last == 2)
            return false;
        for (int role = 0; role < SB_ROLE_COUNT && !continues; role++)
            batch->strides[last][role] = call->views[role].strides[axis];
        batch->lengths[last] *= length;
    }
    return true;
}

static bool is_cache(const sb_attention *call, sb_role role) {
    return call->layout == SB_PAGED && (role == SB_K || role == SB_V);
}

/* False unless every row is adjacent elements, and starts and ends at a whole piece. */
static bool read_view(const sb_attention *call, const batch_axes *batch, sb_role role,
                      tile_view *view) {
    const sb_tensor *tensor = &call->views[role];
    const int64_t *strides = tensor->strides + tensor->rank - 3,
                  columns = tensor->shape[tensor->rank - 1];
    *view = (tile_view){batch->strides[1][role],
                        is_cache(call, role) ? tensor->strides[0] : batch->strides[0][role],
                        strides[0], strides[1]};
    return strides[2] == 1 && columns > 0 &&
           (columns | view->outer | view->inner | view->head | view->row) % PIECE == 0;
}

static tile_list list_of(const sb_attention *call, const batch_axes *batch, sb_role role) {
    const sb_tensor *list = &call->views[role];
    if (!sb_has_role(call, role))
        return (tile_list){0};
    const int64_t bytes = (int64_t)sb_element_bytes(list->dtype);
    if (call->layout == SB_DENSE)
        return (tile_list){bytes, batch->strides[1][role], batch->strides[0][role]};
    return (tile_list){bytes, list->rank == 2 ? list->strides[0] : 0,
                       list->strides[list->rank - 1]};
}

/* Rounding the reciprocal up, with as many more bits as the divisor has, makes it exact. */
static tile_divisor divisor_of(int64_t divisor) {
    uint32_t shift = TILE_COUNT_BITS;
    while ((int64_t)1 << (shift - TILE_COUNT_BITS) < divisor)
        shift++;
    return (tile_divisor){(uint32_t)(((int64_t)1 << shift) / divisor + 1), shift};
}

static int32_t bounded(int64_t distance) {
    return (int32_t)sb_max(sb_min(distance, UNBOUNDED), -UNBOUNDED);
}

static int64_t sequence_count(const sb_attention *call) {
    return call->layout == SB_DENSE ? call->batches : call->sequences;
}

/* The bounds on tiles hold for the smallest ones. */
static bool has_small_counts(const sb_attention *call) {
    const int64_t rows = sb_attention_row_count(call);
    return sb_max(call->keys, call->sequences) <= MOST_COUNT && rows < MOST_TILES &&
           call->queries * (call->heads / call->kv_heads) <= MOST_COUNT &&
           rows + (sequence_count(call) + 1) * call->heads < MOST_TILES &&
           call->views[SB_K].shape[0] <= INT32_MAX;
}

static bool describe(const sb_attention *call, const batch_axes *batch, tile_arguments *p) {
    const int64_t group = call->heads / call->kv_heads,
                  offset = call->has_offset ? call->offset : 0;
    const bool is_dense = call->layout == SB_DENSE;
    /* The heads of a decoding tile must see the same keys. */
    const bool masks_by_head =
        sb_has_role(call, SB_MASK) && call->views[SB_MASK].strides[call->batch_rank];
    const int64_t heads_of_tile = masks_by_head ? 1 : sb_min(group, DECODE_HEADS);
    *p = (tile_arguments){
        .key_list =
            list_of(call, batch, call->layout == SB_RAGGED ? SB_KEY_STARTS : SB_KEY_LENGTHS),
        .query_list = list_of(call, batch, is_dense ? SB_QUERY_LENGTHS : SB_QUERY_STARTS),
        .block_table = list_of(call, batch, SB_BLOCK_TABLE),
        .usual_scale = sb_attention_scale(call, NAN),
        .is_dense = is_dense,
        .out_is_f32 = call->views[SB_ATTENDED].dtype == SB_F32,
        .sequences = (int32_t)sequence_count(call),
        .inner_batches = (int32_t)batch->lengths[0],
        .queries = (int32_t)call->queries,
        .keys = (int32_t)call->keys,
        .kv_heads = (int32_t)call->kv_heads,
        .group = (int32_t)group,
        .depth = (int32_t)call->depth,
        .value_depth = (int32_t)call->value_depth,
        .page_keys = (int32_t)call->block_size,
        .by_group = divisor_of(group),
        .by_page = divisor_of(sb_max(call->block_size, 1)),
        .has_offset = call->has_offset,
        .lower = call->window ? bounded(offset + 1 - call->window) : -UNBOUNDED,
        .upper = call->causal ? bounded(offset + 1) : UNBOUNDED,
        .lines = (int32_t)(call->batches * call->kv_heads),
        /* The largest power of two that divides both a page and a block of keys. */
        .box_keys = 1 << __builtin_ctzll((uint64_t)call->block_size | SB_KEY_BLOCK),
        .heads_of_tile = (int32_t)heads_of_tile,
        .tiles_of_group = (int32_t)sb_divide_up(group, heads_of_tile)};
    return read_view(call, batch, SB_Q, &p->q) && read_view(call, batch, SB_K, &p->k) &&
           read_view(call, batch, SB_V, &p->v) && read_view(call, batch, SB_ATTENDED, &p->out);
}

/* Its axes are [column, row, head, inner, outer]. One that is broadcast gets a length of 1. */
static sb_gpu_map map_of(const sb_attention *call, const batch_axes *batch, sb_role role,
                         const tile_arguments *p) {
    const tile_view *view = role == SB_K ? &p->k : &p->v;
    const int64_t inner = p->page_keys ? call->views[role].shape[0] : batch->lengths[0];
    return (sb_gpu_map){.buffer = sb_attention_buffer_of(role),
                        .element_bytes = 2,
                        .rank = 5,
                        .shape = {role == SB_K ? p->depth : p->value_depth,
                                  p->page_keys ? p->page_keys : p->keys,
                                  view->head ? p->kv_heads : 1, view->inner ? inner : 1,
                                  view->outer ? batch->lengths[1] : 1},
                        .strides = {1, view->row, view->head, view->inner, view->outer},
                        .box = {64, p->box_keys, 1, 1, 1},
                        .swizzle = 128};
}

/* ---- Choosing the kernels ---- */

static int64_t decode_tile_count(const tile_arguments *p) {
    return (int64_t)p->sequences * p->kv_heads * p->tiles_of_group;
}

static int64_t split_bytes(const tile_arguments *p) {
    return decode_tile_count(p) * sb_round_up(p->keys, SB_KEY_BLOCK) * p->heads_of_tile *
           (int64_t)sizeof(float);
}

/* Splitting pays while most multiprocessors would otherwise have no tile. */
static sb_attention_method choose_decode(const tile_arguments *p, int multiprocessors) {
    return 4 * decode_tile_count(p) <= multiprocessors && p->keys >= LEAST_SPLIT_KEYS &&
                   split_bytes(p) <= MOST_SPLIT_BYTES
               ? SB_DECODE_SPLIT
               : SB_DECODE;
}

bool sb_attention_choose_tiles(const sb_planner *planner, const sb_attention *call,
                               sb_attention_tiles *tiles) {
    const sb_gpu_facts *facts = sb_gpu_facts_of(planner);
    const sb_dtype dtype = call->views[SB_Q].dtype, out_dtype = call->views[SB_ATTENDED].dtype;
    const int64_t width = sb_max(call->depth, call->value_depth);
    tile_arguments *p = &tiles->arguments;
    batch_axes batch;
    *tiles = (sb_attention_tiles){.multiprocessors =
                                      (int)sb_min(facts->multiprocessors, sb_gpu_blocks_wanted)};
    if ((int)facts->arithmetic != planner->settings.arithmetic || width > 256 || !call->keys ||
        sb_has_role(call, SB_SINKS) || !sb_attention_row_count(call) ||
        (out_dtype != dtype && out_dtype != SB_F32) || !has_small_counts(call) ||
        !join_batch_axes(call, &batch) || !describe(call, &batch, p))
        return false;
    tiles->instance = (dtype == SB_F16 ? SB_TILE_WIDTHS : 0) + (width > 64) + (width > 128);
    tiles->maps[0] = map_of(call, &batch, SB_K, p);
    tiles->maps[1] = map_of(call, &batch, SB_V, p);

    /* The host cannot see the starts, so each kernel picks its own sequences from a mixed batch. */
    const bool has_starts = sb_has_role(call, SB_QUERY_STARTS);
    const bool only_decodes = p->is_dense ? p->queries == 1 : !has_starts;
    /* A box holds whole groups of the eight rows that the swizzle repeats over. */
    const bool has_tma = facts->has_wgmma && p->box_keys >= 8 && sb_gpu_map_fits(&tiles->maps[0]) &&
                         sb_gpu_map_fits(&tiles->maps[1]);
    p->leaves_single_queries = has_starts && (p->sequences > 1 || p->queries == 1);
    if (only_decodes || p->leaves_single_queries)
        tiles->decode = choose_decode(p, tiles->multiprocessors);
    if (!only_decodes)
        tiles->prefill = has_tma ? SB_PREFILL_WGMMA : SB_PREFILL_MMA;
    return true;
}

/* ---- Adding the steps ---- */

bool sb_attention_launch_fits(const sb_gpu_launch *launch) {
    uintptr_t bits = 0;
    for (int buffer = AT_Q; buffer <= AT_OUT; buffer++)
        bits |= sb_gpu_address(launch, buffer);
    return bits % 16 == 0 && !sb_launch_has_softcap(launch);
}

#define KERNEL_NAME(name, dtype, suffix, width) #name "_" #suffix "_" #width,
static const char *const kernel_names[SB_METHOD_COUNT][SB_TILE_INSTANCES] = {
    [SB_PREFILL_MMA] = {EACH_TILE_KERNEL(KERNEL_NAME, prefill_mma)},
    [SB_PREFILL_WGMMA] = {EACH_TILE_KERNEL(KERNEL_NAME, prefill_wgmma)},
    [SB_DECODE] = {EACH_TILE_KERNEL(KERNEL_NAME, decode)},
    [SB_DECODE_SPLIT] = {EACH_TILE_KERNEL(KERNEL_NAME, split_scores)}};

static sb_gpu_step step_for(sb_attention_method method, int instance, const sb_attention *call,
                            const sb_attention_buffers *buffers) {
    sb_gpu_step step = {.work = SB_WORK_F32,
                        .kernel = kernel_names[method][instance],
                        .when = sb_attention_launch_fits,
                        .threads = TILE_THREADS,
                        .self_test = sb_attention_self_test,
                        .variant = (int)method * SB_TILE_INSTANCES + instance};
    sb_attention_bind(&step, call, buffers);
    return step;
}

static void cut_into_tiles(tile_arguments *p, int rows) {
    const int64_t line_bytes = 2 * (int64_t)p->keys * (p->depth + p->value_depth),
                  sections = sb_divide_up(p->lines, sb_max(SECTION_BYTES / line_bytes, 1));
    p->lines_of_section = (int32_t)sb_divide_up(p->lines, sections);
    p->tiles_of_line = p->is_dense ? (p->queries * p->group + rows - 1) / rows
                                   : p->queries * p->group / rows + p->sequences + 1;
}

static sb_status add_prefill(sb_planner *planner, const sb_attention_tiles *tiles, sb_gpu_step step,
                             tile_arguments p) {
    const int width = sb_width_of_instance(tiles->instance);
    cut_into_tiles(&p, tiles->prefill == SB_PREFILL_MMA ? PREFILL_ROWS : WGMMA_ROWS);
    step.blocks = (int64_t)p.lines * p.tiles_of_line;
    if (tiles->prefill == SB_PREFILL_MMA) {
        step.program = &sb_program_attention_prefill;
        step.shared_bytes = PREFILL_SHARED_BYTES(width);
    } else {
        step.program = &sb_program_attention_prefill_sm90;
        step.blocks = sb_min(step.blocks, tiles->multiprocessors);
        step.threads = WGMMA_THREADS;
        step.shared_bytes = WGMMA_SHARED_BYTES(width);
        step.maps = tiles->maps;
        step.map_count = 2;
    }
    return sb_gpu_add(planner, &step, &p, sizeof p);
}

static sb_status add_decode(sb_planner *planner, const sb_attention_tiles *tiles, sb_gpu_step step,
                            tile_arguments p) {
    const int width = sb_width_of_instance(tiles->instance);
    step.blocks = decode_tile_count(&p);
    if (tiles->decode == SB_DECODE) {
        step.program = &sb_program_attention_decode;
        step.threads = DECODE_THREADS;
        step.shared_bytes = DECODE_SHARED_BYTES(width);
        return sb_gpu_add(planner, &step, &p, sizeof p);
    }
    p.scores_place = sb_gpu_scratch(planner, split_bytes(&p)).offset;
    step.program = &sb_program_attention_split;
    step.shared_bytes = BLOCK_BYTES(width);
    step.grid_y = sb_min(sb_divide_up(p.keys, SB_KEY_BLOCK),
                         sb_divide_up((int64_t)SCORE_BLOCKS_AT_ONCE * tiles->multiprocessors,
                                      sb_max(step.blocks, 1)));
    SB_TRY(sb_gpu_add(planner, &step, &p, sizeof p));

    step.kernel =
        sb_dtype_of_instance(tiles->instance) == SB_F16 ? "split_values_f16" : "split_values_bf16";
    step.threads = SPLIT_THREADS;
    step.shared_bytes = SPLIT_SHARED_BYTES;
    step.grid_y = sb_divide_up(p.value_depth, SPLIT_COLUMNS);
    return sb_gpu_add(planner, &step, &p, sizeof p);
}

sb_status sb_attention_add_tiles(sb_planner *planner, const sb_attention *call,
                                 const sb_attention_buffers *buffers,
                                 const sb_attention_tiles *tiles, int64_t redo_place) {
    tile_arguments p = tiles->arguments;
    p.runs = sb_has_role(call, SB_MASK) ? buffers->runs : (attention_runs){.offset = -1};
    p.statistics_place = sb_attention_statistics_place(buffers);
    p.redo_place = redo_place;
    if (tiles->prefill)
        SB_TRY(add_prefill(planner, tiles, step_for(tiles->prefill, tiles->instance, call, buffers),
                           p));
    if (tiles->decode)
        SB_TRY(
            add_decode(planner, tiles, step_for(tiles->decode, tiles->instance, call, buffers), p));
    return SB_OK;
}
