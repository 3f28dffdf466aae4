/* Names come from configs and plug-ins, so each goes through io_print_defused. */
#include "bench/dispatch/console.h"

#include "bench/config.h"

#include <stdio.h>
#include <unistd.h>

static void clear_progress(void) {
    fflush(stdout);
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

void bench_complain(const char *about, const char *message) {
    clear_progress();
    io_print_defused(stderr, "samebits: %s%s%s\n", about ? about : "", about ? ": " : "", message);
}

void bench_print_progress(size_t index, size_t count, const char *run_id) {
    clear_progress();
    if (isatty(STDERR_FILENO))
        io_print_defused(stderr, "[%zu/%zu] %.60s", index + 1, count, run_id);
}

static void print_time(double milliseconds) {
    static const char *const units[] = {"ns", "us", "ms", "s "};
    double value = milliseconds * 1e6;
    int unit = 0;
    for (; value >= 1000 && unit < SB_COUNT(units) - 1; unit++)
        value /= 1000;
    printf("  %7.*f %s", value < 10 ? 2 : 1, value, units[unit]);
}

static void print_ratio(const json_t *ratio, const char *peer) {
    if (ratio)
        io_print_defused(stdout, "  %.2f x %s (%.2f to %.2f)", bench_number_at(ratio, "median"),
                         peer, bench_number_at(ratio, "low"), bench_number_at(ratio, "high"));
}

static void print_speed(const json_t *result, const json_t *contender) {
    const double milliseconds = bench_number_at(json_object_get(contender, "latency"), "median");
    const json_t *ceiling = io_get(result, "ceiling"), *call = json_object_get(result, "operator");
    const bool computes = ceiling
                              ? io_text_at(ceiling, "bound")[0] == 'f'
                              : bench_number_at(call, "flops") > 8 * bench_number_at(call, "bytes");
    print_time(milliseconds);
    printf(" %7.1f %s", bench_number_at(call, computes ? "flops" : "bytes") / milliseconds / 1e6,
           computes ? "GFLOP/s" : "GB/s   ");
}

static void print_contender(const json_t *result, const json_t *contender, int name_width) {
    io_print_defused(stdout, "        %-*s", name_width - 2, io_text_at(contender, "name"));
    if (!io_get(contender, "latency")) {
        puts("  unavailable");
        return;
    }
    print_speed(result, contender);
    const json_t *error = io_get(io_get(contender, "accuracy"), "max_abs_error");
    if (error)
        printf("  error %-8.2g %.8s", json_number_value(error), io_text_at(contender, "digest"));
    const char *kind;
    json_t *held;
    json_object_foreach (json_object_get(contender, "invariances"), kind, held) {
        if (json_is_false(held))
            printf("  %s: other bits", kind);
    }
    putchar('\n');
}

static void print_metrics(const json_t *metrics) {
    json_t *metric;
    size_t i;
    json_array_foreach (metrics, i, metric) {
        const json_t *value = json_object_get(metric, "value");
        io_print_defused(stdout, "        %-34s ", io_text_at(metric, "name"));
        if (json_is_number(value))
            io_print_defused(stdout, "%.4g %s\n", json_number_value(value),
                             io_text_at(metric, "unit"));
        else
            io_print_defused(stdout, "%s\n", io_text_at(metric, value ? "value" : "raw_data_url"));
    }
}

static void print_findings(const bench_request *request, const json_t *result, int name_width) {
    json_t *contenders = json_object_get(result, "contenders"), *contender;
    const json_t *ceiling = io_get(result, "ceiling"), *ratio = io_get(result, "ratio");
    const bool raced = io_get(json_array_get(contenders, 0), "latency") &&
                       io_get(io_get(result, "operator"), "bytes");
    io_print_defused(stdout, "%-4s  %-*s", bench_number_at(result, "result_code") ? "FAIL" : "ok",
                     raced ? name_width : 0, io_text_at(result, "run_id"));
    if (raced) {
        print_speed(result, json_array_get(contenders, 0));
        if (ceiling)
            printf(" %4.0f%% of %-4s", 100 * bench_number_at(ceiling, "share"),
                   io_text_at(ceiling, "bound"));
    }
    print_ratio(ratio, io_text_at(ratio, "peer"));
    putchar('\n');
    size_t i;
    if (raced && request->verbose)
        json_array_foreach (contenders, i, contender)
            print_contender(result, contender, name_width);
    if (!raced) {
        print_metrics(json_object_get(result, "metrics"));
        print_metrics(json_object_get(result, "other_metrics"));
    }
}

void bench_print_result(const bench_request *request, const json_t *result, int name_width) {
    const char *id = io_text_at(result, "run_id");
    json_t *warning;
    size_t i;
    clear_progress();
    if (!request->json)
        print_findings(request, result, name_width);
    fflush(stdout);
    json_array_foreach (json_object_get(result, "warnings"), i, warning)
        io_print_defused(stderr, "samebits: %s: warning: %s\n", id, json_string_value(warning));
    if (io_get(result, "error_msg"))
        io_print_defused(stderr, "samebits: %s: %s (code %g)\n", id,
                         io_text_at(result, "error_msg"), bench_number_at(result, "result_code"));
}

void bench_print_target(const json_t *verdict) {
    const json_t *target = json_object_get(verdict, "target");
    const double threads = bench_number_at(verdict, "threads"),
                 geomean = bench_number_at(verdict, "geomean");
    io_print_defused(stdout, "%s, %g thread%s: ", io_text_at(verdict, "set"), threads,
                     threads == 1 ? "" : "s");
    if (io_get(verdict, "reason")) {
        io_print_defused(stdout, "not judged: %s\n", io_text_at(verdict, "reason"));
        return;
    }
    printf("geomean %.3f", geomean);
    if (bench_number_at(verdict, "credited_geomean") > geomean + 5e-4)
        printf(" (%.3f with tests at the ceiling as met)",
               bench_number_at(verdict, "credited_geomean"));
    io_print_defused(stdout, ", worst %.3f (%s)", bench_number_at(verdict, "worst"),
                     io_text_at(verdict, "worst_test"));
    if (io_get(target, "geomean"))
        printf("; wants %.3g", bench_number_at(target, "geomean"));
    if (io_get(target, "floor"))
        printf("; floor %.3g", bench_number_at(target, "floor"));
    printf(": %s\n", io_text_at(verdict, "verdict"));
}
