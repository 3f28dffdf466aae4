#include "core/indices.h"

#include "core/bad_index.h"

#include <inttypes.h>
#include <string.h>

/* The shape of `place` is the index of the value. */
static sb_status refuse(const char *name, const sb_tensor *place, int64_t value, int64_t low,
                        int64_t high) {
    if (high < low)
        return SB_INVALID("%s%s is %" PRId64 ", but there is nothing to choose from", name,
                          sb_shape_of(place).text, value);
    if (high == low)
        return SB_INVALID("%s%s is %" PRId64 ", but must be %" PRId64, name,
                          sb_shape_of(place).text, value, low);
    return SB_INVALID("%s%s is %" PRId64 ", which is not from %" PRId64 " to %" PRId64, name,
                      sb_shape_of(place).text, value, low, high);
}

static sb_status refuse_block(const char *name, int64_t row, int64_t column, int64_t block,
                              int64_t blocks) {
    return SB_INVALID("%s[%" PRId64 ",%" PRId64 "] is %" PRId64 ", but the cache has %" PRId64
                      " blocks",
                      name, row, column, block, blocks);
}

sb_status sb_check_indices(const sb_tensor *tensor, const void *data, const sb_index_rule *rule) {
    if (rule->kind == SB_NOT_INDICES || rule->partly_used || sb_tensor_count(tensor) == 0)
        return SB_OK;
    sb_tensor place = {.rank = tensor->rank}; /* its shape is the index */
    const bool rises = rule->kind == SB_STARTS;
    int64_t offset = 0, low = 0, high = rises ? 0 : rule->limit - (rule->kind == SB_INDICES);
    for (;;) {
        const int64_t value = sb_read_integer(data, tensor->dtype, offset);
        if ((value < low || value > high) && !(rule->has_blank && value == rule->blank))
            return refuse(rule->name, &place, value, low, high);
        if (rises)
            low = value, high = rule->limit;
        int axis = tensor->rank - 1;
        for (;
             axis >= 0 && (!tensor->strides[axis] || place.shape[axis] + 1 == tensor->shape[axis]);
             axis--) {
            offset -= place.shape[axis] * tensor->strides[axis];
            place.shape[axis] = 0;
        }
        if (axis < 0)
            return SB_OK;
        place.shape[axis]++;
        offset += tensor->strides[axis];
    }
}

sb_status sb_check_table(const sb_tensor *table, const void *entries, const sb_index_rule *rule,
                         const sb_tensor *lengths, const void *items) {
    for (int64_t row = 0; row < table->shape[0]; row++) {
        const int64_t length = sb_read_integer(items, lengths->dtype, row * lengths->strides[0]);
        for (int64_t i = 0; i * rule->items_per_entry < length; i++) {
            const int64_t block = sb_read_integer(entries, table->dtype,
                                                  row * table->strides[0] + i * table->strides[1]);
            if (block < 0 || block >= rule->limit)
                return refuse_block(rule->name, row, i, block, rule->limit);
        }
    }
    return SB_OK;
}

sb_status sb_report_bad_index(const sb_bad_index *found) {
    const char *op = (const char *)found->op_name, *input = (const char *)found->input_name;
    sb_tensor place = {.rank = (int)found->rank};
    _Static_assert(sizeof place.shape == sizeof found->place, "a report has room for any rank");
    memcpy(place.shape, found->place, sizeof place.shape);
    if (found->is_table_entry)
        refuse_block(input, place.shape[0], place.shape[1], found->value, found->highest + 1);
    else
        refuse(input, &place, found->value, found->lowest, found->highest);
    if (found->node)
        return SB_INVALID("task %" PRId64 " of the graph: %s: %s", found->node - 1, op,
                          sb_last_error());
    return SB_INVALID("%s: %s", op, sb_last_error());
}
