/* samebits compare: a gate between two benchmark runs. */
#include "bench/compare.h"

#include "bench/config.h"
#include "bench/results.h"
#include "cli/options.h"

#include <stdio.h>
#include <string.h>

static const cli_option option_threshold = {"threshold", 0, "PERCENT",
                                            "the slowdown that matters (default 10)"};
static const cli_option option_strict = {"strict", 0, NULL,
                                         "exit 1 if any test is inconclusive or not judged"};
static const cli_option option_mixed = {"mixed", 0, NULL,
                                        "accept results that an earlier run left in NEW"};

static void print_finding(const json_t *finding, int width) {
    const bool timed = io_get(finding, "change"), noted = *io_text_at(finding, "note");
    io_print_defused(stdout, "%-13s %-*s", io_text_at(finding, "verdict"),
                     timed || noted ? width : 0, io_text_at(finding, "run_id"));
    if (timed)
        printf("  %+6.1f%% (%+.1f to %+.1f)", 100 * bench_number_at(finding, "change"),
               100 * bench_number_at(finding, "low"), 100 * bench_number_at(finding, "high"));
    cli_say("%s%s", noted ? "  " : "", io_text_at(finding, "note"));
}

static void print_conclusion(const char *verdict, int count, size_t total, int unjudged,
                             const json_t *versions) {
    const json_t *old = json_array_get(versions, 0), *new = json_array_get(versions, 1);
    if (!json_equal(old, new))
        printf("the old run has numerics version %g and the new one %g, so some bits may differ on "
               "purpose; see CHANGELOG.md\n",
               json_number_value(old), json_number_value(new));
    printf("%s: %d of %zu tests", verdict, count, total);
    if (unjudged)
        printf("; neither the time nor the bits of %d could be compared", unjudged);
    putchar('\n');
}

/* Takes over `findings` and `versions`. */
static cli_exit conclude(const cli_arguments *arguments, json_t *findings, json_t *versions) {
    int failing = 0, open = 0, judged = 0, unjudged = 0, width = 0;
    json_t *finding;
    size_t i;
    json_array_foreach (findings, i, finding) {
        const char *verdict = io_text_at(finding, "verdict");
        const bool is_judged = json_is_true(json_object_get(finding, "judged"));
        failing += json_is_true(json_object_get(finding, "fails"));
        open += !strcmp(verdict, "inconclusive");
        judged += is_judged;
        unjudged += !is_judged && strcmp(verdict, "new") != 0;
        width = (int)sb_min(sb_max(width, (int64_t)strlen(io_text_at(finding, "run_id"))), 64);
    }
    const char *verdict = failing   ? "failed"
                          : !judged ? "not judged"
                          : open    ? "inconclusive"
                                    : "passed";
    if (cli_value(arguments, &cli_option_json)) {
        CLI_TRY(cli_print_json(json_pack("{s:s,s:o,s:o}", "verdict", verdict, "numerics_versions",
                                         versions, "tests", findings)));
    } else {
        json_array_foreach (findings, i, finding)
            print_finding(finding, width);
        print_conclusion(verdict,
                         failing   ? failing
                         : !judged ? unjudged
                         : open    ? open
                                   : judged,
                         json_array_size(findings), judged ? unjudged : 0, versions);
        json_decref(findings);
        json_decref(versions);
    }
    const bool is_strict = cli_value(arguments, &option_strict);
    return failing || !judged || (is_strict && (open || unjudged)) ? CLI_FAILURE : CLI_SUCCESS;
}

static cli_exit run(const cli_arguments *arguments) {
    double percent = 10;
    json_t *old = NULL, *new = NULL;
    if (arguments->operand_count != 2)
        return cli_usage_error(&cli_compare, "compare takes two runs, OLD and NEW");
    CLI_TRY(cli_positive(arguments, &option_threshold, &percent));
    cli_exit code = cli_check(bench_load_results(arguments->operands[0], &old));
    if (code == CLI_SUCCESS)
        code = cli_check(bench_load_results(arguments->operands[1], &new));
    if (code == CLI_SUCCESS)
        code = conclude(arguments,
                        bench_compare(old, new, percent / 100, cli_value(arguments, &option_mixed)),
                        bench_numerics_versions(old, new));
    json_decref(old);
    json_decref(new);
    return code;
}

const cli_command cli_compare = {
    .name = "compare",
    .operands = "OLD NEW",
    .summary = "judge one benchmark run against another",
    .details = "OLD and NEW are output folders of 'samebits bench', or result files. Times are\n"
               "compared as ratios to a calibration kernel that ran beside them. It exits 1 on a\n"
               "slowdown beyond the noise, a missing, stale or failed test, a changed level-3\n"
               "digest, and if it could compare no test at all.\n",
    .options = {&option_threshold, &option_strict, &option_mixed, &cli_option_json},
    .run = run,
};
