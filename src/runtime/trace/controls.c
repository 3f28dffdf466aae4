/* Starting and stopping profiles and dumps, by a call or from the environment. */
#include "runtime/trace/dump.h"
#include "runtime/trace/profile.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
