#include "dist/checkpoint/checksums.h"

#include "dist/views.h"
#include "dist/wire.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A block is as large as a page, the least that a read of a mapped file fetches in any case. */
enum { BLOCK_BYTES = 4096 };

static dist_checksum in_hex(uint64_t hash) {
    dist_checksum checksum;
    snprintf(checksum.hex, sizeof checksum.hex, "%016" PRIx64, hash);
    return checksum;
}

sb_status dist_index_checksum(const json_t *index, dist_checksum *checksum) {
    char *text = json_dumps(index, JSON_COMPACT);
    if (!text)
        return DIST_NO_MEMORY;
    *checksum = in_hex(XXH3_64bits(text, strlen(text)));
    free(text);
    return SB_OK;
}

dist_checksum dist_header_checksum(const dist_part *part) {
    const size_t header_bytes = part->file.size - part->tensors.data_size;
    return in_hex(XXH3_64bits_withSeed(part->file.bytes, header_bytes, part->file.size));
}

int64_t dist_block_count(const sb_tensor *piece) {
    return (int64_t)((dist_bytes(piece) + BLOCK_BYTES - 1) / BLOCK_BYTES);
}

/* The seed is the block's number in its part, so that a block in the wrong place does not pass. */
static uint64_t hash_block(const sb_tensor *piece, int64_t first_block, int64_t block) {
    const int64_t start = block * BLOCK_BYTES;
    const int64_t bytes = sb_min(BLOCK_BYTES, (int64_t)dist_bytes(piece) - start);
    return XXH3_64bits_withSeed((const char *)piece->data + start, (size_t)bytes,
                                (uint64_t)(first_block + block));
}

sb_status dist_hash_blocks(const sb_tensor *piece, int64_t first_block, uint64_t *table) {
    io_array dense = {.tensor = dist_view(piece->data, piece->dtype, piece->rank, piece->shape)};
    sb_options on_cpu = SB_OPTIONS_INIT;
    on_cpu.device = SB_CPU;
    sb_status status = SB_OK;
    if (!dist_is_contiguous(piece) && (status = io_array_allocate(&dense)) == SB_OK)
        status = dist_copy(piece, &dense.tensor, &on_cpu);
    const int64_t count = dist_block_count(piece);
    for (int64_t block = 0; status == SB_OK && block < count; block++)
        table[first_block + block] = hash_block(&dense.tensor, first_block, block);
    io_array_release(&dense);
    return status;
}

dist_checksum dist_mask_blocks(uint64_t *table, int64_t count) {
    const uint64_t mask = XXH3_64bits(table, (size_t)count * sizeof *table);
    for (int64_t block = 0; block < count; block++)
        table[block] ^= mask;
    return in_hex(mask);
}

typedef struct block_check {
    const sb_tensor *piece, *wanted;
    const unsigned char *table;
    uint64_t mask;
    int64_t first_block;
    int64_t next_block; /* the blocks before it have passed, or are not wanted */
    int run_dim;        /* the wanted elements are adjacent along this dim and the later ones */
    int64_t run_bytes;
} block_check;

/* Visits the runs of adjacent bytes in the order of their offsets in the piece. */
static bool runs_pass(block_check *check, int dim, int64_t offset) {
    if (dim < check->run_dim) {
        const int64_t step =
            check->piece->strides[dim] * (int64_t)sb_dtype_size(check->piece->dtype);
        for (int64_t i = 0; i < check->wanted->shape[dim]; i++)
            if (!runs_pass(check, dim + 1, offset + i * step))
                return false;
        return true;
    }
    check->next_block = sb_max(check->next_block, offset / BLOCK_BYTES);
    for (; check->next_block * BLOCK_BYTES < offset + check->run_bytes; check->next_block++) {
        const unsigned char *stored = check->table + 8 * (check->first_block + check->next_block);
        const uint64_t hash = hash_block(check->piece, check->first_block, check->next_block);
        if ((hash ^ check->mask) != io_little_endian(stored, 8))
            return false;
    }
    return true;
}

sb_status dist_check_blocks(const dist_part *part, const char *name, int64_t first_block,
                            const sb_tensor *piece, const sb_tensor *wanted) {
    sb_tensor table;
    SB_TRY(io_safetensors_find(&part->tensors, DIST_CHECKSUMS, &table));
    if (table.dtype != SB_I64 || first_block < 0 ||
        first_block > sb_tensor_count(&table) - dist_block_count(piece))
        return SB_INVALID("%.300s is damaged: it has no checksums for '%.100s'", part->path, name);
    block_check check = {
        .piece = piece,
        .wanted = wanted,
        .table = table.data,
        .mask = strtoull(io_text_at(part->tensors.metadata, DIST_MASK), NULL, 16),
        .first_block = first_block,
        .run_dim = piece->rank,
        .run_bytes = (int64_t)sb_dtype_size(piece->dtype),
    };
    for (bool is_whole = true; is_whole && check.run_dim > 0;) {
        check.run_dim--;
        check.run_bytes *= wanted->shape[check.run_dim];
        is_whole = wanted->shape[check.run_dim] == piece->shape[check.run_dim];
    }
    if (runs_pass(&check, 0, (const char *)wanted->data - (const char *)piece->data))
        return SB_OK;
    return SB_INVALID("%.300s is damaged: '%.100s' does not match its checksum, from its byte %lld",
                      part->path, name, (long long)check.next_block * BLOCK_BYTES);
}
