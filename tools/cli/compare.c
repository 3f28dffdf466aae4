/* samebits compare: a gate between two benchmark runs. */
#include "bench/compare.h"

#include "bench/config.h"
#include "bench/results.h"
#include "cli/options.h"

#include <stdio.h>
#include <string.h>

static const cli_option option_threshold = {"threshold", 0, "PERCENT",
                                            "the slowdown that matters (default 10)"};
static const cli_option option_strict = {"strict", 0, NULL, "exit 1 on an inconclusive test too"};

static void print_finding(const json_t *finding, int width) {
    const bool timed = io_get(finding, "change"), noted = *io_text_at(finding, "note");
    printf("%-13s %-*s", io_text_at(finding, "verdict"), timed || noted ? width : 0,
           io_text_at(finding, "run_id"));
    if (timed)
        printf("  %+6.1f%% (%+.1f to %+.1f)", 100 * bench_number_at(finding, "change"),
               100 * bench_number_at(finding, "low"), 100 * bench_number_at(finding, "high"));
    printf("%s%s\n", noted ? "  " : "", io_text_at(finding, "note"));
}

static cli_exit conclude(const cli_arguments *arguments, json_t *findings) {
    int failing = 0, open = 0, width = 0;
    json_t *finding;
    size_t i;
    json_array_foreach (findings, i, finding) {
        failing += json_is_true(json_object_get(finding, "fails"));
        open += !strcmp(io_text_at(finding, "verdict"), "inconclusive");
        width = (int)sb_min(sb_max(width, (int64_t)strlen(io_text_at(finding, "run_id"))), 64);
    }
    const char *verdict = failing ? "failed" : open ? "inconclusive" : "passed";
    if (cli_value(arguments, &cli_option_json)) {
        CLI_TRY(cli_print_json(json_pack("{s:s,s:o}", "verdict", verdict, "tests", findings)));
    } else {
        json_array_foreach (findings, i, finding)
            print_finding(finding, width);
        printf("%s: %d of %zu tests\n", verdict,
               failing ? failing
               : open  ? open
                       : (int)json_array_size(findings),
               json_array_size(findings));
        json_decref(findings);
    }
    return failing || (open && cli_value(arguments, &option_strict)) ? CLI_FAILURE : CLI_SUCCESS;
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
        code = conclude(arguments, bench_compare(old, new, percent / 100));
    json_decref(old);
    json_decref(new);
    return code;
}

const cli_command cli_compare = {
    .name = "compare",
    .operands = "OLD NEW",
    .summary = "judge one benchmark run against another",
    .details =
        "OLD and NEW are output folders of 'samebits bench', or result files. Times are\n"
        "compared as ratios to a calibration kernel that ran beside them. It exits 1 on a\n"
        "slowdown beyond the noise, a missing or failed test, or a changed level-3 digest.\n",
    .options = {&option_threshold, &option_strict, &cli_option_json},
    .run = run,
};
