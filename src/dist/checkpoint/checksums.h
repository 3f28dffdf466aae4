/* The checksums of a checkpoint, which docs/formats.md defines. The index has its own, and that of
 * each part's header. A part has one for each block of each piece, so that a rank checks only the
 * blocks that it reads. */
#ifndef SB_DIST_CHECKPOINT_CHECKSUMS_H
#define SB_DIST_CHECKPOINT_CHECKSUMS_H

#include "dist/checkpoint/files.h"

#define DIST_CHECKSUMS "__checksums__" /* the tensor of a part that has its blocks' checksums */
#define DIST_MASK "samebits.mask"      /* the key in a part's metadata */

typedef struct dist_checksum {
    char hex[17];
} dist_checksum;

/* Of an index that has no "checksum" yet. */
sb_status dist_index_checksum(const json_t *index, dist_checksum *checksum);

/* Of an open part's header and length. */
dist_checksum dist_header_checksum(const dist_part *part);

int64_t dist_block_count(const sb_tensor *piece);

/* Fills `table`, from `first_block` on, with the hashes of a piece's blocks. */
sb_status dist_hash_blocks(const sb_tensor *piece, int64_t first_block, uint64_t *table);

/* Turns a whole table of hashes into checksums, and returns the mask for the header. The mask ties
 * every block to that header, so that blocks of another save do not pass with their own table. */
dist_checksum dist_mask_blocks(uint64_t *table, int64_t count);

/* Checks the blocks that hold `wanted`, a slice of the row-major `piece` that is not empty. */
sb_status dist_check_blocks(const dist_part *part, const char *name, int64_t first_block,
                            const sb_tensor *piece, const sb_tensor *wanted);

#endif
