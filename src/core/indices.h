/* Inputs that hold positions: what they may hold, and the check that comes before each run. */
#ifndef SB_CORE_INDICES_H
#define SB_CORE_INDICES_H

#include "core/tensor.h"
#include "samebits_op.h"

SB_INLINE int64_t sb_read_integer(const void *data, sb_dtype dtype, int64_t offset) {
    if (dtype == SB_I64)
        return ((const int64_t *)data)[offset];
    switch (dtype) {
    case SB_I8: return ((const int8_t *)data)[offset];
    case SB_I16: return ((const int16_t *)data)[offset];
    case SB_I32: return ((const int32_t *)data)[offset];
    case SB_U8: return ((const uint8_t *)data)[offset];
    case SB_U16: return ((const uint16_t *)data)[offset];
    case SB_U32: return ((const uint32_t *)data)[offset];
    default: return ((const uint8_t *)data)[offset] != 0;
    }
}

/* Names the first value that breaks the rule, and its place. `data` stands for tensor->data. */
sb_status sb_check_indices(const sb_tensor *tensor, const void *data, const sb_index_rule *rule);

/* The same for a table that is partly used, once its lengths have been checked. */
sb_status sb_check_table(const sb_tensor *table, const void *entries, const sb_index_rule *rule,
                         const sb_tensor *lengths, const void *items);

/* Fails with the message that those two would give, after the operator's name. */
struct sb_bad_index;
sb_status sb_report_bad_index(const struct sb_bad_index *found);

#endif
