/* The rules for a reduction over sharded dims, and for a table that is sharded by rows. */
#include "dist/sharded/split.h"

#include <inttypes.h>
#include <string.h>

/* The slot may have kept the reduced dims, with length 1. */
static sb_status reduce_terms(dist_job *job, const dist_split *split, const sb_tensor *inputs,
                              int64_t first, const sb_tensor *slot) {
    (void)first;
    const sb_attr last = sb_attr_int("axis", -1);
    return dist_compute(
        job, split->reduction,
        (sb_tensor[]){*inputs, dist_view(slot->data, slot->dtype, inputs->rank - 1, inputs->shape)},
        2, &last, 1);
}

static dist_split split_of_reduction(const dist_call *call, const char *reduction) {
    dist_split split = {call,
                        .length = 1,
                        .leaf = 1,
                        .slot_dtype = dist_working_type_of(call),
                        .reduction = reduction,
                        .compute = reduce_terms};
    const sb_tensor *whole = &call->inputs[0]->stack;
    for (int dim = 0; dim < whole->rank; dim++) {
        if (dist_inner_dims(call, 0) >> dim & 1) {
            split.flats->dims[split.flats->count++] = dim;
            split.length *= whole->shape[dim];
        }
    }
    return split;
}

sb_status dist_sum(dist_job *job, dist_call *call, dist_tensor **output) {
    const bool is_mean = !strcmp(call->name, "mean");
    dist_split split = split_of_reduction(call, strcmp(call->name, "prod") ? "sum" : "prod");
    if (is_mean && split.slot_dtype == SB_I64)
        split.slot_dtype = SB_F64;
    SB_TRY(dist_apply_split(job, &split, output));
    (*output)->finish.divides = is_mean;
    (*output)->finish.divisor = split.length;
    return SB_OK;
}

/* The order is free, so the dims that are not sharded go first, and little is left to move. */
sb_status dist_extreme(dist_job *job, dist_call *call, dist_tensor **output) {
    const dist_tensor *x = call->inputs[0];
    int64_t dims[SB_MAX_RANK];
    int count = 0;
    for (int dim = 0; dim < x->stack.rank; dim++)
        if (dist_inner_dims(call, 0) >> dim & 1 && !x->axes[dim] && x->stack.shape[dim] > 1)
            dims[count++] = dim;
    dist_split split = split_of_reduction(call, strcmp(call->name, "max") ? "min" : "max");
    split.in_any_order = true;
    if (!count)
        return dist_apply_split(job, &split, output);
    const sb_attr attrs[] = {sb_attr_ints("axis", dims, count), sb_attr_int("keepdims", 1)};
    dist_tensor *smaller;
    SB_TRY(dist_step(job, call->name, DIST_INPUTS(x), attrs, 2, split.slot_dtype, &smaller));
    return dist_step(job, call->name, DIST_INPUTS(smaller), call->attrs, call->attr_count,
                     call->outputs->dtype, output);
}

/* The rows that this rank lacks are all zero bits. */
static sb_status look_up(dist_job *job, const dist_split *split, const sb_tensor *inputs,
                         int64_t first, const sb_tensor *slot) {
    const sb_tensor *columns = &inputs[1];
    const sb_tensor table = {columns->data, columns->dtype, .rank = 2,
                             .shape = {columns->shape[1], columns->shape[0]},
                             .strides = {columns->strides[1], columns->strides[0]}};
    sb_tensor ids = *inputs, own;
    ids.dtype = SB_I64;
    own = ids;
    SB_TRY(dist_scratch(job, &ids));
    SB_TRY(dist_scratch(job, &own));
    SB_TRY(dist_copy(inputs, &ids, &job->options));
    const int64_t count = sb_tensor_count(&ids), *given = ids.data;
    int64_t *rows = own.data;
    for (int64_t i = 0; i < count; i++) {
        if (given[i] < 0 || given[i] >= split->length)
            return SB_INVALID("embedding: an index is %" PRId64 ", but the table has %" PRId64
                              " rows",
                              given[i], split->length);
        rows[i] = sb_min(sb_max(given[i] - first, 0), table.shape[0] - 1);
    }
    SB_TRY(dist_compute(job, "embedding", (sb_tensor[]){own, table, *slot}, 3, NULL, 0));
    const size_t row_bytes = (size_t)table.shape[1] * sb_dtype_size(table.dtype);
    for (int64_t i = 0; i < count; i++)
        if (rows[i] != given[i] - first)
            memset((char *)slot->data + (size_t)i * row_bytes, 0, row_bytes);
    return SB_OK;
}

sb_status dist_embedding(dist_job *job, dist_call *call, dist_tensor **output) {
    const sb_tensor *table = &call->inputs[1]->stack;
    if (!table->shape[0] || table->dtype != call->outputs->dtype) /* which the operator refuses */
        return dist_apply_sliced(job, call, output);
    const dist_split split = {
        call, .flats[1] = {1, {0}}, table->shape[0], 1, true, table->dtype, "sum", look_up, NULL};
    SB_TRY(dist_apply_split(job, &split, output));
    (*output)->finish.adds_bits = true;
    return SB_OK;
}
