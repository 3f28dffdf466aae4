#include "ops/attention/chain_plan.h"

#ifdef SB_IN_F32
#include "core/indices.h"
#include "ops/attention/chain_products.h"

_Static_assert((int)SB_CHAIN_PANEL == LINE, "sb_gather_block writes a factor's panels");

/* Rows are multiplied this many at a time, with only the tokens that one of them sees. That halves
 * the work on a causal diagonal. */
enum { BAND_ROWS = 16 };

chain_worker SB_KERNEL(sb_chain_worker)(const sb_chain_attention *plan, char *workspace, int worker,
                                        const double *scalars) {
    char *scratch = workspace + worker * plan->scratch_bytes;
    return (chain_worker){
        .plan = plan,
        .scratch = scratch,
        .dtype = plan->call.views[SB_Q].dtype,
        .scale2 = sb_scale_in_base_2(sb_attention_scale(&plan->call, scalars[SB_SCALAR_SCALE])),
        .softcap2 = sb_scale_in_base_2(scalars[SB_SCALAR_SOFTCAP]),
        .queries = factor_at(scratch + plan->scratch.queries, plan->pitch),
        .weights = factor_at(scratch + plan->scratch.weights, SB_KEY_BLOCK),
        .sums = (float *)(scratch + plan->scratch.sums)};
}

/* ---- Finding, reading and writing tokens ---- */

static void start_list(token_list *list, const sb_tensor *view, char *data, int64_t count) {
    list->data = data;
    list->dtype = view->dtype;
    list->width = view->shape[view->rank - 1];
    list->column_stride = sb_last_strides(view)[2];
    list->count = (int)count;
}

void SB_KERNEL(sb_list_rows)(token_list *list, const sb_query_tile *tile, const sb_tensor *view,
                             char *data) {
    start_list(list, view, data, sb_tile_rows(tile));
    for (int row = 0; row < list->count; row++)
        list->places[row] = (sb_place){sb_row_offset(tile, view, row), 1};
}

void SB_KERNEL(sb_list_keys)(token_list *list, const sb_query_tile *tile, sb_role role,
                             const sb_key_block *block) {
    const sb_attention *call = tile->call;
    const sb_tensor *view = &call->views[role], *table = &call->views[SB_BLOCK_TABLE];
    start_list(list, view, tile->data[role], block->count);
    for (int key = 0; key < block->count; key++) {
        int64_t slot = block->positions[key], page = 0;
        if (call->layout == SB_PAGED) {
            page = sb_read_integer(tile->data[SB_BLOCK_TABLE], table->dtype,
                                   slot / call->block_size * table->strides[1]);
            slot %= call->block_size;
        }
        list->places[key] =
            (sb_place){page * view->strides[0] + slot * sb_last_strides(view)[1], 1};
    }
}

typedef enum orientation { LANES_ACROSS_COLUMNS, LANES_ACROSS_TOKENS } orientation;

/* The pitches are those of sb_gather. */
static void widen_tokens(const chain_worker *worker, const token_list *tokens, orientation way,
                         float *to, int64_t step_pitch, int64_t panel_pitch) {
    if (tokens->width == 0)
        return;
    sb_place *columns = (sb_place *)(worker->scratch + worker->plan->scratch.places);
    for (int64_t i = 0; i < tokens->width; i++)
        columns[i] = (sb_place){i * tokens->column_stride,
                                tokens->column_stride == 1 ? tokens->width - i : 1};
    const bool transposed = way == LANES_ACROSS_TOKENS;
    const sb_gather gather = {.to = to,
                              .step_pitch = step_pitch,
                              .panel_pitch = panel_pitch,
                              .from = tokens->data,
                              .dtype = tokens->dtype,
                              .lanes = transposed ? tokens->places : columns,
                              .lane_count = transposed ? tokens->count : tokens->width,
                              .steps = transposed ? columns : tokens->places,
                              .step_count = transposed ? tokens->width : tokens->count};
    SB_KERNEL(sb_gather_block)(&gather);
}

void SB_KERNEL(sb_load_tokens)(const chain_worker *worker, sb_chain_rows factor,
                               const token_list *tokens) {
    widen_tokens(worker, tokens, LANES_ACROSS_COLUMNS, factor.values, factor.pitch, LINE);
    SB_KERNEL(sb_chain_prepare_rows)(factor, worker->dtype, tokens->count, tokens->width);
}

void SB_KERNEL(sb_store_tokens)(const chain_worker *worker, const token_list *tokens,
                                const float *rows) {
    const int64_t bytes = sb_element_bytes(tokens->dtype), width = tokens->width;
    const int64_t at_once = tokens->column_stride == 1 ? LANES : 1;
    for (int row = 0; row < tokens->count; row++, rows += worker->plan->pitch) {
        for (int64_t i = 0; i < width; i += at_once) {
            const int64_t offset = tokens->places[row].offset + i * tokens->column_stride;
            const int64_t count = sb_min(at_once, width - i);
            vec_store_as(tokens->data + offset * bytes, tokens->dtype,
                         vec_load_up_to(rows + i, count), count);
        }
    }
}

/* The worker's factor across the lanes, with panels of that depth. */
static sb_chain_columns columns_of(const chain_worker *worker, int64_t depth) {
    const sb_chain_attention *plan = worker->plan;
    const sb_chain_rows space = factor_at(worker->scratch + plan->scratch.columns, plan->pitch);
    return (sb_chain_columns){space.values, space.exponents,
                              sb_round_up(depth, 2) * SB_CHAIN_PANEL};
}

/* ---- Products ---- */

/* Neighbouring rows, and the tokens that any of them sees. Those start where a step does. */
typedef struct band {
    int first_row, rows, first_token, tokens;
} band;

/* Takes the next band out of a set of rows, which is not empty. */
static band take_band(uint64_t *rows, const uint64_t *seen, int token_count) {
    const int first_row = sb_first_member(*rows);
    uint64_t tokens = 0;
    int row = first_row;
    for (; *rows && sb_first_member(*rows) == row && row < first_row + BAND_ROWS; row++) {
        tokens |= seen[row];
        *rows &= *rows - 1;
    }
    const int first = sb_first_member(tokens) / SB_MOST_STEP_TERMS * SB_MOST_STEP_TERMS;
    const int end = (int)sb_min(sb_round_up(sb_members_end(tokens), 2), token_count);
    return (band){first_row, row - first_row, first, end - first};
}

void SB_KERNEL(sb_dot_tokens)(const chain_worker *worker, sb_chain_rows factor, uint64_t rows,
                              const uint64_t *seen, const token_list *tokens, float *dots) {
    const sb_chain_columns columns = columns_of(worker, tokens->width);
    widen_tokens(worker, tokens, LANES_ACROSS_TOKENS, columns.values, SB_CHAIN_PANEL,
                 columns.panel_pitch);
    SB_KERNEL(sb_chain_prepare_columns)(columns, worker->dtype, tokens->count, tokens->width);
    while (rows) {
        const band part = take_band(&rows, seen, tokens->count);
        float *first_row = dots + part.first_row * SB_KEY_BLOCK;
        memset(first_row, 0, (size_t)part.rows * SB_KEY_BLOCK * sizeof(float));
        const sb_chain_tile tile = {.arithmetic = worker->plan->arithmetic,
                                    .a = sb_chain_rows_from(factor, part.first_row, 0),
                                    .b = sb_chain_columns_from(columns, part.first_token, 0),
                                    .rows = part.rows,
                                    .columns = part.tokens,
                                    .depth = tokens->width,
                                    .sums = first_row + part.first_token,
                                    .sums_pitch = SB_KEY_BLOCK};
        SB_KERNEL(sb_chain_continue)(&tile);
    }
}

static float *element_of(sb_chain_columns factor, int token, int64_t column) {
    return sb_chain_columns_from(factor, column, token).values + column % SB_CHAIN_PANEL;
}

/* Widens and prepares the tokens, with zeros in place of those in `left_out`. */
static void load_summands(const chain_worker *worker, const weighted_sum *sum,
                          sb_chain_columns columns, uint64_t left_out) {
    const token_list *tokens = sum->tokens;
    widen_tokens(worker, tokens, LANES_ACROSS_COLUMNS, columns.values, SB_CHAIN_PANEL,
                 columns.panel_pitch);
    for (; left_out; left_out &= left_out - 1)
        for (int64_t column = 0; column < tokens->width; column++)
            *element_of(columns, sb_first_member(left_out), column) = 0;
    for (int token = 0; sum->with_total && token < tokens->count; token++)
        *element_of(columns, token, tokens->width) = 1;
    SB_KERNEL(sb_chain_prepare_columns)
    (columns, worker->dtype, tokens->width + sum->with_total, tokens->count);
}

/* Those among the prepared tokens that hold an infinity or a NaN. */
static uint64_t find_not_finite(sb_chain_columns columns, int64_t width, uint64_t among) {
    uint64_t found = 0;
    for (; among; among &= among - 1) {
        const int token = sb_first_member(among);
        vec largest = vec_zero();
        for (int64_t column = 0; column < width; column += LANES)
            largest = vec_maximum(largest, vec_abs(vec_load(element_of(columns, token, column))));
        const vec flags =
            vec_select(is_less(largest, vec_splat(INFINITY)), vec_zero(), vec_splat(1));
        found |= (uint64_t)any_lane(is_less(vec_zero(), flags)) << token;
    }
    return found;
}

static void add_to_rows(const chain_worker *worker, const weighted_sum *sum,
                        sb_chain_columns columns, uint64_t rows) {
    const int64_t pitch = worker->plan->pitch;
    const token_list *tokens = sum->tokens;
    while (rows) {
        const band part = take_band(&rows, sum->seen, tokens->count);
        SB_KERNEL(sb_chain_prepare_rows)
        (sb_chain_rows_from(sum->weights, part.first_row, 0), worker->dtype, part.rows,
         tokens->count);
        const sb_chain_tile tile = {
            .arithmetic = worker->plan->arithmetic,
            .a = sb_chain_rows_from(sum->weights, part.first_row, part.first_token),
            .b = sb_chain_columns_from(columns, 0, part.first_token),
            .rows = part.rows,
            .columns = tokens->width + sum->with_total,
            .depth = part.tokens,
            .sums = sum->sums + part.first_row * pitch,
            .sums_pitch = pitch};
        SB_KERNEL(sb_chain_continue)(&tile);
    }
}

/* A weight of zero hides a finite token. Any other would turn the sum into NaN, so the rows that do
 * not see it are summed apart, with zeros in its place. */
void SB_KERNEL(sb_add_tokens)(const chain_worker *worker, const weighted_sum *sum) {
    uint64_t hidden = 0;
    for (uint64_t rows = sum->rows; rows; rows &= rows - 1) {
        const int row = sb_first_member(rows);
        fill_unseen(sum->weights.values + row * SB_KEY_BLOCK, sum->seen[row], 0);
        hidden |= ~sum->seen[row] & sb_first_bits(sum->tokens->count);
    }
    const sb_chain_columns columns = columns_of(worker, SB_ROW_BLOCK);
    load_summands(worker, sum, columns, 0);
    const uint64_t not_finite = find_not_finite(columns, sum->tokens->width, hidden);
    for (uint64_t waiting = sum->rows; waiting;) {
        const uint64_t left_out = not_finite & ~sum->seen[sb_first_member(waiting)];
        uint64_t alike = 0;
        for (uint64_t rows = waiting; rows; rows &= rows - 1) {
            const int row = sb_first_member(rows);
            alike |= (uint64_t)((not_finite & ~sum->seen[row]) == left_out) << row;
        }
        if (not_finite)
            load_summands(worker, sum, columns, left_out);
        add_to_rows(worker, sum, columns, alike);
        waiting &= ~alike;
    }
}
#endif
