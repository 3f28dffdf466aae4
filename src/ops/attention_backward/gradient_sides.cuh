/* What differs between the kernel for q's gradient and the one for k's and v's: which tokens a
 * block must stream, and whether a query is a row or a column of the scores. */
#ifndef SB_OPS_ATTENTION_BACKWARD_GRADIENT_SIDES_CUH
#define SB_OPS_ATTENTION_BACKWARD_GRADIENT_SIDES_CUH

#include "gpu/kernels/tiles.cuh"
#include "ops/attention_backward/gpu_operands.h"

/* Streamed tokens. `first` lies at the start of a step of the chains. */
struct token_span {
    int first, end;

    SB_METHOD bool overlaps(int from, int count) const {
        return from < end && from + count > first;
    }
};

/* One head's records in the workspace. */
struct head_records {
    const query_terms *terms;
    const query_reach *reaches;
    const query_summary *summaries;
    int summary_count;

    SB_METHOD head_records(const gradient_arguments &p, const char *workspace, int64_t number)
        : terms((const query_terms *)(workspace + p.terms_at) + number * p.query_pitch),
          reaches((const query_reach *)(workspace + p.reaches_at) + number * p.query_pitch),
          summaries((const query_summary *)(workspace + p.summaries_at) +
                    number * (p.query_pitch / SUMMARY_QUERIES)),
          summary_count((int)(p.query_pitch / SUMMARY_QUERIES)) {}
};

/* Each record is 16 bytes, which one instruction loads. */
template <class Record> SB_INLINE int4 load_record(const Record *record) {
    static_assert(sizeof(Record) == sizeof(int4));
    return __ldg((const int4 *)record);
}

/* ---- The rows are queries, and keys are streamed ----
 *
 * A chain's steps start at every 16th of a query's own numbers. Queries that disagree on where
 * those are, as in packed documents, cannot share a tile of keys. So a block makes a pass for each
 * remainder of `start` that it finds, and in that pass its other queries see nothing. */
template <int STREAMED> struct rows_are_queries {
    using scores = accumulator<STREAMED>;

    float tops[2], reciprocals[2], deltas[2];
    int firsts[2], ends[2];

    /* A bit for each pass. Every lane of a warp calls this and `span`, and all get one answer. */
    template <int ROWS> SB_INLINE uint32_t passes(const head_records &records, int first_row) {
        uint32_t found = 0;
        SB_UNROLL
        for (int row = 0; row < ROWS; row += WARP) {
            const auto [first, end, start, unused] =
                load_record(records.reaches + first_row + row + own_lane());
            found |= first < end ? 1U << start % MMA_DEPTH : 0;
        }
        return warp_or(found);
    }

    template <int ROWS>
    SB_INLINE token_span span(const head_records &records, int first_row, int pass) {
        token_span own = {INT32_MAX, 0};
        SB_UNROLL
        for (int row = 0; row < ROWS; row += WARP) {
            const auto [first, end, start, unused] =
                load_record(records.reaches + first_row + row + own_lane());
            if (first < end && start % MMA_DEPTH == pass)
                own = {min(own.first, start), max(own.end, end)};
        }
        return {warp_min(own.first), warp_max(own.end)};
    }

    SB_METHOD void begin_pass(const head_records &records, int warp_row, int pass) {
        SB_UNROLL
        for (int half = 0; half < 2; half++) {
            const int query = warp_row + scores::row_of(2 * half);
            const auto [first, end, start, unused] = load_record(records.reaches + query);
            const auto [top, reciprocal, delta, is_idle] = load_record(records.terms + query);
            tops[half] = as_float(top);
            reciprocals[half] = as_float(reciprocal);
            deltas[half] = as_float(delta);
            firsts[half] = first;
            ends[half] = start % MMA_DEPTH == pass ? end : 0;
        }
    }

    /* The tile of keys that starts at `first_key`. */
    struct tile {
        const rows_are_queries &rows;
        int first_key;

        SB_METHOD float2 top_and_reciprocal(int i) const {
            return make_float2(rows.tops[i / 2 % 2], rows.reciprocals[i / 2 % 2]);
        }
        SB_METHOD float delta(int i) const { return rows.deltas[i / 2 % 2]; }
        SB_METHOD bool hides_any() const {
            return ptx::any_lane(max(rows.firsts[0], rows.firsts[1]) > first_key ||
                                 min(rows.ends[0], rows.ends[1]) < first_key + STREAMED);
        }
        SB_METHOD bool is_visible(int i) const {
            const int key = first_key + scores::column_of(i);
            return key >= rows.firsts[i / 2 % 2] && key < rows.ends[i / 2 % 2];
        }
    };

    SB_METHOD tile tile_at(int first_key, uint32_t) const { return {*this, first_key}; }
};

/* ---- The rows are keys, and queries are streamed, each with its records ----
 *
 * All keys number the queries alike, from the head's first that is not idle, so one pass does. */
template <int STREAMED> struct rows_are_keys {
    using scores = accumulator<STREAMED>;

    int warp_key;

    template <int ROWS> SB_INLINE uint32_t passes(const head_records &, int) { return 1; }

    template <int ROWS> SB_INLINE token_span span(const head_records &records, int first_row, int) {
        int origin = INT32_MAX;
        token_span own = {INT32_MAX, 0};
#pragma unroll 4
        for (int i = own_lane(); i < records.summary_count; i += WARP) {
            const auto [first_query, end_query, first_key, end_key] =
                load_record(records.summaries + i);
            origin = min(origin, first_query);
            if (first_key < first_row + ROWS && end_key > first_row)
                own = {min(own.first, first_query), max(own.end, end_query)};
        }
        const int first = warp_min(own.first);
        return {first - (first - warp_min(origin)) % MMA_DEPTH, warp_max(own.end)};
    }

    SB_METHOD void begin_pass(const head_records &, int warp_row, int) { warp_key = warp_row; }

    /* A stage's records are the terms of its queries, and then their reaches. */
    struct tile {
        int warp_key;
        uint32_t records;

        SB_METHOD uint32_t terms(int column) const {
            return records + column * sizeof(query_terms);
        }
        SB_METHOD int2 reach(int column) const {
            const uint2 words = load_shared<uint2>(terms(STREAMED + column));
            return make_int2(words.x, words.y);
        }

        SB_METHOD float2 top_and_reciprocal(int i) const {
            const uint2 words = load_shared<uint2>(terms(scores::column_of(i)));
            return make_float2(as_float(words.x), as_float(words.y));
        }
        SB_METHOD float delta(int i) const {
            return as_float(load_shared<uint32_t>(terms(scores::column_of(i)) + 2 * sizeof(float)));
        }
        SB_METHOD bool hides_any() const {
            bool hides = false;
            SB_UNROLL
            for (int column = 0; column < STREAMED; column += WARP) {
                const auto [first, end] = reach(column + own_lane() % STREAMED);
                hides |= first > warp_key || end < warp_key + WARP_ROWS;
            }
            return ptx::any_lane(hides);
        }
        SB_METHOD bool is_visible(int i) const {
            const auto [first, end] = reach(scores::column_of(i));
            const int key = warp_key + scores::row_of(i);
            return key >= first && key < end;
        }
    };

    SB_METHOD tile tile_at(int, uint32_t records) const { return {warp_key, records}; }
};

#endif
