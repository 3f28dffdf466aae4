#include "runtime/trace/recorder.h"

#include "base/parallel.h"
#include "runtime/trace/profile.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#ifndef __APPLE__
#include <sys/syscall.h>
#endif

enum { ATTEMPTS_BETWEEN_TRIES = 1024 };

_Thread_local sb_thread_recorders sb_my_recorders;
atomic_uint sb_profile_generation;

static struct {
    pthread_mutex_t lock;
    pthread_key_t at_exit;
    bool open, forked;
    sb_recording recording;
    sb_recorder *idle;
    sb_recorder *first; /* which counts the records that had no lane */
} profile = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_profile(void) { pthread_mutex_lock(&profile.lock); }
static void unlock_profile(void) { pthread_mutex_unlock(&profile.lock); }

uint32_t sb_prof_thread(void) {
    uint32_t *id = &sb_my_recorders.id;
#ifdef __APPLE__
    uint64_t wide;
    if (!*id && pthread_threadid_np(NULL, &wide) == 0)
        *id = (uint32_t)wide;
#else
    if (!*id)
        *id = (uint32_t)syscall(SYS_gettid);
#endif
    return *id;
}

/* Recorders are mapped, not allocated: they can outlive the embedder's allocator, and a program
 * that counts its allocations sees the same count under the profiler. */
static sb_status make_recorder(sb_recorder **made) {
    sb_recorder *recorder =
        mmap(NULL, sizeof *recorder, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (recorder == MAP_FAILED)
        return SB_FAIL(SB_ERROR_MEMORY, "there is no memory for the profiler's buffer");
    const sb_status status = sb_lane_open(&recorder->lane, &profile.recording, "prof");
    if (status != SB_OK) {
        munmap(recorder, sizeof *recorder);
        return status;
    }
    recorder->generation = sb_profile_generation;
    recorder->level = (sb_prof_level)profile.recording.header.level;
    recorder->began = profile.recording.began;
    profile.first = profile.first ? profile.first : recorder;
    *made = recorder;
    return SB_OK;
}

static void free_recorder(sb_recorder *recorder) {
    if (recorder->inherited)
        return;
    sb_lane_close(&recorder->lane);
    munmap(recorder, sizeof *recorder);
}

/* With the lock held. */
static void give_back(sb_recorder **held) {
    sb_recorder *recorder = *held;
    *held = NULL;
    if (!recorder)
        return;
    sb_counters_close(&recorder->counters);
    if (recorder->generation != sb_profile_generation) {
        free_recorder(recorder);
        return;
    }
    recorder->next_idle = profile.idle;
    profile.idle = recorder;
}

static void give_all_back(void *unused) {
    (void)unused;
    lock_profile();
    for (int depth = sb_my_recorders.depth; depth < SB_RECORDED_DEPTHS; depth++)
        give_back(&sb_my_recorders.at[depth]);
    unlock_profile();
}

static void end_generation(void) {
    sb_profile_generation++;
    profile.first = NULL;
    for (sb_recorder *next; profile.idle; profile.idle = next) {
        next = profile.idle->next_idle;
        free_recorder(profile.idle);
    }
}

/* The child's files appear only once it has something to record. */
static void start_child(void) {
    sb_recorder *first = profile.first;
    if (first)
        first->inherited = true;
    end_generation();
    profile.first = first;
    profile.forked = true;
    sb_my_recorders.id = 0;
    for (int depth = 0; depth < SB_RECORDED_DEPTHS; depth++)
        if (sb_my_recorders.at[depth])
            sb_lane_disown(&sb_my_recorders.at[depth]->lane);
    unlock_profile();
}

static void prepare(void) {
    pthread_key_create(&profile.at_exit, give_all_back);
    pthread_atfork(lock_profile, unlock_profile, start_child);
}

static sb_status open_locked(const char *directory, sb_prof_level level) {
    if (profile.open)
        return SB_INVALID("a profile is already being taken, in %.300s",
                          profile.recording.directory);
    SB_TRY(sb_recording_begin(&profile.recording, directory, SB_CONTENT_PROFILE, level));
    end_generation();
    SB_TRY(make_recorder(&profile.idle));
    sb_my_recorders.id = 0; /* a dump may have asked for it before a fork */
    profile.open = true;
    profile.forked = false;
    sb_watchers |= SB_WATCH_PROFILE;
    return SB_OK;
}

sb_status sb_profile_open(const char *directory, sb_prof_level level) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    lock_profile();
    const sb_status status = open_locked(directory, level);
    unlock_profile();
    return status;
}

sb_status sb_profile_close(void) {
    lock_profile();
    const bool was_open = profile.open;
    profile.open = false;
    sb_watchers &= ~(unsigned)SB_WATCH_PROFILE;
    end_generation();
    unlock_profile();
    give_all_back(NULL);
    return was_open ? SB_OK : SB_INVALID("no profile is being taken");
}

/* With the lock held. A failure is not the program's, so it leaves the program's message alone. */
static sb_recorder *take_recorder(sb_thread_recorders *mine) {
    sb_recorder *recorder = profile.idle;
    if (profile.forked)
        sb_recording_restart(&profile.recording);
    profile.forked = false;
    if (recorder) {
        profile.idle = recorder->next_idle;
    } else if (mine->rest) {
        mine->rest--;
    } else {
        char message[SB_MESSAGE_BYTES];
        memcpy(message, sb_last_error(), strlen(sb_last_error()) + 1);
        if (make_recorder(&recorder) != SB_OK)
            mine->rest = ATTEMPTS_BETWEEN_TRIES;
        sb_fail(SB_OK, "%s", message);
    }
    if (!recorder)
        return NULL;
    recorder->thread = 0;
    recorder->ranges = &sb_thread_ranges;
    recorder->widest_step = &sb_widest_step;
    if (recorder->level == SB_PROF_L2)
        sb_counters_open(&recorder->counters);
    pthread_setspecific(profile.at_exit, mine);
    return recorder;
}

sb_recorder *sb_find_recorder(bool for_record) {
    sb_thread_recorders *mine = &sb_my_recorders;
    if (!(sb_watching() & SB_WATCH_PROFILE))
        return NULL;
    const int error = errno;
    lock_profile();
    sb_recorder **held = &mine->at[mine->depth];
    give_back(held);
    if (profile.open && mine->depth < SB_RECORDED_DEPTHS)
        *held = take_recorder(mine);
    if (!*held && for_record && profile.first)
        profile.first->lane.header->dropped++;
    unlock_profile();
    errno = error;
    return *held;
}

void sb_recorder_calibrate(sb_recorder *recorder) {
    sb_records_header *header = recorder->lane.header;
    const sb_moment now = sb_read_clocks(CLOCK_MONOTONIC);
    const uint64_t span = now.ticks - recorder->began.ticks,
                   rate = sb_tick_rate(recorder->began, now);
    recorder->next_calibration = now.ticks + span;
    /* A wilder rate means that one of the clocks jumped, as when a machine sleeps. */
    if (rate > header->first_rate - header->first_rate / 32 &&
        rate < header->first_rate + header->first_rate / 32) {
        header->rate = rate;
        header->rate_ticks = span;
    }
}
