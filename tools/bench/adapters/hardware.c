/* hardware.samebits: STREAM, copy and cache sweeps, and the multiply-add peak.
 * A GPU has the first two, with STREAM made of operators. As in InfiniMetrics, "GB/s" divides by
 * 2^30 here. */
#include "bench/config.h"
#include "bench/measure/loops.h"
#include "bench/measure/memory.h"
#include "bench/measure/race.h"
#include "bench/measure/team.h"
#include "io/resident.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEM_SWEEP, STREAM, CACHE, FMA, COMPREHENSIVE };
enum { BUFFERS = 4, MAX_POINTS = 64, SMALLEST_COPY = 64 << 10, LARGEST_CACHED = 256 << 20 };

static const char *const test_types[] = {"MemSweep", "Stream",        "Cache",
                                         "Fma",      "Comprehensive", NULL};

typedef struct machine {
    sb_bench_test *test;
    int type;
    bench_schedule schedule;
    int64_t array_size, max_size;
    char *buffers[BUFFERS];
    size_t sizes[BUFFERS];
    io_resident resident; /* on a GPU, its blocks are copies of the first three buffers */

    /* What the threads are to do now. */
    size_t bytes;
    bench_stream kernel;
    int direction; /* an sb_direction, or BOTH_WAYS */
} machine;

enum { BOTH_WAYS = SB_WITHIN_DEVICE + 1 };

static bool on_gpu(const machine *self) { return self->resident.device != SB_CPU; }

static bool includes(const machine *self, int type) {
    return (self->type == type || self->type == COMPREHENSIVE) && (type <= STREAM || !on_gpu(self));
}

static sb_bench_code read_type(const sb_bench_test *test, int *type) {
    const int named = bench_find_name(test->name, test_types);
    *type = *test->name ? named : COMPREHENSIVE;
    BENCH_TRY(bench_read_choice(test->config, "test_type", test_types, type));
    if (*type < 0)
        return BENCH_INVALID("the hardware tests are Stream, MemSweep, Cache, Fma and "
                             "Comprehensive, not '%s'; test_type can choose one",
                             test->name);
    return named >= 0 && named != *type ? bench_refuse_contradiction(test, "test_type")
                                        : SB_BENCH_OK;
}

static sb_bench_code create(sb_bench_test *test, void **state) {
    machine *self = *state = malloc(sizeof *self);
    if (!self)
        return BENCH_NO_MEMORY;
    *self = (machine){
        test, .schedule = {.samples = 10, .rounds = BENCH_MAX_ROUNDS, .sample_seconds = 2e-3},
        .array_size = 1 << 26, .max_size = 1 << 30,
        .resident = {.device = (sb_device)test->settings.device}};
    BENCH_TRY(read_type(test, &self->type));
    if (io_get(test->config, "measured_iterations"))
        BENCH_TRY(bench_forbid_keys(test->config, "a test with measured_iterations",
                                    BENCH_NAMES("iterations")));
    BENCH_TRY(sb_bench_integer(test, "iterations", 1, BENCH_MAX_ROUNDS, &self->schedule.samples));
    BENCH_TRY(bench_update_schedule(test->config, &self->schedule));
    BENCH_TRY(sb_bench_integer(test, "array_size", 1, INT64_C(1) << 50, &self->array_size));
    BENCH_TRY(sb_bench_integer(test, "max_size", SMALLEST_COPY, INT64_C(1) << 50, &self->max_size));
    const sb_device device = self->resident.device;
    int64_t ordinal = sb_device_ordinal(device);
    BENCH_TRY(sb_bench_integer(test, "device_id", 0, INT32_MAX, &ordinal));
    if (on_gpu(self) && ordinal != sb_device_ordinal(device))
        return BENCH_FAIL(
            SB_BENCH_INCOMPATIBLE,
            "device_id is %d, but the device is %s; choose a GPU as in --device cuda:1",
            (int)ordinal, sb_device_name(device));
    if (on_gpu(self) && (self->type == CACHE || self->type == FMA))
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s measures only the CPU; add --device cpu",
                          test_types[self->type]);
    double total = 0;
    for (int i = 0; i < BUFFERS; i++) {
        const int64_t stream = includes(self, STREAM) && i < 3 ? self->array_size * 8 : 0;
        const int64_t cache =
            includes(self, CACHE) && i == 0 ? sb_min(self->max_size, LARGEST_CACHED) : 0;
        self->sizes[i] =
            (size_t)sb_max(sb_max(stream, cache), includes(self, MEM_SWEEP) ? self->max_size : 0);
        total += (double)self->sizes[i];
    }
    return bench_blame("lower array_size or max_size", bench_check_memory(total));
}

static sb_bench_code setup(sb_bench_test *test, void *state) {
    machine *self = state;
    (void)test;
    for (int i = 0; i < BUFFERS; i++) {
        BENCH_TRY(bench_allocate(self->sizes[i], (void **)&self->buffers[i]));
        memset(self->buffers[i], 0x3f, self->sizes[i]); /* normal doubles, on pages of their own */
    }
    for (int i = 0; i < 3 && on_gpu(self); i++) {
        void *block;
        BENCH_TRY(sb_bench_code_of(io_resident_allocate(&self->resident, self->sizes[i], &block)));
        BENCH_TRY(sb_bench_code_of(sb_device_copy(self->resident.device, SB_TO_DEVICE, block,
                                                  self->buffers[i], self->sizes[i], NULL)));
    }
    return SB_BENCH_OK;
}

static atomic_bool has_failed; /* in a team's thread, which cannot say why */

static sb_bench_code time_team(const machine *self, bench_team team, bench_estimate *seconds) {
    bench_lane lane = {.name = "hardware", .work = bench_team_work, .state = &team};
    const sb_bench_code code = bench_race(self->test, &self->schedule, (bench_lane *[]){&lane}, 1);
    if (code == SB_BENCH_OK)
        *seconds = bench_lane_time(&lane);
    bench_lane_release(&lane);
    return has_failed ? BENCH_FAIL(SB_BENCH_BACKEND, "a call to the device failed") : code;
}

static void report_rate(const machine *self, const char *name, double work, bench_estimate seconds,
                        const char *unit) {
    json_t *metric = bench_metric(self->test, name, bench_json_number(work / seconds.median), unit);
    json_object_set_new(metric, "low", bench_json_number(work / seconds.high));
    json_object_set_new(metric, "high", bench_json_number(work / seconds.low));
}

static void copy_share(const void *context, int thread, int threads) {
    const machine *self = context;
    const bench_span span = bench_share_of(self->bytes, thread, threads);
    for (int i = 0; i <= 2 * (self->direction == BOTH_WAYS); i += 2)
        sb_device_copy(SB_CPU, SB_WITHIN_DEVICE, self->buffers[i] + span.first,
                       self->buffers[i + 1] + span.first, span.size, NULL);
}

/* To go both ways at once takes two threads. */
static void copy_on_gpu(const void *context, int thread, int threads) {
    const machine *self = context;
    const sb_direction direction = (sb_direction)(threads > 1 ? thread : self->direction);
    void *const *blocks = self->resident.blocks;
    has_failed |= sb_device_copy(self->resident.device, direction,
                                 direction == SB_TO_HOST ? self->buffers[3] : blocks[0],
                                 direction == SB_TO_DEVICE ? self->buffers[1] : blocks[1],
                                 self->bytes, NULL) != SB_OK;
}

/* The CPU is its own host, so there each direction is a copy within main memory. */
static sb_bench_code sweep_copies(machine *self) {
    static const char *const names[] = {"hardware.mem_sweep_h2d", "hardware.mem_sweep_d2h",
                                        "hardware.mem_sweep_d2d",
                                        "hardware.mem_sweep_bidirectional"};
    for (int direction = 0; direction < SB_COUNT(names); direction++) {
        double rows[MAX_POINTS][3];
        int count = 0;
        const int ways = direction == BOTH_WAYS ? 2 : 1;
        const bench_team team = on_gpu(self)
                                    ? (bench_team){ways, copy_on_gpu, self}
                                    : (bench_team){self->test->settings.threads, copy_share, self};
        self->direction = direction;
        for (self->bytes = SMALLEST_COPY; self->bytes <= (size_t)self->max_size;
             self->bytes *= 2, count++) {
            bench_estimate seconds;
            BENCH_TRY(time_team(self, team, &seconds));
            rows[count][0] = count;
            rows[count][1] = (double)self->bytes / 0x1p20;
            rows[count][2] = (double)self->bytes * ways / 0x1p30 / seconds.median;
        }
        sb_bench_series(self->test, names[direction], "GB/s",
                        BENCH_NAMES("index", "size_mb", "bandwidth_gbps"), 3, (const double *)rows,
                        count);
    }
    return SB_BENCH_OK;
}

static void stream_share(const void *context, int thread, int threads) {
    const machine *self = context;
    const bench_span span = bench_share_of(self->bytes, thread, threads);
    bench_widest_loops(SB_F64)->stream(self->kernel, self->buffers[0] + span.first,
                                       self->buffers[1] + span.first, self->buffers[2] + span.first,
                                       span.size);
}

static void stream_on_gpu(const void *context, int thread, int threads) {
    const machine *self = context;
    const int inputs = self->kernel < BENCH_ADD ? 1 : 2;
    const sb_attr scale = sb_attr_scalar(inputs == 1 ? "alpha" : "beta", self->kernel % 2 ? 3 : 1);
    sb_tensor arrays[3];
    (void)thread, (void)threads;
    for (int i = 0; i < 3; i++) {
        sb_tensor_init(&arrays[i], self->resident.blocks[i], SB_F64, 1, &self->array_size);
        arrays[i].device = self->resident.device;
    }
    has_failed |=
        sb_call(inputs == 1 ? "permute" : "add",
                (const sb_tensor *[]){&arrays[1], &arrays[inputs == 1 ? 0 : 2], &arrays[0]},
                inputs + 1, &scale, 1, NULL, NULL) != SB_OK;
}

static sb_bench_code check_stream(const machine *self, const char *name) {
    const double *to = (const double *)self->buffers[0], x = *(const double *)self->buffers[1];
    const double wanted[] = {x, 3 * x, x + x, x + 3 * x}; /* both sources hold x throughout */
    for (int64_t i = 0; i < self->array_size; i++)
        if (to[i] != wanted[self->kernel])
            return BENCH_FAIL(SB_BENCH_BACKEND, "%s is wrong at element %lld", name, (long long)i);
    return SB_BENCH_OK;
}

static sb_bench_code run_stream(machine *self) {
    static const char *const names[] = {"hardware.stream_copy", "hardware.stream_scale",
                                        "hardware.stream_add", "hardware.stream_triad"};
    self->bytes = (size_t)self->array_size * sizeof(double);
    for (int kernel = 0; kernel < SB_COUNT(names); kernel++) {
        bench_estimate seconds;
        self->kernel = (bench_stream)kernel;
        memset(self->buffers[0], 0, self->bytes);
        BENCH_TRY(time_team(self,
                            on_gpu(self)
                                ? (bench_team){1, stream_on_gpu, self}
                                : (bench_team){self->test->settings.threads, stream_share, self},
                            &seconds));
        if (on_gpu(self))
            BENCH_TRY(
                sb_bench_code_of(sb_device_copy(self->resident.device, SB_TO_HOST, self->buffers[0],
                                                self->resident.blocks[0], self->bytes, NULL)));
        BENCH_TRY(check_stream(self, names[kernel]));
        report_rate(self, names[kernel],
                    (double)self->bytes * (kernel < BENCH_ADD ? 2 : 3) / 0x1p30, seconds, "GB/s");
    }
    return SB_BENCH_OK;
}

/* Short reads repeat, so that the loop around them does not show. */
static size_t read_repeats(const machine *self) { return (1 << 20) / self->bytes + 1; }

static void read_share(const void *context, int thread, int threads) {
    const machine *self = context;
    const bench_loops *loops = bench_widest_loops(SB_F32);
    (void)thread, (void)threads;
    for (size_t left = read_repeats(self); left; left--)
        loops->read(self->buffers[0], self->bytes);
}

/* One core reads the same bytes again and again. The columns are kB, ms, percent and GB/s. */
static sb_bench_code sweep_cache(machine *self, const char *name, int64_t smallest,
                                 int64_t largest) {
    double rows[MAX_POINTS][5];
    int count = 0;
    for (int64_t bytes = smallest; bytes <= sb_min(largest, self->max_size); bytes *= 2, count++) {
        bench_estimate seconds;
        self->bytes = (size_t)bytes;
        BENCH_TRY(time_team(self, (bench_team){1, read_share, self}, &seconds));
        const double once = seconds.median / (double)read_repeats(self);
        const double row[] = {count, (double)bytes / 1024, 1e3 * once,
                              100 * (seconds.high - seconds.low) / seconds.median,
                              (double)bytes / 0x1p30 / once};
        memcpy(rows[count], row, sizeof row);
    }
    sb_bench_series(self->test, name, "GB/s",
                    BENCH_NAMES("index", "data_set", "exec_time", "spread", "eff_bw"), 5,
                    (const double *)rows, count);
    return SB_BENCH_OK;
}

static sb_bench_code find_peaks(const machine *self) {
    static const sb_dtype dtypes[] = {SB_F32, SB_F64, SB_BF16};
    const int threads = self->test->settings.threads;
    for (int i = 0; i < SB_COUNT(dtypes); i++) {
        sb_dtype dtype = dtypes[i];
        const bench_peak *peak = bench_find_peak(&dtype);
        bench_estimate seconds;
        char name[32];
        if (dtype != dtypes[i])
            continue;
        BENCH_TRY(time_team(self, (bench_team){threads, bench_peak_share, peak}, &seconds));
        snprintf(name, sizeof name, "hardware.fma_peak_%s", sb_dtype_name(dtype));
        report_rate(self, name, peak->flops * threads / 1e9, seconds, "GFLOP/s");
    }
    return SB_BENCH_OK;
}

static sb_bench_code process(sb_bench_test *test, void *state) {
    machine *self = state;
    (void)test;
    if (includes(self, MEM_SWEEP))
        BENCH_TRY(sweep_copies(self));
    if (includes(self, STREAM))
        BENCH_TRY(run_stream(self));
    if (includes(self, CACHE)) {
        BENCH_TRY(sweep_cache(self, "hardware.gpu_cache_l1", 2 << 10, 256 << 10));
        BENCH_TRY(sweep_cache(self, "hardware.gpu_cache_l2", 64 << 10, LARGEST_CACHED));
    }
    return includes(self, FMA) ? find_peaks(self) : SB_BENCH_OK;
}

static void teardown(sb_bench_test *test, void *state) {
    machine *self = state;
    (void)test;
    for (int i = 0; self && i < BUFFERS; i++)
        free(self->buffers[i]);
    if (self)
        io_resident_release(&self->resident);
    free(self);
}

static const sb_bench_adapter adapter = {
    .size = sizeof adapter,
    .category = "hardware",
    .framework = "samebits",
    .summary = "Stream, MemSweep, Cache, Fma, or Comprehensive for all four",
    .keys = (const char *const[]){"test_type", "iterations", "array_size", "max_size", "skip_build",
                                  "device_id", "buffer_size_mb", "command", NULL},
    .create = create,
    .setup = setup,
    .process = process,
    .teardown = teardown};

SB_BENCH_REGISTER(&adapter);
