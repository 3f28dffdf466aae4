#include "bench/operator/contender.h"

#include "bench/config.h"
#include "bench/measure/loops.h"
#include "bench/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static sb_bench_code enter(bench_field *field, bench_contender model, const char *name) {
    const char *const *way = model.runner->ways ? model.runner->ways : BENCH_NAMES("");
    for (; *way; way++) {
        if (field->count == BENCH_MAX_CONTENDERS)
            return BENCH_INVALID("the peers have more than %d ways in all", BENCH_MAX_CONTENDERS);
        bench_contender *contender = &field->contenders[field->count++];
        *contender = model;
        contender->way = *way;
        snprintf(contender->name, sizeof contender->name, "%.120s%s%.32s", name, **way ? "/" : "",
                 *way);
        contender->record = json_pack("{s:o,s:o}", "name", io_json_text(contender->name), "peer",
                                      io_json_text(name));
    }
    return SB_BENCH_OK;
}

static sb_bench_code find_runner(const char *framework, const sb_bench_runner **runner) {
    const sb_bench_adapter *adapter;
    if (bench_find_adapter("operator", framework, &adapter) != SB_BENCH_OK)
        return SB_BENCH_CONFIG;
    if (strcasecmp(adapter->framework, framework) != 0)
        return BENCH_FAIL(
            SB_BENCH_INCOMPATIBLE,
            "%s cannot be a peer, since samebits would run in its place; --plugin can add it",
            framework);
    *runner = adapter->runner;
    return *runner ? SB_BENCH_OK
                   : BENCH_INVALID("operator.%s has no runner, so it cannot be a peer", framework);
}

static sb_bench_code read_peer(sb_bench_test *test, json_t *entry, int library,
                               bench_field *field) {
    const char *framework = NULL, *build = NULL, *callable = NULL, *name = json_string_value(entry);
    int64_t level = test->settings.level;
    bench_contender model = {
        .library = library, .arithmetic = test->settings.arithmetic, .judged = true};
    if (name)
        *(strstr(name, ".so") && strchr(name, '/') && !strchr(name, ':') ? &build
          : strpbrk(name, ".:")                                          ? &callable
                                                                         : &framework) = name;
    BENCH_TRY(bench_check_keys(
        "peers", entry,
        BENCH_NAMES("name", "framework", "library", "callable", "level", "arithmetic", "judged"),
        NULL));
    BENCH_TRY(bench_read_text(entry, "name", &name));
    BENCH_TRY(bench_read_text(entry, "framework", &framework));
    BENCH_TRY(bench_read_text(entry, "library", &build));
    BENCH_TRY(bench_read_text(entry, "callable", &callable));
    BENCH_TRY(bench_read_integer(entry, "level", SB_LEVEL_OFF, SB_LEVEL_BATCH, &level));
    BENCH_TRY(bench_read_named_setting(entry, SB_SETTING_ARITHMETIC, &model.arithmetic));
    BENCH_TRY(bench_read_switch(entry, "judged", &model.judged));
    if (!!framework + !!build + !!callable != 1)
        return bench_refuse("a peer", entry,
                            "a name, or an object with one of framework, library and callable");
    model.level = (int)level;
    model.source = build ? build : callable;
    BENCH_TRY(find_runner(build ? "samebits" : callable ? "callable" : framework, &model.runner));
    return enter(field, model, name ? name : framework ? framework : model.source);
}

/* Only a plug-in's runner may make something else of these keys and of the device. */
static sb_bench_code check_subject(const sb_bench_test *test) {
    const char *framework = test->adapter->framework;
    if (!bench_is_built_in(test->adapter))
        return SB_BENCH_OK;
    if (strcmp(framework, "samebits") != 0)
        BENCH_TRY(bench_forbid_keys(test->config, framework, BENCH_NAMES("library")));
    if (strcmp(framework, "callable") != 0)
        BENCH_TRY(bench_forbid_keys(test->config, framework, BENCH_NAMES("callable")));
    if (test->settings.device != SB_CPU &&
        bench_find_name(framework, BENCH_NAMES("samebits", "cublas", "memcpy")) < 0)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s runs on the CPU only here; add --device cpu",
                          framework);
    return SB_BENCH_OK;
}

sb_bench_code bench_read_field(sb_bench_test *test, bench_field *field) {
    BENCH_TRY(check_subject(test));
    bench_contender subject = {.runner = test->adapter->runner,
                               .level = test->settings.level,
                               .arithmetic = test->settings.arithmetic};
    BENCH_TRY(sb_bench_text(test, "library", &subject.source));
    BENCH_TRY(sb_bench_text(test, "callable", &subject.source));
    BENCH_TRY(enter(field, subject, test->adapter->framework));
    json_t *peers, *entry;
    size_t i;
    BENCH_TRY(bench_read_list(test->config, "peers", &peers));
    json_array_foreach (peers, i, entry)
        BENCH_TRY(bench_blame("peers", read_peer(test, entry, (int)i + 1, field)));
    return SB_BENCH_OK;
}

void bench_release_field(bench_field *field) {
    for (int i = 0; i < field->count; i++) {
        bench_contender_stop(&field->contenders[i]);
        bench_lane_release(&field->contenders[i].lane);
        json_decref(field->contenders[i].record);
    }
}

sb_bench_code bench_contender_start(bench_contender *contender, const sb_bench_problem *problem) {
    const sb_bench_runner *runner = contender->runner;
    contender->problem = *problem;
    contender->problem.source = contender->source;
    contender->problem.settings.level = contender->level;
    contender->problem.settings.arithmetic = contender->arithmetic;
    memcpy(&contender->problem.first_settings, &contender->problem.settings,
           sizeof problem->first_settings);
    contender->problem.first_settings.size = sizeof problem->first_settings;
    contender->lane = (bench_lane){.name = contender->name, .work = runner->run};
    BENCH_TRY(runner->open(&contender->problem, contender->way, &contender->lane.state));
    BENCH_TRY(runner->run(contender->lane.state, 1, &(double){-1}));
    return runner->fetch ? runner->fetch(contender->lane.state) : SB_BENCH_OK;
}

void bench_contender_stop(bench_contender *contender) {
    if (contender->lane.state && contender->runner->close)
        contender->runner->close(contender->lane.state);
    contender->lane.state = NULL;
}

sb_bench_code bench_contender_digest(const bench_contender *contender,
                                     const sb_bench_problem *problem, io_digest *digest) {
    bench_contender apart = *contender;
    bench_trial trial = {0};
    apart.lane.state = NULL;
    sb_bench_code code = bench_trial_make(&trial, problem);
    if (code == SB_BENCH_OK)
        code = bench_contender_start(&apart, &trial.problem);
    if (code == SB_BENCH_OK)
        code = bench_digest_outputs(&trial.problem, digest);
    bench_contender_stop(&apart);
    bench_trial_release(&trial);
    return code;
}

int bench_promised_level(const bench_contender *contender) {
    const sb_bench_runner *ours = NULL;
    find_runner("samebits", &ours);
    return contender->runner == ours ? contender->level : SB_LEVEL_OFF;
}

void bench_set_peer_environment(const sb_options *settings) {
    static const char *const thread_variables[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                                   "MKL_NUM_THREADS", "TBLIS_NUM_THREADS"};
    /* The variable, then its value for the baseline and for AVX2. */
    static const char *const isa_variables[][3] = {{"OPENBLAS_CORETYPE", "Nehalem", "Haswell"},
                                                   {"ONEDNN_MAX_CPU_ISA", "SSE41", "AVX2"},
                                                   {"MKL_ENABLE_INSTRUCTIONS", "SSE4_2", "AVX2"},
                                                   {"ATEN_CPU_CAPABILITY", "default", "avx2"}};
    char threads[16];
    snprintf(threads, sizeof threads, "%d", settings->threads);
    for (int i = 0; i < SB_COUNT(thread_variables); i++)
        setenv(thread_variables[i], threads, 1);
    for (int i = 0; i < SB_COUNT(isa_variables); i++) {
        if (settings->isa == bench_widest_isa() || !sb_isa_available(SB_ISA_AVX2))
            unsetenv(isa_variables[i][0]);
        else
            setenv(isa_variables[i][0], isa_variables[i][1 + (settings->isa == SB_ISA_AVX2)], 1);
    }
    unsetenv("OPENBLAS_L2_SIZE");
    unsetenv("OMP_WAIT_POLICY");
    /* Enough to keep LLVM's threads spinning between calls. Their usual 200 ms would be spent
     * waiting after every turn. */
    setenv("KMP_BLOCKTIME", "10", 1);
}
