/* samebits run: starts a program with the PyTorch mode on in each of its Python processes. */
#include "cli/options.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const cli_option
    option_lenient = {"no-strict", 0, NULL,
                      "run operators that have no reproducible form, and list them at the end"},
    option_dump = {"dump", 0, "DIR", "record every operator in DIR, for 'samebits diff'"},
    option_record_only = {"record-only", 0, NULL, "with --dump: leave PyTorch's own kernels on"};

static cli_exit set_variable(const char *name, const char *value) {
    return !value || setenv(name, value, 1) == 0 ? CLI_SUCCESS
                                                 : CLI_FAIL(CLI_FAILURE, "out of memory");
}

/* The package's launcher names it. In a build folder, it lies beside the command. */
static cli_exit find_startup_folder(char folder[PATH_MAX]) {
    char command[PATH_MAX], path[PATH_MAX + 64] = "";
    const char *package = getenv("SAMEBITS_PYTHON_PACKAGE");
    if (package)
        snprintf(path, sizeof path, "%s/_startup", package);
    else if (realpath("/proc/self/exe", command))
        snprintf(path, sizeof path, "%.*s/python/samebits/_startup",
                 (int)(strrchr(command, '/') - command), command);
    if (!realpath(path, folder))
        return CLI_FAIL(CLI_FAILURE, "this build has no Python package; 'pip install .' in the "
                                     "source gives a samebits command that has one");
    if (strchr(folder, ':'))
        return CLI_FAIL(CLI_FAILURE, "PYTHONPATH cannot name %s, which has a colon", folder);
    return CLI_SUCCESS;
}

static cli_exit put_on_python_path(const char *folder) {
    const char *earlier = getenv("PYTHONPATH");
    char *path;
    if (asprintf(&path, "%s%s%s", folder, earlier && *earlier ? ":" : "", earlier ? earlier : "") <
        0)
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    const cli_exit code = set_variable("PYTHONPATH", path);
    free(path);
    return code;
}

/* As an absolute path, since children may change their folder. */
static cli_exit name_dump(const char *directory) {
    char here[PATH_MAX] = "", path[2 * PATH_MAX];
    if (*directory != '/' && !getcwd(here, sizeof here))
        return CLI_FAIL(CLI_FAILURE, "cannot find the current folder: %s", strerror(errno));
    snprintf(path, sizeof path, "%s%s%s", here, *here ? "/" : "", directory);
    return set_variable("SAMEBITS_DUMP", path);
}

static cli_exit become(const cli_arguments *arguments) {
    char **argv = calloc((size_t)arguments->operand_count + 1, sizeof *argv);
    if (!argv)
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    memcpy(argv, arguments->operands, (size_t)arguments->operand_count * sizeof *argv);
    signal(SIGXFSZ, SIG_DFL); /* which main ignores for its own sake */
    execvp(argv[0], argv);
    const int error = errno;
    free(argv);
    return CLI_FAIL(CLI_FAILURE, "cannot run '%s': %s", arguments->operands[0], strerror(error));
}

static cli_exit run(const cli_arguments *arguments) {
    const char *dump = cli_value(arguments, &option_dump);
    const bool records = cli_value(arguments, &option_record_only),
               lenient = cli_value(arguments, &option_lenient);
    sb_options settings;
    char startup[PATH_MAX];
    if (!arguments->operand_count)
        return cli_usage_error(&cli_run, "run needs a COMMAND");
    if ((dump && !*dump) || (records && !dump && !getenv("SAMEBITS_DUMP")))
        return cli_usage_error(&cli_run, "a dump needs a folder: --dump DIR");
    CLI_TRY(cli_settings(arguments, &settings));
    CLI_TRY(find_startup_folder(startup));
    CLI_TRY(put_on_python_path(startup));
    CLI_TRY(set_variable("SAMEBITS_TORCH", records ? "record" : lenient ? "lenient" : "strict"));
    CLI_TRY(set_variable("SAMEBITS_LEVEL", cli_value(arguments, &cli_option_level)));
    CLI_TRY(set_variable("SAMEBITS_THREADS", cli_value(arguments, &cli_option_threads)));
    CLI_TRY(set_variable("SAMEBITS_ISA", cli_value(arguments, &cli_option_isa)));
    if (dump)
        CLI_TRY(name_dump(dump));
    return become(arguments);
}

const cli_command cli_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "run a Python program with the PyTorch mode on",
    .details = "Becomes COMMAND. In each Python process that it starts, the mode is on from the\n"
               "moment that torch is imported, on every thread.\n",
    .options = {&option_lenient, &option_dump, &option_record_only, &cli_option_level,
                &cli_option_threads, &cli_option_isa},
    .run = run,
};
