/* Brings each rank the region of a sharded tensor that it wants, straight from the ranks that hold
 * it. Every change of layout is one of these. */
#ifndef SB_DIST_SHARDED_FETCH_H
#define SB_DIST_SHARDED_FETCH_H

#include "dist/sharded/job.h"

/* Dims that count as one, in row-major order as they are listed. */
typedef struct dist_flat {
    int count;
    int dims[SB_MAX_RANK];
} dist_flat;

/* A box of the other dims, by a run of the flat index. */
typedef struct dist_region {
    dist_box box;
    int64_t first, count;
} dist_region;

typedef struct dist_wish {
    /* Starts with the whole stack. False if that rank wants nothing. */
    bool (*region_of)(const void *context, int rank, dist_region *region);
    const void *context;
    dist_flat flat;
    bool is_operand; /* for the counters */
} dist_wish;

/* The result has the other dims in their order, and then the flat one if there is one. If
 * `result->data` is NULL, it is found a place: x's own memory if it can be, else the job's. */
sb_status dist_fetch(dist_job *job, const dist_tensor *x, const dist_wish *wish, sb_tensor *result);

#endif
