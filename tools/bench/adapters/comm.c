/* comm.samebits: a collective over a range of sizes, in turns with MPI's own. */
#include "bench/config.h"
#include "bench/measure/memory.h"
#include "bench/measure/race.h"
#include "bench/ranks/collective.h"
#include "bench/ranks/ranks.h"
#include "core/dtype.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_SIZES = 256, LEAST_SAMPLES = 3 };
enum { LATENCY, BANDWIDTH, PEER_LATENCY, PEER_BANDWIDTH, RATIO, SERIES };

/* In the order of bench_collective. */
static const char *const collectives[] = {"AllReduce", "ReduceScatter", "AllGather", "AllToAll",
                                          "Broadcast", "PointToPoint",  "SendRecv",  NULL};

typedef struct sweep {
    sb_bench_test *test;
    bench_collective collective;
    const char *reduction;
    sb_dtype dtype;
    int64_t ranks, counts[MOST_SIZES];
    int size_count;
    bench_schedule schedule;
    double seconds_a_size;
    bench_helper job;
    json_t *version;
    double rows[SERIES][MOST_SIZES][2];
    bench_estimate worst; /* ratio */
    int shortened;
} sweep;

/* As 8, "64K" or "1G". */
static sb_bench_code read_size(const json_t *config, const char *key, double *size) {
    static const char units[] = "KMG";
    const json_t *value = io_get(config, key);
    char *unit = "";
    if (value)
        *size = json_is_string(value) ? strtod(json_string_value(value), &unit)
                                      : json_number_value(value);
    const char *power = *unit ? strchr(units, toupper((unsigned char)*unit)) : NULL;
    *size *= power ? pow(1024, (double)(power - units + 1)) : 1;
    unit += power != NULL;
    if (!(*size >= 1 && *size <= 0x1p50) || (*unit && strcasecmp(unit, "B") != 0))
        return bench_refuse(key, value, "a number of bytes, such as 8, \"64K\" or \"1G\"");
    return SB_BENCH_OK;
}

static sb_bench_code read_sizes(sweep *self) {
    const json_t *config = self->test->config;
    const int64_t unit = bench_is_shared_out(self->collective) ? self->ranks : 1;
    double size = 8, most = 128 << 20, factor = 2;
    BENCH_TRY(read_size(config, "min_size", &size));
    BENCH_TRY(read_size(config, "max_size", &most));
    BENCH_TRY(bench_read_number(config, "step_factor", 1.2, 1e15, &factor));
    if (size > most)
        return BENCH_INVALID("min_size is above max_size");
    for (int step = 0; size * pow(factor, step) <= most; step++) {
        const int64_t count =
            sb_max((int64_t)(size * pow(factor, step)) / (int64_t)sb_dtype_size(self->dtype) / unit,
                   1) *
            unit;
        if (!self->size_count || count > self->counts[self->size_count - 1])
            self->counts[self->size_count++] = count;
    }
    /* Both buffers, and one of MPI's. */
    return io_get(io_get(config, "multi_node"), "hosts")
               ? SB_BENCH_OK
               : bench_blame("lower max_size", bench_check_memory(3 * most * (double)self->ranks));
}

static sb_bench_code read_collective(sweep *self) {
    const int named = bench_find_name(self->test->name, collectives);
    int chosen = named;
    BENCH_TRY(bench_read_choice(self->test->config, "operator", collectives, &chosen));
    if (chosen < 0)
        return BENCH_INVALID("the comm tests are AllReduce, ReduceScatter, AllGather, AllToAll, "
                             "Broadcast and PointToPoint, not '%s'",
                             self->test->name);
    self->collective = (bench_collective)sb_min(chosen, BENCH_RING);
    /* MPI's other collectives are no labels either. */
    const bool names_another =
        named >= 0
            ? sb_min(named, BENCH_RING) != self->collective
            : bench_find_name(self->test->name, BENCH_NAMES("Reduce", "Gather", "Scatter")) >= 0;
    return names_another ? bench_refuse_contradiction(self->test, "operator") : SB_BENCH_OK;
}

static sb_bench_code read_attributes(sweep *self, json_t *attributes) {
    static const char *const reductions[] = {"sum", "prod", "max", "min", "mean", "avg", NULL};
    int reduction = 0;
    BENCH_TRY(bench_check_keys("attributes", attributes, BENCH_NAMES("op", "group"), NULL));
    BENCH_TRY(bench_read_choice(attributes, "group", BENCH_NAMES("WORLD"), &(int){0}));
    BENCH_TRY(bench_read_choice(attributes, "op", reductions, &reduction));
    self->reduction = reductions[sb_min(reduction, 4)];
    return SB_BENCH_OK;
}

static sb_bench_code read_operation(sweep *self) {
    const json_t *config = self->test->config;
    json_t *attributes;
    BENCH_TRY(read_collective(self));
    sb_bench_code code = bench_read_attribute_list(config, "attributes", &attributes);
    if (code == SB_BENCH_OK)
        code = read_attributes(self, attributes);
    json_decref(attributes);
    BENCH_TRY(code);
    const char *dtype = "f32";
    BENCH_TRY(bench_read_text(json_array_get(io_get(config, "inputs"), 0), "dtype", &dtype));
    BENCH_TRY(bench_read_text(config, "dtype", &dtype));
    if (sb_dtype_parse(dtype, &self->dtype) != SB_OK || !sb_is_float(self->dtype))
        return BENCH_INVALID("the dtype is '%s', but must be f32, f64, f16 or bf16", dtype);
    return SB_BENCH_OK;
}

static sb_bench_code create(sb_bench_test *test, void **state) {
    sweep *self = *state = calloc(1, sizeof *self);
    double limit_ms = 600e3;
    if (!self)
        return BENCH_NO_MEMORY;
    self->test = test;
    self->ranks = 2;
    if (test->settings.device != SB_CPU)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "collectives run on the CPU only; add --device cpu");
    BENCH_TRY(sb_bench_integer(test, "device_involved", 1, BENCH_MAX_RANKS, &self->ranks));
    BENCH_TRY(sb_bench_number(test, "timeout_ms", 1, 1e12, &limit_ms));
    BENCH_TRY(read_operation(self));
    BENCH_TRY(read_sizes(self));
    BENCH_TRY(bench_check_hosts(test));
    BENCH_TRY(bench_read_schedule(test->config, &self->schedule));
    self->seconds_a_size = limit_ms / 1e3 / 4 / self->size_count;
    return bench_read_target(test, true);
}

static sb_bench_code setup(sb_bench_test *test, void *state) {
    sweep *self = state;
    return bench_start_ranks(test, (int)self->ranks, &self->job, &self->version);
}

static sb_bench_code time_calls(sweep *self, bool is_peer, int64_t calls, double *seconds) {
    json_t *reply;
    BENCH_TRY(bench_ask(&self->job,
                        json_pack("{s:s,s:b,s:I}", "do", "time_collective", "peer", is_peer,
                                  "calls", (json_int_t)calls),
                        NULL, 0, &reply));
    *seconds = bench_number_at(reply, "seconds");
    json_decref(reply);
    return SB_BENCH_OK;
}

static sb_bench_code time_ours(void *self, int64_t calls, double *seconds) {
    return time_calls(self, false, calls, seconds);
}
static sb_bench_code time_peer(void *self, int64_t calls, double *seconds) {
    return time_calls(self, true, calls, seconds);
}

/* A slow size gets fewer samples, so that the sweep ends within the test's time. */
static sb_bench_code fit_schedule(sweep *self, int lanes, bench_schedule *schedule) {
    double once = 0, seconds;
    for (int lane = 0; lane < lanes; lane++) {
        BENCH_TRY(time_calls(self, lane, 1, &seconds));
        once += seconds;
    }
    *schedule = self->schedule;
    const double fitting = self->seconds_a_size / once;
    if (fitting < (double)(schedule->samples + schedule->warmup_calls) &&
        schedule->samples > LEAST_SAMPLES) {
        self->shortened++;
        schedule->warmup_calls = 0;
        schedule->samples = sb_min(sb_max((int64_t)fitting, LEAST_SAMPLES), schedule->samples);
        schedule->rounds = sb_min(schedule->rounds, schedule->samples);
    }
    return SB_BENCH_OK;
}

/* The bus bandwidth is nccl-tests': the bytes that each rank must send, over the time. */
static void note_size(sweep *self, int index, const bench_lane *ours, const bench_lane *peer) {
    const double bytes = (double)self->counts[index] * (double)sb_dtype_size(self->dtype),
                 others = (double)(self->ranks - 1) / (double)self->ranks,
                 sent = bytes * (self->collective == BENCH_ALL_REDUCE    ? 2 * others
                                 : bench_is_shared_out(self->collective) ? others
                                                                         : 1),
                 own = bench_lane_time(ours).median,
                 theirs = peer ? bench_lane_time(peer).median : NAN;
    const bench_estimate ratio =
        peer ? bench_lane_ratio(peer, ours, 1) : (bench_estimate){NAN, NAN, NAN};
    const double values[SERIES] = {1e6 * own, sent / own / 1e9, 1e6 * theirs, sent / theirs / 1e9,
                                   ratio.median};
    for (int series = 0; series < SERIES; series++) {
        self->rows[series][index][0] = bytes;
        self->rows[series][index][1] = values[series];
    }
    if (peer && (!self->worst.median || ratio.median < self->worst.median))
        self->worst = ratio;
}

static sb_bench_code measure_size(sweep *self, int index) {
    json_t *reply;
    BENCH_TRY(bench_ask(&self->job,
                        json_pack("{s:s,s:i,s:s,s:i,s:I}", "do", "open_collective", "collective",
                                  self->collective, "reduction", self->reduction, "dtype",
                                  self->dtype, "count", (json_int_t)self->counts[index]),
                        NULL, 0, &reply));
    const int lanes = 1 + json_is_true(json_object_get(reply, "has_peer"));
    json_decref(reply);
    bench_lane ours = {.name = "samebits", .work = time_ours, .state = self},
               peer = {.name = "MPI", .work = time_peer, .state = self};
    bench_schedule schedule;
    BENCH_TRY(fit_schedule(self, lanes, &schedule));
    const sb_bench_code code =
        bench_race(self->test, &schedule, (bench_lane *[]){&ours, &peer}, lanes);
    if (code == SB_BENCH_OK)
        note_size(self, index, &ours, lanes > 1 ? &peer : NULL);
    bench_lane_release(&ours);
    bench_lane_release(&peer);
    return code;
}

static void report(const sweep *self) {
    static const char *const series[SERIES][3] = {{"comm.latency", "us", "latency_us"},
                                                  {"comm.bandwidth", "GB/s", "bandwidth_gbs"},
                                                  {"comm.peer_latency", "us", "latency_us"},
                                                  {"comm.peer_bandwidth", "GB/s", "bandwidth_gbs"},
                                                  {"comm.ratio", "x", "ratio"}};
    sb_bench_test *test = self->test;
    for (int i = 0; i < (self->worst.median ? SERIES : PEER_LATENCY); i++)
        sb_bench_series(test, series[i][0], series[i][1], BENCH_NAMES("size_bytes", series[i][2]),
                        2, (const double *)self->rows[i], self->size_count);
    json_object_set_new(test->config, "device_used", json_integer(self->ranks));
    json_object_set_new(test->details, "operator",
                        json_pack("{s:s,s:s,s:i,s:i,s:I}", "name", collectives[self->collective],
                                  "dtype", sb_dtype_name(self->dtype), "level",
                                  test->settings.level, "threads", test->settings.threads, "ranks",
                                  (json_int_t)self->ranks));
    if (self->shortened)
        sb_bench_warn(test, "%d sizes got fewer iterations, to end within timeout_ms",
                      self->shortened);
    if (!self->worst.median) {
        sb_bench_warn(test, "MPI is left out: it has no such reduction, or cannot count that far");
        return;
    }
    json_t *ratio = bench_estimate_json(self->worst);
    json_object_set(ratio, "peer", self->version);
    json_object_set_new(test->details, "ratio", ratio);
}

static sb_bench_code process(sb_bench_test *test, void *state) {
    sweep *self = state;
    const double start = sb_clock();
    for (int index = 0; index < self->size_count; index++)
        BENCH_TRY(measure_size(self, index));
    report(self);
    sb_bench_scalar(test, "comm.duration", 1e3 * (sb_clock() - start), "ms");
    return SB_BENCH_OK;
}

static void teardown(sb_bench_test *test, void *state) {
    sweep *self = state;
    (void)test;
    if (!self)
        return;
    bench_stop_helper(&self->job);
    json_decref(self->version);
    free(self);
}

static const sb_bench_adapter adapter = {
    .size = sizeof adapter,
    .category = "comm",
    .framework = "samebits",
    .summary = "a collective over a range of sizes, beside MPI's own; it starts mpirun",
    .keys = (const char *const[]){"operator", "attributes", "inputs", "outputs", "dtype",
                                  "device_involved", "min_size", "max_size", "step_factor",
                                  "multi_node", "target", "device_used", "command", "single_node",
                                  NULL},
    .create = create,
    .setup = setup,
    .process = process,
    .teardown = teardown};

SB_BENCH_REGISTER(&adapter);
