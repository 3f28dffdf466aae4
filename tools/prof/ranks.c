#include "prof/ranks.h"

static void cover(prof_cover *covered, int64_t start, int64_t end) {
    if (end > covered->end) {
        covered->total += end - (start > covered->end ? start : covered->end);
        covered->end = end;
    }
}

/* Whether the task runs within a collective of its thread. A collective is noted. */
static bool is_nested(prof_rank *rank, const prof_event *task, bool communicates) {
    int spare = 0;
    for (int i = 0; rank->communicating.end > task->start && i < PROF_COMMUNICATING_THREADS; i++) {
        if (rank->collectives[i].end <= task->start)
            spare = i;
        else if (rank->collectives[i].process == task->process->id &&
                 rank->collectives[i].thread == task->thread)
            return true;
    }
    if (communicates) {
        rank->collectives[spare].process = task->process->id;
        rank->collectives[spare].thread = task->thread;
        rank->collectives[spare].end = task->start + task->duration;
    }
    return false;
}

void prof_add_to_rank(prof_rank *rank, const prof_event *task) {
    const bool communicates = task->kind->category == SB_TASK_COMMUNICATION;
    if (task->kind->category == SB_TASK_EVENT || is_nested(rank, task, communicates))
        return;
    rank->start = rank->start ? rank->start : task->start;
    cover(communicates ? &rank->communicating : &rank->computing, task->start,
          task->start + task->duration);
    cover(&rank->busy, task->start, task->start + task->duration);
}

void prof_end_rank(prof_rank *rank, uint32_t number, prof_database *database) {
    if (rank->start) {
        prof_bind(database, PROF_RANK, 1, "iiiii", (int64_t)number, rank->computing.total,
                  rank->communicating.total, rank->busy.total - rank->computing.total,
                  rank->busy.end - rank->start - rank->busy.total);
        prof_insert(database, PROF_RANK);
    }
    *rank = (prof_rank){0};
}
