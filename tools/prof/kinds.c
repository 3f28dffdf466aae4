#include "prof/kinds.h"

#include "prof/ceilings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void prof_bind_totals(prof_database *database, prof_table table, const prof_totals *totals) {
    prof_bind(database, table, 2, "iifi", totals->count, totals->total,
              totals->count ? (double)totals->least : NAN, totals->most);
}

static void bind_kind(prof_database *database, const prof_kind *kind) {
    static const char *const categories[] = {"operator", "host", "copy", "event", "communication"};
    const sb_plan_record *plan = &kind->plan;
    const bool planned = kind->category == SB_TASK_OPERATOR;
    prof_bind(database, PROF_KIND, 6, "issssffsssffssffiiiis", (int64_t)kind->rank,
              categories[kind->category], kind->op_name, kind->task_type, kind->operands,
              planned ? (double)plan->level : NAN, planned ? (double)plan->threads : NAN,
              planned ? sb_isa_name((sb_isa)plan->isa) : NULL, kind->kernel, kind->attributes,
              plan->flops, plan->bytes, plan->device == SB_CPU ? prof_peak_name(kind->peak) : NULL,
              kind->strided, kind->worker_ns, kind->ideal_ns, kind->plans, kind->cache_misses,
              kind->planning_ns, kind->repacks, kind->arithmetic);
}

static void free_shared(prof_shared *shared) {
    free(shared->blocks[0]);
    free(shared->blocks[1]);
    free(shared);
}

static void store(prof_kinds *kinds, const void *held) {
    const prof_shared *shared = held;
    prof_bind(kinds->database, shared->table, 1, "i", shared->id);
    prof_bind_totals(kinds->database, shared->table, &shared->totals);
    if (shared->table == PROF_KIND)
        bind_kind(kinds->database, held);
    else
        prof_bind(kinds->database, PROF_RANGE_PATH, 6, "s", ((const prof_path *)held)->text);
    prof_insert(kinds->database, shared->table);
}

void prof_release(prof_kinds *kinds, void *held) {
    prof_shared *shared = held;
    if (!shared || --shared->references)
        return;
    if (kinds->database)
        store(kinds, shared);
    free_shared(shared);
}

void prof_kinds_flush(prof_kinds *kinds) {
    for (int i = 0; i < PROF_CACHED; i++) {
        prof_release(kinds, kinds->cached[i]);
        kinds->cached[i] = NULL;
    }
}

/* A new reference to the cached one, or else a zeroed one with no references, or NULL. */
static void *find_or_make(prof_kinds *kinds, prof_table table, uint64_t hash, size_t bytes) {
    const int64_t id = (int64_t)(hash >> 1);
    prof_shared *found = kinds->cached[id % PROF_CACHED];
    if (found && found->id == id && found->table == table)
        found->references++;
    else if ((found = calloc(1, bytes)))
        *found = (prof_shared){.id = id, .table = table};
    return found;
}

static sb_status keep(prof_kinds *kinds, prof_shared *made, sb_status worded) {
    if (worded != SB_OK) {
        free_shared(made);
        return worded;
    }
    made->references = 2;
    prof_release(kinds, kinds->cached[made->id % PROF_CACHED]);
    kinds->cached[made->id % PROF_CACHED] = made;
    return SB_OK;
}

sb_status prof_find_kind(prof_kinds *kinds, prof_record *record, const prof_process *process,
                         const char *file, prof_kind **kind) {
    if (record->type == SB_RECORD_PLAN) /* the same plan may come back in any slot */
        ((sb_plan_record *)record->bytes)->slot = 0;
    const uint64_t seed = (uint64_t)process->header.rank << 8 | process->header.level;
    prof_kind *found = find_or_make(
        kinds, PROF_KIND, XXH3_64bits_withSeed(record->bytes, record->size, seed), sizeof *found);
    if (!found)
        return PROF_NO_MEMORY;
    if (!found->shared.references)
        IO_TRY(keep(kinds, &found->shared, prof_word_kind(found, record, process, file)));
    *kind = found;
    return SB_OK;
}

sb_status prof_find_path(prof_kinds *kinds, const char *text, prof_path **path) {
    *path = NULL;
    if (!*text)
        return SB_OK;
    prof_path *found =
        find_or_make(kinds, PROF_RANGE_PATH, XXH3_64bits(text, strlen(text)), sizeof *found);
    if (!found)
        return PROF_NO_MEMORY;
    if (!found->shared.references)
        IO_TRY(keep(kinds, &found->shared, prof_word_path(found, text)));
    *path = found;
    return SB_OK;
}
