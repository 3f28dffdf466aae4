/* The same value in another layout. */
#ifndef SB_DIST_SHARDED_REDISTRIBUTE_H
#define SB_DIST_SHARDED_REDISTRIBUTE_H

#include "dist/sharded/fetch.h"

/* Checks the placements, and gives the axes that shard each dim, and those that are partial. */
sb_status dist_read_placements(const sb_mesh *mesh, const sb_placement *placements, int rank,
                               uint32_t axes[SB_MAX_RANK], uint32_t *partial_axes);

/* A new tensor, with memory. Along partial axes, the first rank alone has a slot. It keeps the
 * bounds of `model`, which may be NULL, where no unit is given and the same axes shard a dim. */
sb_status dist_place(dist_job *job, const sb_tensor *whole, const sb_placement *placements,
                     const dist_tensor *model, dist_tensor **made);

/* This rank's part of a tensor from dist_place. False if it has no slot. */
bool dist_value_part(const dist_tensor *placed, sb_tensor *part);

/* x itself, or if it is partial, its value, replicated along the partial axes. */
sb_status dist_resolve(dist_job *job, const dist_tensor *x, const dist_tensor **resolved);

/* Reduces a partial x into a tensor that is not partial, and has memory. */
sb_status dist_finish_into(dist_job *job, const dist_tensor *x, const dist_tensor *target);

#endif
