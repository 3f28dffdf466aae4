#include "prof/timeline.h"

#include <stdlib.h>

/* Past every thread's id. */
enum { FIRST_STREAM_TRACK = 1000000000, FIRST_COMMUNICATION_TRACK = 1500000000 };

static sb_status write_json(prof_writer *file, const char *before, const char *text) {
    char *quoted = prof_quote(text);
    if (!quoted)
        return PROF_NO_MEMORY;
    prof_write_text(file, before);
    prof_write_text(file, quoted);
    free(quoted);
    return SB_OK;
}

sb_status prof_timeline_open(prof_timeline *timeline, const prof_folder *folder, const char *path) {
    prof_writer *file = &timeline->file;
    IO_TRY(io_output_open(&file->output, path));
    prof_write_text(file, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    timeline->origin = INT64_MAX;
    for (size_t i = 0; i < folder->process_count; i++) {
        const sb_records_header *header = &folder->processes[i].header;
        char name[256];
        snprintf(name, sizeof name, "rank %" PRIu32 ": %s (pid %" PRIu32 " on %s)", header->rank,
                 header->program, header->pid, header->host);
        prof_write_text(file, i ? ",\n" : "\n");
        prof_write_count(file, "{\"ph\":\"M\",\"pid\":", (uint64_t)folder->processes[i].id);
        IO_TRY(write_json(file, ",\"name\":\"process_name\",\"args\":{\"name\":", name));
        prof_write_text(file, "}}");
        if (header->began_ns < timeline->origin)
            timeline->origin = header->began_ns;
    }
    return SB_OK;
}

sb_status prof_timeline_finish(prof_timeline *timeline) {
    prof_write_count(&timeline->file, "\n],\"otherData\":{\"version\":2,\"origin_ns\":\"",
                     (uint64_t)timeline->origin);
    prof_write_text(&timeline->file, "\"}}\n");
    return prof_writer_finish(&timeline->file);
}

static inline void start_event(prof_writer *file, const char *phase, const prof_event *of,
                               uint64_t track) {
    prof_write_text(file, ",\n{\"ph\":");
    prof_write_text(file, phase);
    prof_write_count(file, ",\"pid\":", (uint64_t)of->process->id);
    prof_write_count(file, ",\"tid\":", track);
}

static uint64_t track_of(const prof_row *row) {
    return FIRST_STREAM_TRACK + (uint64_t)row->stream_id;
}

static void name_thread(prof_timeline *timeline, const prof_event *event) {
    start_event(&timeline->file, "\"M\"", event, event->thread);
    prof_write_text(&timeline->file,
                    ",\"name\":\"thread_name\",\"args\":{\"name\":\"host calls\"}}");
}

static void name_stream(prof_timeline *timeline, const prof_row *row) {
    prof_writer *file = &timeline->file;
    start_event(file, "\"M\"", row->event, track_of(row));
    prof_write_count(file, ",\"name\":\"thread_name\",\"args\":{\"name\":\"stream ",
                     (uint64_t)row->stream_id);
    prof_write_text(file, row->event->stream ? "\"}}" : " (direct)\"}}");
}

static inline void start_slice(prof_timeline *timeline, const prof_event *event, uint64_t track) {
    start_event(&timeline->file, "\"X\"", event, track);
    prof_write_thousandths(&timeline->file,
                           ",\"ts\":", (uint64_t)(event->start - timeline->origin));
    prof_write_thousandths(&timeline->file, ",\"dur\":", (uint64_t)event->duration);
}

static void add_call(prof_timeline *timeline, const prof_event *event) {
    start_slice(timeline, event, event->thread);
    prof_write_text(&timeline->file, ",\"name\":\"");
    prof_write_text(&timeline->file, prof_call_name(event->called));
    prof_write_text(&timeline->file, "\"}");
}

static sb_status add_span(prof_timeline *timeline, const prof_event *event) {
    if (event->type == SB_RECORD_CALL) {
        add_call(timeline, event);
        return SB_OK;
    }
    start_slice(timeline, event, event->thread);
    IO_TRY(write_json(&timeline->file, ",\"cat\":\"range\",\"name\":", event->name));
    prof_write_text(&timeline->file, "}");
    return SB_OK;
}

static inline void add_arrow_end(prof_timeline *timeline, const char *phase, const prof_event *task,
                                 uint64_t track, int64_t time) {
    start_event(&timeline->file, phase, task, track);
    prof_write_thousandths(&timeline->file, ",\"ts\":", (uint64_t)(time - timeline->origin));
    prof_write_count(&timeline->file,
                     ",\"cat\":\"launch\",\"name\":\"launch\",\"id\":", timeline->arrows);
    prof_write_text(&timeline->file, "}");
}

/* Each end of an arrow binds to the slice that is open at its time. At equal times the order in the
 * file decides, so an end comes after its slice; a launch that was recorded apart from its task may
 * come later in the file, and is met a nanosecond in. */
static void add_task(prof_timeline *timeline, const prof_row *row) {
    const prof_event *task = row->event;
    const bool is_direct = task->called != SB_CALLED_EARLIER;
    const bool has_arrow = is_direct || (task->launched && task->launched < task->start);
    if (is_direct)
        add_call(timeline, task);
    timeline->arrows += has_arrow;
    if (has_arrow)
        add_arrow_end(timeline, "\"s\"", task, task->launcher, task->launched + !is_direct);
    start_slice(timeline, task, track_of(row));
    prof_write_text(&timeline->file, task->kind->json);
    prof_write_text(&timeline->file, task->path ? task->path->json : "");
    prof_write_text(&timeline->file, "}}");
    if (has_arrow)
        add_arrow_end(timeline, "\"f\",\"bp\":\"e\"", task, track_of(row), task->start);
}

/* A second view of the task. Each stream has its own, since slices on one track must nest. */
static void add_communication(prof_timeline *timeline, const prof_row *row) {
    const uint64_t track = FIRST_COMMUNICATION_TRACK + (uint64_t)row->stream_id;
    if (timeline->named_track != track) {
        start_event(&timeline->file, "\"M\"", row->event, timeline->named_track = track);
        prof_write_text(&timeline->file,
                        ",\"name\":\"thread_name\",\"args\":{\"name\":\"communication\"}}");
    }
    start_slice(timeline, row->event, track);
    prof_write_text(&timeline->file, ",\"cat\":\"communication\"");
    prof_write_text(&timeline->file, row->event->kind->json);
    prof_write_text(&timeline->file, "}}");
}

sb_status prof_timeline_add(prof_timeline *timeline, const prof_row *row) {
    if (row->is_new_thread)
        name_thread(timeline, row->event);
    if (row->event->type != SB_RECORD_TASK)
        return add_span(timeline, row->event);
    if (row->task_id == 0)
        name_stream(timeline, row);
    add_task(timeline, row);
    if (row->event->kind->category == SB_TASK_COMMUNICATION)
        add_communication(timeline, row);
    return SB_OK;
}
