#include "runtime/probe.h"

#include "base/sized.h"

#include <pthread.h>
#include <stdio.h>

static void forget_settings(void) {
    for (int setting = 0; setting <= SB_SETTING_STRONG_CONSISTENCY; setting++) {
        sb_set(SB_SCOPE_THREAD, (sb_setting)setting, SB_INHERIT);
        sb_set(SB_SCOPE_PROCESS, (sb_setting)setting, SB_INHERIT);
    }
}

static void test_precedence(test_stats *stats) {
    TEST_CASE_BEGIN("the call beats the thread, which beats the process, from the very next call");
    sb_options options = SB_OPTIONS_INIT;
    const probed before = probe(NULL);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_PROCESS, SB_SETTING_LEVEL, 1));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_PROCESS, SB_SETTING_THREADS, 11));
    TEST_ASSERT(probe(NULL).level == 1 && probe(NULL).threads == 11);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, 2));
    TEST_ASSERT(probe(&options).level == 2 && probe(&options).threads == 11);
    options.level = 0;
    options.threads = 5;
    options.isa = SB_ISA_SCALAR;
    const probed seen = probe(&options);
    TEST_ASSERT(seen.level == 0 && seen.threads == 5 && seen.isa == SB_ISA_SCALAR);
    int stored;
    TEST_ASSERT(sb_get(SB_SCOPE_THREAD, SB_SETTING_LEVEL, &stored) == SB_OK && stored == 2);
    forget_settings();
    TEST_ASSERT(probe(NULL).level == before.level && probe(NULL).threads == before.threads);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("strong consistency raises level 1 to 2, and nothing else");
    for (int level = 0; level <= 3; level++) {
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, level));
        TEST_ASSERT_OK(sb_set(SB_SCOPE_PROCESS, SB_SETTING_STRONG_CONSISTENCY, 1));
        TEST_ASSERT(probe(NULL).level == (level == 1 ? 2 : level));
        TEST_ASSERT_OK(sb_set(SB_SCOPE_PROCESS, SB_SETTING_STRONG_CONSISTENCY, 0));
        TEST_ASSERT(probe(NULL).level == level);
    }
    forget_settings();
    TEST_CASE_PASS();
}

static void test_table(test_stats *stats) {
    TEST_CASE_BEGIN("each setting is described, and its highest value parses by its name");
    int count = 0;
    for (const sb_setting_info *info; (info = sb_setting_describe((sb_setting)count)); count++) {
        int value = -1;
        char text[16];
        snprintf(text, sizeof text, "%d", info->highest);
        TEST_ASSERT_OK(sb_setting_parse(
            (sb_setting)count, info->value_name ? info->value_name(info->highest) : text, &value));
        TEST_ASSERT(value == info->highest);
    }
    TEST_ASSERT(count == SB_SETTING_ARITHMETIC + 1);
    TEST_ASSERT(sb_setting_describe(SB_SETTING_ISA)->offset == offsetof(sb_options, isa));
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a reference sees the settings");
    probed seen = {-1, -1, -1, -1};
    const sb_tensor out = TEST_TENSOR(&seen, SB_I32, 4);
    TEST_ASSERT_OK(sb_call_reference("probe", (const sb_tensor *[]){&out}, 1, NULL, 0));
    TEST_ASSERT(seen.threads == 1 && seen.isa == SB_ISA_SCALAR);
    TEST_CASE_PASS();
}

/* A struct whose first release ended at `old`. */
typedef struct grown {
    size_t size;
    int64_t old, added;
} grown;

static void test_growth(test_stats *stats) {
    TEST_CASE_BEGIN("an older caller's struct gets defaults, and is never written past its end");
    grown whole = {sizeof whole, 1, 2}, older = {offsetof(grown, added), 3, 4};
    TEST_ASSERT_OK(SB_READ_SIZED(grown, old, &whole, &older));
    TEST_ASSERT(whole.size == sizeof whole && whole.old == 3 && whole.added == 2);
    whole.old = 5;
    TEST_ASSERT_OK(SB_WRITE_SIZED(grown, old, &older, &whole));
    TEST_ASSERT(older.size == offsetof(grown, added) && older.old == 5 && older.added == 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a struct without its size, or from a newer header, is refused");
    struct {
        sb_options known;
        int64_t unknown;
    } newer = {SB_OPTIONS_INIT, 1};
    newer.known.size = sizeof newer;
    TEST_ASSERT_FAILS(sb_options_resolve(&newer.known), SB_ERROR_INVALID,
                      "no newer than this library");
    TEST_ASSERT_FAILS(sb_options_resolve(&(sb_options){0}), SB_ERROR_INVALID,
                      "sb_options.size is 0");
    TEST_CASE_PASS();
}

static void test_refusals(test_stats *stats) {
    TEST_CASE_BEGIN("a bad value is named, and changes nothing");
    const probed before = probe(NULL);
    TEST_ASSERT_FAILS(sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, 4), SB_ERROR_INVALID, "level is 4");
    TEST_ASSERT_FAILS(sb_set(SB_SCOPE_PROCESS, SB_SETTING_THREADS, 0), SB_ERROR_INVALID,
                      "threads is 0");
    const int foreign = sb_isa_available(SB_ISA_NEON) ? SB_ISA_AVX2 : SB_ISA_NEON;
    TEST_ASSERT_FAILS(sb_set(SB_SCOPE_THREAD, SB_SETTING_ISA, foreign), SB_ERROR_UNSUPPORTED,
                      "not available");
    TEST_ASSERT_FAILS(sb_options_resolve(&(sb_options){0}), SB_ERROR_INVALID, "sizeof(sb_options)");
    TEST_ASSERT(probe(NULL).level == before.level && probe(NULL).isa == before.isa);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("an operator that cannot keep the level fails to plan");
    sb_plan *plan;
    sb_options options = SB_OPTIONS_INIT;
    options.level = 2;
    TEST_ASSERT_FAILS(plan_probe(&plan, "probe_level_1", &options), SB_ERROR_UNSUPPORTED,
                      "keeps level 1 at most");
    options.level = 1;
    TEST_ASSERT_OK(plan_probe(&plan, "probe_level_1", &options));
    sb_plan_release(plan);
    TEST_CASE_PASS();
}

typedef struct caller {
    pthread_t thread;
    int number, mistakes;
    sb_plan *level_2_plan;
} caller;

static void *call_on_own_level(void *argument) {
    caller *self = argument;
    for (int round = 0; round < 200; round++) {
        const int level = (self->number + round / 50) % 4;
        sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, level);
        probed planned = {-1, -1, -1, -1};
        sb_run(self->level_2_plan, (void *[]){&planned}, NULL, NULL);
        self->mistakes += probe(NULL).level != level || planned.level != 2;
    }
    return NULL;
}

static void test_threads(test_stats *stats) {
    TEST_CASE_BEGIN("50 threads each see their own level, and a shared plan keeps its own");
    sb_plan *plan;
    sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, 2);
    TEST_ASSERT_OK(plan_probe(&plan, "probe", NULL));
    forget_settings();
    caller callers[50];
    for (int i = 0; i < SB_COUNT(callers); i++) {
        callers[i] = (caller){.number = i, .level_2_plan = plan};
        TEST_ASSERT(pthread_create(&callers[i].thread, NULL, call_on_own_level, &callers[i]) == 0);
    }
    for (int i = 0; i < SB_COUNT(callers); i++)
        TEST_ASSERT(pthread_join(callers[i].thread, NULL) == 0 && callers[i].mistakes == 0);
    sb_plan_release(plan);
    TEST_CASE_PASS();
}

static void test_settings(sb_stream *stream, test_stats *stats) {
    (void)stream;
    register_probes();
    test_precedence(stats);
    test_table(stats);
    test_growth(stats);
    test_refusals(stats);
    test_threads(stats);
}
REGISTER_TEST(settings, test_settings)
