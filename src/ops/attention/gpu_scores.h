/* Soft caps and sinks, for the plain GPU kernels of attention and of its gradients. */
#ifndef SB_OPS_ATTENTION_GPU_SCORES_H
#define SB_OPS_ATTENTION_GPU_SCORES_H

#include "gpu/values.h"
#include "ops/attention/gpu_rows.h"
#include "simd/elementary/exp.h"

/* A score before its bias, with the slope of the soft cap there. */
typedef struct capped_score {
    real score, slope;
} capped_score;

/* It is a call, so that a kernel with many scores stays quick to build. */
SB_RARE real tanh_of_ratio(real score, real softcap) { return vec_tanh(score / softcap); }

SB_INLINE capped_score cap_score(real scaled, real softcap) {
    capped_score made = {scaled, 1};
    if (softcap != 0) {
        const real h = tanh_of_ratio(scaled, softcap);
        made.score = h * softcap;
        made.slope = 1 - h * h;
    }
    return made;
}

/* -inf in a call without sinks. */
SB_INLINE real load_sink(GLOBAL const char *workspace, FIXED attention_sinks *sinks, int64_t head) {
    if (!sinks->are_given)
        return LOWEST;
    GLOBAL const char *data = workspace + sinks->offset;
    return sinks->dtype == GPU_F64 ? (real)((GLOBAL const double *)data)[head]
                                   : load(data, (int)sinks->dtype, head);
}

#endif
