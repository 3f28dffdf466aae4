/* What many tasks have in common: their kind (a plan's description, or a host task's name) and
 * their path of ranges. Each is put into words once, and adds up its tasks' times.
 *
 * A cache of fixed size finds those that come up again. One that leaves it, and that no file still
 * names, is added to its row in the database and freed, so memory does not grow with the profile.
 */
#ifndef SB_PROF_KINDS_H
#define SB_PROF_KINDS_H

#include "prof/database.h"
#include "prof/description.h"

typedef struct prof_totals {
    uint64_t count, total, least, most; /* in nanoseconds */
} prof_totals;

static inline void prof_add_time(prof_totals *totals, uint64_t ns) {
    totals->least = !totals->count++ || ns < totals->least ? ns : totals->least;
    totals->most = ns > totals->most ? ns : totals->most;
    totals->total += ns;
}

/* Into columns 2 to 5, where each table with totals has them. */
void prof_bind_totals(prof_database *database, prof_table table, const prof_totals *totals);

typedef struct prof_shared {
    int64_t id; /* a hash of what it says */
    int references;
    prof_table table;
    prof_totals totals;
    char *blocks[2]; /* of its plain texts, and of those that are escaped for the outputs */
} prof_shared;

typedef struct prof_path {
    prof_shared shared;
    const char *text, *csv, *json;
} prof_path;

typedef struct prof_tensor_texts {
    const char *formats, *dtypes, *shapes;
} prof_tensor_texts;

typedef struct prof_kind {
    prof_shared shared;
    sb_task_kind category;
    sb_plan_record plan; /* for a task that is no operator, only its flops and bytes */
    uint32_t rank;
    int peak; /* the ceilings are the CPU's, so it means nothing on another device */

    /* TaskInfo's columns, as far as the profile's level shows them. */
    const char *op_name, *op_state, *task_type, *op_type, *op_flag, *hashid, *grid, *block;
    prof_tensor_texts inputs, outputs;
    int64_t block_num;

    const char *operands;
    const char *kernel, *arithmetic, *attributes, *strided; /* each may be NULL */
    const char *scalar_names[PROF_MAX_SCALARS];
    const char *csv[3]; /* op_summary's runs of cells: from Op Name, from Block Num, from Level */
    const char *json;   /* the timeline's name and arguments, with the last object left open */

    double worker_ns, ideal_ns;
    uint64_t plans, cache_misses, planning_ns, repacks;
} prof_kind;

enum { PROF_CACHED = 1 << 14 };

/* Starts zeroed, but for the database, without which the totals are not kept. */
typedef struct prof_kinds {
    prof_database *database;
    prof_shared *cached[PROF_CACHED];
} prof_kinds;

/* Each gives a new reference. The record is a plan's or another task's; the path of "" is NULL. */
sb_status prof_find_kind(prof_kinds *kinds, prof_record *record, const prof_process *process,
                         const char *file, prof_kind **kind);
sb_status prof_find_path(prof_kinds *kinds, const char *text, prof_path **path);

/* Takes a prof_kind, a prof_path, or NULL. */
void prof_release(prof_kinds *kinds, void *held);

/* Releases what is cached. */
void prof_kinds_flush(prof_kinds *kinds);

/* Behind the two above: these fill in a zeroed one. */
sb_status prof_word_kind(prof_kind *kind, const prof_record *record, const prof_process *process,
                         const char *file);
sb_status prof_word_path(prof_path *path, const char *text);

#endif
