/* What `samebits bench` has mpirun start. */
#include "bench/ranks/ranks.h"
#include "cli/command.h"

static cli_exit run(const cli_arguments *arguments) {
    (void)arguments;
    return cli_check(bench_serve_ranks());
}

const cli_command cli_bench_ranks = {.name = BENCH_RANKS_COMMAND, .operands = "", .run = run};
