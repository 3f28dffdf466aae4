/* Stable sorting by unsigned keys. */
#ifndef SB_KERNELS_ORDER_ORDER_H
#define SB_KERNELS_ORDER_ORDER_H

#include "core/indices.h"

typedef struct sb_item {
    uint64_t key;
    int64_t index;
} sb_item;

/* Item i gets index i, and a key that rises with x[i * stride], or falls if `descending`.
 * The zeros tie, and NaN is the largest. */
void sb_order_keys(sb_item *items, const void *x, sb_dtype dtype, int64_t stride, int64_t count,
                   bool descending);

/* Returns the `wanted` least of items whose indices rise, in order of key and then index.
 * They lie in `items` or in `spare`, which holds as many. */
sb_item *sb_order_least(sb_item *items, sb_item *spare, int64_t count, int64_t wanted);

#endif
