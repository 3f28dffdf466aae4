/* A build of the library with a planted fault, for --library and --against. Link it to the real
 * one. -DSLOWDOWN=20 makes each run 20% longer; -DFLIP changes the lowest bit of an add. */
#include "samebits.h"

#include <dlfcn.h>
#include <time.h>

#ifndef SLOWDOWN
#define SLOWDOWN 0
#endif

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

sb_status sb_run(sb_plan *plan, void *const *data, void *workspace, sb_stream *stream) {
    static __typeof__(sb_run) *real;
    if (!real)
        *(void **)&real = dlsym(dlopen("libsamebits.so.0", RTLD_NOW), "sb_run");
    const double start = seconds();
    const sb_status status = real(plan, data, workspace, stream);
    for (const double end = start + (seconds() - start) * (1 + SLOWDOWN / 100.0); seconds() < end;)
        continue;
#ifdef FLIP
    *(char *)data[2] ^= 1;
#endif
    return status;
}
