/* The records of a profile. A task that says nothing new takes one unit and two clock readings. */
#include "runtime/trace/profile.h"

#include "base/float_state.h"
#include "runtime/execute.h"
#include "runtime/offload.h"
#include "runtime/trace/recorder.h"

SB_INLINE sb_thread_recorders *my_recorders(void) {
    sb_thread_recorders *mine = &sb_my_recorders;
    __asm__("" : "+r"(mine)); /* or the compiler would look it up again at each use */
    return mine;
}

uint64_t sb_prof_now(void) {
    if (sb_watching() & SB_WATCH_UNREAD)
        sb_read_watchers();
    if (sb_recorder_of(my_recorders(), false) || sb_watching() & SB_WATCH_PROFILE)
        return sb_ticks();
    return 0;
}

static char *put_value(char *at, sb_record_type type, uint64_t value) {
    const sb_value_record record = {{(uint8_t)type, 0, sizeof record / SB_UNIT}, 0, value};
    return sb_put(at, &record, sizeof record);
}

/* Where the next record goes, after saying whose it is. NULL if it is dropped. */
SB_INLINE char *open_record(sb_recorder *recorder, uint64_t now) {
    char *at = sb_lane_room(&recorder->lane);
    if (at && now >= recorder->next_calibration)
        sb_recorder_calibrate(recorder);
    if (!at || recorder->thread)
        return at;
    recorder->thread = sb_prof_thread();
    recorder->range_version = UINT64_MAX;
    return put_value(at, SB_RECORD_THREAD, recorder->thread);
}

static void record_span(sb_head head, uint64_t start, const sb_plan *plan, const char *name) {
    const uint64_t now = sb_ticks();
    sb_recorder *recorder = sb_recorder_of(my_recorders(), true);
    char *at = recorder ? open_record(recorder, now) : NULL;
    if (!at)
        return;
    if (plan)
        at = sb_put_plan(at, &recorder->lane, plan);
    const sb_span_record record = {head, plan ? sb_plan_slot(plan) : SB_NO_PLAN, start,
                                   now > start ? now - start : 0};
    sb_lane_commit(&recorder->lane, sb_put_record(at, &record, sizeof record, name));
}

void sb_prof_call(sb_entry entry, const sb_plan *made) {
    record_span((sb_head){SB_RECORD_CALL, (uint8_t)entry.called, 0}, entry.ticks, made, NULL);
}

void sb_prof_range(uint64_t start, const char *name) {
    record_span((sb_head){.type = SB_RECORD_RANGE}, start, NULL, name);
}

SB_INLINE void begin(sb_timing *timing, const sb_dispatch *dispatch, sb_thread_recorders *mine) {
    sb_recorder *recorder = timing->recorder = sb_recorder_of(mine, true);
    if (!recorder)
        return;
    mine->depth++;
    timing->dispatch = dispatch;
    if (recorder->counters.open)
        sb_counters_read(&recorder->counters, timing->counters);
    const bool has_begun =
        sb_is_direct(dispatch) && dispatch->entry.ticks && !recorder->counters.open;
    timing->start = has_begun ? dispatch->entry.ticks : sb_ticks();
}

/* The tasks of one replay share a launch. */
SB_INLINE char *put_launch(char *at, sb_recorder *recorder, const sb_dispatch *dispatch) {
    sb_launch_record *said = &recorder->launch;
    if (said->launched == dispatch->entry.ticks && said->stream == dispatch->stream &&
        said->graph == dispatch->graph && said->replay == dispatch->replay &&
        said->launcher == dispatch->launcher)
        return at;
    *said = (sb_launch_record){.head = {SB_RECORD_LAUNCH, 0, sizeof *said / SB_UNIT},
                               .stream = dispatch->stream,
                               .graph = dispatch->graph,
                               .replay = dispatch->replay,
                               .launcher = dispatch->launcher,
                               .launched = dispatch->entry.ticks};
    return sb_put(at, said, sizeof *said);
}

/* Writes what a task of any kind says before its own record. */
SB_INLINE char *put_context(const sb_timing *timing, uint64_t now) {
    sb_recorder *recorder = timing->recorder;
    uint64_t counts[SB_COUNTER_COUNT];
    const bool counted = recorder->counters.open;
    if (counted)
        sb_counters_read(&recorder->counters, counts);
    char *at = open_record(recorder, now);
    if (!at)
        return NULL;
    const sb_ranges *ranges = recorder->ranges;
    if (recorder->range_version != ranges->version) {
        recorder->range_version = ranges->version;
        at = sb_put_record(at, &(sb_head){.type = SB_RECORD_PATH}, sizeof(sb_head), ranges->path);
    }
    if (!sb_is_direct(timing->dispatch))
        at = put_launch(at, recorder, timing->dispatch);
    if (!counted || !recorder->counters.open)
        return at;
    sb_counters_record record = {.head = {.type = SB_RECORD_COUNTERS}};
    for (int i = 0; i < SB_COUNTER_COUNT; i++)
        record.values[i] = counts[i] - timing->counters[i];
    return sb_put_record(at, &record, sizeof record, NULL);
}

SB_INLINE void commit_task(const sb_timing *timing, char *at, uint64_t now, uint16_t slot,
                           int workers, sb_status status) {
    const uint64_t ticks = now > timing->start ? now - timing->start : 0;
    if (ticks > UINT32_MAX || workers > 1 || status != SB_OK) {
        const sb_value_record outcome = {
            {SB_RECORD_OUTCOME, (uint8_t)status, sizeof outcome / SB_UNIT},
            (uint32_t)workers,
            ticks};
        at = sb_put(at, &outcome, sizeof outcome);
    }
    const sb_called called =
        sb_is_direct(timing->dispatch) ? timing->dispatch->entry.called : SB_CALLED_EARLIER;
    sb_recorder *recorder = timing->recorder;
    const uint64_t gap = timing->start - recorder->previous_start;
    recorder->previous_start = timing->start;
    if ((gap | ticks) < SB_SHORT_TICKS && slot != SB_NO_PLAN)
        at = sb_put(at, &(uint64_t){sb_shorten_task(called, slot, gap, ticks)}, sizeof(uint64_t));
    else
        at = sb_put(at,
                    &(sb_task_record){SB_RECORD_TASK, (uint8_t)called, slot, (uint32_t)ticks,
                                      timing->start},
                    sizeof(sb_task_record));
    sb_lane_commit(&recorder->lane, at);
}

SB_INLINE sb_status execute(const sb_plan *plan, const sb_launch *launch) {
    return sb_plan_execute(plan, launch->data, launch->scalars, launch->workspace, launch->threads);
}

SB_INLINE void commit_run(const sb_timing *timing, const sb_plan *plan, const sb_launch *launch,
                          uint64_t now, int workers, sb_status status) {
    char *at = put_context(timing, now);
    if (!at)
        return;
    at = sb_put_plan(at, &timing->recorder->lane, plan);
    if (plan->made.repacked)
        at = put_value(at, SB_RECORD_REPACKED,
                       (uintptr_t)launch->data[__builtin_ctz(plan->made.repacked)]);
    if (timing->recorder->level == SB_PROF_L2 && plan->scalar_count) {
        sb_scalars_record scalars = {.head = {.type = SB_RECORD_SCALARS}};
        memcpy(scalars.values, launch->scalars, sizeof scalars.values);
        at = sb_put_record(at, &scalars, sizeof scalars, NULL);
    }
    commit_task(timing, at, now, sb_plan_slot(plan), workers, status);
}

/* The task lasts the device's own time, and ends when the host learns that it has. A direct call
 * is longer than that, so it gets a record of its own. */
static __attribute__((noinline)) sb_status
time_on_device(const sb_plan *plan, const sb_launch *launch, const sb_dispatch *dispatch) {
    sb_dispatch queued = *dispatch;
    if (sb_is_direct(dispatch))
        queued.launcher = sb_prof_thread();
    sb_timing timing;
    double seconds = 0;
    sb_prof_begin(&timing, &queued);
    const sb_status status = sb_offload_timed(plan, launch, &seconds);
    if (!timing.recorder)
        return status;
    const uint64_t now = sb_ticks();
    const sb_float_state state = sb_float_state_enter();
    const volatile int64_t ticks =
        (int64_t)(seconds * 1e9 * (double)((uint64_t)1 << SB_RATE_SHIFT) /
                  (double)timing.recorder->lane.header->rate);
    sb_float_state_leave(state);
    sb_my_recorders.depth--;
    timing.start = (uint64_t)sb_max((int64_t)timing.start, (int64_t)now - ticks);
    commit_run(&timing, plan, launch, now, 1, status);
    if (sb_is_direct(dispatch))
        sb_prof_leave(dispatch->entry, NULL);
    return status;
}

sb_status sb_prof_run(const sb_plan *plan, const sb_launch *launch, const sb_dispatch *dispatch) {
    if (plan->driver)
        return time_on_device(plan, launch, dispatch);
    sb_thread_recorders *mine = my_recorders();
    sb_timing timing;
    begin(&timing, dispatch, mine);
    if (!timing.recorder)
        return execute(plan, launch);
    int *widest = timing.recorder->widest_step;
    *widest = 1;
    const sb_status status = execute(plan, launch);
    const uint64_t now = sb_ticks();
    mine->depth--;
    commit_run(&timing, plan, launch, now, *widest, status);
    return status;
}

void sb_prof_begin(sb_timing *timing, const sb_dispatch *dispatch) {
    timing->recorder = NULL;
    if (sb_watching() && !dispatch->skip)
        begin(timing, dispatch, &sb_my_recorders);
}

void sb_prof_end_other(const sb_timing *timing, sb_status status, const sb_other *task) {
    if (!timing->recorder)
        return;
    const uint64_t now = sb_ticks();
    sb_my_recorders.depth--;
    char *at = put_context(timing, now);
    const sb_other_record other = {
        {SB_RECORD_OTHER, (uint8_t)task->kind, 0}, task->dtype, task->flops, task->bytes};
    if (at)
        commit_task(timing, sb_put_record(at, &other, sizeof other, task->name), now, SB_NO_PLAN, 1,
                    status);
}
