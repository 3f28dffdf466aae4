/* An operator on sharded tensors.
 *
 * Along each axis of the mesh, the largest input that is sharded there decides. If its dim runs
 * along the output, so does the axis, and each rank computes a slice. Otherwise the axis is inner:
 * a rule of the operator's own splits its sums, or else the inputs move. */
#ifndef SB_DIST_SHARDED_CALL_H
#define SB_DIST_SHARDED_CALL_H

#include "dist/sharded/redistribute.h"

typedef struct dist_call {
    /* From the caller. */
    const char *name;
    int input_count;
    const dist_tensor *inputs[SB_MAX_INPUTS];
    const sb_attr *attrs;
    int attr_count;
    int dtype; /* of the first output, or SB_INHERIT */

    /* From dist_study. No input is partial after it. */
    int output_count;
    sb_tensor outputs[SB_MAX_OUTPUTS];
    uint32_t sliceable;                         /* the output's dims */
    uint32_t along[SB_MAX_RANK][SB_MAX_INPUTS]; /* for each, the inputs' dims that run along it */
    uint32_t axes[SB_MAX_RANK];                 /* that shard each dim of the output */
    uint32_t inner_axes;
    int deciders[SB_MAX_MESH_AXES]; /* an input for each axis that is in use */
    int head_dim;                   /* of attention's output */
    int64_t group;                  /* its heads for each of k and v; else 1 */
} dist_call;

sb_status dist_study(dist_job *job, dist_call *call);

/* Studies a call, and carries it out. */
sb_status dist_apply(dist_job *job, dist_call *call, dist_tensor **outputs);

/* dist_apply for one output. `inputs` ends in NULL. */
sb_status dist_step(dist_job *job, const char *name, const dist_tensor *const *inputs,
                    const sb_attr *attrs, int attr_count, int dtype, dist_tensor **output);

#define DIST_INPUTS(...) ((const dist_tensor *const[]){__VA_ARGS__, NULL})

/* The working type, of the call's inputs and output. */
sb_dtype dist_working_type_of(const dist_call *call);

/* The dims of an input that run along no dim of the output. */
uint32_t dist_inner_dims(const dist_call *call, int input);

/* A scalar attribute, as the library reads it. */
sb_status dist_scalar(dist_job *job, const dist_call *call, const char *name, double *value);

/* ---- sliced.c ---- */

/* Shards an output as the call's `axes` say. */
void dist_shard_output(const dist_call *call, dist_tensor *output);

/* Narrows `box`, which starts as all of an input, to what that rank's part of the output needs. */
void dist_needed_box(const dist_call *call, int input, const dist_tensor *output, int rank,
                     dist_box *box);

/* For any operator. Inner axes go to a dim of the output if they can, and else replicate it. */
sb_status dist_apply_sliced(dist_job *job, dist_call *call, dist_tensor **outputs);

/* ---- The rules for inner axes ---- */

typedef sb_status dist_rule(dist_job *job, dist_call *call, dist_tensor **output);

dist_rule dist_sum, dist_extreme, dist_embedding; /* reductions.c */
dist_rule dist_contraction;                       /* contraction.c */
dist_rule dist_softmax, dist_norm, dist_argument; /* composed.c */

#endif
