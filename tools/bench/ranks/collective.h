/* The collectives that are timed. As in nccl-tests, a size is that of the larger buffer. */
#ifndef SB_BENCH_RANKS_COLLECTIVE_H
#define SB_BENCH_RANKS_COLLECTIVE_H

typedef enum bench_collective {
    BENCH_ALL_REDUCE,
    BENCH_REDUCE_SCATTER,
    BENCH_ALL_GATHER,
    BENCH_ALL_TO_ALL,
    BENCH_BROADCAST,
    BENCH_RING /* each rank sends to the next */
} bench_collective;

static inline int bench_is_shared_out(bench_collective collective) {
    return collective >= BENCH_REDUCE_SCATTER && collective <= BENCH_ALL_TO_ALL;
}

#endif
