#include "runtime/trace/dump.h"

#include "runtime/trace/elements.h"
#include "runtime/trace/lane.h"
#include "runtime/trace/profile.h"
#include "runtime/trace/range.h"

#include <errno.h>
#include <pthread.h>

static struct {
    pthread_mutex_t lock;
    bool open;
    unsigned generation;
    uint64_t calls;
    sb_call_choice choice;
    sb_recording recording;
    char range[SB_MAX_RANGE_PATH + 1]; /* as the lane last said */
    sb_lane lane;                      /* closed in the child of a fork, until its first call */
    _Atomic uint64_t *dropped;         /* in the latest lane, which may be a parent process's */
} dump;

static void lock_dump(void) { pthread_mutex_lock(&dump.lock); }
static void unlock_dump(void) { pthread_mutex_unlock(&dump.lock); }

static void start_child(void) {
    dump.lane.header = NULL;
    dump.generation++;
    unlock_dump();
}

/* The lock has no initialiser, which would put all of `dump` in the library's file. */
static void prepare(void) {
    pthread_mutex_init(&dump.lock, NULL);
    pthread_atfork(lock_dump, unlock_dump, start_child);
}

static void prepare_and_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    lock_dump();
}

static sb_status open_lane(void) {
    dump.generation++;
    dump.calls = 0;
    dump.range[0] = '\0';
    SB_TRY(sb_lane_open(&dump.lane, &dump.recording, "dump"));
    dump.dropped = &dump.lane.header->dropped;
    return SB_OK;
}

static sb_status open_locked(const char *directory, const char *tensors) {
    if (dump.open)
        return SB_INVALID("a dump is already being made, in %.300s", dump.recording.directory);
    SB_TRY(sb_parse_call_choice(tensors, &dump.choice));
    SB_TRY(sb_recording_begin(&dump.recording, directory, SB_CONTENT_DUMP, SB_PROF_L0));
    SB_TRY(open_lane());
    dump.open = true;
    sb_watchers |= SB_WATCH_DUMP;
    return SB_OK;
}

sb_status sb_dump_open(const char *directory, const char *tensors) {
    prepare_and_lock();
    const sb_status status = open_locked(directory, tensors);
    unlock_dump();
    return status;
}

sb_status sb_dump_close(void) {
    prepare_and_lock();
    const bool was_open = dump.open;
    dump.open = false;
    dump.generation++;
    sb_watchers &= ~(unsigned)SB_WATCH_DUMP;
    sb_lane_close(&dump.lane);
    unlock_dump();
    return was_open ? SB_OK : SB_INVALID("no dump is being made");
}

/* With the lock held. */
static sb_status number_call(sb_dump_call *call, const sb_plan *plan) {
    if (!dump.open)
        return SB_OK;
    if (!dump.lane.header) {
        sb_recording_restart(&dump.recording);
        SB_TRY(open_lane());
    }
    call->generation = dump.generation;
    call->number = dump.calls++;
    call->has_tensors = sb_call_is_chosen(&dump.choice, plan->op, call->number);
    return call->has_tensors ? sb_saved_tensors_open(&call->tensors, &dump.recording, call->number)
                             : SB_OK;
}

sb_status sb_dump_inputs(sb_dump_call *call, const sb_plan *plan, const sb_launch *launch) {
    memset(call, 0, offsetof(sb_dump_call, tensors));
    lock_dump();
    const sb_status status = number_call(call, plan);
    if (status != SB_OK)
        ++*dump.dropped;
    unlock_dump();
    SB_TRY(status);
    for (int i = 0; i < plan->input_count; i++)
        if (sb_operand_is_read(plan, launch, i))
            call->digests[i] = sb_operand_digest(plan, launch, i);
    if (call->has_tensors)
        sb_save_inputs(&call->tensors, plan, launch);
    return SB_OK;
}

/* With the lock held. */
static sb_status record_call(const sb_dump_call *call, const sb_digests_record *record,
                             const sb_plan *plan) {
    sb_lane *lane = &dump.lane;
    lane->rest = 0; /* each failure is reported, so each has a try of its own */
    char *at = sb_lane_room(lane);
    if (!at)
        return SB_FAIL(SB_ERROR_SYSTEM, "cannot write %.300s: %s", lane->path, strerror(errno));
    const char *range = sb_thread_ranges.path;
    if (strcmp(dump.range, range) != 0) {
        memcpy(dump.range, range, sizeof dump.range);
        at = sb_put_record(at, &(sb_head){.type = SB_RECORD_PATH}, sizeof(sb_head), range);
    }
    char *start = sb_put_plan(at, lane, plan);
    at = sb_put(start, record, sizeof *record);
    at = sb_put(at, call->digests, (size_t)plan->operand_count * sizeof(sb_digest));
    sb_lane_commit(lane, sb_put_end(at, start));
    return SB_OK;
}

sb_status sb_dump_outputs(sb_dump_call *call, const sb_plan *plan, const sb_launch *launch,
                          const sb_dispatch *dispatch, sb_status status) {
    for (int i = plan->input_count; i < plan->operand_count && status == SB_OK; i++)
        call->digests[i] = sb_operand_digest(plan, launch, i);
    sb_digests_record record = {.head = {SB_RECORD_DIGESTS, (uint8_t)status, 0},
                                .slot = sb_plan_slot(plan),
                                .stream = dispatch->stream,
                                .thread = sb_prof_thread(),
                                .graph = dispatch->graph,
                                .replay = dispatch->replay,
                                .number = call->number};
    memcpy(record.scalars, launch->scalars, (size_t)plan->scalar_count * sizeof(double));
    if (call->has_tensors && status != SB_OK)
        sb_saved_tensors_discard(&call->tensors);
    else if (call->has_tensors)
        status = sb_blame(plan->op, sb_save_outputs(&call->tensors, plan, launch));
    record.has_tensors = call->has_tensors && status == SB_OK;

    lock_dump();
    const sb_status recorded =
        call->generation == dump.generation ? record_call(call, &record, plan) : SB_OK;
    unlock_dump();
    return recorded == SB_OK ? status : sb_blame(plan->op, recorded);
}
