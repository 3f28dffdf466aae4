/* Tests on several ranks. The test starts mpirun on the command itself, and sends requests to its
 * rank 0, which shares them with the others. */
#ifndef SB_BENCH_RANKS_RANKS_H
#define SB_BENCH_RANKS_RANKS_H

#include "bench/helper.h"
#include "samebits_dist.h"

#define BENCH_RANKS_COMMAND "bench-ranks"

enum { BENCH_MAX_RANKS = 4096 };

/* Checks the config's multi_node. */
sb_bench_code bench_check_hosts(sb_bench_test *test);

/* The test's threads are shared out among the ranks. Gives MPI's version, as a new reference. */
sb_bench_code bench_start_ranks(sb_bench_test *test, int count, bench_helper *ranks,
                                json_t **version);

/* The ranks' side, which returns when the requests end. */
sb_status bench_serve_ranks(void);

/* Every rank runs one of these for a request, and fills in the reply. Only rank 0's is sent. */
typedef sb_bench_code bench_rank_work(sb_mesh *mesh, json_t *request, json_t *reply);

bench_rank_work bench_open_collective, bench_time_collective;    /* collective.c */
bench_rank_work bench_open_shared_model, bench_run_shared_model; /* infer/parallel.c */

#endif
