/* Finds a query's sequence, and its rows of q, k, v and the mask, in any layout. */
#ifndef SB_OPS_ATTENTION_GPU_SEQUENCES_H
#define SB_OPS_ATTENTION_GPU_SEQUENCES_H

#include "gpu/places.h"
#include "ops/attention/gpu_arguments.h"

typedef struct call {
    FIXED attention_arguments *p;
    GLOBAL char *q, *k, *v, *out, *lists[3];
    GLOBAL real *strips;     /* this block's, for scores */
    GLOBAL int64_t *visible; /* and for a list of keys */
    GLOBAL const char *workspace;
    real scale, softcap;
} call;

/* A call's first fields, within a kernel. */
#define CALL_BUFFERS                                                                               \
    ARGUMENTS, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3), { BUFFER(4), BUFFER(5), BUFFER(6) }

typedef struct tile {
    offsets at, of_lists;
    int64_t sequence, kv_head, first_row;
    int64_t first_query, query_count, first_key, key_count;
    int64_t row_count; /* of the sequence, with the queries past its length, which give zeros */
} tile;

SB_INLINE GLOBAL const char *list_data(const call *c, FIXED attention_list *list) {
    return list->input == 0 ? c->lists[0] : list->input == 1 ? c->lists[1] : c->lists[2];
}

SB_INLINE int64_t list_start(const tile *t, FIXED attention_list *list) {
    return list->input == 0   ? t->of_lists.of[0]
           : list->input == 1 ? t->of_lists.of[1]
                              : t->of_lists.of[2];
}

SB_INLINE int64_t listed(const call *c, FIXED attention_list *list, int64_t at, int64_t otherwise) {
    return list->input < 0 ? otherwise : load_integer(list_data(c, list), (int)list->dtype, at);
}

SB_INLINE int64_t query_start(const call *c, int64_t sequence) {
    FIXED attention_list *starts = &c->p->query_starts;
    return sequence > c->p->sequences ? c->p->queries
                                      : listed(c, starts, sequence * starts->strides[0], sequence);
}

/* Each sequence starts a tile, and one more takes the queries after the last. This leaves room.
 * With 0 rows, it is the sequence's first query instead. */
SB_INLINE int64_t first_tile(const call *c, int64_t sequence, int rows) {
    const int64_t start = query_start(c, sequence);
    return rows ? start * c->p->group / rows + sequence : start;
}

/* The last sequence of a ragged or paged call whose first_tile is at most `number`. */
SB_INLINE int64_t find_sequence(const call *c, int64_t number, int rows) {
    int64_t low = 0;
    for (int64_t high = c->p->sequences; low < high;) {
        const int64_t middle = (low + high + 1) / 2;
        const bool is_reached = first_tile(c, middle, rows) <= number;
        low = is_reached ? middle : low;
        high = is_reached ? high : middle - 1;
    }
    return low;
}

/* A sequence's first tile. A dense call has one sequence in each batch, and any other one batch. */
SB_INLINE tile read_sequence(const call *c, int64_t batch, int64_t s, int64_t kv_head) {
    FIXED attention_arguments *p = c->p;
    tile t = {offsets_at(&p->batch, batch), offsets_at(&p->batch_of_lists, batch), s, kv_head};
    if (p->is_dense) {
        t.row_count = p->queries * p->group;
        t.query_count = listed(c, &p->query_lengths, list_start(&t, &p->query_lengths), p->queries);
        t.key_count = listed(c, &p->key_lengths, list_start(&t, &p->key_lengths), p->keys);
        return t;
    }
    const int64_t end = query_start(c, s + 1), step = p->key_starts.strides[0];
    t.first_query = query_start(c, s);
    t.query_count = end - t.first_query;
    t.row_count = t.query_count * p->group;
    if (s < p->sequences && p->block_size) {
        t.key_count = listed(c, &p->key_lengths, s * p->key_lengths.strides[0], 0);
    } else if (s < p->sequences && p->block_table.input < 0) {
        t.first_key = listed(c, &p->key_starts, s * step, t.first_query);
        t.key_count = listed(c, &p->key_starts, (s + 1) * step, end) - t.first_key;
    }
    return t;
}

SB_INLINE tile find_tile(const call *c, int64_t number, int rows) {
    FIXED attention_arguments *p = c->p;
    const int64_t head = quotient(number, p->tiles_of_head), batch = quotient(head, p->kv_heads);
    const int64_t within = (head + 1) * p->tiles_of_head - 1 - number; /* the longest rows first */
    const int64_t sequence = find_sequence(c, within, rows);
    tile t = read_sequence(c, batch, sequence, head - batch * p->kv_heads);
    t.first_row = (within - first_tile(c, sequence, rows)) * rows;
    return t;
}

/* A row of a tile, which the causal rule and the window leave `count` keys from `first` on. */
typedef struct row {
    int64_t head, query, first, count;
    bool exists;
} row;

SB_INLINE row find_row(FIXED attention_arguments *p, const tile *t, int r) {
    row found;
    found.query = quotient(t->first_row + r, p->group);
    found.head = t->kv_head * p->group + t->first_row + r - found.query * p->group;
    found.exists = t->first_row + r < t->row_count;
    const int64_t position =
        found.query + (p->has_offset ? p->offset : t->key_count - t->query_count);
    found.first = p->window ? most(position - p->window + 1, 0) : 0;
    found.count =
        most((p->causal ? least(position + 1, t->key_count) : t->key_count) - found.first, 0);
    found.count = found.exists && found.query < t->query_count ? found.count : 0;
    return found;
}

SB_INLINE int64_t row_offset(FIXED attention_view *view, int64_t start, const tile *t, row of) {
    return start + of.head * view->head + (t->first_query + of.query) * view->row;
}

SB_INLINE int64_t key_offset(const call *c, FIXED attention_view *view, int64_t start,
                             const tile *t, int64_t key) {
    FIXED attention_arguments *p = c->p;
    if (!p->block_size)
        return start + t->kv_head * view->head + (t->first_key + key) * view->row;
    const int64_t entry = quotient(key, p->block_size);
    const int64_t block =
        listed(c, &p->block_table,
               t->sequence * p->block_table.strides[0] + entry * p->block_table.strides[1], 0);
    return block * view->block + t->kv_head * view->head +
           (key - entry * p->block_size) * view->row;
}

SB_INLINE int64_t mask_offset(FIXED attention_arguments *p, const tile *t, row of, int64_t key) {
    return t->of_lists.of[0] + of.head * p->mask.strides[0] + of.query * p->mask.strides[1] +
           key * p->mask.strides[2];
}

#endif
