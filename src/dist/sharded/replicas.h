/* Ranks that claim to hold copies of a tensor must hold the same values. */
#ifndef SB_DIST_SHARDED_REPLICAS_H
#define SB_DIST_SHARDED_REPLICAS_H

#include "dist/sharded/job.h"

/* Makes the job fail unless the ranks that hold one part of x have the same bits in it. It is for
 * values that come from the caller, and it reads this rank's part once. */
sb_status dist_compare_replicas(dist_job *job, const dist_tensor *x);

#endif
