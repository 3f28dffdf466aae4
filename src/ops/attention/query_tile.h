/* A CPU task's share of the queries, and where its operands lie. Every arithmetic uses these. */
#ifndef SB_OPS_ATTENTION_QUERY_TILE_H
#define SB_OPS_ATTENTION_QUERY_TILE_H

#include "ops/attention/attention.h"

/* The most heads and queries in a tile. Its heads share one head of k and v. */
typedef struct sb_tile_shape {
    int64_t heads, queries;
} sb_tile_shape;

/* Row r of a tile is query first_query + r / heads, and head first_head + r % heads. */
typedef struct sb_query_tile {
    const sb_attention *call;
    /* k and v at the sequence's keys under those heads, the table at its row, and the rest at the
     * batch. NULL for a role that the call lacks. */
    char *data[SB_ROLE_COUNT];
    int64_t first_query, queries, first_head, heads;
    int64_t key_count, shift; /* the query in row i of q is at position i + shift */
} sb_query_tile;

/* The keys from `first` up to `end`. There are none if `end` is not above `first`. */
typedef struct sb_key_range {
    int64_t first, end;
} sb_key_range;

/* The heads of q for each head of k and v. */
static inline int64_t sb_head_group(const sb_attention *call) {
    return call->heads / sb_max(call->kv_heads, 1);
}

int64_t sb_count_tiles(const sb_attention *call, sb_tile_shape shape);

/* The pairs of a query and a key that it sees, if nothing but the causal rule hides any. */
double sb_visible_pairs(const sb_attention *call);

/* Tiles are numbered by batch, then head, then query. This one's queries may belong to several
 * sequences, so its keys are not known yet. */
sb_query_tile sb_open_tile(const sb_attention *call, sb_tile_shape shape, void *const *operands,
                           int64_t number);

/* Takes from `rest` the queries that share a sequence with its first, and finds their keys. Queries
 * in no sequence get none. */
sb_query_tile sb_take_sequence(sb_query_tile *rest);

static inline int64_t sb_tile_rows(const sb_query_tile *tile) {
    return tile->queries * tile->heads;
}

/* Of the head, the row and the column. */
static inline const int64_t *sb_last_strides(const sb_tensor *view) {
    return view->strides + view->rank - 3;
}

/* Where a row starts, in elements, within one batch of a view that has a row for each query. */
static inline int64_t sb_row_offset(const sb_query_tile *tile, const sb_tensor *view, int64_t row) {
    const int64_t *strides = sb_last_strides(view);
    return (tile->first_head + row % tile->heads) * strides[0] +
           (tile->first_query + row / tile->heads) * strides[1];
}

/* A row of q, of the output or of the mask. NULL if there is no mask. */
static inline char *sb_row_start(const sb_query_tile *tile, sb_role role, int64_t row) {
    const sb_tensor *view = &tile->call->views[role];
    return tile->data[role]
               ? tile->data[role] + sb_row_offset(tile, view, row) * sb_element_bytes(view->dtype)
               : NULL;
}

/* Where the sink of a row's head lies, in a call that has sinks. */
static inline const char *sb_sink_start(const sb_query_tile *tile, int64_t row) {
    const sb_tensor *view = &tile->call->views[SB_SINKS];
    const int64_t head = tile->first_head + row % tile->heads;
    return tile->data[SB_SINKS] + head * view->strides[0] * sb_element_bytes(view->dtype);
}

/* The keys that the sequence's length, `causal` and `window` leave to a row. */
static inline sb_key_range sb_keys_in_reach(const sb_query_tile *tile, int64_t row) {
    const sb_attention *call = tile->call;
    const int64_t past = tile->first_query + row / tile->heads + tile->shift + 1;
    return (sb_key_range){call->window ? sb_max(past - call->window, 0) : 0,
                          call->causal ? sb_min(past, tile->key_count) : tile->key_count};
}

#endif
