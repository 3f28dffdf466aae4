/* Runs a function in a process of its own, so that a crash or a hang costs only its answer. */
#ifndef SB_BENCH_ISOLATE_H
#define SB_BENCH_ISOLATE_H

#include "bench/test.h"

#ifdef __APPLE__ /* whose unistd.h does not declare it */
extern char **environ;
#endif

enum { BENCH_GRACE_SECONDS = 3 };

/* Fills in `answer`, an empty object, and returns how it went. */
typedef sb_bench_code bench_job(void *context, json_t *answer);

/* Gives the job's code and message, or says how its process ended. `*answer` is NULL if there was
 * none. The job's standard output goes to standard error.
 *
 * With a limit, the process leads a group, all of which ends with it. At the limit, or at a held
 * interruption, it gets SIGTERM and then BENCH_GRACE_SECONDS. With a limit of 0 it stays in the
 * caller's group, under the caller's limit. */
sb_bench_code bench_isolate(bench_job *job, void *context, double limit_seconds, json_t **answer);

/* Between these two, SIGINT, SIGTERM and SIGHUP wait, so that the caller can tidy up first. */
void bench_hold_interruptions(void);
void bench_release_interruptions(void);
bool bench_interrupted(void);

/* Says how a process ended, from waitpid's status, as in "was killed by signal 9 (Killed)". */
const char *bench_ending(int status);

/* Runs a program from the PATH, and fails unless it exits with 0. `words` end in NULL. */
sb_bench_code bench_run_program(const char *const *words);

/* In a new child: ends it with its parent (on Linux), and lets signals through again. */
void bench_enter_child(void);

#endif
