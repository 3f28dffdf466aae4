#include "base/pool.h"

#include "base/base.h"
#include "base/cores.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

/* Long enough to bridge the gap between two operators of a model, and short enough to leave the
 * cores to other libraries. */
static const double SPIN_SECONDS = 200e-6;

/* Lives on the caller's stack. */
typedef struct job {
    void (*task)(void *argument, int index);
    void *argument;
    int count;
    int claimed;
    int processor; /* the caller's */
    atomic_int unfinished;
    struct job *next;
} job;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work_posted;
    pthread_cond_t job_finished;
    job *open; /* jobs with indices left to claim */
    atomic_int unclaimed;
    int workers;
    int sleeping;
    bool went_alone; /* no worker joined the last job */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .work_posted = PTHREAD_COND_INITIALIZER,
          .job_finished = PTHREAD_COND_INITIALIZER};

static void relax(void) {
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#ifdef __linux__
static int current_processor(void) { return sched_getcpu(); }

/* Linux often wakes a thread on its waker's core, and is slow to part two that are both busy.
 * Narrowing the affinity for a moment moves this one at once. */
static void leave_processor(int processor, int threads) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < threads)
        return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)processor, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static int current_processor(void) { return -1; }
static void leave_processor(int processor, int threads) { (void)processor, (void)threads; }
#endif

/* The lock is held for a few instructions, far less than a sleep and a wake-up cost. */
static void lock_pool(void) {
    for (int attempt = 0; attempt < 100; attempt++) {
        if (pthread_mutex_trylock(&pool.lock) == 0)
            return;
        relax();
    }
    pthread_mutex_lock(&pool.lock);
}

/* Spins until (*value == 0) equals `want_zero`; false if that takes too long. */
static bool spin_until(atomic_int *value, bool want_zero) {
    double deadline = 0;
    for (;;) {
        for (int spin = 0; spin < 128; spin++) {
            if ((atomic_load_explicit(value, memory_order_acquire) == 0) == want_zero)
                return true;
            relax();
        }
        const double now = sb_clock();
        if (deadline == 0)
            deadline = now + SPIN_SECONDS;
        if (now > deadline)
            return false;
        sched_yield(); /* there may be more threads than cores */
    }
}

/* Runs the next index of an open job. Entered and left with the lock held. */
static void run_one(job *current, bool yield_first) {
    const int index = current->claimed++;
    atomic_fetch_sub_explicit(&pool.unclaimed, 1, memory_order_relaxed);
    if (current->claimed == current->count) {
        job **link = &pool.open;
        while (*link != current)
            link = &(*link)->next;
        *link = current->next;
    }
    pthread_mutex_unlock(&pool.lock);
    if (yield_first)
        sched_yield();
    current->task(current->argument, index);
    lock_pool();
    /* The job may be gone as soon as this reaches zero. */
    if (atomic_fetch_sub_explicit(&current->unfinished, 1, memory_order_acq_rel) == 1)
        pthread_cond_broadcast(&pool.job_finished);
}

static void *work(void *unused) {
    lock_pool();
    for (;;) {
        if (pool.open && pool.open->processor >= 0 && pool.open->processor == current_processor()) {
            const int processor = pool.open->processor, threads = pool.open->count;
            pthread_mutex_unlock(&pool.lock);
            leave_processor(processor, threads);
            lock_pool();
        }
        while (pool.open)
            run_one(pool.open, false);
        pthread_mutex_unlock(&pool.lock);
        const bool saw_work = spin_until(&pool.unclaimed, false);
        lock_pool();
        if (!saw_work && !pool.open) {
            pool.sleeping++;
            pthread_cond_wait(&pool.work_posted, &pool.lock);
            pool.sleeping--;
        }
    }
    return unused;
}

static void before_fork(void) { pthread_mutex_lock(&pool.lock); }
static void after_fork_in_parent(void) { pthread_mutex_unlock(&pool.lock); }

/* The child has none of the parent's other threads, nor their jobs. */
static void after_fork_in_child(void) {
    pool.open = NULL;
    pool.unclaimed = pool.workers = pool.sleeping = 0;
    pthread_cond_init(&pool.work_posted, NULL);
    pthread_cond_init(&pool.job_finished, NULL);
    pthread_mutex_unlock(&pool.lock);
}

static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int sb_start_thread(pthread_t *thread, void *(*main)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, main, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        sb_unbind_thread(*thread);
    return error;
}

void sb_pool_run(int count, void (*task)(void *argument, int index), void *argument) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    job mine = {.task = task,
                .argument = argument,
                .count = count,
                .processor = current_processor(),
                .unfinished = count};
    lock_pool();
    for (pthread_t thread; pool.workers < count - 1; pool.workers++) {
        if (sb_start_thread(&thread, work, NULL) != 0)
            break;
        pthread_detach(thread);
    }
    mine.next = pool.open;
    pool.open = &mine;
    atomic_fetch_add_explicit(&pool.unclaimed, count, memory_order_relaxed);
    for (int woken = 0; woken < count - 1 && woken < pool.sleeping; woken++)
        pthread_cond_signal(&pool.work_posted);
    /* A worker that waits behind this thread needs a moment of the core, to leave it. */
    bool make_way = pool.sleeping > 0 || pool.went_alone;
    int own = 0;
    for (; mine.claimed < count; own++, make_way = false)
        run_one(&mine, make_way);
    pool.went_alone = own == count;
    pthread_mutex_unlock(&pool.lock);

    if (spin_until(&mine.unfinished, true))
        return;
    lock_pool();
    while (atomic_load_explicit(&mine.unfinished, memory_order_acquire) != 0)
        pthread_cond_wait(&pool.job_finished, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}
