#include "prof/rows.h"

#include <math.h>
#include <stdlib.h>

enum { RECENT_TRACKS = 256 };

/* A stream, a thread's direct calls, or a thread's calls as such, within one process. */
typedef enum track_type { STREAM_TRACK, DIRECT_TRACK, THREAD_TRACK } track_type;

typedef struct track {
    int64_t process;
    uint64_t key; /* the type, then the stream's number or the thread's id */
    int64_t stream_id, tasks;
} track;

typedef struct pass {
    const prof_ceilings *ceilings;
    prof_row_handler *handle;
    void *context;

    track *tracks;
    size_t track_count;
    int64_t stream_count;
    json_t *track_places;
    size_t recent_places[RECENT_TRACKS];

    uint32_t rank;        /* of the previous task */
    int64_t previous_end; /* 0 before the first */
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

static sb_status place_task(pass *state, prof_row *row) {
    const prof_event *task = row->event;
    const prof_kind *kind = task->kind;
    track *stream;
    IO_TRY(find_track(state, task, task->stream ? STREAM_TRACK : DIRECT_TRACK,
                      task->stream ? task->stream : task->thread, &stream));
    if (!stream->tasks)
        stream->stream_id = state->stream_count++;
    row->model_id = task->graph ? task->graph : PROF_NO_ID;
    row->stream_id = stream->stream_id;
    row->task_id = stream->tasks++;
    if (state->previous_end && state->rank == kind->rank && task->start > state->previous_end)
        row->wait = task->start - state->previous_end;
    state->rank = kind->rank;
    state->previous_end = task->start + task->duration;
    if (kind->plan.device == SB_CPU)
        row->ideal_ns = prof_ideal_ns(state->ceilings, kind->peak, kind->plan.flops,
                                      kind->plan.bytes, task->workers);
    row->share = row->ideal_ns > 0 && task->duration ? row->ideal_ns / (double)task->duration : NAN;
    return SB_OK;
}

static sb_status take_event(void *context, const prof_event *event) {
    pass *state = context;
    prof_row row = {.event = event, .scalars = ""};
    prof_scalars_text scalars;
    if (event->type == SB_RECORD_TASK)
        IO_TRY(place_task(state, &row));
    if (event->type != SB_RECORD_TASK || event->called != SB_CALLED_EARLIER) {
        track *thread;
        IO_TRY(find_track(state, event, THREAD_TRACK, event->thread, &thread));
        row.is_new_thread = !thread->tasks++;
    }
    if (event->type == SB_RECORD_TASK && event->has_scalars && event->kind->attributes) {
        scalars =
            prof_word_scalars(event->kind->scalar_names, event->scalars, event->kind->plan.scalars);
        row.scalars = scalars.text;
    }
    return state->handle(state->context, &row);
}

sb_status prof_for_each_row(const prof_source *source, prof_kinds *kinds, prof_row_handler *handle,
                            void *context) {
    pass state = {&source->ceilings, handle, context, .track_places = json_object()};
    const sb_status status = state.track_places
                                 ? prof_for_each_event(&source->folder, kinds, take_event, &state)
                                 : PROF_NO_MEMORY;
    json_decref(state.track_places);
    free(state.tracks);
    return status;
}
