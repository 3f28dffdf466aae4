/* What this machine offers. */
#ifndef SB_BASE_CPU_H
#define SB_BASE_CPU_H

#include "base/base.h"

enum { SB_ISA_COUNT = SB_ISA_NEON + 1 };

typedef struct sb_cpu {
    bool isa[SB_ISA_COUNT]; /* built, and supported by both processor and system */
    bool pair_dot;          /* vdpbf16ps, where it is faster than two fmas */
    bool intel;             /* whose cores prefetch differently, so some kernels are tuned apart */
    bool zen5;              /* or later, whose AVX-512 fmas run at twice Zen 4's rate */
    int cores;              /* that this process may run on */
    int64_t level2_bytes;
} sb_cpu;

const sb_cpu *sb_this_cpu(void);

#endif
