/* op_tests [--timeout=SECONDS] [--device=NAME] [--part=I/N] [--skip=NAME | NAME...]: runs the named
 * tests, or all. N processes share them if each is given a part, from 1 to N. */
#include "check/digests.h"
#include "framework/op_test.h"
#include "runtime/table.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct test {
    const char *name;
    test_function *function;
    bool is_op;
    struct test *next;
} test;

static test *tests, **end_of_tests = &tests;
static unsigned timeout_seconds = 300;
static char timeout_report[256];

void test_register(const char *name, test_function *function, bool is_op) {
    *end_of_tests = check_allocate(sizeof(test));
    **end_of_tests = (test){name, function, is_op, NULL};
    end_of_tests = &(*end_of_tests)->next;
}

static void report_timeout(int signal_number) {
    (void)signal_number;
    _exit(write(STDOUT_FILENO, timeout_report, strlen(timeout_report)) < 0 ? 2 : 1);
}

static void run_test(const char *name, test_function *function, test_stats *stats) {
    snprintf(timeout_report, sizeof timeout_report,
             "FAIL %s: timed out after %u s\n%d passed, %d failed\n", name, timeout_seconds,
             stats->passed, stats->failed + 1);
    alarm(timeout_seconds);
    stats->test = name;
    const int cases_before = stats->passed + stats->failed;
    sb_stream *stream;
    if (TEST_ASSERT_OK(sb_stream_create(&stream, test_device, 0))) {
        function(stream, stats);
        TEST_ASSERT_OK(sb_stream_destroy(stream));
    }
    if (*stats->open_case) {
        test_fail(stats, __FILE__, __LINE__, "the case never reached TEST_CASE_PASS");
        TEST_CASE_PASS();
    } else if (stats->passed + stats->failed == cases_before) {
        test_fail(stats, __FILE__, __LINE__, "it has no cases");
    }
    alarm(0);
}

/* The built-in digests, or else a plug-in's own. */
static sb_status read_digests_of(const sb_op_info *info, check_digests *digests) {
    return check_read_digests(digests, info->digests, info->digests ? strlen(info->digests) : 0);
}

/* The cases in the descriptor of the operator under test, in each dtype. */
static void sweep_descriptor_cases(sb_stream *stream, test_stats *stats) {
    const sb_op_info *info;
    if (!TEST_ASSERT_OK(sb_op_find(stats->test, &info)))
        return;
    for (const char *const *text = info->cases; text && *text; text++) {
        TEST_CASE_BEGIN("%s", *text);
        check_line line = {.op = info->name, .text = *text, check_case_dtypes(info, *text)};
        test_use_device_for(info->name);
        TEST_ASSERT_OK(check_compute_line(&line, stream, &(int64_t){0}));
        test_use_device_for(NULL);
        TEST_CASE_PASS();
    }
}

/* The lines of `ieee` are swept above, so only the reference is held to them. The other
 * arithmetics' lines are swept here. */
static void compare_digests(sb_stream *stream, test_stats *stats) {
    const sb_op_info *info;
    check_digests digests = {0};
    TEST_CASE_BEGIN("the digests of numerics version %d", SB_NUMERICS_VERSION);
    if (TEST_ASSERT_OK(sb_op_find(stats->test, &info)) &&
        TEST_ASSERT_OK(read_digests_of(info, &digests)))
        TEST_ASSERT_OK(check_operator(&digests, stats->test, NULL, NULL));
    TEST_CASE_PASS();
    for (int i = 0; i < digests.count; i++) {
        check_line line = digests.lines[i];
        if (line.arithmetic == SB_ARITHMETIC_IEEE || strcmp(line.op, stats->test) != 0)
            continue;
        TEST_CASE_BEGIN("%s under %s", line.text, sb_arithmetic_name(line.arithmetic));
        test_use_device_for(line.op);
        if (TEST_ASSERT_OK(check_compute_line(&line, stream, &(int64_t){0})))
            TEST_ASSERT(!strcmp(line.digest.hex, digests.lines[i].digest.hex));
        test_use_device_for(NULL);
        TEST_CASE_PASS();
    }
    check_free_digests(&digests);
}

static long own_part = 1, part_count = 1;

static bool read_part(const char *text) {
    char *end;
    own_part = strtol(text, &end, 10);
    part_count = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    return !*end && own_part >= 1 && own_part <= part_count;
}

static void run_named(const char *name, bool is_op, test_stats *stats) {
    static long tests_seen;
    if (tests_seen++ % part_count + 1 != own_part)
        return;
    const int passed = stats->passed, failed = stats->failed;
    const double start = sb_clock();
    if (is_op) {
        run_test(name, sweep_descriptor_cases, stats);
        run_test(name, compare_digests, stats);
    }
    int found = 0;
    for (const test *each = tests; each; each = each->next) {
        if (each->is_op == is_op && !strcmp(each->name, name)) {
            run_test(name, each->function, stats);
            found++;
        }
    }
    stats->test = name;
    if (!found)
        test_fail(stats, __FILE__, __LINE__, "no test of that name is registered");
    printf("%-4s %-16s %4d cases %6.1f s\n", stats->failed > failed ? "FAIL" : "ok", name,
           stats->passed + stats->failed - passed - failed, sb_clock() - start);
}

static bool tests_built_ins(void) {
    for (const test *each = tests; each; each = each->next)
        for (int i = 0; each->is_op && i < sb_built_in_op_count(); i++)
            if (!strcmp(each->name, sb_op_at(i)->name))
                return true;
    return false;
}

/* A plug-in's tests leave the built-in operators alone. */
static void run_all(const char *skipped, test_stats *stats) {
    for (int i = tests_built_ins() ? 0 : sb_built_in_op_count(); sb_op_at(i); i++) {
        if (sb_op_devices(sb_op_at(i)) >> sb_device_kind(test_device) & 1)
            run_named(sb_op_at(i)->name, true, stats);
        else
            printf("skip %s: it has no kernel for this device\n", sb_op_at(i)->name);
    }
    for (const test *each = tests; each; each = each->next) {
        const sb_op_info *info;
        stats->test = each->name;
        const bool needs_gpu = !strncmp(each->name, "gpu_", 4);
        if (!needs_gpu && test_device != SB_CPU)
            continue;
        if (needs_gpu && test_device == SB_CPU)
            printf("skip %s: it needs --device\n", each->name);
        else if (!strcmp(each->name, skipped))
            printf("skip %s: as asked\n", skipped);
        else if (!each->is_op)
            run_named(each->name, false, stats);
        else if (sb_op_find(each->name, &info) == SB_ERROR_INVALID)
            test_fail(stats, __FILE__, __LINE__, "%s", sb_last_error());
    }
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGALRM, report_timeout);
    int first = 1;
    if (argc > 1 && !strncmp(argv[1], "--timeout=", 10))
        timeout_seconds = (unsigned)strtoul(argv[first++] + 10, NULL, 10);
    if (sb_load_ops(NULL) != SB_OK) {
        fprintf(stderr, "op_tests: %s\n", sb_last_error());
        return 1;
    }
    int device = SB_CPU;
    if (first < argc && !strncmp(argv[first], "--device=", 9) &&
        (sb_setting_parse(SB_SETTING_DEVICE, argv[first++] + 9, &device) != SB_OK ||
         !sb_device_available((sb_device)device))) {
        fprintf(stderr, "op_tests: %s\n", sb_last_error());
        return 1;
    }
    test_device = (sb_device)device;
    if (first < argc && !strncmp(argv[first], "--part=", 7) && !read_part(argv[first++] + 7)) {
        fputs("op_tests: a part is I/N, with I from 1 to N\n", stderr);
        return 1;
    }
    const char *skipped =
        first < argc && !strncmp(argv[first], "--skip=", 7) ? argv[first++] + 7 : "";
    for (int isa = 0; sb_isa_name((sb_isa)isa); isa++)
        if (!sb_isa_available((sb_isa)isa))
            printf("skip %s: not available here\n", sb_isa_name((sb_isa)isa));

    test_stats stats = {0};
    if (first == argc)
        run_all(skipped, &stats);
    for (int i = first; i < argc; i++) {
        const sb_op_info *info;
        run_named(argv[i], sb_op_find(argv[i], &info) == SB_OK, &stats);
    }
    printf("%d passed, %d failed\n", stats.passed, stats.failed);
    return stats.failed ? 1 : 0;
}
