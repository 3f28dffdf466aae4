/* samebits prof: runs a program under the profiler, and exports what it recorded. */
#include "bench/measure/ceilings.h"
#include "cli/child.h"
#include "cli/options.h"
#include "html/text.h"
#include "prof/export.h"
#include "prof/files.h"
#include "prof/summary.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TOP_OPERATORS = 10, TOP_RANKS = 8 };

static const cli_option option_output = {"output", 'o', "DIR",
                                         "record COMMAND in DIR, and export it"};
static const cli_option option_export = {"export", 0, "DIR", "export the records that DIR holds"};
static const cli_option option_level = {"task-time", 0, "l0|l1|l2",
                                        "how much to collect (default l1)"};
static const cli_option option_quiet = {"quiet", 'q', NULL, "print no summary"};

static void print_operator(const json_t *row) {
    const double total = prof_number(row, "total_ns"), count = prof_number(row, "count");
    const double rates[] = {prof_number(row, "gflops"), prof_number(row, "gbps"),
                            100 * prof_number(row, "ceiling_share")};
    html_label texts[3];
    for (int i = 0; i < 3; i++)
        texts[i] =
            isnan(rates[i]) ? html_format("-") : html_format(i < 2 ? "%.1f" : "%.0f%%", rates[i]);
    cli_say("%-20s %9.0f %9s %5.1f%% %9s %8s %7s %7s",
            html_shorten(prof_text(row, "name"), 20).text, count, prof_word_time(total).text,
            100 * prof_number(row, "time_share"), prof_word_time(total / count).text, texts[0].text,
            texts[1].text, texts[2].text);
}

static void print_ranks(const json_t *ranks) {
    printf("\n%-20s %9s %24s %9s\n", "rank", "computing", "uncovered communication", "idle");
    for (size_t i = 0; i < json_array_size(ranks) && i < TOP_RANKS; i++) {
        const json_t *row = json_array_get(ranks, i);
        cli_say("%-20s %9s %24s %9s",
                html_format("%.0f%s", prof_number(row, "rank"), i ? "" : ", the slowest").text,
                prof_word_time(prof_number(row, "computing_ns")).text,
                prof_word_time(prof_number(row, "uncovered_ns")).text,
                prof_word_time(prof_number(row, "idle_ns")).text);
    }
}

static void print_summary(const json_t *summary, const char *directory) {
    const json_t *operators = json_object_get(summary, "operators"),
                 *advice = json_object_get(summary, "advice");
    const double processes = prof_number(summary, "processes"),
                 tasks = prof_number(summary, "tasks");
    cli_say("%.0f task%s of %.0f process%s took %s, within %s; %.0f records dropped", tasks,
            tasks == 1 ? "" : "s", processes, processes == 1 ? "" : "es",
            prof_word_time(prof_number(summary, "task_ns")).text,
            prof_word_time(prof_number(summary, "span_ns")).text, prof_number(summary, "dropped"));
    if (json_array_size(operators))
        printf("\n%-20s %9s %9s %6s %9s %8s %7s %7s\n", "operator", "tasks", "total", "share",
               "mean", "GFLOP/s", "GB/s", "ceiling");
    for (size_t i = 0; i < json_array_size(operators) && i < TOP_OPERATORS; i++)
        print_operator(json_array_get(operators, i));
    if (!isnan(prof_number(summary, "slowest_rank")))
        print_ranks(json_object_get(summary, "ranks"));
    if (json_array_size(advice))
        puts("\nadvice:");
    for (size_t i = 0; i < json_array_size(advice); i++)
        cli_say("- %s", prof_text(json_array_get(advice, i), "text"));
    putchar('\n');
    cli_say("in %s: profile.html, timeline.json, profile.db and four CSV files", directory);
}

static cli_exit export(const cli_arguments *arguments, const char *directory) {
    json_t *summary, *note;
    size_t i;
    CLI_TRY(cli_check(prof_export(directory, bench_measure_ceilings, &summary)));
    json_array_foreach (json_object_get(summary, "notes"), i, note)
        cli_complain("%s", json_string_value(note));
    if (cli_value(arguments, &cli_option_json))
        return cli_print_json(summary);
    if (!cli_value(arguments, &option_quiet))
        print_summary(summary, directory);
    json_decref(summary);
    return CLI_SUCCESS;
}

static cli_exit count_processes(const char *directory, size_t *count) {
    prof_folder folder;
    CLI_TRY(cli_check(prof_folder_read(&folder, directory, SB_CONTENT_PROFILE)));
    *count = folder.process_count;
    prof_folder_release(&folder);
    return CLI_SUCCESS;
}

/* So that a folder which cannot be used is known before the program has run. */
static cli_exit prepare_folder(const char *directory, char absolute[PATH_MAX]) {
    char path[PATH_MAX];
    CLI_TRY(cli_check(prof_check_folder(directory)));
    CLI_TRY(cli_check(prof_join(path, directory, "records/")));
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return CLI_FAIL(CLI_FAILURE, "cannot make the folder %s: %s", path, strerror(errno));
        *slash = '/';
    }
    if (access(path, W_OK | X_OK) != 0 || !realpath(directory, absolute))
        return CLI_FAIL(CLI_FAILURE, "cannot write in %s: %s", path, strerror(errno));
    return CLI_SUCCESS;
}

static cli_exit record(const cli_arguments *arguments, const char *directory, const char *level) {
    char absolute[PATH_MAX];
    size_t before, after;
    int ending = 0;
    CLI_TRY(prepare_folder(directory, absolute));
    CLI_TRY(count_processes(directory, &before));
    if (setenv("SAMEBITS_PROF", absolute, 1) || setenv("SAMEBITS_PROF_LEVEL", level, 1))
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    CLI_TRY(cli_run_child(arguments->operands, arguments->operand_count,
                          cli_value(arguments, &cli_option_json) ? STDERR_FILENO : STDOUT_FILENO,
                          &ending));
    cli_exit exported = count_processes(directory, &after);
    if (exported == CLI_SUCCESS && after == before)
        exported = CLI_FAIL(CLI_FAILURE, "nothing was recorded: '%s' made no call to samebits",
                            arguments->operands[0]);
    if (exported == CLI_SUCCESS && before)
        cli_complain(
            "%s also holds the records of %zu earlier process%s, which the export includes",
            directory, before, before == 1 ? "" : "es");
    if (exported == CLI_SUCCESS)
        exported = export(arguments, directory);
    return ending ? (cli_exit)ending : exported;
}

static cli_exit run(const cli_arguments *arguments) {
    const char *output = cli_value(arguments, &option_output),
               *exported = cli_value(arguments, &option_export),
               *level = cli_value(arguments, &option_level);
    if (exported && (output || level || arguments->operand_count))
        return cli_usage_error(&cli_prof, "--export takes a folder alone");
    if (exported)
        return export(arguments, exported);
    if (!output || !*output || !arguments->operand_count)
        return cli_usage_error(&cli_prof, "prof needs --output DIR and a COMMAND, or --export DIR");
    if (level && strcmp(level, "l0") != 0 && strcmp(level, "l1") != 0 && strcmp(level, "l2") != 0)
        return cli_usage_error(&cli_prof, "--task-time is '%s', but must be l0, l1 or l2", level);
    return record(arguments, output, level ? level : "l1");
}

const cli_command cli_prof = {
    .name = "prof",
    .operands = "--output DIR -- COMMAND... | --export DIR",
    .summary = "profile any program that uses the library",
    .details =
        "Runs COMMAND with every process's tasks recorded in DIR, and exits with its code.\n"
        "It then writes profile.html, timeline.json (for ui.perfetto.dev), profile.db,\n"
        "op_summary.csv and three files of statistics there, and prints a summary.\n"
        "l0 keeps names, times and shapes; l1 adds types and block counts; l2 adds attributes\n"
        "and hardware counters.\n",
    .options = {&option_output, &option_export, &option_level, &option_quiet, &cli_option_json},
    .run = run,
};
