/* What the two prefill kernels share: the order of the tiles, the passes over a tile's keys, and a
 * warp's 16 rows from their first block to the output.
 *
 * A tile's rows count through a sequence's queries and each query's heads, so grouped heads share
 * every load of their keys. Rows can only share blocks that start at the same keys. A mask may give
 * them different phases, as packed documents do, and then the tile takes one pass for each phase.
 */
#ifndef SB_OPS_ATTENTION_PREFILL_CUH
#define SB_OPS_ATTENTION_PREFILL_CUH

#include "ops/attention/softmax.cuh"

/* ---- Tiles ---- */

struct prefill_tile {
    sequence of;
    int kv_head, first_row;
    bool has_rows;
};

/* In a ragged or paged call, each sequence starts a tile. This leaves room for all of its rows. */
template <int ROWS> SB_INLINE int first_tile(const tile_call &c, int sequence_number) {
    return (unsigned)(query_start(c, sequence_number) * c.a.group) / ROWS + sequence_number;
}

/* Under the causal rule, late rows take longest. The last section goes from those to the early
 * ones, and the others alternate, so that tiles with neighbouring numbers take about as long. */
template <int ROWS> SB_INLINE prefill_tile find_tile(const tile_call &c, unsigned number) {
    const tile_arguments &a = c.a;
    const unsigned first_line =
        number / (a.lines_of_section * a.tiles_of_line) * a.lines_of_section;
    const unsigned lines_left = a.lines - first_line,
                   within = number - first_line * a.tiles_of_line;
    const unsigned lines = min(lines_left, (unsigned)a.lines_of_section), rank = within / lines;
    const unsigned line = first_line + within - rank * lines, batch = line / a.kv_heads;
    int index = (lines_left - 1) / a.lines_of_section % 2 ? rank : a.tiles_of_line - 1 - rank;

    int low = batch;
    if (!a.is_dense) {
        for (int high = a.sequences; low < high;) {
            const int middle = (low + high + 1) / 2;
            if (first_tile<ROWS>(c, middle) <= index)
                low = middle;
            else
                high = middle - 1;
        }
        index -= first_tile<ROWS>(c, low);
    }
    const sequence of = read_sequence(c, low);
    const bool is_decoded = a.leaves_single_queries && low < a.sequences && of.query_count == 1;
    return {of, (int)(line - batch * a.kv_heads), index * ROWS,
            index * ROWS < of.written_queries * a.group && !is_decoded};
}

/* One thread describes each row, in shared memory. */
struct row_record {
    visible_keys keys;
    int number;
    int64_t out_offset;
};

/* Also gives the row of q. A row past the sequence's last borrows that one's. */
SB_INLINE row_record describe_row(const tile_call &c, const prefill_tile &tile, int index,
                                  const uint16_t *&q_row) {
    const int rows = tile.of.written_queries * c.a.group;
    const int row = min(tile.first_row + index, rows - 1), query = divided(row, c.a.by_group);
    const int head = (tile.kv_head - query) * c.a.group + row;
    q_row = c.q + query_offset(c.a.q, tile.of, head, query);
    return {tile.first_row + index < rows ? keys_seen_by(c, tile.of, head, query)
                                          : visible_keys{{0, 0}, ABSENT_ROW},
            row_number(c.a, tile.of, head, query), query_offset(c.a.out, tile.of, head, query)};
}

/* ---- Passes ---- */

/* From the least `first` in the warp to the greatest `end`. */
SB_INLINE key_span widest(key_span span) { return {warp_min(span.first), warp_max(span.end)}; }

enum { NO_KEY = 1 << 30 }; /* beyond any real one */

struct tile_pass {
    key_span span; /* of all its rows */
    int phase;
    bool is_last; /* which also writes the rows that have no phase */
};

/* A warp finds the pass of the lowest phase from `least_phase` on. It may have no keys. */
template <int ROWS> SB_INLINE tile_pass find_pass(const row_record *records, int least_phase) {
    key_span phases = {SB_KEY_BLOCK - 1, 0}, span = {NO_KEY, 0};
    SB_UNROLL
    for (int row = own_lane(); row < ROWS; row += WARP) {
        const int phase = records[row].keys.phase;
        if (phase >= least_phase && phase < SB_KEY_BLOCK)
            phases = {min(phases.first, phase), max(phases.end, phase + 1)};
    }
    phases = widest(phases);
    SB_UNROLL
    for (int row = own_lane(); row < ROWS; row += WARP) {
        const visible_keys keys = records[row].keys;
        if (keys.phase == phases.first)
            span = {min(span.first, keys.span.first), max(span.end, keys.span.end)};
    }
    return {widest(span), phases.first, phases.first + 1 >= phases.end};
}

/* ---- A warp's rows in one pass ---- */

/* Of a warp's 16 rows, a thread holds two. */
SB_INLINE const row_record &own_record(const row_record *records, int row) {
    return records[own_lane() / 4 + 8 * row];
}

enum row_fate { LEFT_ALONE, COMPUTED, ZEROED, MARKED };

/* What the pass writes for a thread's rows, and where. */
struct row_outputs {
    row_fate fates[2];
    int numbers[2];
    int64_t offsets[2];

    SB_METHOD row_outputs(const row_record *records, tile_pass pass) {
        SB_UNROLL
        for (int row = 0; row < 2; row++) {
            const row_record &record = own_record(records, row);
            const int phase = record.keys.phase;
            fates[row] = phase == pass.phase         ? COMPUTED
                         : !pass.is_last             ? LEFT_ALONE
                         : phase == ROW_WITHOUT_KEYS ? ZEROED
                         : phase == IRREGULAR_ROW    ? MARKED
                                                     : LEFT_ALONE;
            numbers[row] = record.number;
            offsets[row] = record.out_offset;
        }
    }
};

template <int DTYPE, int HEAD_WIDTH> struct warp_rows {
    accumulator<HEAD_WIDTH> sums;
    accumulator<8> total; /* in every column */
    online_softmax<2> softmax;

    /* Rows that the pass does not compute go along, and their sums are dropped. */
    SB_METHOD warp_rows(const row_record *records, tile_pass pass, float scale2) {
        key_span reversed = {NO_KEY, 0}; /* from the earliest end to the latest start */
        SB_UNROLL
        for (int row = 0; row < 2; row++) {
            const visible_keys keys = own_record(records, row).keys;
            softmax.seen[row] = keys.span;
            if (keys.phase == pass.phase)
                reversed = {min(reversed.first, keys.span.end), max(reversed.end, keys.span.first)};
        }
        reversed = widest(reversed);
        softmax.seen_by_all = {reversed.end, reversed.first};
        softmax.scale2 = scale2;
        softmax.start();
        sums.clear();
        total.clear();
    }

    /* The top is a whole number, so after the first few blocks it seldom moves. */
    SB_METHOD void rescale() {
        if (!lanes_where(softmax.drop[0] != 0 || softmax.drop[1] != 0))
            return;
        const float by[2] = {softmax_fade(softmax.drop[0]), softmax_fade(softmax.drop[1])};
        SB_UNROLL
        for (int i = 0; i < HEAD_WIDTH / 2; i++)
            sums.at[i] *= by[i / 2 % 2];
        SB_UNROLL
        for (int i = 0; i < 4; i++)
            total.at[i] *= by[i / 2];
    }

    /* The epilogue. A value that is not finite, and that only other rows of the tile see, has put
     * 0 * NaN in a row's sums. So a row with sound scores and a NaN in its result is marked. */
    SB_METHOD void finish(const tile_call &c, const row_outputs &to) const {
        SB_UNROLL
        for (int row = 0; row < 2; row++) {
            const row_fate fate = to.fates[row];
            const bool is_computed = fate == COMPUTED;
            const float top = is_computed ? softmax.top[row] : ATTENTION_LOWEST_TOP;
            const float by = normalizer(top, total.at[2 * row]);
            float results[HEAD_WIDTH / 4], largest = 0;
            SB_UNROLL
            for (int i = 0; i < HEAD_WIDTH / 4; i++) {
                results[i] = is_computed ? sums.at[i / 2 * 4 + 2 * row + i % 2] * by : 0;
                largest = maximum(largest, results[i]);
            }
            const int columns = fate == LEFT_ALONE ? 0 : c.a.value_depth;
            if (c.a.out_is_f32)
                store_wide_row((float *)c.out + to.offsets[row], results, columns);
            else
                store_row((uint16_t *)c.out + to.offsets[row], results, columns);
            const bool is_poisoned = is_nan(row_maximum(largest)) && top < HIGHEST;
            if (fate != LEFT_ALONE && own_lane() % 4 == 0)
                record_row(c, to.numbers[row], top, is_computed ? total.at[2 * row] : 0,
                           is_poisoned || fate == MARKED);
        }
    }

  private:
    /* A lane has two of every eight columns. Neighbours trade, so that a store fills sectors. */
    SB_INLINE void store_row(uint16_t *out, const float *results, int columns) {
        const bool is_odd = own_lane() % 2;
        const int own_column = is_odd * 8 + own_lane() % 4 / 2 * 4;
        SB_UNROLL
        for (int column = 0; column < HEAD_WIDTH; column += 16) {
            const float *const four = results + column / 4;
            const uint32_t left = pack_result<DTYPE>(four[0], four[1]),
                           right = pack_result<DTYPE>(four[2], four[3]),
                           traded = shuffle_xor(is_odd ? left : right, 1);
            if (column + own_column < columns)
                *(uint2 *)(out + own_column + column) =
                    make_uint2(is_odd ? traded : left, is_odd ? right : traded);
        }
    }

    SB_INLINE void store_wide_row(float *out, const float *results, int columns) {
        SB_UNROLL
        for (int column = 0; column < HEAD_WIDTH; column += 8)
            if (column < columns)
                *(uint2 *)(out + own_lane() % 4 * 2 + column) =
                    make_uint2(f32_bits(results[column / 4]), f32_bits(results[column / 4 + 1]));
    }
};

#endif
