/* How attention is divided on a CPU under a tensor-core arithmetic.
 *
 * A task is a tile of up to 64 rows. It takes its keys a block at a time, so its scratch does not
 * grow with the length. A chain is never split, so decoding is divided by heads alone. */
#ifndef SB_OPS_ATTENTION_CHAIN_PLAN_H
#define SB_OPS_ATTENTION_CHAIN_PLAN_H

#include "core/arithmetic.h"
#include "ops/attention/key_blocks.h"

typedef struct sb_chain_attention {
    sb_attention call;
    sb_arithmetic arithmetic;
    sb_tile_shape shape;
    int64_t tiles;
    int workers;
    int64_t pitch; /* the floats in a row of queries or of sums, with room for a total */
    struct {
        int64_t queries, weights, columns, sums, places;
    } scratch;             /* offsets into each worker's */
    int64_t scratch_bytes; /* for each worker */
    const struct sb_chain_attention_kernel *kernel;
} sb_chain_attention;

typedef struct sb_chain_attention_kernel {
    void (*run)(const sb_chain_attention *plan, const sb_launch *launch);
} sb_chain_attention_kernel;

/* Of a factor of 64 rows or columns: its values in f32, and then their exponents in 16 bits. */
static inline int64_t sb_factor_bytes(int64_t pitch) {
    return SB_ROW_BLOCK * pitch * (int64_t)(sizeof(float) + sizeof(uint16_t));
}

static inline int64_t sb_sums_bytes(int64_t pitch) {
    return SB_ROW_BLOCK * pitch * (int64_t)sizeof(float);
}

/* Fills in all but the kernel, by the planner's flops. The gradients build on this. */
void sb_divide_chain_attention(sb_chain_attention *plan, const sb_attention *call,
                               sb_arithmetic arithmetic, const sb_planner *planner);

sb_status sb_plan_chain_attention(const sb_attention *call, sb_arithmetic arithmetic,
                                  sb_planner *planner);

#endif
