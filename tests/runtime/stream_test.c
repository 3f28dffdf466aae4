#include "runtime/probe.h"

#include <sched.h>
#include <stdatomic.h>

static sb_status wait_for_gate(void *gate) {
    while (!atomic_load((atomic_bool *)gate))
        sched_yield();
    return SB_OK;
}

static sb_status count_call(void *calls) {
    ++*(int *)calls;
    return SB_OK;
}

static sb_status refuse(void *unused) {
    (void)unused;
    return sb_fail(SB_ERROR_SYSTEM, "the disk is full");
}

static sb_status wait_on(void *stream) { return sb_stream_wait(stream); }

static void test_order(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("tasks run later, in order, on copies of their arguments");
    atomic_bool gate = false;
    int64_t value = 0, one = 1;
    sb_tensor total = TEST_TENSOR(&value, SB_I64, 1);
    const sb_tensor step = TEST_TENSOR(&one, SB_I64, 1);
    TEST_ASSERT_OK(sb_stream_host_task(stream, wait_for_gate, &gate));
    TEST_ASSERT_OK(sb_add(&total, &step, &total, stream));
    TEST_ASSERT_OK(sb_add(&total, &total, &total, stream));
    total.data = NULL;
    TEST_ASSERT(value == 0);
    gate = true;
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT(value == 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("more tasks than the ring holds");
    int calls = 0;
    for (int i = 0; i < 5000; i++)
        TEST_ASSERT_OK(sb_stream_host_task(stream, count_call, &calls));
    TEST_ASSERT(sb_stream_wait(stream) == SB_OK && calls == 5000);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the thread limit caps a plan's workers, and leaves the plan alone");
    sb_options options = SB_OPTIONS_INIT;
    options.threads = 6;
    sb_plan *plan;
    probed seen[3];
    TEST_ASSERT_OK(plan_probe(&plan, "probe", &options));
    for (int i = 0; i < 3; i++) {
        TEST_ASSERT_OK(sb_stream_set_thread_limit(stream, ((int[]){2, 9, 0})[i]));
        TEST_ASSERT_OK(sb_run(plan, (void *[]){&seen[i]}, NULL, stream));
    }
    sb_plan_release(plan);
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT(seen[0].run_threads == 2 && seen[1].run_threads == 6 && seen[2].run_threads == 6);
    TEST_ASSERT(seen[0].threads == 6);
    TEST_CASE_PASS();
}

static void test_failures(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("after a failure, tasks are skipped until the wait that reports it");
    int calls = 0;
    TEST_ASSERT_OK(sb_stream_host_task(stream, refuse, NULL));
    TEST_ASSERT_OK(sb_stream_host_task(stream, count_call, &calls));
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_SYSTEM, "the disk is full");
    TEST_ASSERT(calls == 0);
    TEST_ASSERT_OK(sb_stream_host_task(stream, count_call, &calls));
    TEST_ASSERT(sb_stream_wait(stream) == SB_OK && calls == 1);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a task that waits on its own stream is refused");
    TEST_ASSERT_OK(sb_stream_host_task(stream, wait_on, stream));
    TEST_ASSERT_FAILS(sb_stream_wait(stream), SB_ERROR_INVALID, "the stream that it runs on");
    TEST_CASE_PASS();
}

static void test_events(sb_stream *first, test_stats *stats) {
    TEST_CASE_BEGIN("an event orders two streams, and a later record does not move a wait");
    sb_stream *second;
    sb_event *start, *written;
    atomic_bool gate = false;
    int source = 0, copy = -1;
    double seconds = -1;
    TEST_ASSERT_OK(sb_stream_create(&second, SB_CPU, 0));
    TEST_ASSERT_OK(sb_event_create(&start));
    TEST_ASSERT_OK(sb_event_create(&written));
    TEST_ASSERT_OK(sb_event_record(start, NULL));
    TEST_ASSERT_OK(sb_stream_host_task(first, wait_for_gate, &gate));
    TEST_ASSERT_OK(sb_stream_host_task(first, count_call, &source));
    TEST_ASSERT_OK(sb_event_record(written, first));
    TEST_ASSERT_OK(sb_event_wait(written, second));
    TEST_ASSERT_OK(sb_device_copy(SB_CPU, SB_WITHIN_DEVICE, &copy, &source, sizeof copy, second));
    TEST_ASSERT(!sb_event_done(written));
    TEST_ASSERT_FAILS(sb_event_elapsed(start, written, &seconds), SB_ERROR_INVALID, "complete");
    TEST_ASSERT_OK(sb_event_record(written, NULL));
    gate = true;
    TEST_ASSERT(sb_stream_wait(second) == SB_OK && copy == 1 && sb_event_done(written));
    TEST_ASSERT(sb_event_elapsed(start, written, &seconds) == SB_OK && seconds >= 0);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a failure reaches the stream that waits on it");
    TEST_ASSERT_OK(sb_stream_host_task(first, refuse, NULL));
    TEST_ASSERT_OK(sb_event_record(written, first));
    TEST_ASSERT_OK(sb_event_wait(written, second));
    sb_event_destroy(written);
    sb_event_destroy(start);
    TEST_ASSERT_FAILS(sb_stream_destroy(second), SB_ERROR_SYSTEM, "recorded the event");
    TEST_ASSERT_FAILS(sb_stream_wait(first), SB_ERROR_SYSTEM, "the disk is full");
    TEST_CASE_PASS();
}

static void test_streams(sb_stream *stream, test_stats *stats) {
    register_probes();
    test_order(stream, stats);
    test_failures(stream, stats);
    test_events(stream, stats);
}
REGISTER_TEST(streams, test_streams)
