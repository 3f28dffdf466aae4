/* Runs an adapter's stages in the test's own process, and its teardown however they end. */
#include "bench/config.h"
#include "bench/dispatch/dispatch.h"
#include "bench/isolate.h"
#include "bench/operator/contest.h"
#include "bench/python/process.h"
#include "core/setting_list.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
    sb_bench_test *test;
    bool only_create;
    const sb_bench_adapter *stages;
    void *state;
    pid_t process; /* since a child of the adapter's inherits the exit handler */
    atomic_bool torn_down;
} current;

static void tear_down(void) {
    if (getpid() != current.process || atomic_exchange(&current.torn_down, true))
        return;
    if (current.stages->teardown)
        current.stages->teardown(current.test, current.state);
    bench_stop_python();
}

/* A teardown is not safe here. But the process is lost anyway, and what it may leave behind, such
 * as files and servers, is not. The alarm ends a teardown that hangs. */
static void tear_down_and_die(int number) {
    alarm(BENCH_GRACE_SECONDS);
    tear_down(); /* NOLINT(bugprone-signal-handler) */
    raise(number);
}

static void catch_endings(void) {
    static const int endings[] = {SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    static char stack[1 << 18]; /* for when the usual one has overflowed */
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    const struct sigaction action = {.sa_handler = tear_down_and_die,
                                     .sa_flags = SA_ONSTACK | SA_RESETHAND | SA_NODEFER};
    for (int i = 0; i < SB_COUNT(endings); i++)
        sigaction(endings[i], &action, NULL);
    atexit(tear_down);
}

static sb_bench_code run_in_order(sb_bench_test *test, const sb_bench_adapter *stages) {
    const sb_device device = (sb_device)test->settings.device;
    const char *model = sb_device_model(device);
    if (!model)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s; or " BENCH_USE_THE_CPU, sb_last_error());
    if (device != SB_CPU)
        json_object_set_new(
            test->details, "accelerator",
            json_pack("{s:s,s:o,s:i}", "type",
                      sb_device_kind(device) == SB_CUDA ? "nvidia" : sb_device_name(device),
                      "model", io_json_text(model), "count", 1));
    BENCH_TRY(sb_bench_code_of(sb_impose_options(SB_SCOPE_PROCESS, test->settings)));
    if (stages->create)
        BENCH_TRY(stages->create(test, &current.state));
    if (current.only_create)
        return SB_BENCH_OK;
    if (stages->setup)
        BENCH_TRY(stages->setup(test, current.state));
    BENCH_TRY(stages->process(test, current.state));
    return json_array_size(test->metrics)
               ? SB_BENCH_OK
               : BENCH_FAIL(SB_BENCH_BACKEND, "the adapter reported no metrics");
}

static sb_bench_code run_stages(void *context, json_t *answer) {
    sb_bench_test *test = context;
    current.process = getpid();
    catch_endings();
    const sb_bench_code code = run_in_order(test, current.stages);
    json_t *message = io_json_text(sb_last_error());
    tear_down();
    sb_fail(SB_OK, "%s", json_string_value(message));
    json_decref(message);
    json_object_set(answer, "metrics", test->metrics);
    json_object_set(answer, "warnings", test->warnings);
    json_object_set(answer, "details", test->details);
    return code;
}

sb_bench_code bench_run_stages(sb_bench_test *test, bool only_create, double limit_seconds) {
    json_t *answer;
    current.test = test;
    current.only_create = only_create;
    current.stages = test->adapter->runner ? &bench_contest_stages : test->adapter;
    const sb_bench_code code = bench_isolate(run_stages, test, limit_seconds, &answer);
    if (answer) {
        json_array_clear(test->warnings); /* the process started with those so far */
        json_array_extend(test->warnings, json_object_get(answer, "warnings"));
        json_array_extend(test->metrics, json_object_get(answer, "metrics"));
        json_object_update(test->details, json_object_get(answer, "details"));
    }
    json_decref(answer);
    current.test = NULL;
    return code;
}
