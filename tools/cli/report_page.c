/* samebits report: benchmark results as one HTML page. */
#include "bench/report/report.h"
#include "bench/results.h"
#include "cli/options.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const cli_option option_output = {"output", 'o', "FILE",
                                         "write the page to FILE instead of DIR/report.html"};

/* In the folder of results, or beside the file of them. */
static cli_exit default_output(const char *source, char path[PATH_MAX]) {
    struct stat about;
    const char *slash = strrchr(source, '/');
    int length = slash ? (int)(slash + 1 - source) : 0;
    const char *separator = "";
    if (stat(source, &about) == 0 && S_ISDIR(about.st_mode) && source[length] != '\0') {
        length = (int)strlen(source);
        separator = "/";
    }
    if (snprintf(path, PATH_MAX, "%.*s%sreport.html", length, source, separator) >= PATH_MAX)
        return CLI_FAIL(CLI_FAILURE, "the path is too long: %s", source);
    return CLI_SUCCESS;
}

static bool is_same_file(const char *path, const char *other_path) {
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

static cli_exit run(const cli_arguments *arguments) {
    if (arguments->operand_count != 1)
        return cli_usage_error(&cli_report, "report takes one DIR");
    const char *source = arguments->operands[0], *output = cli_value(arguments, &option_output);
    char usual_output[PATH_MAX];
    if (!output) {
        CLI_TRY(default_output(source, usual_output));
        output = usual_output;
    }
    if (is_same_file(source, output))
        return cli_usage_error(&cli_report, "the page would replace its source, %s", source);
    json_t *results;
    CLI_TRY(cli_check(bench_load_results(source, &results)));
    const sb_status status = bench_write_report(results, output);
    json_decref(results);
    CLI_TRY(cli_check(status));
    cli_say("%s", output);
    return CLI_SUCCESS;
}

const cli_command cli_report = {
    .name = "report",
    .operands = "DIR",
    .summary = "turn benchmark results into one HTML page",
    .details = "Reads every *_results.json in DIR and its folders, writes a page that needs no\n"
               "script or network, and prints its path. DIR may also be one file of results.\n",
    .options = {&option_output},
    .run = run,
};
