/* The loops that Python is too slow to drive: the ceilings, a threaded memcpy and tiny calls.
 * Each one returns the seconds that it took, or a negative number on failure.
 * Build with -march=native -ffp-contract=fast, so that the ceilings are this CPU's. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "samebits.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define CHAINS 24 /* enough to hide the latency of an FMA, few enough to stay in registers */
#else
#define CHAINS 12
#endif

/* One stream leaves memory bandwidth unused on CPUs whose prefetchers follow several. */
#define READ_STREAMS 4
#define UNROLL _Pragma("GCC unroll 24")

typedef float float_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t bit_vector __attribute__((vector_size(VECTOR_BYTES), may_alias));

typedef struct job {
    void (*share)(const struct job *job, int thread);
    int threads;
    int64_t repeats;
    int64_t steps;
    int buffer_count;
    char *const *buffers; /* aligned to 64 bytes */
    const size_t *sizes;
    atomic_int ready;
    atomic_int started;
} job;

typedef struct worker {
    job *job;
    int index;
    pthread_t thread;
    double finished;
} worker;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Makes the compiler assume that the memory is read and changed here. */
static void escape(const void *memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }

static void *work(void *argument) {
    worker *self = argument;
    atomic_fetch_add(&self->job->ready, 1);
    while (!atomic_load(&self->job->started))
        sched_yield();
    for (int64_t i = 0; i < self->job->repeats; i++)
        self->job->share(self->job, self->index);
    self->finished = now();
    return NULL;
}

/* A new thread may start on its creator's core and stay there for most of a sample. */
static void avoid_this_core(pthread_attr_t *attributes) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2)
        return;
    CPU_CLR(sched_getcpu(), &cores);
    pthread_attr_setaffinity_np(attributes, sizeof cores, &cores);
}

/* Starting and joining the threads is left out, as it is for a library with a pool. */
static double time_job(job *job) {
    worker workers[SB_MAX_THREADS];
    workers[0] = (worker){.job = job};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    avoid_this_core(&attributes);
    int count = 1;
    for (; count < job->threads; count++) {
        workers[count] = (worker){.job = job, .index = count};
        if (pthread_create(&workers[count].thread, &attributes, work, &workers[count]) != 0)
            break;
    }
    pthread_attr_destroy(&attributes);
    while (atomic_load(&job->ready) < count - 1)
        sched_yield();
    double start = now();
    atomic_store(&job->started, 1);
    work(&workers[0]);
    double end = workers[0].finished;
    for (int i = 1; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        end = workers[i].finished > end ? workers[i].finished : end;
    }
    return count == job->threads ? end - start : -1;
}

static inline __attribute__((always_inline)) void multiply_add(int64_t steps, int bf16) {
    float_vector sums[CHAINS];
    float_vector factor = (float_vector){0} + 0.5f;
    UNROLL
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = factor + (float)(chain + 1);
    for (int64_t step = 0; step < steps; step++) {
        UNROLL
        for (int chain = 0; chain < CHAINS; chain++) {
#ifdef __AVX512BF16__
            if (bf16) {
                __asm__("vdpbf16ps %1, %1, %0" : "+v"(sums[chain]) : "v"(factor));
                continue;
            }
#endif
            sums[chain] = sums[chain] * factor + factor;
        }
    }
    (void)bf16;
    float_vector total = {0};
    UNROLL
    for (int chain = 0; chain < CHAINS; chain++)
        total += sums[chain];
    escape(&total);
}

static void f32_share(const job *job, int thread) {
    (void)thread;
    multiply_add(job->steps, 0);
}

static void bf16_share(const job *job, int thread) {
    (void)thread;
    multiply_add(job->steps, 1);
}

/* The time that `flops` operations take at the peak rate, from a loop of a fixed length. */
double time_peak(double flops, int bf16, int threads, int64_t repeats) {
    job job = {.share = bf16 ? bf16_share : f32_share,
               .threads = threads,
               .repeats = repeats,
               .steps = 100000};
    double done = 2.0 * CHAINS * VECTOR_BYTES / sizeof(float) * (double)job.steps * threads;
#ifdef __AVX512BF16__
    done *= bf16 ? 2 : 1;
#endif
    return time_job(&job) * flops / done;
}

static void read_share(const job *job, int thread) {
    bit_vector seen[READ_STREAMS] = {{0}};
    for (int buffer = 0; buffer < job->buffer_count; buffer++) {
        size_t length = job->sizes[buffer] / VECTOR_BYTES / READ_STREAMS / job->threads;
        const bit_vector *data = (const bit_vector *)job->buffers[buffer];
        data += length * READ_STREAMS * thread;
        for (size_t i = 0; i < length; i++) {
            UNROLL
            for (int stream = 0; stream < READ_STREAMS; stream++)
                seen[stream] ^= data[length * stream + i];
        }
    }
    bit_vector total = {0};
    UNROLL
    for (int stream = 0; stream < READ_STREAMS; stream++)
        total ^= seen[stream];
    escape(&total);
}

double time_read(char *const *buffers, const size_t *sizes, int count, int threads,
                 int64_t repeats) {
    return time_job(&(job){.share = read_share,
                           .threads = threads,
                           .repeats = repeats,
                           .buffer_count = count,
                           .buffers = buffers,
                           .sizes = sizes});
}

static void copy_share(const job *job, int thread) {
    size_t share = job->sizes[0] / job->threads / 64 * 64;
    size_t start = share * thread;
    size_t bytes = thread == job->threads - 1 ? job->sizes[0] - start : share;
    memcpy(job->buffers[0] + start, job->buffers[1] + start, bytes);
}

double time_copy(char *to, char *from, size_t bytes, int threads, int64_t repeats) {
    return time_job(&(job){.share = copy_share,
                           .threads = threads,
                           .repeats = repeats,
                           .buffers = (char *[]){to, from},
                           .sizes = &bytes});
}

/* The library's functions come as pointers, so that this file links against no one build. */

double time_add(__typeof__(sb_add) *add, const sb_tensor *a, const sb_tensor *b,
                const sb_tensor *out, int64_t repeats) {
    double start = now();
    for (int64_t i = 0; i < repeats; i++)
        if (add(a, b, out, NULL) != SB_OK)
            return -1;
    return now() - start;
}

double time_run(__typeof__(sb_run) *run, sb_plan *plan, void *const *data, void *workspace,
                int64_t repeats) {
    double start = now();
    for (int64_t i = 0; i < repeats; i++)
        if (run(plan, data, workspace, NULL) != SB_OK)
            return -1;
    return now() - start;
}
