/* A sum whose index is split among the inner axes. Each rank computes the largest subtrees of the
 * whole tree that lie in its run of the index, and those are the slots of a partial tensor. */
#ifndef SB_DIST_SHARDED_SPLIT_H
#define SB_DIST_SHARDED_SPLIT_H

#include "dist/sharded/call.h"

typedef struct dist_split {
    const dist_call *call;
    dist_flat flats[2]; /* each input's dims of the index; none if it does not depend on that */
    int64_t length;     /* of the index */
    int64_t leaf;       /* runs start at multiples of this */
    bool in_any_order;  /* so a rank needs only one slot */
    sb_dtype slot_dtype;
    const char *reduction;

    /* Fills a slot from the terms that start at `first`, which lie along the inputs' last dim. */
    sb_status (*compute)(dist_job *job, const struct dist_split *split, const sb_tensor *inputs,
                         int64_t first, const sb_tensor *slot);
    const char *spec; /* for it */
} dist_split;

sb_status dist_apply_split(dist_job *job, const dist_split *split, dist_tensor **output);

#endif
