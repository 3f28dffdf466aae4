/* The tree of docs/numerics.md, computed from left to right as a binary counter carries.
 *
 * Level l of a stack holds a finished subtree of 2^l items. Item number i joins, from the lowest
 * up, the levels in sb_tree_merges, and is then held at sb_tree_level unless it is the last. */
#ifndef SB_KERNELS_TREE_H
#define SB_KERNELS_TREE_H

#include "base/base.h"
#include "core/arithmetic_list.h"

enum { SB_LEAF = SB_IEEE_LEAF, SB_MAX_TREE_LEVELS = 57 };

typedef enum sb_fold_kind { SB_FOLD_SUM, SB_FOLD_PROD, SB_FOLD_MAX, SB_FOLD_MIN } sb_fold_kind;

/* Bit l is set for each level to join. */
static inline uint64_t sb_tree_merges(int64_t item, bool last) {
    return (uint64_t)(last ? item : item & ~(item + 1));
}

static inline int sb_tree_level(int64_t item) { return __builtin_ctzll(~(uint64_t)item); }

/* The levels that a stack needs for this many items. */
static inline int sb_tree_levels(int64_t items) { return sb_bit_length(sb_max(items, 1) - 1); }

/* Cuts `length` into about `parts` aligned runs, each a subtree, and returns their size:
 * a power of two, and at least `least`. */
static inline int64_t sb_subtree_size(int64_t length, int64_t parts, int64_t least) {
    return sb_power_of_two_at_least(sb_max(sb_divide_up(length, parts), least));
}

#endif
