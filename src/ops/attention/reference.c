#include "base/host.h"
#include "core/reference_dot.h"
#include "core/reference_rows.h"
#include "ops/attention/attention.h"
#include "ops/attention/reference_scores.h"

/* One sequence under one head of the keys. */
typedef struct sequence {
    const sb_attention *call;
    sb_work work;
    sb_chain_rule rule;
    sb_score_rule scoring;
    int64_t batch[SB_MAX_RANK], number;
    int64_t first_query, query_count, first_key, key_count;
} sequence;

static sb_index index_of(const sequence *of, int64_t head, int64_t row, int64_t column) {
    sb_index index = {0};
    const int rank = of->call->batch_rank;
    for (int axis = 0; axis < rank; axis++)
        index.at[axis] = of->batch[axis];
    index.at[rank] = head, index.at[rank + 1] = row, index.at[rank + 2] = column;
    return index;
}

static int64_t integer(const sb_attention *call, sb_role role, const int64_t *index,
                       int64_t otherwise) {
    return sb_has_role(call, role) ? sb_element_read(&call->views[role], index, SB_WORK_I64).integer
                                   : otherwise;
}

static void find_sequence(sequence *of) {
    const sb_attention *call = of->call;
    const int64_t own = of->number, next = own + 1;
    if (call->layout == SB_DENSE) {
        of->query_count = integer(call, SB_QUERY_LENGTHS, of->batch, call->queries);
        of->key_count = integer(call, SB_KEY_LENGTHS, of->batch, call->keys);
        return;
    }
    const int64_t end = integer(call, SB_QUERY_STARTS, &next, next);
    of->first_query = integer(call, SB_QUERY_STARTS, &own, own);
    of->query_count = end - of->first_query;
    of->first_key = integer(call, SB_KEY_STARTS, &own, of->first_query);
    of->key_count = integer(call, SB_KEY_LENGTHS, &own,
                            integer(call, SB_KEY_STARTS, &next, end) - of->first_key);
}

static sb_number cached(const sequence *of, sb_role role, int64_t head, int64_t key,
                        int64_t column) {
    const sb_attention *call = of->call;
    if (call->layout != SB_PAGED)
        return sb_element_read(&call->views[role],
                               index_of(of, head, of->first_key + key, column).at, of->work);
    const int64_t block =
        integer(call, SB_BLOCK_TABLE, (int64_t[]){of->number, key / call->block_size}, 0);
    return sb_element_read(&call->views[role],
                           (int64_t[]){block, head, key % call->block_size, column}, of->work);
}

static bool is_in_reach(const sequence *of, int64_t query, int64_t key) {
    const sb_attention *call = of->call;
    const int64_t position =
        query + (call->has_offset ? call->offset : of->key_count - of->query_count);
    return !call->causal || (key <= position && (!call->window || key > position - call->window));
}

static bool mask_shows(const sequence *of, int64_t head, int64_t query, int64_t key,
                       sb_number *bias) {
    const sb_tensor *mask = &of->call->views[SB_MASK];
    *bias = sb_number_of(of->work, 0);
    if (!sb_has_role(of->call, SB_MASK))
        return true;
    const sb_number value = sb_element_read(mask, index_of(of, head, query, key).at, of->work);
    if (mask->dtype == SB_BOOL)
        return value.real != 0;
    *bias = value;
    return !(value.real <= sb_lowest_finite(mask->dtype));
}

static sb_number query_element(const sequence *of, int64_t head, int64_t query, int64_t column) {
    return sb_element_read(&of->call->views[SB_Q],
                           index_of(of, head, of->first_query + query, column).at, of->work);
}

static sb_number sink_of(const sequence *of, int64_t head) {
    return sb_element_read(&of->call->views[SB_SINKS], &head, of->work);
}

static void write_result(const sequence *of, int64_t head, int64_t query, int64_t column,
                         sb_number value) {
    sb_element_write(&of->call->views[SB_ATTENDED],
                     index_of(of, head, of->first_query + query, column).at, value);
}

/* ---- Under `ieee` ---- */

typedef struct ieee_arrays {
    sb_number *k, *v; /* [key][column] and [column][key] */
    sb_number *q, *e, *visible, *column;
} ieee_arrays;

static void attend(const sequence *of, const ieee_arrays *in, int64_t head, int64_t query) {
    const sb_attention *call = of->call;
    for (int64_t d = 0; d < call->depth; d++)
        in->q[d] = query_element(of, head, query, d);
    int64_t n = 0;
    sb_number *s = in->e, bias;
    for (int64_t key = 0; key < of->key_count; key++) {
        if (!is_in_reach(of, query, key) || !mask_shows(of, head, query, key, &bias))
            continue;
        const sb_number dot =
            sb_numbers_dot(of->work, in->q, in->k + key * call->depth, call->depth);
        s[n] = sb_number_add(sb_reference_capped(of->work, of->scoring, dot).score, bias);
        in->visible[n++].integer = key;
    }
    if (n == 0)
        return;
    sb_number largest = sb_numbers_maximum(s, n);
    if (sb_has_role(call, SB_SINKS))
        largest = sb_number_maximum(largest, sink_of(of, head));
    for (int64_t i = 0; i < n; i++)
        in->e[i] = sb_number_function(SB_EXP, sb_number_subtract(s[i], largest));
    sb_number total = sb_numbers_sum(of->work, in->e, n);
    if (sb_has_role(call, SB_SINKS))
        total = sb_number_add(
            total, sb_number_function(SB_EXP, sb_number_subtract(sink_of(of, head), largest)));
    for (int64_t d = 0; d < call->value_depth; d++) {
        for (int64_t i = 0; i < n; i++)
            in->column[i] = in->v[d * of->key_count + in->visible[i].integer];
        write_result(of, head, query, d,
                     sb_number_divide(sb_numbers_dot(of->work, in->e, in->column, n), total));
    }
}

static sb_status attend_sequence(const sequence *of) {
    const sb_attention *call = of->call;
    const int64_t keys = of->key_count, group = call->heads / call->kv_heads;
    ieee_arrays in;
    if (!(in.k = sb_allocate_numbers(keys * (call->depth + call->value_depth + 3) + call->depth)))
        return SB_ERROR_MEMORY;
    in.v = in.k + keys * call->depth;
    in.e = in.v + keys * call->value_depth;
    in.visible = in.e + keys, in.column = in.visible + keys, in.q = in.column + keys;
    for (int64_t head = 0; head < call->heads; head++) {
        for (int64_t key = 0; key < keys && head % group == 0; key++) {
            for (int64_t d = 0; d < call->depth; d++)
                in.k[key * call->depth + d] = cached(of, SB_K, head / group, key, d);
            for (int64_t d = 0; d < call->value_depth; d++)
                in.v[d * keys + key] = cached(of, SB_V, head / group, key, d);
        }
        for (int64_t query = 0; query < of->query_count; query++)
            attend(of, &in, head, query);
    }
    sb_free(in.k);
    return SB_OK;
}

/* ---- On tensor cores ---- */

typedef struct chain_arrays {
    sb_numbered_key *numbered;
    float *k, *v; /* both [key][column] */
    float *q, *out;
} chain_arrays;

static void attend_in_chains(const sequence *of, const chain_arrays *in, int64_t head,
                             int64_t query) {
    const sb_attention *call = of->call;
    for (int64_t d = 0; d < call->depth; d++)
        in->q[d] = (float)query_element(of, head, query, d).real;
    int64_t n = 0;
    for (int64_t key = 0; key < of->key_count; key++) {
        sb_number bias;
        if (!mask_shows(of, head, query, key, &bias))
            continue;
        sb_numbered_key *numbered = &in->numbered[n++];
        *numbered = (sb_numbered_key){.key = key, .is_visible = is_in_reach(of, query, key)};
        if (numbered->is_visible)
            sb_reference_score(
                numbered, of->scoring,
                sb_reference_chain(of->rule, in->q, in->k + key * call->depth, call->depth, 0),
                (float)bias.real);
    }
    const bool has_sink = sb_has_role(call, SB_SINKS);
    const float sink = has_sink ? (float)sink_of(of, head).real : 0;
    sb_reference_attend(of->rule, in->numbered, n, in->v, call->value_depth,
                        has_sink ? &sink : NULL, in->out);
    for (int64_t d = 0; d < call->value_depth; d++)
        write_result(of, head, query, d, sb_number_of(SB_WORK_F32, in->out[d]));
}

static sb_status attend_sequence_in_chains(const sequence *of) {
    const sb_attention *call = of->call;
    const int64_t keys = of->key_count, group = call->heads / call->kv_heads,
                  floats = (keys + 1) * (call->depth + call->value_depth);
    chain_arrays in;
    if (!(in.numbered = sb_allocate(keys * sizeof *in.numbered + floats * sizeof(float))))
        return SB_ERROR_MEMORY;
    in.k = (float *)(in.numbered + keys);
    in.v = in.k + keys * call->depth;
    in.q = in.v + keys * call->value_depth;
    in.out = in.q + call->depth;
    for (int64_t head = 0; head < call->heads; head++) {
        for (int64_t key = 0; key < keys && head % group == 0; key++) {
            for (int64_t d = 0; d < call->depth; d++)
                in.k[key * call->depth + d] = (float)cached(of, SB_K, head / group, key, d).real;
            for (int64_t d = 0; d < call->value_depth; d++)
                in.v[key * call->value_depth + d] =
                    (float)cached(of, SB_V, head / group, key, d).real;
        }
        for (int64_t query = 0; query < of->query_count; query++)
            attend_in_chains(of, &in, head, query);
    }
    sb_free(in.numbered);
    return SB_OK;
}

sb_status sb_attention_reference(const sb_problem *problem) {
    sb_attention call;
    SB_TRY(sb_read_attention(problem, true, &call));
    sequence of = {.call = &call,
                   .work = sb_working_type(problem->operands, problem->input_count + 1),
                   .rule = {sb_arithmetic_for_all(problem->settings, problem->operands, SB_V + 1),
                            call.views[SB_Q].dtype},
                   .scoring = {sb_attention_scale(&call, problem->scalars[SB_SCALAR_SCALE]),
                               problem->scalars[SB_SCALAR_SOFTCAP]}};
    const sb_tensor *out = sb_output(problem);
    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(out); flat++) {
        sb_unravel(flat, out->rank, out->shape, index);
        sb_element_write(out, index, sb_number_of(of.work, 0));
    }
    for (; of.number < (call.layout == SB_DENSE ? call.batches : call.sequences); of.number++) {
        sb_unravel(of.number, call.batch_rank, call.views[SB_Q].shape, of.batch);
        find_sequence(&of);
        SB_TRY(of.rule.arithmetic == SB_ARITHMETIC_IEEE ? attend_sequence(&of)
                                                        : attend_sequence_in_chains(&of));
    }
    return SB_OK;
}
