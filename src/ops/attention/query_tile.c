#include "ops/attention/query_tile.h"

#include "core/indices.h"

int64_t sb_count_tiles(const sb_attention *call, sb_tile_shape shape) {
    return call->batches * call->kv_heads * sb_divide_up(sb_head_group(call), shape.heads) *
           sb_divide_up(call->queries, shape.queries);
}

double sb_visible_pairs(const sb_attention *call) {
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

static void shift_data(sb_query_tile *tile, sb_role role, int axis, int64_t steps) {
    const sb_tensor *view = &tile->call->views[role];
    if (tile->data[role] && view->strides[axis])
        tile->data[role] += steps * view->strides[axis] * sb_element_bytes(view->dtype);
}

sb_query_tile sb_open_tile(const sb_attention *call, sb_tile_shape shape, void *const *operands,
                           int64_t number) {
    const int64_t group = sb_head_group(call), blocks = sb_divide_up(call->queries, shape.queries),
                  parts = sb_divide_up(group, shape.heads);
    const int64_t within = number / blocks % parts * shape.heads,
                  kv_head = number / blocks / parts % call->kv_heads;
    sb_query_tile tile = {.call = call,
                          .first_query = number % blocks * shape.queries,
                          .first_head = kv_head * group + within,
                          .heads = sb_min(shape.heads, group - within)};
    tile.queries = sb_min(shape.queries, call->queries - tile.first_query);
    for (int role = 0; role < SB_ROLE_COUNT; role++)
        tile.data[role] = sb_has_role(call, (sb_role)role) ? operands[call->operands[role]] : NULL;
    int64_t batch = number / blocks / parts / call->kv_heads;
    for (int axis = call->batch_rank - 1; axis >= 0; batch /= call->views[SB_Q].shape[axis--])
        for (int role = 0; role <= SB_QUERY_LENGTHS; role++)
            shift_data(&tile, (sb_role)role, axis, batch % call->views[SB_Q].shape[axis]);
    for (int role = SB_K; role <= SB_V; role++)
        shift_data(&tile, (sb_role)role, call->views[role].rank - 3, kv_head);
    return tile;
}

static int64_t listed(const sb_query_tile *tile, sb_role role, int64_t i, int64_t otherwise) {
    const sb_tensor *view = &tile->call->views[role];
    return tile->data[role] ? sb_read_integer(tile->data[role], view->dtype, i * view->strides[0])
                            : otherwise;
}

/* The last sequence that starts at or before the first query; `sequences` if it is in none. */
static int64_t find_sequence(const sb_query_tile *tile) {
    int64_t low = 0;
    for (int64_t high = tile->call->sequences; low < high;) {
        const int64_t middle = (low + high + 1) / 2;
        if (listed(tile, SB_QUERY_STARTS, middle, middle) <= tile->first_query)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static sb_query_tile first_sequence(sb_query_tile tile) {
    const sb_attention *call = tile.call;
    int64_t start = 0, end = 0;
    if (call->layout == SB_DENSE) {
        end = listed(&tile, SB_QUERY_LENGTHS, 0, call->queries);
        tile.key_count = listed(&tile, SB_KEY_LENGTHS, 0, call->keys);
    } else {
        const int64_t i = find_sequence(&tile);
        if (i == call->sequences)
            return tile;
        start = listed(&tile, SB_QUERY_STARTS, i, i);
        end = listed(&tile, SB_QUERY_STARTS, i + 1, i + 1);
        const int64_t first_key = listed(&tile, SB_KEY_STARTS, i, start);
        tile.key_count =
            listed(&tile, SB_KEY_LENGTHS, i, listed(&tile, SB_KEY_STARTS, i + 1, end) - first_key);
        shift_data(&tile, SB_BLOCK_TABLE, 0, i);
        for (int role = SB_K; role <= SB_V && call->layout == SB_RAGGED; role++)
            shift_data(&tile, (sb_role)role, 1, first_key);
    }
    tile.shift = call->has_offset ? call->offset - start : tile.key_count - end;
    if (tile.first_query < end)
        tile.queries = sb_min(tile.queries, end - tile.first_query);
    else
        tile.key_count = 0;
    return tile;
}

sb_query_tile sb_take_sequence(sb_query_tile *rest) {
    const sb_query_tile taken = first_sequence(*rest);
    rest->first_query += taken.queries;
    rest->queries -= taken.queries;
    return taken;
}
