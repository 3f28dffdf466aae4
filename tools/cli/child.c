#include "cli/child.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ; /* NOLINT(readability-redundant-declaration): not on every system */

static const int endings[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
enum { ENDING_COUNT = sizeof endings / sizeof *endings };

static volatile sig_atomic_t child;

/* A signal from the terminal has reached the child already; one from `kill` has not. */
static void pass_on(int number, siginfo_t *info, void *unused) {
    (void)unused;
    if (child > 0 && (info->si_pid || number == SIGTERM || number == SIGHUP))
        kill(child, number);
}

static int start(char *const *argv, int output, const sigset_t *mask) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (output != STDOUT_FILENO)
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawnattr_t attributes;
    sigset_t restored; /* which main ignores for its own sake */
    sigemptyset(&restored);
    sigaddset(&restored, SIGXFSZ);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &restored);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    pid_t started = 0;
    const int error = posix_spawnp(&started, argv[0], &actions, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    child = error ? 0 : started;
    return error;
}

cli_exit cli_run_child(char *const *words, int word_count, int output, int *code) {
    char **argv = calloc((size_t)word_count + 1, sizeof *argv);
    if (!argv)
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    memcpy(argv, words, (size_t)word_count * sizeof *argv);

    /* Blocked until the child is known, so that none is lost. */
    sigset_t held, mask;
    struct sigaction passing = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART},
                     earlier[ENDING_COUNT];
    sigemptyset(&held);
    for (int i = 0; i < ENDING_COUNT; i++)
        sigaddset(&held, endings[i]);
    sigprocmask(SIG_BLOCK, &held, &mask);
    signal(SIGCHLD, SIG_DFL);
    for (int i = 0; i < ENDING_COUNT; i++)
        if (sigaction(endings[i], NULL, &earlier[i]) == 0 && earlier[i].sa_handler != SIG_IGN)
            sigaction(endings[i], &passing, NULL);
    int error = start(argv, output, &mask), status = 0;
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (!error && waitpid(child, &status, 0) < 0)
        error = errno;
    child = 0;
    for (int i = 0; i < ENDING_COUNT; i++)
        sigaction(endings[i], &earlier[i], NULL);
    free(argv);
    if (error)
        return CLI_FAIL(CLI_FAILURE, "cannot run '%s': %s", words[0], strerror(error));
    if (WIFSIGNALED(status))
        cli_complain("'%s' was ended by signal %d (%s)", words[0], WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    *code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return CLI_SUCCESS;
}
