#include "base/host.h"
#include "core/reference_rows.h"
#include "kernels/elementary/elementary.h"
#include "ops/attention/attention.h"

/* One sequence under one head of the keys. */
typedef struct sequence {
    const sb_attention *call;
    sb_work work;
    sb_number scale;
    int64_t batch[SB_MAX_RANK], number;
    int64_t first_query, query_count, first_key, key_count;
    sb_number *k, *v; /* [key][column] and [column][key] */
    sb_number *q, *e, *visible, *column;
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

static bool is_visible(const sequence *of, int64_t head, int64_t query, int64_t key,
                       sb_number *bias) {
    const sb_attention *call = of->call;
    const sb_tensor *mask = &call->views[SB_MASK];
    const int64_t position =
        query + (call->has_offset ? call->offset : of->key_count - of->query_count);
    *bias = sb_number_of(of->work, 0);
    if (call->causal && (key > position || (call->window && key <= position - call->window)))
        return false;
    if (!sb_has_role(call, SB_MASK))
        return true;
    const sb_number value = sb_element_read(mask, index_of(of, head, query, key).at, of->work);
    if (mask->dtype == SB_BOOL)
        return value.real != 0;
    *bias = value;
    return !(value.real <= sb_lowest_finite(mask->dtype));
}

static void attend(const sequence *of, int64_t head, int64_t query) {
    const sb_attention *call = of->call;
    const int64_t row = of->first_query + query;
    for (int64_t d = 0; d < call->depth; d++)
        of->q[d] = sb_element_read(&call->views[SB_Q], index_of(of, head, row, d).at, of->work);
    int64_t n = 0;
    sb_number *s = of->e, bias;
    for (int64_t key = 0; key < of->key_count; key++) {
        if (!is_visible(of, head, query, key, &bias))
            continue;
        const sb_number dot =
            sb_numbers_dot(of->work, of->q, of->k + key * call->depth, call->depth);
        s[n] = sb_number_add(sb_number_multiply(dot, of->scale), bias);
        of->visible[n++].integer = key;
    }
    if (n == 0)
        return;
    const sb_number largest = sb_numbers_maximum(s, n);
    for (int64_t i = 0; i < n; i++)
        of->e[i] = sb_number_function(SB_EXP, sb_number_subtract(s[i], largest));
    const sb_number total = sb_numbers_sum(of->work, of->e, n);
    for (int64_t d = 0; d < call->value_depth; d++) {
        for (int64_t i = 0; i < n; i++)
            of->column[i] = of->v[d * of->key_count + of->visible[i].integer];
        sb_element_write(&call->views[SB_ATTENDED], index_of(of, head, row, d).at,
                         sb_number_divide(sb_numbers_dot(of->work, of->e, of->column, n), total));
    }
}

static sb_status attend_sequence(sequence *of) {
    const sb_attention *call = of->call;
    find_sequence(of);
    const int64_t keys = of->key_count, group = call->heads / call->kv_heads;
    if (!(of->k = sb_allocate_numbers(keys * (call->depth + call->value_depth + 3) + call->depth)))
        return SB_ERROR_MEMORY;
    of->v = of->k + keys * call->depth;
    of->e = of->v + keys * call->value_depth;
    of->visible = of->e + keys, of->column = of->visible + keys, of->q = of->column + keys;
    for (int64_t head = 0; head < call->heads; head++) {
        for (int64_t key = 0; key < keys && head % group == 0; key++) {
            for (int64_t d = 0; d < call->depth; d++)
                of->k[key * call->depth + d] = cached(of, SB_K, head / group, key, d);
            for (int64_t d = 0; d < call->value_depth; d++)
                of->v[d * keys + key] = cached(of, SB_V, head / group, key, d);
        }
        for (int64_t query = 0; query < of->query_count; query++)
            attend(of, head, query);
    }
    sb_free(of->k);
    return SB_OK;
}

sb_status sb_attention_reference(const sb_problem *problem) {
    sb_attention call;
    SB_TRY(sb_read_attention(problem, true, &call));
    sequence of = {.call = &call,
                   .work = sb_working_type(problem->operands, problem->input_count + 1)};
    of.scale = sb_number_of(of.work, sb_attention_scale(&call, problem->scalars[0]));
    const sb_tensor *out = sb_output(problem);
    for (int64_t flat = 0, index[SB_MAX_RANK]; flat < sb_tensor_count(out); flat++) {
        sb_unravel(flat, out->rank, out->shape, index);
        sb_element_write(out, index, sb_number_of(of.work, 0));
    }
    for (; of.number < (call.layout == SB_DENSE ? call.batches : call.sequences); of.number++) {
        sb_unravel(of.number, call.batch_rank, call.views[SB_Q].shape, of.batch);
        SB_TRY(attend_sequence(&of));
    }
    return SB_OK;
}
