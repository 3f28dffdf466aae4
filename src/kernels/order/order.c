#include "kernels/order/order.h"

#include <string.h>

SB_INLINE void float_keys(sb_item *items, const char *x, int64_t stride, int64_t count, int bytes,
                          uint64_t infinity, uint64_t flip) {
    const uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, x + i * stride * bytes, (size_t)bytes);
        const uint64_t size = bits & (sign - 1), negative = -(bits >> (8 * bytes - 1));
        const uint64_t key = sign + ((size ^ negative) - negative);
        items[i] = (sb_item){(size > infinity ? sign + infinity + 1 : key) ^ flip, i};
    }
}

void sb_order_keys(sb_item *items, const void *x, sb_dtype dtype, int64_t stride, int64_t count,
                   bool descending) {
    const uint64_t flip = descending ? UINT64_MAX : 0;
    switch (dtype) {
    case SB_F32: float_keys(items, x, stride, count, 4, 0x7f800000, flip); break;
    case SB_F64: float_keys(items, x, stride, count, 8, 0x7ff0000000000000, flip); break;
    case SB_F16: float_keys(items, x, stride, count, 2, 0x7c00, flip); break;
    case SB_BF16: float_keys(items, x, stride, count, 2, 0x7f80, flip); break;
    default: {
        const uint64_t bias = (uint64_t)1 << (8 * sb_element_bytes(dtype) - 1);
        for (int64_t i = 0; i < count; i++)
            items[i] =
                (sb_item){((uint64_t)sb_read_integer(x, dtype, i * stride) + bias) ^ flip, i};
    }
    }
}

static void insertion_sort(sb_item *items, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        const sb_item moving = items[i];
        int64_t at = i;
        for (; at > 0 && items[at - 1].key > moving.key; at--)
            items[at] = items[at - 1];
        items[at] = moving;
    }
}

/* A byte at a time from the lowest, skipping those in which all keys agree. */
static sb_item *radix_sort(sb_item *items, sb_item *spare, int64_t count) {
    uint64_t varying = 0;
    for (int64_t i = 0; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(varying >> shift & 255))
            continue;
        int64_t starts[257] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(items[i].key >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < count; i++)
            spare[starts[items[i].key >> shift & 255]++] = items[i];
        sb_item *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

static sb_item *sort(sb_item *items, sb_item *spare, int64_t count) {
    if (count > 48)
        return radix_sort(items, spare, count);
    insertion_sort(items, count);
    return items;
}

/* Candidates gather at the front. Whenever there are enough, the least stay, and set the bar for
 * the rest; a later item that only ties it has the higher index. */
sb_item *sb_order_least(sb_item *items, sb_item *spare, int64_t count, int64_t wanted) {
    const int64_t room = sb_max(2 * wanted, 16);
    if (wanted == 0 || count <= 2 * room)
        return sort(items, spare, wanted ? count : 0);
    int64_t held = room;
    for (int64_t next = room; next < count;) {
        memmove(items, sort(items, spare, held), (size_t)wanted * sizeof *items);
        const uint64_t bar = items[wanted - 1].key;
        for (held = wanted; next < count && held < room; next++)
            if (items[next].key < bar)
                items[held++] = items[next];
    }
    return sort(items, spare, held);
}
