/* What one rank holds of a tensor-parallel model.
 *
 * Every matrix is split by its outputs, and the ranks gather the results. No sum is split, so any
 * split gives the bits of one process. */
#ifndef SB_LLM_MODEL_SHARE_H
#define SB_LLM_MODEL_SHARE_H

#include "llm/model/config.h"
#include "samebits_dist.h"

typedef struct llm_run {
    int64_t first, count;
} llm_run;

/* The things that are split. */
typedef enum llm_division {
    LLM_HEADS,
    LLM_WIDTH,
    LLM_HIDDEN,
    LLM_VOCABULARY,
    LLM_DIVISION_COUNT
} llm_division;

/* Starts zeroed. free() releases `lengths[0]`. */
typedef struct llm_share {
    int ranks, rank;
    llm_run own[LLM_DIVISION_COUNT];
    llm_run kv_heads;                     /* that its heads read; two ranks may need the same one */
    int64_t *lengths[LLM_DIVISION_COUNT]; /* of each rank's; for heads, in columns */
} llm_share;

/* A NULL mesh is one rank, which has everything. */
sb_status llm_divide(llm_share *share, const llm_config *config, const sb_mesh *mesh);

#endif
