/* A sharded tensor's layout, which every rank knows in full.
 *
 * A partial tensor is laid out as a stack: it has one more dim in front, with a slot for each
 * subtree, and the partial axes shard that dim. Finishing it is then a fetch and a local sum. */
#ifndef SB_DIST_SHARDED_TENSOR_H
#define SB_DIST_SHARDED_TENSOR_H

#include "core/arithmetic.h"
#include "dist/mesh.h"
#include "dist/views.h"

/* What turns the slots into the tensor's value. */
typedef struct dist_finish {
    const char *reduction; /* the operator; NULL if there is one slot, which is the value */
    int64_t *starts;       /* of each slot's terms, and then their count; NULL for one term each */
    bool adds_bits;        /* at most one slot of an element is not zero */
    bool divides;
    int64_t divisor;
    double alpha;
} dist_finish;

typedef struct dist_tensor {
    sb_sharded shown;
    bool is_partial;
    dist_finish finish;
    sb_tensor stack;              /* the whole of what is stored, slots included */
    int holder;                   /* the only rank that has any of it, or SB_EVERY_RANK */
    uint32_t axes[SB_MAX_RANK];   /* that shard each dim of the stack */
    int64_t *bounds[SB_MAX_RANK]; /* where each part of that dim starts, and then its length */
    void *memory;
    struct dist_tensor *next; /* among a job's */
    int64_t *unused;          /* of `room` */
    int64_t room[];
} dist_tensor;

typedef struct dist_box {
    int64_t first[SB_MAX_RANK], count[SB_MAX_RANK];
} dist_box;

/* A layout with no data, not yet sharded. With `slots` of 0 or more it is partial, and stored in
 * `slot_dtype`. */
sb_status dist_make_tensor(sb_mesh *mesh, const sb_tensor *whole, int64_t slots,
                           sb_dtype slot_dtype, dist_tensor **made);
void dist_free_tensor(dist_tensor *x);

/* Shards a dim of the stack, once, and gives its bounds to be filled in. */
int64_t *dist_shard(dist_tensor *x, int dim, uint32_t axes);
void dist_shard_like(dist_tensor *x, int dim, const dist_tensor *model, int model_dim);

/* `unit` is as in sb_placement. */
void dist_split_evenly(int64_t *bounds, int parts, int64_t length, int64_t unit);

/* The part of the stack that a rank holds. False if that is not even an empty one. */
bool dist_box_of(const dist_tensor *x, int rank, dist_box *box);

/* Completes what is shown, once the layout is set. The first takes `local` as this rank's part. */
void dist_attach(dist_tensor *x, const sb_tensor *local);
sb_status dist_allocate(dist_tensor *x);

uint64_t dist_hash_layout(uint64_t hash, const dist_tensor *x);

#endif
