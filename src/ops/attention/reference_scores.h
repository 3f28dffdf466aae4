/* A score from its dot, for the references of attention and of its gradients. */
#ifndef SB_OPS_ATTENTION_REFERENCE_SCORES_H
#define SB_OPS_ATTENTION_REFERENCE_SCORES_H

#include "core/reference_attention.h"
#include "kernels/elementary/elementary.h"

typedef struct sb_score_rule {
    double scale, softcap;
} sb_score_rule;

/* A score before its bias, with the slope of the soft cap there. */
typedef struct sb_capped_score {
    sb_number score, slope;
} sb_capped_score;

static inline sb_capped_score sb_reference_capped(sb_work work, sb_score_rule rule, sb_number dot) {
    const sb_number scaled = sb_number_multiply(dot, sb_number_of(work, rule.scale)),
                    cap = sb_number_of(work, rule.softcap), one = sb_number_of(work, 1);
    if (rule.softcap == 0)
        return (sb_capped_score){scaled, one};
    const sb_number h = sb_number_function(SB_TANH, sb_number_divide(scaled, cap));
    return (sb_capped_score){sb_number_multiply(h, cap),
                             sb_number_subtract(one, sb_number_multiply(h, h))};
}

/* On tensor cores, from chain(q, k). A bias of +0 stands for none, since no later step sees a
 * zero's sign. */
static inline void sb_reference_score(sb_numbered_key *key, sb_score_rule rule, float dot,
                                      float bias) {
    const sb_score_rule in_base_2 = {sb_scale_in_base_2(rule.scale),
                                     sb_scale_in_base_2(rule.softcap)};
    const sb_capped_score capped =
        sb_reference_capped(SB_WORK_F32, in_base_2, sb_number_of(SB_WORK_F32, dot));
    key->score = (float)capped.score.real + sb_reference_in_base_2(bias);
    key->slope = (float)capped.slope.real;
}

#endif
