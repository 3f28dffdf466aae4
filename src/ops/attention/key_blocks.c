#include "ops/attention/key_blocks.h"

#include <string.h>

/* In each float's encoding, the lowest finite value comes just before -inf. */
SB_INLINE bool shows_key(const char *element, sb_dtype dtype) {
    if (dtype == SB_BOOL)
        return *element != 0;
    const int bytes = sb_element_bytes(dtype);
    uint64_t bits = 0; /* samebits runs on little-endian processors only */
    memcpy(&bits, element, (size_t)bytes);
    const uint64_t minus_infinity = (uint64_t)1 << (8 * bytes - 1) | sb_infinity_bits(dtype);
    return minus_infinity - bits > 1;
}

SB_INLINE uint64_t shown_as(const char *mask, sb_dtype dtype, int64_t stride, int64_t first,
                            int64_t end) {
    uint64_t shown = 0;
    for (int64_t key = end - 1; key >= first; key--)
        shown = 2 * shown + shows_key(mask + key * stride * sb_element_bytes(dtype), dtype);
    return shown;
}

/* Of the 64 keys from `first` on, those before `end` that the mask shows to a row. */
static uint64_t shown_keys(const sb_query_tile *tile, int row, int64_t first, int64_t end) {
    const char *mask = sb_row_start(tile, SB_MASK, row);
    if (!mask)
        return sb_first_bits(end - first);
    const sb_tensor *view = &tile->call->views[SB_MASK];
    const int64_t stride = sb_last_strides(view)[2];
    end = sb_min(end, first + SB_KEY_BLOCK);
    switch (view->dtype) {
    case SB_BOOL: return shown_as(mask, SB_BOOL, stride, first, end);
    case SB_BF16: return shown_as(mask, SB_BF16, stride, first, end);
    case SB_F16: return shown_as(mask, SB_F16, stride, first, end);
    case SB_F32: return shown_as(mask, SB_F32, stride, first, end);
    default: return shown_as(mask, SB_F64, stride, first, end);
    }
}

/* Cuts off the hidden keys at the end of a row's reach, as a causal mask has them. */
static sb_key_range visible_range(const sb_query_tile *tile, int row) {
    const sb_key_range reach = sb_keys_in_reach(tile, row);
    for (int64_t end = reach.end; end > reach.first; end -= SB_KEY_BLOCK) {
        const int64_t first = sb_max(end - SB_KEY_BLOCK, reach.first);
        const uint64_t shown = shown_keys(tile, row, first, end);
        if (shown)
            return (sb_key_range){reach.first, first + sb_members_end(shown)};
    }
    return (sb_key_range){0, 0};
}

void sb_start_key_walk(sb_key_walk *walk, const sb_query_tile *tile, uint64_t rows) {
    walk->tile = tile;
    walk->waiting = walk->sharing = 0;
    for (; rows; rows &= rows - 1) {
        const int row = sb_first_member(rows);
        walk->ranges[row] = visible_range(tile, row);
        walk->waiting |= (uint64_t)(walk->ranges[row].end > 0) << row;
    }
}

static bool numbers_as_leader(const sb_key_walk *walk, int row) {
    const sb_query_tile *tile = walk->tile;
    if (sb_row_start(tile, SB_MASK, row) == sb_row_start(tile, SB_MASK, walk->leader))
        return true;
    const int64_t end = sb_min(walk->ranges[row].end, walk->ranges[walk->leader].end);
    for (int64_t first = 0; first < end; first += SB_KEY_BLOCK)
        if (shown_keys(tile, row, first, end) != shown_keys(tile, walk->leader, first, end))
            return false;
    return true;
}

/* The start of the leader's block that has the first key shown at or after `position`. */
static int64_t find_block_start(const sb_key_walk *walk, int64_t position) {
    if (!walk->tile->data[SB_MASK])
        return position - position % SB_KEY_BLOCK;
    int64_t number = 0;
    for (int64_t first = 0; first < position; first += SB_KEY_BLOCK)
        number += __builtin_popcountll(shown_keys(walk->tile, walk->leader, first, position));
    for (; number % SB_KEY_BLOCK; position--)
        number -= (int64_t)shown_keys(walk->tile, walk->leader, position - 1, position);
    return position;
}

/* Takes waiting rows for as long as they number their keys alike. */
static void serve_next_rows(sb_key_walk *walk) {
    walk->sharing = 0;
    walk->leader = sb_first_member(walk->waiting);
    /* A later query's window never starts earlier. */
    const int64_t first_key = walk->ranges[walk->leader].first;
    for (; walk->waiting; walk->waiting &= walk->waiting - 1) {
        const int row = sb_first_member(walk->waiting);
        if (!numbers_as_leader(walk, row))
            break;
        walk->sharing |= (uint64_t)1 << row;
        if (walk->ranges[row].end > walk->ranges[walk->leader].end)
            walk->leader = row;
    }
    walk->next = find_block_start(walk, first_key);
}

static void list_positions(sb_key_walk *walk, sb_key_block *block) {
    const int64_t end = walk->ranges[walk->leader].end;
    block->count = 0;
    while (block->count < SB_KEY_BLOCK && walk->next < end) {
        const int64_t first = walk->next;
        walk->next = sb_min(first + SB_KEY_BLOCK - block->count, end);
        for (uint64_t shown = shown_keys(walk->tile, walk->leader, first, walk->next); shown;
             shown &= shown - 1)
            block->positions[block->count++] = first + sb_first_member(shown);
    }
}

static uint64_t keys_before(const sb_key_block *block, int64_t position) {
    int count = position <= block->positions[0] ? 0 : block->count;
    while (count && block->positions[count - 1] >= position)
        count--;
    return sb_first_bits(count);
}

/* Leaves each of those rows the keys in its range, and the other rows none. */
static void mark_seen(sb_key_block *block, const sb_key_range *ranges, uint64_t rows) {
    memset(block->seen, 0, sizeof block->seen);
    for (block->rows = 0; rows; rows &= rows - 1) {
        const int row = sb_first_member(rows);
        block->seen[row] =
            keys_before(block, ranges[row].end) & ~keys_before(block, ranges[row].first);
        block->rows |= (uint64_t)(block->seen[row] != 0) << row;
    }
}

bool sb_next_key_block(sb_key_walk *walk, sb_key_block *block) {
    do {
        if (!walk->sharing || walk->next == walk->ranges[walk->leader].end) {
            if (!walk->waiting)
                return false;
            serve_next_rows(walk);
        }
        list_positions(walk, block);
        mark_seen(block, walk->ranges, walk->sharing);
    } while (!block->rows);
    return true;
}

void sb_key_block_at(sb_key_block *block, const sb_query_tile *tile, uint64_t rows, int64_t first) {
    block->count = (int)sb_min(tile->key_count - first, SB_KEY_BLOCK);
    for (int key = 0; key < block->count; key++)
        block->positions[key] = first + key;
    memset(block->seen, 0, sizeof block->seen);
    for (block->rows = 0; rows; rows &= rows - 1) {
        const int row = sb_first_member(rows);
        const sb_key_range reach = sb_keys_in_reach(tile, row);
        const uint64_t in_window = ~sb_first_bits(reach.first - first);
        block->seen[row] = in_window ? in_window & shown_keys(tile, row, first, reach.end) : 0;
        block->rows |= (uint64_t)(block->seen[row] != 0) << row;
    }
}
