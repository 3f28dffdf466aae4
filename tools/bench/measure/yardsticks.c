#include "bench/measure/yardsticks.h"

#include "bench/config.h"
#include "bench/elements.h"
#include "bench/random.h"

static const char *const names[BENCH_YARDSTICK_COUNT] = {"fma", "read", "scalar"};

static void read_share(const void *context, int thread, int threads) {
    const bench_yardsticks *yardsticks = context;
    const bench_loops *loops = bench_widest_loops(SB_F32);
    for (int i = 0; i < yardsticks->operand_count; i++) {
        const sb_tensor *operand = &yardsticks->operands[i];
        const bench_span span = bench_share_of(sb_tensor_bytes(operand), thread, threads);
        loops->read(bench_lowest_byte(operand) + span.first, span.size);
    }
}

/* Loads, stores and integer arithmetic, several a cycle, like the overhead of a small call. */
static void scalar_share(const void *context, int thread, int threads) {
    enum { SLOTS = 256, STEPS = 16384 };
    (void)context, (void)thread, (void)threads;
    volatile uint64_t slots[SLOTS] = {0};
    for (uint64_t step = 0; step < STEPS; step++)
        slots[step % SLOTS] += bench_mix(step);
}

int bench_enter_yardsticks(bench_yardsticks *yardsticks, bench_lane **lanes, int count) {
    const int threads = yardsticks->threads;
    yardsticks->peak = bench_find_peak(&yardsticks->dtype);
    yardsticks->teams[BENCH_FMA] = (bench_team){threads, bench_peak_share, yardsticks->peak};
    yardsticks->teams[BENCH_READ] = (bench_team){threads, read_share, yardsticks};
    yardsticks->teams[BENCH_SCALAR] = (bench_team){threads, scalar_share, NULL};
    for (int i = 0; i < BENCH_YARDSTICK_COUNT; i++) {
        yardsticks->lanes[i] = (bench_lane){.name = names[i],
                                            .work = bench_team_work,
                                            .state = &yardsticks->teams[i],
                                            .yardstick = true};
        if (i != BENCH_READ || yardsticks->operands)
            lanes[count++] = &yardsticks->lanes[i];
    }
    return count;
}

/* Returns the yardstick that is most like the subject. */
static int report_ceiling(sb_bench_test *test, const bench_yardsticks *yardsticks,
                          const bench_lane *subject) {
    const bench_lane *fma = &yardsticks->lanes[BENCH_FMA], *read = &yardsticks->lanes[BENCH_READ];
    const double peak_flops = yardsticks->peak->flops * yardsticks->threads;
    const double of_fma = bench_lane_ratio(fma, subject, yardsticks->flops / peak_flops).median;
    double bytes = 0;
    for (int i = 0; i < yardsticks->operand_count; i++)
        bytes += (double)sb_tensor_bytes(&yardsticks->operands[i]);
    const double used = yardsticks->bytes < bytes ? yardsticks->bytes / bytes : 1;
    const double of_read = bench_lane_ratio(read, subject, used).median;
    const int bound = of_fma > of_read ? BENCH_FMA : BENCH_READ;
    const double share = bound == BENCH_FMA ? of_fma : of_read;
    json_object_set_new(test->details, "ceiling",
                        json_pack("{s:f,s:s,s:f,s:s,s:f}", "gflops",
                                  peak_flops / bench_lane_time(fma).median / 1e9, "fma_dtype",
                                  sb_dtype_name(yardsticks->dtype), "gbps",
                                  bytes / bench_lane_time(read).median / 1e9, "bound", names[bound],
                                  "share", share));
    return share < 0.2 || bytes < 4096 ? BENCH_SCALAR : bound;
}

/* Other work on the machine only ever slows a round, and slows each loop by another factor. So the
 * fastest rounds are compared; `next`, from the second fastest, shows how well they repeat. */
static json_t *calibrate(const bench_lane *subject, const bench_lane *yardstick, double scale) {
    double own[2], loop[2];
    bench_lane_fastest(subject, own);
    bench_lane_fastest(yardstick, loop);
    return json_pack("{s:f,s:f}", "best", scale * own[0] / loop[0], "next",
                     scale * own[1] / loop[0]);
}

void bench_report_yardsticks(sb_bench_test *test, const bench_yardsticks *yardsticks,
                             const bench_lane *subject) {
    const int likest =
        yardsticks->operands ? report_ceiling(test, yardsticks, subject) : BENCH_SCALAR;
    json_t *ratios = json_object();
    for (int i = 0; i < BENCH_YARDSTICK_COUNT; i++) {
        /* In units of one core's time, so that a change in the thread count shows as well. */
        const double scale = i == BENCH_READ ? 1.0 / yardsticks->threads : 1;
        if (yardsticks->lanes[i].round_count)
            json_object_set_new(ratios, names[i], calibrate(subject, &yardsticks->lanes[i], scale));
    }
    json_object_set_new(test->details, "calibration",
                        json_pack("{s:i,s:I,s:s,s:o}", "version", BENCH_CALIBRATION_VERSION,
                                  "rounds", (json_int_t)subject->round_count, "kernel",
                                  names[likest], "ratios", ratios));
}

void bench_release_yardsticks(bench_yardsticks *yardsticks) {
    for (int i = 0; i < BENCH_YARDSTICK_COUNT; i++)
        bench_lane_release(&yardsticks->lanes[i]);
}

void bench_report_latency(sb_bench_test *test, const char *name, bench_lane *lane) {
    json_t *latency = bench_lane_json(lane);
    json_t *mean = json_incref(json_object_get(latency, "mean"));
    json_object_update(bench_metric(test, name, mean, "ms"), latency);
    json_decref(latency);
}

sb_bench_code sb_bench_time(sb_bench_test *test, const char *name, sb_bench_work *work,
                            void *state) {
    bench_schedule schedule;
    BENCH_TRY(bench_read_schedule(test->config, &schedule));
    bench_yardsticks yardsticks = {.threads = 1};
    bench_lane subject = {.name = name, .work = work, .state = state};
    bench_lane *lanes[1 + BENCH_YARDSTICK_COUNT] = {&subject};
    const sb_bench_code code =
        bench_race(test, &schedule, lanes, bench_enter_yardsticks(&yardsticks, lanes, 1));
    if (code == SB_BENCH_OK) {
        bench_report_latency(test, name, &subject);
        if (!io_get(test->details, "calibration"))
            bench_report_yardsticks(test, &yardsticks, &subject);
    }
    bench_release_yardsticks(&yardsticks);
    bench_lane_release(&subject);
    return code;
}
