#include "prof/events.h"

#include <stdlib.h>
#include <string.h>

/* A file that is being read, and what its records have said so far. */
typedef struct decoder {
    prof_reader reader;
    const prof_process *process;
    prof_kinds *kinds;
    uint32_t thread;
    sb_launch_record launch;
    prof_path *path;
    prof_kind *other, *slots[SB_PLAN_SLOTS];
    bool has_outcome;
    uint64_t outcome_ticks;
    prof_event event;
} decoder;

typedef struct source {
    uint32_t rank;
    int64_t time; /* none of its tasks to come starts earlier */
    const prof_file *file;
    decoder *open;
} source;

const char *prof_call_name(sb_called called) {
    static const char *const names[SB_CALLED_COUNT] = {NULL,
                                                       "sb_call",
                                                       "sb_run",
                                                       "sb_graph_run",
                                                       "sb_plan_op",
                                                       "plan cache miss",
                                                       "sb_stream_host_task",
                                                       "sb_device_copy",
                                                       "sb_event_record",
                                                       "sb_event_wait",
                                                       "sb_stream_wait"};
    return names[called];
}

/* Never before the process's recording began, and never beyond what 64 bits hold. */
static int64_t time_of(const decoder *from, uint64_t ticks) {
    const sb_records_header *header = &from->process->header;
    const uint64_t since = ticks > header->began_ticks ? ticks - header->began_ticks : 0;
    const __uint128_t ns = (__uint128_t)since * header->rate >> SB_RATE_SHIFT;
    return header->began_ns + (ns < INT64_MAX / 4 ? (int64_t)ns : INT64_MAX / 4);
}

/* Both ends are converted, so that spans which nest in ticks still do. */
static sb_status set_span(decoder *from, sb_record_type type, int called, uint64_t start,
                          uint64_t ticks) {
    prof_event *event = &from->event;
    if (called >= SB_CALLED_COUNT || (type == SB_RECORD_CALL && !called) || start + ticks < start)
        return PROF_DAMAGED(from->reader.path, "it holds an impossible call");
    event->type = type;
    event->process = from->process;
    event->thread = from->thread;
    event->called = (sb_called)called;
    event->start = time_of(from, start);
    event->duration = time_of(from, start + ticks) - event->start;
    return SB_OK;
}

static sb_status set_kind(decoder *from, uint32_t slot, bool is_needed) {
    from->event.kind = slot < SB_PLAN_SLOTS ? from->slots[slot] : is_needed ? from->other : NULL;
    if (!from->event.kind && (is_needed || slot != SB_NO_PLAN))
        return PROF_DAMAGED(from->reader.path, "it names a plan that it does not describe");
    return SB_OK;
}

static sb_status take_task(decoder *from, const sb_task_record *task) {
    prof_event *event = &from->event;
    IO_TRY(set_span(from, SB_RECORD_TASK, task->called, task->start,
                    from->has_outcome ? from->outcome_ticks : task->ticks));
    event->path = from->path;
    if (event->called == SB_CALLED_EARLIER) {
        event->stream = from->launch.stream;
        event->graph = from->launch.graph;
        event->replay = from->launch.replay;
        event->launcher = from->launch.launcher;
        if (from->launch.launched >= from->process->header.began_ticks)
            event->launched = time_of(from, from->launch.launched);
    } else {
        event->launcher = event->thread;
        event->launched = event->start;
    }
    return set_kind(from, task->slot, true);
}

static sb_status take_kind(decoder *from, prof_record *record) {
    const bool is_plan = record->type == SB_RECORD_PLAN;
    const unsigned slot = is_plan ? ((const sb_plan_record *)record->bytes)->slot : 0;
    if (slot >= SB_PLAN_SLOTS)
        return PROF_DAMAGED(from->reader.path, "it describes an impossible plan");
    prof_kind **held = is_plan ? &from->slots[slot] : &from->other, *kind;
    IO_TRY(prof_find_kind(from->kinds, record, from->process, from->reader.path, &kind));
    prof_release(from->kinds, *held);
    *held = kind;
    return SB_OK;
}

static sb_status take_record(decoder *from, prof_record *record) {
    prof_event *event = &from->event;
    const sb_span_record *span = (const sb_span_record *)record->bytes;
    const sb_value_record *value = (const sb_value_record *)record->bytes;
    switch (record->type) {
    case SB_RECORD_TASK: return take_task(from, (const sb_task_record *)record->bytes);
    case SB_RECORD_CALL:
    case SB_RECORD_RANGE:
        event->name = record->text;
        IO_TRY(set_span(from, record->type, record->detail, span->start, span->ticks));
        return set_kind(from, span->slot, false);
    case SB_RECORD_PLAN:
    case SB_RECORD_OTHER: return take_kind(from, record);
    case SB_RECORD_PATH:
        prof_release(from->kinds, from->path);
        return prof_find_path(from->kinds, record->text, &from->path);
    case SB_RECORD_THREAD: from->thread = (uint32_t)value->value; break;
    case SB_RECORD_LAUNCH: memcpy(&from->launch, record->bytes, sizeof from->launch); break;
    case SB_RECORD_REPACKED: event->repacked = value->value; break;
    case SB_RECORD_OUTCOME:
        from->has_outcome = true;
        from->outcome_ticks = value->value;
        event->status = record->detail;
        event->workers =
            value->workers && value->workers <= SB_MAX_THREADS ? (int)value->workers : 1;
        break;
    case SB_RECORD_SCALARS:
        event->has_scalars = true;
        memcpy(event->scalars, ((const sb_scalars_record *)record->bytes)->values,
               sizeof event->scalars);
        break;
    case SB_RECORD_COUNTERS:
        event->has_counters = true;
        memcpy(event->counters, ((const sb_counters_record *)record->bytes)->values,
               sizeof event->counters);
        break;
    default: return PROF_DAMAGED(from->reader.path, "it holds a record of a dump");
    }
    return SB_OK;
}

/* The event's type is 0 at the end of the file. */
static sb_status advance(decoder *from) {
    from->event = (prof_event){.workers = 1};
    from->has_outcome = false;
    while (!from->event.type) {
        prof_record record;
        IO_TRY(prof_read_record(&from->reader, &record));
        if (!record.type)
            break;
        IO_TRY(take_record(from, &record));
    }
    return SB_OK;
}

static void close_source(source *done) {
    decoder *from = done->open;
    if (!from)
        return;
    for (int slot = 0; slot < SB_PLAN_SLOTS; slot++)
        prof_release(from->kinds, from->slots[slot]);
    prof_release(from->kinds, from->other);
    prof_release(from->kinds, from->path);
    prof_reader_close(&from->reader);
    free(from);
    done->open = NULL;
}

static bool is_before(const source *a, const source *b) {
    if (a->rank != b->rank)
        return a->rank < b->rank;
    return a->time != b->time ? a->time < b->time : a->file < b->file;
}

static void sift_down(source *heap, size_t count) {
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[at]))
            break;
        const source moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

/* Hands over the source's event, or opens it; and then reads its next one. */
static sb_status step(source *first, const prof_folder *folder, prof_kinds *kinds,
                      prof_event_handler *handle, void *context) {
    if (first->open) {
        IO_TRY(handle(context, &first->open->event));
    } else {
        if (!(first->open = calloc(1, sizeof *first->open)))
            return PROF_NO_MEMORY;
        first->open->process = &folder->processes[first->file->process];
        first->open->kinds = kinds;
        IO_TRY(prof_reader_open(&first->open->reader, first->file));
    }
    return advance(first->open);
}

sb_status prof_for_each_event(const prof_folder *folder, prof_kinds *kinds,
                              prof_event_handler *handle, void *context) {
    size_t count = folder->file_count;
    source *heap = calloc(count + 1, sizeof *heap); /* which the folder's order already is */
    if (!heap)
        return PROF_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const sb_records_header *header = &folder->processes[folder->files[i].process].header;
        heap[i] = (source){header->rank, header->began_ns, &folder->files[i], NULL};
    }
    sb_status status = SB_OK;
    while (count && (status = step(heap, folder, kinds, handle, context)) == SB_OK) {
        const prof_event *next = &heap->open->event;
        if (next->type == SB_RECORD_TASK) {
            heap->time = next->start;
        } else if (!next->type) {
            close_source(heap);
            heap[0] = heap[--count];
        }
        sift_down(heap, count);
    }
    if (status != SB_OK && kinds->database) /* so that no later insert replaces the message */
        kinds->database->status = status;
    for (size_t i = 0; i < count; i++)
        close_source(&heap[i]);
    free(heap);
    return status;
}
