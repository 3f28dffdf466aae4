/* Sizes at which planners change tactics. They affect speed, never bits. They are variables so
 * that the tests can send small cases down the paths of large ones. */
#ifndef SB_BASE_THRESHOLDS_H
#define SB_BASE_THRESHOLDS_H

#include "base/base.h"

/* The least work that is worth a thread. */
extern double sb_cycles_per_worker;

/* An output this large would push the inputs out of the last cache level, so it bypasses it. */
extern int64_t sb_bypass_cache_bytes;

/* About the blocks that keep a large GPU busy. Work is cut further only while it has fewer. */
extern int64_t sb_gpu_blocks_wanted;

#endif
