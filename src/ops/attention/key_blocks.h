/* Which keys the rows of a tile see on tensor cores, in the blocks of the online softmax. */
#ifndef SB_OPS_ATTENTION_KEY_BLOCKS_H
#define SB_OPS_ATTENTION_KEY_BLOCKS_H

#include "core/arithmetic_list.h"
#include "ops/attention/query_tile.h"

/* A set of a block's keys, or of a tile's rows, is the bits of one word. */
enum { SB_ROW_BLOCK = 64 };
_Static_assert(SB_KEY_BLOCK == 64, "a block's keys are the bits of a word");

/* The set of those from 0 up to `count`, which may be any number. */
static inline uint64_t sb_first_bits(int64_t count) {
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << sb_max(count, 0)) - 1;
}

/* The lowest member of a set that is not empty, and one past its highest. */
static inline int sb_first_member(uint64_t set) { return __builtin_ctzll(set); }
static inline int sb_members_end(uint64_t set) { return 64 - __builtin_clzll(set); }

typedef struct sb_key_block {
    int count;
    int64_t positions[SB_KEY_BLOCK]; /* in the sequence, rising */
    uint64_t rows;                   /* those that see any of the keys */
    uint64_t seen[SB_ROW_BLOCK];     /* the keys that each row sees */
} sb_key_block;

/* Gives each row its blocks in order. Neighbouring rows share them if they number their keys alike,
 * which they do if their rows of the mask hide the same keys, as far as both of them look. */
typedef struct sb_key_walk {
    const sb_query_tile *tile;
    sb_key_range ranges[SB_ROW_BLOCK]; /* each ends just after a key that its row sees */
    uint64_t waiting, sharing;         /* the rows still to come, and those being served */
    int leader;                        /* of these, one that sees the latest key */
    int64_t next;                      /* the position from which to list the next block */
} sb_key_walk;

/* Only the rows in `rows` see any key. */
void sb_start_key_walk(sb_key_walk *walk, const sb_query_tile *tile, uint64_t rows);

/* False after the last one. Some row sees a key of each. */
bool sb_next_key_block(sb_key_walk *walk, sb_key_block *block);

/* The keys at the positions from `first` on, whatever their numbers, as those rows see them. */
void sb_key_block_at(sb_key_block *block, const sb_query_tile *tile, uint64_t rows, int64_t first);

#endif
