#include "bench/operator/contest.h"

#include "bench/config.h"

#include <stdlib.h>

static sb_bench_code create(sb_bench_test *test, void **state) {
    bench_contest *contest = *state = calloc(1, sizeof *contest);
    if (!contest)
        return BENCH_NO_MEMORY;
    contest->tests_invariances = true;
    BENCH_TRY(bench_read_operation(test, &contest->operation));
    BENCH_TRY(bench_read_field(test, &contest->field));
    BENCH_TRY(bench_read_schedule(test->config, &contest->schedule));
    BENCH_TRY(bench_read_switch(test->config, "invariances", &contest->tests_invariances));
    BENCH_TRY(sb_bench_number(test, "min_ratio", 0, 1e9, &contest->min_ratio));
    bool has_judge = false;
    for (int i = 0; i < contest->field.count; i++)
        has_judge |= contest->field.contenders[i].judged;
    if (contest->min_ratio && !has_judge)
        return BENCH_INVALID("min_ratio needs a peer: list one in peers, or use --against");
    if (contest->min_ratio &&
        BENCH_GATE_RACES * contest->schedule.rounds < BENCH_LEAST_FOR_INTERVAL)
        return BENCH_INVALID(
            "one round is too few to judge min_ratio; raise rounds and measured_iterations");
    return bench_read_target(test, has_judge);
}

static sb_bench_code setup(sb_bench_test *test, void *state) {
    bench_contest *contest = state;
    const sb_bench_problem *problem = &contest->operation.problem;
    BENCH_TRY(bench_fill_inputs(&contest->operation));
    BENCH_TRY(bench_compute_reference(&contest->reference, &contest->operation));
    if (contest->tests_invariances && test->settings.device == SB_CPU)
        BENCH_TRY(bench_probe_settings(&contest->field, problem, &contest->probes));
    bench_set_peer_environment(&test->settings);
    BENCH_TRY(bench_trial_make(&contest->trial, problem));
    sb_tensor *operands = contest->trial.problem.operands;
    for (int i = 0; i < problem->output_count; i++)
        if (contest->operation.in_place[i] >= 0)
            operands[contest->operation.in_place[i]] = operands[problem->input_count + i];
    return SB_BENCH_OK;
}

static sb_bench_code process(sb_bench_test *test, void *state) {
    bench_contest *contest = state;
    BENCH_TRY(bench_qualify(test, contest));
    const sb_bench_code code = bench_score(test, contest);
    return *contest->wrong ? BENCH_FAIL(SB_BENCH_BACKEND, "%s", contest->wrong) : code;
}

static void teardown(sb_bench_test *test, void *state) {
    bench_contest *contest = state;
    (void)test;
    if (!contest)
        return;
    bench_release_field(&contest->field);
    bench_release_yardsticks(&contest->yardsticks);
    bench_release_reference(&contest->reference);
    bench_trial_release(&contest->trial);
    bench_trial_release(&contest->subject_outputs);
    bench_release_operation(&contest->operation);
    json_decref(contest->probes.threads);
    json_decref(contest->probes.isa);
    free(contest);
}

static const char *const keys[] = {
    "operator", "inputs",    "outputs",  "attributes",    "op_kwargs", "data_base_dir", "tolerance",
    "seed",     "check_all", "call",     "invariances",   "peers",     "min_ratio",     "target",
    "library",  "callable",  "torch_op", "infinicore_op", NULL};

const sb_bench_adapter bench_contest_stages = {
    .keys = keys, .create = create, .setup = setup, .process = process, .teardown = teardown};
