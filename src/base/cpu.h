/* What this machine offers. */
#ifndef SB_BASE_CPU_H
#define SB_BASE_CPU_H

#include "base/tuning.h"

enum { SB_ISA_COUNT = SB_ISA_NEON + 1 };

typedef struct sb_cpu {
    bool isa[SB_ISA_COUNT]; /* built, and supported by both processor and system */
    bool pair_dot;          /* it has vdpbf16ps */
    int cores;              /* that this process may keep busy */
    sb_tuning tuning;
} sb_cpu;

const sb_cpu *sb_this_cpu(void);

#endif
