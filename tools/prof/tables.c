#include "prof/tables.h"

#include "io/text.h"
#include "prof/ranks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { REMEMBERED_WEIGHTS = 1 << 16 };

typedef struct call_totals {
    prof_totals totals;
    double mean, squares; /* Welford's running variance */
} call_totals;

typedef struct pass {
    prof_database *database;
    prof_kinds kinds;
    prof_kind *bound; /* a reference to the kind whose texts TaskInfo's statement points at */
    int64_t *process_ends;
    uint32_t rank;
    prof_rank rank_times;
    call_totals calls[SB_CALLED_COUNT];   /* of that rank */
    uint64_t weights[REMEMBERED_WEIGHTS]; /* hashes of a process, a kind and an address */
} pass;

static void insert_task_info(pass *state, const prof_row *row) {
    prof_database *database = state->database;
    const prof_event *task = row->event;
    prof_kind *kind = task->kind;
    if (kind != state->bound) {
        prof_bind(database, PROF_TASK_INFO, 2, "s--iisss---iissssssiissss", kind->op_name,
                  kind->block_num, (int64_t)0, kind->op_state, kind->task_type, kind->op_type,
                  (int64_t)0, (int64_t)kind->plan.operands, kind->inputs.formats,
                  kind->inputs.dtypes, kind->inputs.shapes, kind->outputs.formats,
                  kind->outputs.dtypes, kind->outputs.shapes, (int64_t)kind->rank, PROF_NO_ID,
                  kind->op_flag, kind->hashid, kind->grid, kind->block);
        kind->shared.references++;
        prof_release(&state->kinds, state->bound);
        state->bound = kind;
    }
    prof_bind(database, PROF_TASK_INFO, 1, "i-ii-----iii", row->model_id, row->stream_id,
              row->task_id, (int64_t)task->replay,
              (int64_t)(task->launcher ? task->launcher : task->thread), task->start);
    prof_insert(database, PROF_TASK_INFO);
}

static void insert_task(prof_database *database, const prof_row *row) {
    const prof_event *task = row->event;
    prof_bind(database, PROF_TASK, 1, "iiiiiiiiisfs", row->stream_id, row->task_id,
              task->kind->shared.id, task->path ? task->path->shared.id : 0, task->start,
              task->duration, row->wait, (int64_t)task->workers, (int64_t)task->status,
              prof_call_name(task->called), row->share, *row->scalars ? row->scalars : NULL);
    for (int i = 0; i < SB_COUNTER_COUNT; i++)
        prof_bind(database, PROF_TASK, 13 + i, "f",
                  task->has_counters ? (double)task->counters[i] : NAN);
    prof_insert(database, PROF_TASK);
}

static void note_call(pass *state, const prof_event *event) {
    call_totals *calls = &state->calls[event->called];
    const double step = (double)event->duration - calls->mean;
    prof_add_time(&calls->totals, (uint64_t)event->duration);
    calls->mean += step / (double)calls->totals.count;
    calls->squares += step * ((double)event->duration - calls->mean);
}

static void end_rank(pass *state) {
    prof_end_rank(&state->rank_times, state->rank, state->database);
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
}

static sb_status take_span(pass *state, const prof_event *event) {
    const bool is_range = event->type == SB_RECORD_RANGE;
    if (!is_range)
        note_call(state, event);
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

static void take_task(pass *state, const prof_row *row) {
    const prof_event *task = row->event;
    prof_kind *kind = task->kind;
    if (row->task_id == 0) {
        prof_bind(state->database, PROF_STREAM, 1, "iiii", row->stream_id, task->process->id,
                  (int64_t)task->stream, (int64_t)task->thread);
        prof_insert(state->database, PROF_STREAM);
    }
    if (task->called != SB_CALLED_EARLIER)
        note_call(state, task);
    prof_add_time(&kind->shared.totals, (uint64_t)task->duration);
    if (task->path && kind->category != SB_TASK_EVENT)
        prof_add_time(&task->path->shared.totals, (uint64_t)task->duration);
    kind->ideal_ns += row->ideal_ns;
    kind->worker_ns += (double)task->duration * task->workers;
    kind->repacks += task->repacked && was_packed_before(state, task);
    prof_add_to_rank(&state->rank_times, task);
    insert_task_info(state, row);
    insert_task(state->database, row);
}

static sb_status take_row(void *context, const prof_row *row) {
    pass *state = context;
    const prof_event *event = row->event;
    if (event->process->header.rank != state->rank)
        end_rank(state);
    state->rank = event->process->header.rank;
    int64_t *end = &state->process_ends[event->process->id - 1];
    *end = event->start + event->duration > *end ? event->start + event->duration : *end;
    if (event->type == SB_RECORD_TASK)
        take_task(state, row);
    else
        IO_TRY(take_span(state, event));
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

sb_status prof_fill_tables(const prof_source *source, prof_database *database) {
    const prof_folder *folder = &source->folder;
    pass *state = calloc(1, sizeof *state);
    int64_t *ends = calloc(folder->process_count, sizeof *ends);
    if (state && ends) {
        state->database = state->kinds.database = database;
        state->process_ends = ends;
        const sb_status status = prof_for_each_row(source, &state->kinds, take_row, state);
        database->status = status != SB_OK ? status : database->status;
        end_rank(state);
        for (size_t i = 0; i < folder->process_count; i++)
            insert_process(database, &folder->processes[i], ends[i]);
        prof_release(&state->kinds, state->bound);
        prof_kinds_flush(&state->kinds);
    } else {
        database->status = PROF_NO_MEMORY;
    }
    free(ends);
    free(state);
    return database->status;
}
