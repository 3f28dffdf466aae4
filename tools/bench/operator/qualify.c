/* Before the race: who can take part, and whose values are right. */
#include "bench/elements.h"
#include "bench/operator/contest.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 3))) static void note_wrong(bench_contest *contest,
                                                             const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!*contest->wrong)
        vsnprintf(contest->wrong, sizeof contest->wrong, format, arguments);
    va_end(arguments);
}

static sb_bench_code keep_outputs(bench_contest *contest) {
    const sb_bench_problem *computed = &contest->trial.problem;
    BENCH_TRY(bench_trial_make(&contest->subject_outputs, computed));
    for (int i = 0; i < computed->output_count; i++) {
        const sb_tensor from = bench_output(computed, i),
                        to = bench_output(&contest->subject_outputs.problem, i);
        memcpy(bench_lowest_byte(&to), bench_lowest_byte(&from), sb_tensor_bytes(&from));
    }
    return SB_BENCH_OK;
}

static sb_bench_code check_values(bench_contest *contest, bench_contender *contender) {
    const sb_bench_problem *computed = &contest->trial.problem;
    bench_accuracy accuracy = bench_check(&contest->reference, computed);
    /* The reference has the test's arithmetic, so a peer with another is only held near it. */
    const bool owes_bits = bench_promised_level(contender) >= SB_LEVEL_STRONG &&
                           contender->arithmetic == computed->settings.arithmetic;
    if (accuracy.wrong) {
        note_wrong(contest,
                   "%s is wrong in %" PRId64 " of %" PRId64 " checked elements, by up to %.3g",
                   contender->name, accuracy.wrong, accuracy.elements, accuracy.max_error);
    } else if (owes_bits && accuracy.other_bits) {
        accuracy.wrong = accuracy.other_bits;
        note_wrong(contest,
                   "%s lacks the reference's bits in %" PRId64 " of %" PRId64 " checked elements",
                   contender->name, accuracy.wrong, accuracy.elements);
    } else if (contest->subject_outputs.memory[0] &&
               strcmp(contender->digest.hex, contest->subject->digest.hex) != 0) {
        accuracy.wrong = bench_count_disagreements(&contest->operation, computed,
                                                   &contest->subject_outputs.problem);
        if (accuracy.wrong)
            note_wrong(contest, "%s and %s disagree in %" PRId64 " elements",
                       contest->subject->name, contender->name, accuracy.wrong);
    }
    json_object_set_new(contender->record, "accuracy", bench_accuracy_json(&accuracy));
    const bool has_others = contest->field.count > 1;
    return contender == contest->subject && has_others && !contest->reference.whole
               ? keep_outputs(contest)
               : SB_BENCH_OK;
}

static sb_bench_code examine(bench_contest *contest, bench_contender *contender) {
    const sb_bench_problem *problem = &contest->operation.problem;
    const sb_bench_runner *runner = contender->runner;
    if (runner->version)
        json_object_set_new(contender->record, "version",
                            io_json_text(runner->version(contender->lane.state)));
    json_object_set_new(contender->record, "judged", json_boolean(contender->judged));
    if (runner->flags & SB_BENCH_UNCHECKED)
        return SB_BENCH_OK;
    BENCH_TRY(bench_digest_outputs(&contest->trial.problem, &contender->digest));
    if (problem->operands[problem->input_count].format == SB_STRIDED)
        json_object_set_new(contender->record, "digest", json_string(contender->digest.hex));
    BENCH_TRY(check_values(contest, contender));
    const char *broken = NULL;
    if (contest->tests_invariances)
        BENCH_TRY(bench_record_invariances(&contest->field, contender, problem, &contest->probes,
                                           &broken));
    if (broken)
        note_wrong(contest, "%s broke the '%s' invariance, which level %d promises",
                   contender->name, broken, contender->level);
    return SB_BENCH_OK;
}

static sb_bench_code start(bench_contest *contest, bench_contender *contender) {
    const bench_operation *operation = &contest->operation;
    bench_trial_spoil(&contest->trial);
    for (int i = 0; i < operation->problem.output_count; i++)
        if (operation->in_place[i] >= 0)
            bench_copy_elements(&contest->trial.problem.operands[operation->in_place[i]],
                                &operation->problem.operands[operation->in_place[i]]);
    const sb_bench_code code = bench_contender_start(contender, &contest->trial.problem);
    contender->declined = code == SB_BENCH_INCOMPATIBLE;
    if (contender->declined) {
        json_object_set_new(contender->record, "unavailable", io_json_text(sb_last_error()));
        bench_contender_stop(contender);
        return SB_BENCH_OK;
    }
    BENCH_TRY(code);
    if (!contest->subject)
        contest->subject = contender;
    return examine(contest, contender);
}

/* A library none of whose ways opened. The first one's reason stands for all. */
static sb_bench_code note_absence(sb_bench_test *test, const bench_contest *contest,
                                  bench_contender *first, json_t *records) {
    json_t *name = json_object_get(first->record, "peer");
    const char *reason = json_string_value(json_object_get(first->record, "unavailable"));
    json_object_set(first->record, "name", name);
    json_object_set_new(first->record, "judged", json_boolean(first->judged));
    json_array_append(records, first->record);
    if (first->library == 0 || (first->judged && contest->min_ratio))
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s: %s", json_string_value(name), reason);
    sb_bench_warn(test, "peer %s is left out: %s", json_string_value(name), reason);
    return SB_BENCH_OK;
}

sb_bench_code bench_qualify(sb_bench_test *test, bench_contest *contest) {
    json_t *records = json_array();
    json_object_set_new(test->details, "contenders", records);
    bench_contender *next = contest->field.contenders, *end = next + contest->field.count;
    while (next < end) {
        bench_contender *first = next;
        const size_t before = json_array_size(records);
        for (; next < end && next->library == first->library; next++) {
            BENCH_TRY(bench_blame(next->name, start(contest, next)));
            if (!next->declined)
                json_array_append(records, next->record);
        }
        if (json_array_size(records) == before)
            BENCH_TRY(note_absence(test, contest, first, records));
    }
    return SB_BENCH_OK;
}
