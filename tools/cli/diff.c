/* samebits diff: two dumps, or two profiles. */
#include "prof/diff.h"

#include "cli/diff_text.h"
#include "cli/options.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct run_files {
    const char *given;
    bool has_dump, has_profile;
    char database[PATH_MAX];
} run_files;

static cli_exit has_records(const char *directory, sb_content content, bool *has) {
    prof_folder folder;
    CLI_TRY(cli_check(prof_folder_read(&folder, directory, content)));
    *has = folder.file_count > 0;
    prof_folder_release(&folder);
    return CLI_SUCCESS;
}

static cli_exit look_at(const char *given, run_files *found) {
    struct stat about;
    *found = (run_files){.given = given, .has_profile = true};
    if (stat(given, &about) != 0)
        return CLI_FAIL(CLI_FAILURE, "cannot read %s: %s", given, strerror(errno));
    if (S_ISREG(about.st_mode)) {
        snprintf(found->database, PATH_MAX, "%s", given);
        return CLI_SUCCESS;
    }
    CLI_TRY(has_records(given, SB_CONTENT_DUMP, &found->has_dump));
    CLI_TRY(cli_check(prof_join(found->database, given, "profile.db")));
    found->has_profile = access(found->database, F_OK) == 0;
    if (found->has_dump || found->has_profile)
        return CLI_SUCCESS;
    bool is_recorded;
    CLI_TRY(has_records(given, SB_CONTENT_PROFILE, &is_recorded));
    if (is_recorded)
        return CLI_FAIL(CLI_FAILURE, "the profile in %s needs 'samebits prof --export' first",
                        given);
    return CLI_FAIL(CLI_FAILURE, "%s holds neither a dump nor a profile", given);
}

static cli_exit diff_dumps(const run_files runs[2], json_t **result) {
    prof_dump dumps[2] = {0};
    sb_status status = SB_OK;
    for (int i = 0; i < 2 && status == SB_OK; i++)
        status = prof_dump_load(&dumps[i], runs[i].given);
    if (status == SB_OK)
        status = prof_diff_dumps(dumps, result);
    prof_dump_release(&dumps[0]);
    prof_dump_release(&dumps[1]);
    return cli_check(status);
}

static cli_exit run(const cli_arguments *arguments) {
    run_files runs[2];
    json_t *result = NULL;
    if (arguments->operand_count != 2)
        return cli_usage_error(&cli_diff, "diff takes two runs, A and B");
    CLI_TRY(look_at(arguments->operands[0], &runs[0]));
    CLI_TRY(look_at(arguments->operands[1], &runs[1]));
    const bool dumps = runs[0].has_dump && runs[1].has_dump;
    if (dumps)
        CLI_TRY(diff_dumps(runs, &result));
    else if (runs[0].has_profile && runs[1].has_profile)
        CLI_TRY(cli_check(
            prof_diff_profiles((const char *[]){runs[0].database, runs[1].database}, &result)));
    else
        return CLI_FAIL(CLI_FAILURE, "%s is a dump, but %s is not", runs[runs[0].has_profile].given,
                        runs[!runs[0].has_profile].given);

    const cli_exit verdict =
        json_is_false(json_object_get(result, "equal")) ? CLI_FAILURE : CLI_SUCCESS;
    if (cli_value(arguments, &cli_option_json)) {
        CLI_TRY(cli_print_json(result));
        return verdict;
    }
    (dumps ? cli_print_dump_diff : cli_print_profile_diff)(result);
    json_decref(result);
    return verdict;
}

const cli_command cli_diff = {
    .name = "diff",
    .operands = "A B",
    .summary = "find the first operator at which two runs part, or compare two profiles",
    .details =
        "A and B are folders that SAMEBITS_DUMP named. It exits 0 if every operator read and\n"
        "wrote the same bits. Otherwise it names the first that did not, and exits 1. With\n"
        "SAMEBITS_DUMP_TENSORS (operators, call numbers or 'all'), it gives the element too.\n"
        "For two folders of 'samebits prof', or their profile.db, it compares time by\n"
        "operator and shape.\n",
    .options = {&cli_option_json},
    .run = run,
};
