#include "bench/measure/race.h"

#include "bench/config.h"
#include "bench/measure/idle.h"
#include "bench/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { YARDSTICK_SAMPLES = 5, MAX_SAMPLES = 10000000, MAX_LANES = 128 };

/* Beside a call this long, waking threads and refilling caches cost too little to show. */
static const double no_warm_up_seconds = 0.05;

const bench_schedule bench_usual_schedule = {
    .warmup_calls = 5, .samples = 100, .rounds = 20, .sample_seconds = 5e-4};

sb_bench_code bench_read_schedule(const json_t *config, bench_schedule *schedule) {
    *schedule = bench_usual_schedule;
    return bench_update_schedule(config, schedule);
}

sb_bench_code bench_update_schedule(const json_t *config, bench_schedule *schedule) {
    double sample_ms = 1e3 * schedule->sample_seconds;
    BENCH_TRY(
        bench_read_integer(config, "warmup_iterations", 0, MAX_SAMPLES, &schedule->warmup_calls));
    BENCH_TRY(
        bench_read_integer(config, "measured_iterations", 1, MAX_SAMPLES, &schedule->samples));
    BENCH_TRY(bench_read_integer(config, "rounds", 1, BENCH_MAX_ROUNDS, &schedule->rounds));
    BENCH_TRY(bench_read_number(config, "min_sample_ms", 0, 1e4, &sample_ms));
    schedule->rounds = sb_min(schedule->rounds, schedule->samples);
    schedule->sample_seconds = sample_ms / 1e3;
    return SB_BENCH_OK;
}

static sb_bench_code time_calls(const bench_lane *lane, int64_t calls, double *seconds) {
    *seconds = -1;
    const double start = sb_clock();
    const sb_bench_code code = lane->work(lane->state, calls, seconds);
    *seconds = fmax(*seconds < 0 ? sb_clock() - start : *seconds, 1e-9);
    return bench_blame(lane->name, code);
}

static sb_bench_code size_sample(bench_lane *lane, const bench_schedule *schedule) {
    double seconds;
    if (schedule->warmup_calls)
        BENCH_TRY(time_calls(lane, schedule->warmup_calls, &seconds));
    for (lane->calls = 1; lane->calls < MAX_SAMPLES;) {
        BENCH_TRY(time_calls(lane, lane->calls, &seconds));
        if (seconds >= schedule->sample_seconds)
            break;
        lane->calls =
            (int64_t)ceil((double)lane->calls * fmin(10, 1.2 * schedule->sample_seconds / seconds));
    }
    return SB_BENCH_OK;
}

static bool grow(double **values, int64_t count) {
    double *grown = realloc(*values, (size_t)count * sizeof *grown);
    *values = grown ? grown : *values;
    return grown != NULL;
}

static sb_bench_code take_turn(bench_lane *lane, int64_t samples) {
    double seconds, *first = lane->samples + lane->sample_count;
    if (!lane->round_count || lane->rounds[lane->round_count - 1] < no_warm_up_seconds)
        BENCH_TRY(time_calls(lane, sb_divide_up(lane->calls, 2), &seconds));
    for (int64_t i = 0; i < samples; i++) {
        BENCH_TRY(time_calls(lane, lane->calls, &seconds));
        lane->samples[lane->sample_count++] = seconds / (double)lane->calls;
    }
    lane->rounds[lane->round_count++] = bench_estimate_median(first, samples).median;
    return SB_BENCH_OK;
}

sb_bench_code bench_race(sb_bench_test *test, const bench_schedule *schedule,
                         bench_lane *const *lanes, int count) {
    if (count > MAX_LANES)
        return BENCH_INVALID("at most %d calls can be timed together", MAX_LANES);
    for (int i = 0; i < count; i++) {
        bench_lane *lane = lanes[i];
        if (!grow(&lane->samples, lane->sample_count + schedule->samples) ||
            !grow(&lane->rounds, lane->round_count + schedule->rounds))
            return BENCH_NO_MEMORY;
        bench_wait_until_idle(test);
        if (!lane->calls)
            BENCH_TRY(size_sample(lane, schedule));
    }
    for (int64_t round = 0; round < schedule->rounds; round++) {
        /* A new order each round, since a lane's speed can depend on which one ran before it. */
        int order[MAX_LANES] = {0};
        for (int i = 0; i < count; i++) {
            const int other = (int)(bench_random((uint64_t)round, (uint64_t)i) % (unsigned)(i + 1));
            order[i] = order[other];
            order[other] = i;
        }
        const int64_t samples = (schedule->samples + round) / schedule->rounds;
        for (int i = 0; i < count; i++) {
            bench_lane *lane = lanes[order[i]];
            bench_wait_until_idle(test);
            BENCH_TRY(
                take_turn(lane, lane->yardstick ? sb_min(samples, YARDSTICK_SAMPLES) : samples));
        }
    }
    return SB_BENCH_OK;
}

void bench_lane_release(bench_lane *lane) {
    free(lane->samples);
    free(lane->rounds);
    lane->samples = lane->rounds = NULL;
}

bench_estimate bench_lane_ratio(const bench_lane *a, const bench_lane *b, double scale) {
    double values[3 * BENCH_MAX_ROUNDS];
    const int64_t count = sb_min(a->round_count, SB_COUNT(values));
    for (int64_t round = 0; round < count; round++)
        values[round] = scale * a->rounds[round] / (b ? b->rounds[round] : 1);
    return bench_estimate_median(values, count);
}

bench_estimate bench_lane_time(const bench_lane *lane) { return bench_lane_ratio(lane, NULL, 1); }

void bench_lane_fastest(const bench_lane *lane, double seconds[2]) {
    seconds[0] = seconds[1] = INFINITY;
    for (int64_t round = 0; round < lane->round_count; round++) {
        seconds[1] = fmin(seconds[1], fmax(seconds[0], lane->rounds[round]));
        seconds[0] = fmin(seconds[0], lane->rounds[round]);
    }
    seconds[1] = lane->round_count > 1 ? seconds[1] : seconds[0];
}

json_t *bench_estimate_json(bench_estimate estimate) {
    return json_pack("{s:f,s:f,s:f}", "median", estimate.median, "low", estimate.low, "high",
                     estimate.high);
}

json_t *bench_lane_json(bench_lane *lane) {
    static const struct {
        const char *key;
        double share;
    } percentiles[] = {{"min", 0},    {"p5", 0.05},  {"p25", 0.25}, {"p75", 0.75},
                       {"p95", 0.95}, {"p99", 0.99}, {"max", 1}};
    const int64_t count = lane->sample_count;
    const bench_estimate rounds = bench_lane_time(lane);
    const double median = bench_estimate_median(lane->samples, count).median;
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += lane->samples[i];
    json_t *latency =
        json_pack("{s:f,s:f,s:f,s:f,s:I,s:I,s:I}", "mean", 1e3 * total / (double)count, "median",
                  1e3 * median, "low", 1e3 * fmin(rounds.low, median), "high",
                  1e3 * fmax(rounds.high, median), "samples", (json_int_t)count, "rounds",
                  (json_int_t)lane->round_count, "calls_per_sample", (json_int_t)lane->calls);
    for (int i = 0; i < SB_COUNT(percentiles); i++)
        json_object_set_new(
            latency, percentiles[i].key,
            json_real(1e3 * bench_percentile(lane->samples, count, percentiles[i].share)));
    return latency;
}
