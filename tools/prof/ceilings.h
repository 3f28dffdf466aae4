/* What the machine can do, against which each task's speed is set. */
#ifndef SB_PROF_CEILINGS_H
#define SB_PROF_CEILINGS_H

#include "samebits.h"

#include <jansson.h>

enum { PROF_ONE_THREAD, PROF_ALL_THREADS, PROF_TEAMS };
enum { PROF_PEAK_F32, PROF_PEAK_F64, PROF_PEAK_BF16, PROF_PEAKS };
enum { PROF_SIZES = 7 };

static inline const char *prof_peak_name(int peak) {
    return peak == PROF_PEAK_F64 ? "f64" : peak == PROF_PEAK_BF16 ? "bf16" : "f32";
}

/* 16 KB to 64 MB, since each level of cache has a speed of its own. */
static inline size_t prof_read_size(int step) { return (size_t)16384 << 2 * step; }

typedef struct prof_ceilings {
    char host[64];
    int threads;
    double gflops[PROF_TEAMS][PROF_PEAKS];
    double gbps[PROF_TEAMS][PROF_SIZES];
} prof_ceilings;

/* Fills in all but the host. */
typedef sb_status prof_ceiling_meter(prof_ceilings *ceilings);

/* From the folder's ceilings.json. If it has none, they are measured and kept there. */
sb_status prof_find_ceilings(const char *directory, prof_ceiling_meter *measure,
                             prof_ceilings *ceilings);

json_t *prof_ceilings_json(const prof_ceilings *ceilings);

/* The nanoseconds that this work takes at the ceilings of that many workers. */
double prof_ideal_ns(const prof_ceilings *ceilings, int peak, double flops, double bytes,
                     int workers);

#endif
