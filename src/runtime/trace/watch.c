#include "runtime/trace/watch.h"

#include "runtime/offload.h"
#include "runtime/trace/dump.h"
#include "runtime/trace/overflow.h"
#include "runtime/trace/profile.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

atomic_uint sb_watchers = SB_WATCH_UNREAD;

static struct {
    unsigned started; /* the watchers that the program's own calls leave alone */
    sb_status failure;
    char message[SB_MESSAGE_BYTES];
} environment;

static const char *variable(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static sb_status start_profile(const char *directory) {
    const char *level = variable("SAMEBITS_PROF_LEVEL");
    if (level && (level[0] != 'l' || level[1] < '0' || level[1] > '2' || level[2]))
        return SB_INVALID("SAMEBITS_PROF_LEVEL is '%.64s', but must be l0, l1 or l2", level);
    return sb_profile_open(directory, level ? (sb_prof_level)(level[1] - '0') : SB_PROF_L1);
}

static void note_start(unsigned watcher, const char *name, sb_status status) {
    environment.started |= watcher;
    if (status == SB_OK)
        return;
    environment.failure = status;
    snprintf(environment.message, sizeof environment.message, "%s: %s", name, sb_last_error());
    sb_watchers |= SB_WATCH_BROKEN;
}

static void read_environment(void) {
    const char *profile = variable("SAMEBITS_PROF"), *dump = variable("SAMEBITS_DUMP");
    if (profile)
        note_start(SB_WATCH_PROFILE, "SAMEBITS_PROF", start_profile(profile));
    if (dump)
        note_start(SB_WATCH_DUMP, "SAMEBITS_DUMP",
                   sb_dump_open(dump, variable("SAMEBITS_DUMP_TENSORS")));
    sb_watchers &= ~(unsigned)SB_WATCH_UNREAD;
}

unsigned sb_read_watchers(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (sb_watching() & SB_WATCH_UNREAD)
        pthread_once(&once, read_environment);
    return sb_watching();
}

static bool is_from_environment(unsigned watcher) {
    sb_read_watchers();
    return environment.started & watcher;
}

sb_status sb_prof_start(const char *directory, sb_prof_level level) {
    if ((unsigned)level > SB_PROF_L2)
        return SB_INVALID("profile level %d is unknown", (int)level);
    return is_from_environment(SB_WATCH_PROFILE) ? SB_OK : sb_profile_open(directory, level);
}

sb_status sb_prof_stop(void) {
    return is_from_environment(SB_WATCH_PROFILE) ? SB_OK : sb_profile_close();
}

sb_status sb_dump_start(const char *directory, const char *tensors) {
    return is_from_environment(SB_WATCH_DUMP) ? SB_OK : sb_dump_open(directory, tensors);
}

sb_status sb_dump_stop(void) {
    return is_from_environment(SB_WATCH_DUMP) ? SB_OK : sb_dump_close();
}

int sb_recordings(void) {
    const unsigned watchers = sb_read_watchers();
    return (watchers & SB_WATCH_PROFILE ? SB_RECORDING_PROFILE : 0) |
           (watchers & SB_WATCH_DUMP ? SB_RECORDING_DUMP : 0);
}

sb_status sb_check_watchers(void) {
    return sb_read_watchers() & SB_WATCH_BROKEN
               ? SB_FAIL(environment.failure, "%s", environment.message)
               : SB_OK;
}

/* The time that the dump and the overflow switch take is kept out of the task's. */
static sb_status inspect_mirrored(const sb_plan *plan, const sb_launch *launch, const sb_turn *turn,
                                  const sb_mirror *mirror, bool dumps) {
    const uint32_t inputs = (1U << plan->input_count) - 1;
    const sb_launch seen = {.data = mirror->data, .scalars = launch->scalars};
    SB_TRY(sb_blame(plan->op, sb_mirror_fetch(mirror, plan, launch->data, inputs)));
    sb_dump_call call;
    if (dumps)
        SB_TRY(sb_blame(plan->op, sb_dump_inputs(&call, plan, &seen)));
    const bool was_finite = plan->overflow && sb_inputs_are_finite(plan, &seen);

    sb_turn later = *turn;
    if (sb_is_direct(turn))
        later.entry = sb_prof_enter(turn->entry.called);
    sb_status status = sb_prof_run(plan, launch, &later);
    if (status == SB_OK)
        status = sb_blame(plan->op, sb_mirror_fetch(mirror, plan, launch->data, ~inputs));
    if (dumps)
        status = sb_dump_outputs(&call, plan, &seen, turn, status);
    return status == SB_OK && was_finite ? sb_check_outputs_finite(plan, &seen) : status;
}

static __attribute__((noinline)) sb_status inspect_run(const sb_plan *plan, const sb_launch *launch,
                                                       const sb_turn *turn) {
    SB_TRY(sb_check_watchers());
    const bool dumps = sb_watching() & SB_WATCH_DUMP && plan->dump;
    sb_mirror mirror;
    SB_TRY(sb_blame(
        plan->op, sb_mirror_open(&mirror, plan, launch->data, dumps || plan->overflow ? ~0U : 0)));
    const sb_status status = inspect_mirrored(plan, launch, turn, &mirror, dumps);
    sb_mirror_close(&mirror);
    return status;
}

sb_status sb_plan_take_turn(const sb_plan *plan, void *const *data, const double *scalars,
                            void *workspace, const sb_turn *turn) {
    const sb_launch launch = {data, scalars, workspace, turn->thread_limit, NULL};
    if (turn->unfinished && *turn->unfinished != plan->driver)
        SB_TRY(sb_settle(turn->unfinished));
    if (!sb_is_watched(plan))
        return plan->driver ? sb_offload(plan, &launch, turn->unfinished, NULL)
                            : sb_plan_execute(plan, data, scalars, workspace, turn->thread_limit);
    if (sb_watching() == SB_WATCH_PROFILE && !plan->overflow)
        return sb_prof_run(plan, &launch, turn);
    return inspect_run(plan, &launch, turn);
}
