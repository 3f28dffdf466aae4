#include "prof/decode.h"

#include "io/text.h"
#include "prof/timeline.h"

#include <math.h>
#include <stdlib.h>

enum { REMEMBERED_WEIGHTS = 1 << 16, RECENT_TRACKS = 256 };

/* A stream, a thread's direct calls, or a thread's calls as such, within one process. */
typedef enum track_type { STREAM_TRACK, DIRECT_TRACK, THREAD_TRACK } track_type;

typedef struct track {
    int64_t process;
    uint64_t key; /* the type, then the stream's number or the thread's id */
    int64_t stream_id, tasks;
} track;

typedef struct call_totals {
    prof_totals totals;
    double mean, squares; /* Welford's running variance */
} call_totals;

typedef struct pass {
    const prof_ceilings *ceilings;
    prof_database *database;
    prof_kinds kinds;
    prof_rows rows;
    prof_timeline timeline;

    track *tracks;
    size_t track_count;
    int64_t stream_count;
    json_t *track_places;
    size_t recent_places[RECENT_TRACKS];
    int64_t *process_ends;

    /* Of the rank whose turn it is. */
    uint32_t rank;
    int64_t previous_end;
    call_totals calls[SB_CALLED_COUNT];
    uint64_t weights[REMEMBERED_WEIGHTS]; /* hashes of a process, a kind and an address */
} pass;

static sb_status find_track(pass *state, const prof_event *event, track_type type, uint32_t number,
                            track **found) {
    const track wanted = {event->process->id, (uint64_t)type << 32 | number, -1, 0};
    size_t *recent =
        &state
             ->recent_places[(3 * (number + 31 * (uint64_t)wanted.process) + type) % RECENT_TRACKS];
    if (*recent >= state->track_count || state->tracks[*recent].key != wanted.key ||
        state->tracks[*recent].process != wanted.process) {
        char name[48];
        snprintf(name, sizeof name, "%" PRId64 " %" PRIu64, wanted.process, wanted.key);
        const json_t *place = json_object_get(state->track_places, name);
        *recent = place ? (size_t)json_integer_value(place) : state->track_count;
        if (!place) {
            IO_TRY(prof_grow(&state->tracks, state->track_count, sizeof wanted));
            if (json_object_set_new(state->track_places, name, json_integer((json_int_t)*recent)))
                return PROF_NO_MEMORY;
            state->tracks[state->track_count++] = wanted;
        }
    }
    *found = &state->tracks[*recent];
    return SB_OK;
}

static sb_status note_thread(pass *state, const prof_event *event) {
    track *thread;
    IO_TRY(find_track(state, event, THREAD_TRACK, event->thread, &thread));
    if (!thread->tasks++)
        prof_timeline_name_thread(&state->timeline, event);
    return SB_OK;
}

static sb_status note_call(pass *state, const prof_event *event) {
    call_totals *calls = &state->calls[event->called];
    const double step = (double)event->duration - calls->mean;
    prof_add_time(&calls->totals, (uint64_t)event->duration);
    calls->mean += step / (double)calls->totals.count;
    calls->squares += step * ((double)event->duration - calls->mean);
    return note_thread(state, event);
}

static void end_rank(pass *state) {
    for (int called = 0; called < SB_CALLED_COUNT; called++) {
        const call_totals *calls = &state->calls[called];
        if (!calls->totals.count)
            continue;
        prof_bind(state->database, PROF_CALL_TOTAL, 1, "i----sf", (int64_t)state->rank,
                  prof_call_name((sb_called)called), calls->squares / (double)calls->totals.count);
        prof_bind_totals(state->database, PROF_CALL_TOTAL, &calls->totals);
        prof_insert(state->database, PROF_CALL_TOTAL);
    }
    memset(state->calls, 0, sizeof state->calls);
    state->previous_end = 0;
}

static sb_status take_span(pass *state, const prof_event *event) {
    const bool is_range = event->type == SB_RECORD_RANGE;
    IO_TRY(is_range ? note_thread(state, event) : note_call(state, event));
    if (event->kind) {
        event->kind->plans++;
        event->kind->cache_misses += event->called == SB_CALLED_CACHE_MISS;
        event->kind->planning_ns += (uint64_t)event->duration;
    }
    json_t *valid = is_range ? io_json_text(event->name) : NULL;
    const char *name = is_range ? json_string_value(valid) : prof_call_name(event->called);
    if (!name)
        return PROF_NO_MEMORY;
    const prof_table table = is_range ? PROF_RANGE : PROF_HOST_CALL;
    prof_bind(state->database, table, 1, "iisii", event->process->id, (int64_t)event->thread, name,
              event->start, event->duration);
    prof_insert(state->database, table);
    json_decref(valid);
    return prof_timeline_add_span(&state->timeline, event);
}

static sb_status number_task(pass *state, prof_row *row) {
    const prof_event *task = row->task;
    track *stream;
    IO_TRY(find_track(state, task, task->stream ? STREAM_TRACK : DIRECT_TRACK,
                      task->stream ? task->stream : task->thread, &stream));
    if (!stream->tasks)
        stream->stream_id = state->stream_count++;
    row->stream_id = stream->stream_id;
    row->task_id = stream->tasks++;
    if (row->task_id == 0) {
        prof_timeline_name_stream(&state->timeline, row);
        prof_bind(state->database, PROF_STREAM, 1, "iiii", row->stream_id, task->process->id,
                  (int64_t)task->stream, (int64_t)task->thread);
        prof_insert(state->database, PROF_STREAM);
    }
    return SB_OK;
}

static bool was_packed_before(pass *state, const prof_event *task) {
    const uint64_t parts[] = {(uint64_t)task->process->id, (uint64_t)task->kind->shared.id,
                              task->repacked};
    const uint64_t hash = XXH3_64bits(parts, sizeof parts);
    uint64_t *remembered = &state->weights[hash % REMEMBERED_WEIGHTS];
    const bool was = *remembered == hash;
    *remembered = hash;
    return was;
}

static sb_status take_task(pass *state, const prof_event *task) {
    prof_kind *kind = task->kind;
    const double ideal = prof_ideal_ns(state->ceilings, kind->peak, kind->plan.flops,
                                       kind->plan.bytes, task->workers);
    prof_row row = {.task = task,
                    .share = ideal > 0 && task->duration ? ideal / (double)task->duration : NAN};
    if (state->previous_end && task->start > state->previous_end)
        row.wait = task->start - state->previous_end;
    state->previous_end = task->start + task->duration;
    IO_TRY(number_task(state, &row));
    if (task->called != SB_CALLED_EARLIER)
        IO_TRY(note_call(state, task));

    prof_add_time(&kind->shared.totals, (uint64_t)task->duration);
    if (task->path && kind->category != SB_TASK_EVENT)
        prof_add_time(&task->path->shared.totals, (uint64_t)task->duration);
    kind->ideal_ns += ideal;
    kind->worker_ns += (double)task->duration * task->workers;
    kind->repacks += task->repacked && was_packed_before(state, task);
    prof_timeline_add_task(&state->timeline, &row);
    return prof_add_row(&state->rows, &row);
}

static sb_status take_event(void *context, const prof_event *event) {
    pass *state = context;
    if (event->process->header.rank != state->rank)
        end_rank(state);
    state->rank = event->process->header.rank;
    int64_t *end = &state->process_ends[event->process->id - 1];
    *end = event->start + event->duration > *end ? event->start + event->duration : *end;
    IO_TRY(event->type == SB_RECORD_TASK ? take_task(state, event) : take_span(state, event));
    if (state->timeline.file.output.error) /* no use going on with a full disk */
        return prof_timeline_finish(&state->timeline);
    return state->database->status;
}

static void insert_process(prof_database *database, const prof_process *process, int64_t end) {
    static const char *const levels[] = {"l0", "l1", "l2"};
    const sb_records_header *header = &process->header;
    prof_bind(database, PROF_PROCESS, 1, "iisisssiii", process->id, (int64_t)header->rank,
              header->host, (int64_t)header->pid, header->program, header->library,
              levels[header->level], header->began_ns, end ? end : header->began_ns,
              (int64_t)header->dropped);
    prof_insert(database, PROF_PROCESS);
}

static sb_status run(pass *state, const prof_folder *folder, const char *directory) {
    char path[PATH_MAX];
    state->track_places = json_object();
    state->process_ends = calloc(folder->process_count, sizeof *state->process_ends);
    if (!state->track_places || !state->process_ends)
        return PROF_NO_MEMORY;
    IO_TRY(prof_join(path, directory, "op_summary.csv"));
    IO_TRY(prof_rows_open(&state->rows, &state->kinds, path));
    IO_TRY(prof_join(path, directory, "timeline.json"));
    IO_TRY(prof_timeline_open(&state->timeline, folder, path));
    IO_TRY(prof_for_each_event(folder, &state->kinds, take_event, state));
    end_rank(state);
    for (size_t i = 0; i < folder->process_count; i++)
        insert_process(state->database, &folder->processes[i], state->process_ends[i]);
    IO_TRY(prof_writer_finish(&state->rows.summary));
    return prof_timeline_finish(&state->timeline);
}

sb_status prof_decode(const prof_folder *folder, const prof_ceilings *ceilings,
                      prof_database *database, const char *directory) {
    pass *state = calloc(1, sizeof *state);
    if (!state)
        return PROF_NO_MEMORY;
    state->ceilings = ceilings;
    state->database = state->kinds.database = database;
    const sb_status status = run(state, folder, directory);
    if (status != SB_OK)
        database->status = status;
    prof_release(&state->kinds, state->rows.bound);
    prof_kinds_flush(&state->kinds);
    io_output_discard(&state->rows.summary.output);
    io_output_discard(&state->timeline.file.output);
    json_decref(state->track_places);
    free(state->process_ends);
    free(state->tracks);
    free(state);
    return database->status;
}
