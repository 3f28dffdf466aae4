/* One public call on sharded tensors, which may take several exchanges.
 *
 * A rank that fails goes straight to the job's last agreement. The others meet that at their next
 * one, whichever it is, and so all stop there. */
#ifndef SB_DIST_SHARDED_JOB_H
#define SB_DIST_SHARDED_JOB_H

#include "dist/sharded/tensor.h"

typedef struct dist_job {
    sb_mesh *mesh;
    sb_options options;
    char what[160];
    dist_claim claim;
    bool has_failed_together;
    dist_tensor *tensors; /* freed at its end */
} dist_job;

/* Waits for the mesh's turn. End the job after a failure too. */
sb_status dist_begin_job(dist_job *job, sb_mesh *mesh, const char *name);

/* These add to what the ranks must agree on. The first two also show in a message. */
void dist_note(dist_job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
void dist_note_tensor(dist_job *job, const dist_tensor *x);
void dist_note_bytes(dist_job *job, const void *bytes, size_t size);

/* Agrees with the other ranks, and then makes this exchange, as a task of that name. */
struct dist_exchange;
sb_status dist_communicate(dist_job *job, const char *name, const struct dist_exchange *exchange);

/* On success, `results` get the job's tensors `kept`, which then outlive it. */
sb_status dist_end_job(dist_job *job, sb_status status, dist_tensor *const *kept, int count,
                       const sb_sharded **results);

/* dist_make_tensor, for as long as the job. */
sb_status dist_new_partial(dist_job *job, const sb_tensor *whole, int64_t slots,
                           sb_dtype slot_dtype, dist_tensor **made);

static inline sb_status dist_new_tensor(dist_job *job, const sb_tensor *whole, dist_tensor **made) {
    return dist_new_partial(job, whole, -1, whole->dtype, made);
}

/* Gives row-major memory to a described tensor, for as long as the job. */
sb_status dist_scratch(dist_job *job, sb_tensor *tensor);

/* Runs an operator on local tensors, the outputs last. Only the second counts its FLOPs. */
sb_status dist_run(dist_job *job, const char *name, const sb_tensor *operands, int count,
                   const sb_attr *attrs, int attr_count);
sb_status dist_compute(dist_job *job, const char *name, const sb_tensor *operands, int count,
                       const sb_attr *attrs, int attr_count);

#endif
