/* For the tensor-core kernels: where a sequence lies, which keys a query sees, and how their rows
 * reach shared memory. */
#ifndef SB_OPS_ATTENTION_SEQUENCES_CUH
#define SB_OPS_ATTENTION_SEQUENCES_CUH

#include "gpu/kernels/chain.h"
#include "gpu/kernels/tiles.cuh"
#include "ops/attention/gpu_tile_arguments.h"

struct tile_call {
    const tile_arguments &a;
    const uint16_t *q, *k, *v;
    char *out;
    const char *block_table, *key_list, *query_list;
    char *workspace;
    double scale;

    SB_METHOD float scale2() const {
        return scale_in_base_2(scale == scale ? scale : a.usual_scale);
    }
};

/* Within a kernel. */
#define TILE_CALL                                                                                  \
    (tile_call{*ARGUMENTS, (const uint16_t *)BUFFER(0), (const uint16_t *)BUFFER(1),               \
               (const uint16_t *)BUFFER(2), BUFFER(3), BUFFER(4), BUFFER(5), BUFFER(6), BUFFER(7), \
               values.scalars[0]})

SB_INLINE int divided(int number, tile_divisor by) {
    return (int)((uint64_t)(uint32_t)number * by.multiplier >> by.shift);
}

/* The runtime has checked the entry, so it is small and not negative, and its low bytes suffice. */
SB_INLINE int entry_of(const char *data, const tile_list &list, int outer, int inner) {
    const char *const at = data + (outer * list.outer + inner * list.inner) * list.element_bytes;
    return list.element_bytes >= 4   ? *(const int32_t *)at
           : list.element_bytes == 2 ? *(const uint16_t *)at
                                     : *(const uint8_t *)at;
}

/* ---- Sequences ---- */

/* In a dense call, a sequence is a batch. In any other, the queries after the last sequence count
 * as one more, which has no keys. */
struct sequence {
    int number, outer, inner;
    int first_query, query_count, first_key, key_count;
    int written_queries; /* with those past its length, which give zeros */
};

SB_INLINE int query_start(const tile_call &c, int number) {
    return number > c.a.sequences         ? c.a.queries
           : c.a.query_list.element_bytes ? entry_of(c.query_list, c.a.query_list, 0, number)
                                          : number;
}

SB_INLINE sequence read_sequence(const tile_call &c, int number) {
    const tile_arguments &a = c.a;
    sequence s = {number, 0, number, 0, a.queries, 0, a.keys, a.queries};
    if (a.is_dense) {
        s.outer = (unsigned)number / a.inner_batches;
        s.inner = number - s.outer * a.inner_batches;
        if (a.query_list.element_bytes)
            s.query_count = entry_of(c.query_list, a.query_list, s.outer, s.inner);
        if (a.key_list.element_bytes)
            s.key_count = entry_of(c.key_list, a.key_list, s.outer, s.inner);
        return s;
    }
    s.first_query = query_start(c, number);
    s.written_queries = s.query_count = query_start(c, number + 1) - s.first_query;
    if (number == a.sequences) {
        s.key_count = 0;
    } else if (a.page_keys) {
        s.key_count = entry_of(c.key_list, a.key_list, 0, number);
    } else if (a.key_list.element_bytes) {
        s.first_key = entry_of(c.key_list, a.key_list, 0, number);
        s.key_count = entry_of(c.key_list, a.key_list, 0, number + 1) - s.first_key;
    } else {
        s.first_key = s.first_query;
        s.key_count = s.query_count;
    }
    return s;
}

/* ---- Queries ---- */

/* Of a row of q or of the output. */
SB_INLINE int64_t query_offset(const tile_view &view, const sequence &s, int head, int query) {
    return s.outer * view.outer + s.inner * view.inner + head * view.head +
           (s.first_query + query) * view.row;
}

/* Among [batch, head, query], for the statistics and the marks. */
SB_INLINE int row_number(const tile_arguments &a, const sequence &s, int head, int query) {
    const int batch = a.is_dense ? s.number : 0;
    return (batch * a.kv_heads * a.group + head) * a.queries + s.first_query + query;
}

struct key_span {
    int first, end;
};

/* A row's blocks start at the keys that equal its `phase` modulo 64. These stand in for a phase. */
enum { ROW_WITHOUT_KEYS = SB_KEY_BLOCK, IRREGULAR_ROW, ABSENT_ROW };

struct visible_keys {
    key_span span; /* which is {0, 0} unless there is a phase */
    int phase;
};

SB_INLINE visible_keys keys_seen_by(const tile_call &c, const sequence &s, int head, int query) {
    const tile_arguments &a = c.a;
    attention_run run = {0, s.key_count};
    if (a.runs.offset >= 0) {
        const attention_run *const runs = (const attention_run *)(c.workspace + a.runs.offset);
        run = runs[s.number * a.runs.batch + head * a.runs.head + query * a.runs.query];
    }
    const int position = query + (a.has_offset ? 0 : s.key_count - s.query_count);
    const key_span span = {max(position + a.lower, run.first),
                           min(position + a.upper, min(run.end, s.key_count))};
    if (run.first == ATTENTION_IRREGULAR)
        return {{0, 0}, IRREGULAR_ROW};
    if (query >= s.query_count || span.first >= span.end)
        return {{0, 0}, ROW_WITHOUT_KEYS};
    return {span, run.first % SB_KEY_BLOCK};
}

/* The blocks of 64 keys that cover a span. */
struct key_blocks {
    int first_key, count;

    SB_METHOD int start(int block) const { return first_key + block * SB_KEY_BLOCK; }
};

SB_INLINE key_blocks blocks_of(key_span span, int phase) {
    const int first_key = span.first - ((span.first - phase) & (SB_KEY_BLOCK - 1));
    return {first_key,
            span.first < span.end ? (span.end - first_key + SB_KEY_BLOCK - 1) / SB_KEY_BLOCK : 0};
}

/* A marked row is computed again by the plain kernel. */
SB_INLINE void record_row(const tile_call &c, int number, float top, float total, bool is_marked) {
    const float nan = as_float(0x7fc00000);
    if (c.a.statistics_place >= 0)
        ((attention_statistics *)(c.workspace + c.a.statistics_place))[number] =
            top < HIGHEST ? attention_statistics{top, total} : attention_statistics{nan, nan};
    if (c.a.redo_place >= 0)
        c.workspace[c.a.redo_place + number] = is_marked;
}

/* ---- Keys ---- */

/* A key's indices along a view's `inner` and `row`. */
struct key_place {
    int inner, row;
};

/* A key outside the span gets the place of the nearest one inside, so that only the checked part of
 * a block table is followed. The span is not empty. */
SB_INLINE key_place locate_key(const tile_call &c, const sequence &s, key_span span, int key) {
    key = min(max(key, span.first), span.end - 1);
    if (!c.a.page_keys)
        return {s.inner, s.first_key + key};
    const int page = divided(key, c.a.by_page);
    return {entry_of(c.block_table, c.a.block_table, s.number, page), key - page * c.a.page_keys};
}

/* One head of k or of v, in one sequence. */
struct key_rows {
    const uint16_t *start;
    int64_t inner_stride, row_stride;
    int columns;

    SB_METHOD const uint16_t *at(key_place place) const {
        return start + place.inner * inner_stride + place.row * row_stride;
    }
};

SB_INLINE key_rows rows_of(const tile_call &c, bool of_values, const sequence &s, int kv_head) {
    const tile_view &view = of_values ? c.a.v : c.a.k;
    return {(of_values ? c.v : c.k) + s.outer * view.outer + kv_head * view.head, view.inner,
            view.row, of_values ? c.a.value_depth : c.a.depth};
}

/* ---- Copies to shared memory ---- */

/* A warp starts to copy ROWS rows to a tile, from its row `top` on. Lane i gives the address of row
 * top + i. The tile's rows outside `real` become zeros, and so do its columns from `columns` on.
 * A warp that is short of registers does not unroll the loop. */
template <int ROWS, bool UNROLLS = true, class Tile>
SB_INLINE void copy_rows(Tile tile, int top, const uint16_t *own, key_span real, int columns) {
    constexpr int ROWS_AT_ONCE = WARP * PIECE / BOX_COLUMNS;
    const int first_column = own_lane() % PIECE * PIECE;
#pragma unroll(UNROLLS ? ROWS / ROWS_AT_ONCE : 1)
    for (int below = 0; below < ROWS; below += ROWS_AT_ONCE) {
        const int lane = below + own_lane() / PIECE, row = top + lane;
        const uint16_t *const from = (const uint16_t *)shuffle((uint64_t)own, lane) + first_column;
        const int real_columns = row >= real.first && row < real.end ? columns - first_column : 0;
        SB_UNROLL
        for (int column = 0; column < Tile::COLUMNS; column += BOX_COLUMNS)
            copy_async(tile.piece(lane % 8, first_column, top + below / 8 * 8) +
                           column / BOX_COLUMNS * Tile::PANEL_BYTES,
                       from + column, column < real_columns ? 16 : 0);
    }
}

/* Four warps copy a block of keys, 16 each. This is the one whose place a thread looks up. */
SB_INLINE int own_key_in_block() {
    return threadIdx.x % WARPGROUP / WARP * WARP_ROWS + own_lane() % WARP_ROWS;
}

/* Keys outside the span become zeros, so whatever lies there stays out of the sums. */
template <bool UNROLLS = true, class Tile>
SB_INLINE void copy_block(Tile tile, const key_rows &from, key_place own, key_span span,
                          int first_key) {
    copy_rows<WARP_ROWS, UNROLLS>(tile, threadIdx.x % WARPGROUP / WARP * WARP_ROWS, from.at(own),
                                  {span.first - first_key, span.end - first_key}, from.columns);
}

#endif
