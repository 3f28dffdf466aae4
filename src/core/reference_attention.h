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
    float slope; /* of the soft cap at that score, or 1 */
} sb_numbered_key;

typedef struct sb_online_softmax {
    float top, total, sink_weight;
    bool sees_a_key, is_nan;
} sb_online_softmax;

/* Of a bias or a sink. */
static inline float sb_reference_in_base_2(float x) {
    const float product = x * SB_LOG2_E_F32;
    return product < SB_LEAST_BIAS ? SB_LEAST_BIAS : product;
}

/* Writes the result's `width` columns to `out`. The values are [key][width]. `sink` may be NULL. */
sb_online_softmax sb_reference_attend(sb_chain_rule rule, const sb_numbered_key *keys,
                                      int64_t count, const float *values, int64_t width,
                                      const float *sink, float *out);

#endif
