#include "base/parallel.h"

#include "base/float_state.h"
#include "base/host.h"
#include "base/pool.h"

#include <stdatomic.h>

/* Tasks are dealt out in contiguous shares, so that a repeated call finds its data in the same
 * core's cache and walks memory in order. A worker that finishes its share helps with the rest. */
enum { MAX_SHARES = 64 };

typedef struct share {
    _Alignas(SB_CACHE_LINE) atomic_int_fast64_t next;
    int64_t end;
} share;

typedef struct dealt_tasks {
    share shares[MAX_SHARES];
    int share_count;
    sb_task *run;
    const void *context;
} dealt_tasks;

_Thread_local int sb_widest_step;

static _Thread_local sb_host lent;

void sb_lend_threads(void (*parallel_for)(void *context, int count,
                                          void (*task)(void *argument, int index), void *argument),
                     void *context) {
    lent.parallel_for = parallel_for;
    lent.context = context;
}

static void work_through(void *argument, int worker) {
    dealt_tasks *tasks = argument;
    const sb_float_state state = sb_float_state_enter();
    for (int turn = 0; turn < tasks->share_count; turn++) {
        share *from = &tasks->shares[(worker + turn) % tasks->share_count];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            const int64_t task = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (task < from->end)
                tasks->run(tasks->context, task, worker);
        }
    }
    sb_float_state_leave(state);
}

void sb_parallel(int workers, int64_t count, sb_task *run, const void *context) {
    workers = (int)sb_min(workers, count);
    if (workers <= 1) {
        for (int64_t task = 0; task < count; task++)
            run(context, task, 0);
        return;
    }
    sb_widest_step = (int)sb_max(sb_widest_step, workers);
    dealt_tasks tasks;
    tasks.share_count = (int)sb_min(workers, MAX_SHARES);
    tasks.run = run;
    tasks.context = context;
    const int64_t each = count / tasks.share_count, extra = count % tasks.share_count;
    for (int i = 0; i < tasks.share_count; i++) {
        atomic_init(&tasks.shares[i].next, i * each + sb_min(i, extra));
        tasks.shares[i].end = (i + 1) * each + sb_min(i + 1, extra);
    }
    const sb_host *host = lent.parallel_for ? &lent : sb_current_host();
    if (host->parallel_for)
        host->parallel_for(host->context, workers, work_through, &tasks);
    else
        sb_pool_run(workers, work_through, &tasks);
}
