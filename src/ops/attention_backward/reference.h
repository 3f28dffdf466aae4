/* What the references under `ieee` and on tensor cores share. */
#ifndef SB_OPS_ATTENTION_BACKWARD_REFERENCE_H
#define SB_OPS_ATTENTION_BACKWARD_REFERENCE_H

#include "core/reference_rows.h"
#include "ops/attention/reference_scores.h"
#include "ops/attention_backward/attention_backward.h"

/* Whether the mask shows the score at [batch, head, query, key], and what it adds to it. */
bool sb_backward_mask_shows(const sb_problem *problem, sb_work work, sb_index score,
                            sb_number *bias);

sb_status sb_backward_reference_in_chains(const sb_problem *problem, sb_chain_rule rule,
                                          sb_score_rule scoring);

#endif
