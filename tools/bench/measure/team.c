#include "bench/measure/team.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

typedef struct start_line {
    const bench_team *team;
    int64_t calls;
    atomic_int ready;
    atomic_bool open;
} start_line;

typedef struct member {
    start_line *line;
    int index;
    pthread_t thread;
    double finished;
} member;

static void *take_part(void *argument) {
    member *self = argument;
    const bench_team *team = self->line->team;
    const int64_t calls = self->line->calls;
    self->line->ready++;
    while (!self->line->open)
        sched_yield();
    for (int64_t call = 0; call < calls; call++)
        team->share(team->context, self->index, team->threads);
    self->finished = sb_clock();
    return NULL;
}

/* A new thread may start on its creator's core and stay there for most of a sample. */
static void avoid_this_core(pthread_attr_t *attributes, int threads) {
#ifdef __linux__
    cpu_set_t cores;
    if (threads < 2 || sched_getaffinity(0, sizeof cores, &cores) || CPU_COUNT(&cores) < threads)
        return;
    CPU_CLR(sched_getcpu(), &cores);
    pthread_attr_setaffinity_np(attributes, sizeof cores, &cores);
#else
    (void)attributes, (void)threads;
#endif
}

sb_bench_code bench_team_work(void *team, int64_t calls, double *seconds) {
    start_line line = {.team = team, .calls = calls};
    member members[SB_MAX_THREADS];
    members[0] = (member){.line = &line};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    avoid_this_core(&attributes, line.team->threads);
    int count = 1, error = 0;
    while (count < line.team->threads && !error) {
        members[count] = (member){.line = &line, .index = count};
        error = pthread_create(&members[count].thread, &attributes, take_part, &members[count]);
        count += !error;
    }
    pthread_attr_destroy(&attributes);
    while (line.ready < count - 1)
        sched_yield();

    const double start = sb_clock();
    line.open = true;
    take_part(&members[0]);
    *seconds = members[0].finished - start;
    for (int i = 1; i < count; i++) {
        pthread_join(members[i].thread, NULL);
        *seconds = fmax(*seconds, members[i].finished - start);
    }
    return error ? BENCH_FAIL(SB_BENCH_SYSTEM, "cannot start a thread: %s", strerror(error))
                 : SB_BENCH_OK;
}

bench_span bench_share_of(size_t bytes, int thread, int threads) {
    const size_t part = bytes / (size_t)threads / SB_CACHE_LINE * SB_CACHE_LINE;
    const size_t first = part * (size_t)thread;
    return (bench_span){first, thread == threads - 1 ? bytes - first : part};
}
