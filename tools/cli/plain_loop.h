/* The demo's foil: a matrix product as it is usually written and usually split among threads. */
#ifndef SB_CLI_PLAIN_LOOP_H
#define SB_CLI_PLAIN_LOOP_H

#include "samebits.h"

/* out[M, N] = x[M, K] . weight[N, K], all row-major f32. Each thread adds its share of K from left
 * to right, and the threads' sums are then added in order. */
sb_status cli_plain_linear(const sb_tensor *x, const sb_tensor *weight, const sb_tensor *out,
                           int threads);

#endif
