#include "bench/measure/ceilings.h"

#include "base/cpu.h"
#include "bench/measure/loops.h"
#include "bench/measure/memory.h"
#include "bench/measure/team.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 4 };

static const double sample_seconds = 1e-3;

typedef struct stretch {
    const char *memory;
    size_t bytes;
} stretch;

static void read_share(const void *context, int thread, int threads) {
    const stretch *all = context;
    const bench_span span = bench_share_of(all->bytes, thread, threads);
    bench_widest_loops(SB_F32)->read(all->memory + span.first, span.size);
}

/* Billions of `work` a second, in the fastest sample: other programs only ever slow one down. */
static sb_status best_rate(bench_team team, double work, double *rate) {
    int64_t calls = 1;
    *rate = 0;
    for (int samples = 0; samples < SAMPLES;) {
        double seconds;
        if (bench_team_work(&team, calls, &seconds) != SB_BENCH_OK)
            return SB_ERROR_SYSTEM;
        *rate = fmax(*rate, work * (double)calls / fmax(seconds, 1e-9) / 1e9);
        if (seconds < sample_seconds / 2)
            calls *= 4;
        else
            samples++;
    }
    return SB_OK;
}

static sb_status measure_team(prof_ceilings *ceilings, int team, const char *memory) {
    static const sb_dtype dtypes[PROF_PEAKS] = {SB_F32, SB_F64, SB_BF16};
    const int threads = team == PROF_ONE_THREAD ? 1 : ceilings->threads;
    for (int i = 0; i < PROF_PEAKS; i++) {
        const bench_peak *peak = bench_find_peak(&(sb_dtype){dtypes[i]});
        SB_TRY(best_rate((bench_team){threads, bench_peak_share, peak}, peak->flops * threads,
                         &ceilings->gflops[team][i]));
    }
    for (int step = PROF_SIZES - 1; step >= 0; step--) {
        const stretch all = {memory, prof_read_size(step)};
        SB_TRY(best_rate((bench_team){threads, read_share, &all}, (double)all.bytes,
                         &ceilings->gbps[team][step]));
        if (step + 1 < PROF_SIZES) /* less data is never slower, so that was noise */
            ceilings->gbps[team][step] =
                fmax(ceilings->gbps[team][step], ceilings->gbps[team][step + 1]);
    }
    return SB_OK;
}

sb_status bench_measure_ceilings(prof_ceilings *ceilings) {
    const size_t bytes = prof_read_size(PROF_SIZES - 1);
    void *memory;
    if (bench_allocate(bytes, &memory) != SB_BENCH_OK)
        return SB_ERROR_MEMORY;
    memset(memory, 1, bytes);
    ceilings->threads = sb_this_cpu()->cores;
    sb_status status = SB_OK;
    for (int team = 0; team < PROF_TEAMS && status == SB_OK; team++)
        status = measure_team(ceilings, team, memory);
    free(memory);
    return status;
}
