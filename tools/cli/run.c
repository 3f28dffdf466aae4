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

/* The package's launcher names its folder in `variable`. In a build, it lies beside the command. */
static cli_exit find_in_package(const char *variable, const char *name, char found[PATH_MAX]) {
    char command[PATH_MAX], path[PATH_MAX + 64] = "";
    const char *package = getenv(variable);
    if (package)
        snprintf(path, sizeof path, "%s/%s", package, name);
    else if (realpath("/proc/self/exe", command))
        snprintf(path, sizeof path, "%.*s/python/samebits/%s",
                 (int)(strrchr(command, '/') - command), command, name);
    if (!realpath(path, found))
        return CLI_FAIL(CLI_FAILURE, "this build has no Python package; 'pip install .' in the "
                                     "source gives a samebits command that has one");
    if (strchr(found, ':'))
        return CLI_FAIL(CLI_FAILURE, "a search path cannot name %s, which has a colon", found);
    return CLI_SUCCESS;
}

/* Adds an entry at one end of a variable that is a list with colons. */
static cli_exit add_to_list(const char *variable, const char *entry, bool is_first) {
    const char *earlier = getenv(variable);
    char *list;
    if (!earlier || !*earlier)
        return set_variable(variable, entry);
    if (asprintf(&list, "%s:%s", is_first ? entry : earlier, is_first ? earlier : entry) < 0)
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    const cli_exit code = set_variable(variable, list);
    free(list);
    return code;
}

/* Every Python loads the startup module in two ways, since a script may overwrite either variable:
 * through sitecustomize.py on PYTHONPATH, and through python/preload in LD_PRELOAD. */
static cli_exit reach_every_python(void) {
    char path[PATH_MAX], module[PATH_MAX + 32];
    CLI_TRY(find_in_package("SAMEBITS_PYTHON_PACKAGE", "_startup", path));
    CLI_TRY(add_to_list("PYTHONPATH", path, true));
    /* In a build folder the module is a link into the source, where there is no extension. */
    snprintf(module, sizeof module, "%s/_samebits_startup.py", path);
    CLI_TRY(set_variable("SAMEBITS_STARTUP", module));
    CLI_TRY(find_in_package("SAMEBITS_PYTHON_BUILT", "preload/libsamebits_preload.so", path));
    if (!strchr(path, ' '))
        return add_to_list("LD_PRELOAD", path, false);
    /* A space ends an entry of LD_PRELOAD, but not one of LD_LIBRARY_PATH. */
    char *slash = strrchr(path, '/');
    *slash = '\0';
    CLI_TRY(add_to_list("LD_LIBRARY_PATH", path, false));
    return add_to_list("LD_PRELOAD", slash + 1, false);
}

/* Whether the command is `env -i`, in any spelling, which drops all the variables set here. */
static bool empties_the_environment(const cli_arguments *arguments) {
    const char *slash = strrchr(arguments->operands[0], '/');
    if (strcmp(slash ? slash + 1 : arguments->operands[0], "env") != 0)
        return false;
    for (int i = 1; i < arguments->operand_count && arguments->operands[i][0] == '-'; i++) {
        const char *word = arguments->operands[i];
        if (!word[1] || !strncmp(word, "-i", 2) || !strncmp(word, "--ignore-e", 10))
            return true;
        i += !strcmp(word, "-u") || !strcmp(word, "-C"); /* these take a value */
    }
    return false;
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
    if (!arguments->operand_count)
        return cli_usage_error(&cli_run, "run needs a COMMAND");
    if ((dump && !*dump) || (records && !dump && !getenv("SAMEBITS_DUMP")))
        return cli_usage_error(&cli_run, "a dump needs a folder: --dump DIR");
    if (empties_the_environment(arguments))
        return cli_usage_error(&cli_run, "'env -i' would drop the variables that turn the mode "
                                         "on; put it first, as in 'env -i samebits run -- ...'");
    CLI_TRY(cli_settings(arguments, &settings));
    CLI_TRY(reach_every_python());
    unsetenv("SAMEBITS_SEEDED"); /* this command is seeded, even if a seeded script starts it */
    CLI_TRY(set_variable("SAMEBITS_TORCH", records ? "record" : lenient ? "lenient" : "strict"));
#define PASS_ON(constant, name, variable, ...)                                                     \
    CLI_TRY(set_variable(variable, cli_value(arguments, &cli_option_##name)));
    SB_CALL_SETTINGS(PASS_ON)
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
                &cli_option_arithmetic, &cli_option_threads, &cli_option_isa},
    .run = run,
};
