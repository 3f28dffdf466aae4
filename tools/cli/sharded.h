/* einsum --shard: one contraction over all the ranks. */
#ifndef SB_CLI_SHARDED_H
#define SB_CLI_SHARDED_H

#include "cli/request.h"

/* Every rank has all the inputs, and reads only its parts. The leader gets the output, and a time
 * for each repeat. `*counts` has a list of the ranks' values for each counter of one run. */
sb_status cli_run_sharded(const cli_request *request, const sb_tensor *inputs,
                          const sb_tensor *output, double *seconds, json_t **counts);

#endif
