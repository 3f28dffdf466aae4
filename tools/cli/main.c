/* The samebits command: picks the subcommand and runs it. */
#include "base/base.h"
#include "cli/options.h"
#include "io/output.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const cli_command *const commands[] = {
    &cli_einsum,   &cli_op,      &cli_ops,      &cli_check_command, &cli_demo,
    &cli_generate, &cli_score,   &cli_tokenize, &cli_prof,          &cli_diff,
    &cli_bench,    &cli_compare, &cli_report,   &cli_run,           &cli_bench_ranks};

static void print_overview(FILE *stream) {
    fputs("usage: samebits COMMAND [ARGUMENT...]\n\n"
          "Tensor operators that give the same bits on any thread count, batch size and CPU.\n\n"
          "commands:\n",
          stream);
    for (int i = 0; i < SB_COUNT(commands); i++)
        if (commands[i]->summary)
            fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'samebits COMMAND --help' describes one; 'samebits --version' prints the version.\n"
          "Exit 0 is success, 1 a failure or a difference, 2 a usage error.\n",
          stream);
}

static cli_exit run_command(const cli_command *command, int argc, char **argv) {
    cli_arguments arguments;
    CLI_TRY(cli_parse(command, argc, argv, &arguments));
    CLI_TRY(cli_check(sb_load_ops(NULL)));
    if (!arguments.help || !command->summary)
        return command->run(&arguments);
    cli_print_help(command);
    return CLI_SUCCESS;
}

static cli_exit dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return CLI_USAGE;
    }
    const char *word = argv[1];
    if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
        print_overview(stdout);
        return CLI_SUCCESS;
    }
    if (!strcmp(word, "--version")) {
        printf("samebits %s (numerics version %d)\n", sb_version(), SB_NUMERICS_VERSION);
        return CLI_SUCCESS;
    }
    for (int i = 0; i < SB_COUNT(commands); i++)
        if (!strcmp(word, commands[i]->name))
            return run_command(commands[i], argc - 1, argv + 1);
    return CLI_FAIL(CLI_USAGE, "'%s' is not a command%s; see 'samebits --help'", word,
                    word[0] == '-' ? " (options go after the command)" : "");
}

static void end_without_partial_file(int number) {
    io_abandon_writes(); /* NOLINT(bugprone-signal-handler): it calls only unlink */
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_signals(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < SB_COUNT(endings); i++)
        if (signal(endings[i], end_without_partial_file) == SIG_IGN)
            signal(endings[i], SIG_IGN); /* as nohup asked */
    /* A write past the file size limit then fails, and is cleaned up like any other. */
    signal(SIGXFSZ, SIG_IGN);
}

int main(int argc, char **argv) {
    handle_signals();
    const cli_exit code = dispatch(argc, argv);
    if (fflush(stdout) || ferror(stdout))
        return CLI_FAIL(CLI_FAILURE, "cannot write to standard output: %s", strerror(errno));
    return (int)code;
}
