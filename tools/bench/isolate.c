#include "bench/isolate.h"

#include "bench/config.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};
static sigset_t held;
static int caught;

/* One of these blocked signals, or -1 if none came. It may give up before the pause is over. */
static int take_signal(const sigset_t *signals, struct timespec pause) {
#ifdef __APPLE__ /* which lacks sigtimedwait */
    if (pause.tv_sec || pause.tv_nsec)
        usleep(10000);
    sigset_t pending;
    sigpending(&pending);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(signals, number) && sigismember(&pending, number))
            return sigwait(signals, &number) ? -1 : number;
    return -1;
#else
    return sigtimedwait(signals, NULL, &pause);
#endif
}

void bench_hold_interruptions(void) {
    sigemptyset(&held);
    for (int i = 0; i < SB_COUNT(interruptions); i++) {
        struct sigaction action;
        if (!sigaction(interruptions[i], NULL, &action) && action.sa_handler != SIG_IGN)
            sigaddset(&held, interruptions[i]);
    }
    sigprocmask(SIG_BLOCK, &held, NULL);
}

bool bench_interrupted(void) {
    if (caught <= 0)
        caught = take_signal(&held, (struct timespec){0});
    return caught > 0;
}

void bench_release_interruptions(void) {
    fflush(stdout);
    if (caught > 0)
        raise(caught);
    sigprocmask(SIG_UNBLOCK, &held, NULL);
}

const char *bench_ending(int status) {
    static char text[96];
    if (WIFSIGNALED(status))
        snprintf(text, sizeof text, "was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(text, sizeof text, "exited with status %d", WEXITSTATUS(status));
    return text;
}

void bench_enter_child(void) {
    static const int handled[] = {SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGTERM);
#endif
    for (int i = 0; i < SB_COUNT(handled); i++)
        signal(handled[i], SIG_DFL);
    sigemptyset(&held);
    sigprocmask(SIG_SETMASK, &held, NULL);
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

sb_bench_code bench_run_program(const char *const *words) {
    pid_t child;
    int status = 0;
    const int error = posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ);
    if (error)
        return BENCH_FAIL(SB_BENCH_SYSTEM, "cannot run %s: %s", words[0], strerror(error));
    waitpid(child, &status, 0);
    return status ? BENCH_FAIL(SB_BENCH_SYSTEM, "the program %s", bench_ending(status))
                  : SB_BENCH_OK;
}

static _Noreturn void serve(bench_job *job, void *context, FILE *reply) {
    bench_enter_child();
    json_t *answer = json_object();
    sb_fail(SB_OK, "it failed, and gave no message");
    const sb_bench_code code = job(context, answer);
    json_t *whole = json_pack("{s:i,s:o,s:o}", "code", (int)code, "message",
                              io_json_text(sb_last_error()), "answer", answer);
    const bool failed = json_dumpf(whole, reply, JSON_COMPACT) || fflush(NULL);
    _exit(failed);
}

/* False at the deadline, or at an interruption. The child is left to be reaped, so that its
 * number cannot pass to another group. */
static bool wait_for_exit(pid_t child, const sigset_t *signals, double seconds) {
    for (const double deadline = sb_clock() + seconds;;) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) || ended.si_pid)
            return true;
        const double left = fmin(deadline - sb_clock(), 1);
        if (left <= 0)
            return false;
        const struct timespec pause = {(time_t)left, (long)(fmod(left, 1) * 1e9)};
        const int number = take_signal(signals, pause);
        if (number > 0 && number != SIGCHLD) {
            caught = number;
            return false;
        }
    }
}

/* False if the child had to be stopped. */
static bool supervise(pid_t child, double limit_seconds) {
    sigset_t signals = held, before;
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, &before);
    const bool finished = wait_for_exit(child, &signals, limit_seconds);
    if (!finished) {
        kill(child, SIGTERM);
        wait_for_exit(child, &signals, BENCH_GRACE_SECONDS);
    }
    kill(-child, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return finished;
}

static sb_bench_code read_reply(FILE *reply, int status, json_t **answer) {
    rewind(reply);
    json_t *whole = json_loadf(reply, 0, NULL);
    if (!whole)
        return BENCH_FAIL(SB_BENCH_SYSTEM, "its process %s before it finished",
                          bench_ending(status));
    const double code = bench_number_at(whole, "code");
    *answer = json_incref(json_object_get(whole, "answer"));
    sb_fail(SB_OK, "%s", io_text_at(whole, "message"));
    json_decref(whole);
    return code >= SB_BENCH_OK && code <= SB_BENCH_TIMEOUT ? (sb_bench_code)code : SB_BENCH_OTHER;
}

static sb_bench_code run_child(bench_job *job, void *context, double limit_seconds, FILE *reply,
                               json_t **answer) {
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, no status would be kept */
    fflush(NULL);
    const pid_t child = fork();
    if (child < 0)
        return BENCH_FAIL(SB_BENCH_SYSTEM, "cannot start a process: %s", strerror(errno));
    if (limit_seconds > 0) /* on both sides, since either may run first */
        setpgid(child, child);
    if (child == 0)
        serve(job, context, reply);
    const bool finished = limit_seconds == 0 || supervise(child, limit_seconds);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (finished)
        return read_reply(reply, status, answer);
    if (caught > 0)
        return BENCH_FAIL(SB_BENCH_OTHER, "it was interrupted");
    return BENCH_FAIL(SB_BENCH_TIMEOUT,
                      "it ran past its limit of %g s; raise timeout_ms or --timeout",
                      limit_seconds);
}

sb_bench_code bench_isolate(bench_job *job, void *context, double limit_seconds, json_t **answer) {
    *answer = NULL;
    FILE *reply = tmpfile();
    if (!reply)
        return BENCH_FAIL(SB_BENCH_SYSTEM, "cannot make a temporary file: %s", strerror(errno));
    const sb_bench_code code = run_child(job, context, limit_seconds, reply, answer);
    fclose(reply);
    return code;
}
