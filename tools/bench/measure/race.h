/* Times several pieces of work in alternating rounds, so that a noisy machine treats all alike. */
#ifndef SB_BENCH_MEASURE_RACE_H
#define SB_BENCH_MEASURE_RACE_H

#include "bench/measure/statistics.h"
#include "bench/test.h"

enum { BENCH_MAX_ROUNDS = 1000 };

typedef struct bench_schedule {
    int64_t warmup_calls;
    int64_t samples; /* of each lane, spread over the rounds */
    int64_t rounds;
    double sample_seconds; /* a sample repeats a short call until it lasts this long */
} bench_schedule;

/* The caller fills in the first four fields, and zeroes the rest. */
typedef struct bench_lane {
    const char *name;
    sb_bench_work *work;
    void *state;
    bool yardstick; /* needs only a few samples a round */

    int64_t calls; /* in a sample */
    int64_t sample_count, round_count;
    double *samples; /* seconds a call */
    double *rounds;  /* the median sample of each */
} bench_lane;

extern const bench_schedule bench_usual_schedule;

/* Both read the keys warmup_iterations, measured_iterations, rounds and min_sample_ms. For one that
 * is absent, the first takes the usual schedule's value, and the second keeps that in `schedule`.
 */
sb_bench_code bench_read_schedule(const json_t *config, bench_schedule *schedule);
sb_bench_code bench_update_schedule(const json_t *config, bench_schedule *schedule);

/* Racing the same lanes again adds to their samples, up to three times BENCH_MAX_ROUNDS. */
sb_bench_code bench_race(sb_bench_test *test, const bench_schedule *schedule,
                         bench_lane *const *lanes, int count);

void bench_lane_release(bench_lane *lane);

/* Seconds a call. Samples of one round share their noise, so the interval rests on the rounds. */
bench_estimate bench_lane_time(const bench_lane *lane);

/* scale * time of a / time of b, round by round. */
bench_estimate bench_lane_ratio(const bench_lane *a, const bench_lane *b, double scale);

/* The fastest round and the next one. */
void bench_lane_fastest(const bench_lane *lane, double seconds[2]);

/* Mean, median, interval and percentiles, in milliseconds. It sorts the samples. */
json_t *bench_lane_json(bench_lane *lane);

json_t *bench_estimate_json(bench_estimate estimate);

#endif
