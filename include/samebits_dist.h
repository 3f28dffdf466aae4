/* Collectives and sharded tensors that give the same bits on any number of ranks.
 *
 * Link with libsamebits_dist, which loads Open MPI when the first mesh is made, and start the
 * program with mpirun. Errors are as in samebits.h; docs/distributed.md is the guide.
 *
 * Every rank of a mesh makes the same calls on it in the same order. If the ranks disagree on a
 * call, or one of them cannot make it, it fails on all of them, and the mesh can still be used.
 * All tensors are strided, and on the CPU. */
#ifndef SAMEBITS_DIST_H
#define SAMEBITS_DIST_H

#include "samebits.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Meshes ------------------------------------------------------------------------------- */

#define SB_MAX_MESH_AXES 8
#define SB_MAX_AXIS_NAME 31
#define SB_WORLD (-1)

typedef struct sb_mesh sb_mesh;

/* Whether MPI can be loaded. After a 0, sb_last_error says what this build or machine lacks. */
SB_API int sb_dist_available(void);

/* Lays the ranks of `communicator` out in row-major order. That is SB_WORLD, or what MPI_Comm_c2f
 * gives. One length may be -1, for as many as it takes. MPI is started if the program has not done
 * so, and is then finalized at exit. */
SB_API sb_status sb_mesh_create(sb_mesh **mesh, int communicator, int axis_count,
                                const char *const *names, const int64_t *lengths);

/* Frees a mesh and its sub-meshes, once every rank has closed it or ended. A call that still waits
 * for this rank fails. It does nothing to a sub-mesh. */
SB_API void sb_mesh_close(sb_mesh *mesh);

/* The ranks that differ from this one only along the named axes, which keep their order. It needs
 * no communication, and lasts as long as the mesh. */
SB_API sb_status sb_mesh_along(sb_mesh *mesh, const char *const *names, int count,
                               sb_mesh **sub_mesh);

/* The library owns this struct, and may append fields. */
typedef struct sb_mesh_info {
    int size;
    int rank;
    int axis_count;
    const char *names[SB_MAX_MESH_AXES];
    int lengths[SB_MAX_MESH_AXES];
    int coordinates[SB_MAX_MESH_AXES];
} sb_mesh_info;

SB_API const sb_mesh_info *sb_mesh_describe(const sb_mesh *mesh);

/* This rank's totals, for a mesh together with its sub-meshes. */
typedef struct sb_mesh_counters {
    size_t size;            /* set to sizeof(sb_mesh_counters) before the call */
    int64_t bytes_sent;     /* of elements, without the 8 bytes of each check */
    int64_t bytes_received; /* likewise */
    int64_t messages_sent;  /* checks included */
    int64_t flops;          /* of the local parts of sharded operators */
    int64_t operand_bytes;  /* received because an operand was not where its operator needed it */
    int64_t gathered_operands; /* of which the ranks needed more copies than they held */
} sb_mesh_counters;

SB_API sb_status sb_mesh_count(const sb_mesh *mesh, sb_mesh_counters *counters);

/* Succeeds only if every rank passes SB_OK and the same bytes, under the same level and arithmetic.
 * Otherwise each rank gets the message of the first that failed, or one that says `what` differs.
 */
SB_API sb_status sb_mesh_agree(sb_mesh *mesh, sb_status status, const char *what, const void *bytes,
                               size_t size);

/* ---- Collectives -------------------------------------------------------------------------- */

/* On a stream they run beside the caller, and need MPI_THREAD_MULTIPLE; graphs cannot capture them.
 * Those of one mesh run in the order of their calls, whatever their streams.
 *
 * `reduction` is "sum", "mean", "prod", "max" or "min": that operator, over the ranks' values in
 * the order of the ranks. `lengths` has each rank's share of `axis`; NULL stands for even shares,
 * the first ones longer by one if need be. An output may overlap x only as stated. */

/* out may be x. */
SB_API sb_status sb_all_reduce(sb_mesh *mesh, const char *reduction, const sb_tensor *x,
                               const sb_tensor *out, sb_stream *stream);

/* out is this rank's share of the all-reduce, and may be that share of x. */
SB_API sb_status sb_reduce_scatter(sb_mesh *mesh, const char *reduction, const sb_tensor *x,
                                   int axis, const int64_t *lengths, const sb_tensor *out,
                                   sb_stream *stream);

/* Joins the ranks' x along `axis`. x may be this rank's share of out. */
SB_API sb_status sb_all_gather(sb_mesh *mesh, const sb_tensor *x, int axis, const int64_t *lengths,
                               const sb_tensor *out, sb_stream *stream);

/* Share r of x goes to rank r, and share r of out comes from it. */
SB_API sb_status sb_all_to_all(sb_mesh *mesh, const sb_tensor *x, int axis,
                               const int64_t *sent_lengths, const int64_t *received_lengths,
                               const sb_tensor *out, sb_stream *stream);

SB_API sb_status sb_broadcast(sb_mesh *mesh, const sb_tensor *x, int root, sb_stream *stream);

/* These involve two ranks, and each waits for the other. The last does both, so a ring can call
 * it with no stream. */
SB_API sb_status sb_send(sb_mesh *mesh, const sb_tensor *x, int to, sb_stream *stream);
SB_API sb_status sb_receive(sb_mesh *mesh, const sb_tensor *out, int from, sb_stream *stream);
SB_API sb_status sb_send_receive(sb_mesh *mesh, const sb_tensor *x, int to, const sb_tensor *out,
                                 int from, sb_stream *stream);

/* ---- Sharded tensors ---------------------------------------------------------------------- */

#define SB_EVERY_RANK (-1)

typedef enum sb_placement_kind { SB_REPLICATE = 0, SB_SHARD = 1, SB_PARTIAL = 2 } sb_placement_kind;

/* How a tensor lies along one axis of a mesh. Axes that shard the same dim split it as one, in
 * row-major order. Where a function takes `placements`, there is one for each axis. */
typedef struct sb_placement {
    sb_placement_kind kind;
    int dim; /* of a shard; a negative one counts from the end */
    /* New shards start at the multiples of this that are nearest to even shares. 0 stands for a
     * leaf, 64, if the dim has one for each shard, and otherwise for 1. */
    int64_t unit;
} sb_placement;

/* The library owns this struct, and may append fields. Release it before closing its mesh. */
typedef struct sb_sharded {
    sb_mesh *mesh;
    sb_tensor whole; /* the dtype and the shape, with no data */
    /* This rank's part, which may be empty. If the tensor is partial, it has one more axis in
     * front, for the subtrees that this rank holds, and may be in the working type. */
    sb_tensor local;
    int64_t offsets[SB_MAX_RANK]; /* of that part in the whole */
    sb_placement placements[SB_MAX_MESH_AXES];
} sb_sharded;

SB_API void sb_sharded_release(const sb_sharded *x);

/* Copies each rank's part out of the x of `root`; the other ranks' x needs no data. With
 * SB_EVERY_RANK, each rank has all of x, and no values are sent. Ranks that get the same part
 * must have the same bits in it. */
SB_API sb_status sb_distribute(sb_mesh *mesh, const sb_tensor *x, int root,
                               const sb_placement *placements, const sb_sharded **result);

/* A view of the ranks' parts, which may have any lengths along the dims that are sharded. Along
 * the partial axes, the tensor is the tree over the parts. Replicas must have the same bits. */
SB_API sb_status sb_sharded_from_local(sb_mesh *mesh, const sb_tensor *local,
                                       const sb_placement *placements, const sb_sharded **result);

/* Writes the whole tensor on `root`, or on SB_EVERY_RANK. The others' out may be NULL. */
SB_API sb_status sb_sharded_gather(const sb_sharded *x, int root, const sb_tensor *out);

/* A copy in another layout. Each rank receives only what it lacks. */
SB_API sb_status sb_redistribute(const sb_sharded *x, const sb_placement *placements,
                                 const sb_sharded **result);

/* Any operator that has inputs, with the bits that it gives in one process. It chooses the
 * placements of its outputs. `dtype` is the first one's, or SB_INHERIT for the usual. */
SB_API sb_status sb_sharded_call(const char *name, const sb_sharded *const *inputs, int input_count,
                                 const sb_attr *attrs, int attr_count, int dtype,
                                 const sb_sharded **outputs);

/* ---- Checkpoints (docs/formats.md) -------------------------------------------------------- */

/* Replaces the checkpoint in `directory`, which every rank must see. Until the new one is whole,
 * the old one is. It fails if another save begins there meanwhile. `metadata` is any UTF-8 text, or
 * NULL. */
SB_API sb_status sb_checkpoint_save(sb_mesh *mesh, const char *directory, const char *const *names,
                                    const sb_sharded *const *tensors, int count,
                                    const char *metadata);

/* The library owns this struct, and may append fields. It is for one thread at a time. */
typedef struct sb_checkpoint {
    int64_t save; /* its number, which grows with each save that begins there */
    const char *metadata;
    int count;
    const char *const *names;
    const sb_tensor *tensors; /* the dtypes and shapes */
} sb_checkpoint;

/* Only the functions that take a mesh need MPI. */
SB_API sb_status sb_checkpoint_open(const sb_checkpoint **checkpoint, const char *directory);
SB_API void sb_checkpoint_close(const sb_checkpoint *checkpoint);

/* Each rank reads only its part. The mesh need not be like the one that saved it. */
SB_API sb_status sb_checkpoint_load(sb_mesh *mesh, const sb_checkpoint *checkpoint,
                                    const char *name, const sb_placement *placements,
                                    const sb_sharded **result);

/* Fills out with the part of a tensor that starts at `offsets` (NULL: at its start), converting
 * to out's dtype. This and sb_checkpoint_load fail if what they read does not match its checksums.
 */
SB_API sb_status sb_checkpoint_read(const sb_checkpoint *checkpoint, const char *name,
                                    const int64_t *offsets, const sb_tensor *out);

typedef struct sb_checkpoint_piece {
    const char *name;
    const sb_tensor *part;
    const int64_t *shape;   /* of the whole tensor */
    const int64_t *offsets; /* of the part */
} sb_checkpoint_piece;

/* A save in three steps, for processes that have their own way to wait for each other. One of them
 * begins it; each writes as one `writer`, from 0; and when all have, one commits it. */
SB_API sb_status sb_checkpoint_begin(const char *directory, int64_t *save);
SB_API sb_status sb_checkpoint_write(const char *directory, int64_t save, int writer,
                                     const sb_checkpoint_piece *pieces, int count);
SB_API sb_status sb_checkpoint_commit(const char *directory, int64_t save, int writers,
                                      const char *metadata);

#ifdef __cplusplus
}
#endif

#endif
