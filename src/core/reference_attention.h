/* One query's attention under a tensor-core arithmetic, for the references of attention and of
 * its gradients. */
#ifndef SB_CORE_REFERENCE_ATTENTION_H
#define SB_CORE_REFERENCE_ATTENTION_H

#include "core/reference_chain.h"

/* A key that has a number. */
typedef struct sb_numbered_key {
    int64_t key; /* its place in the sequence */
    bool is_visible;
    float score; /* t, if it is visible */
} sb_numbered_key;

typedef struct sb_online_softmax {
    float top, total;
    bool sees_a_key, is_nan;
} sb_online_softmax;

/* t, from chain(q, k). A bias of +0 stands for none, since no later step sees a zero's sign. */
static inline float sb_reference_score(float dot, double scale, float bias) {
    const float in_base_2 = bias * SB_LOG2_E_F32;
    return dot * sb_scale_in_base_2(scale) +
           (in_base_2 < SB_LEAST_BIAS ? SB_LEAST_BIAS : in_base_2);
}

/* Writes the result's `width` columns to `out`. The values are [key][width]. */
sb_online_softmax sb_reference_attend(sb_chain_rule rule, const sb_numbered_key *keys,
                                      int64_t count, const float *values, int64_t width,
                                      float *out);

#endif
