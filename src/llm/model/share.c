#include "llm/model/share.h"

/* Rows come in runs that fill whole vectors, where there are enough of them. */
enum { ROW_UNIT = 32 };

static int64_t start_of(int64_t total, int ranks, int rank, bool is_rows) {
    const int64_t unit = is_rows && total >= 8 * ROW_UNIT * ranks ? ROW_UNIT : 1;
    return llm_least((total + unit - 1) / unit * rank / ranks * unit, total);
}

sb_status llm_divide(llm_share *share, const llm_config *config, const sb_mesh *mesh) {
    const int64_t totals[] = {config->heads, config->width, config->hidden, config->vocabulary};
    const int ranks = share->ranks = mesh ? sb_mesh_describe(mesh)->size : 1;
    share->rank = mesh ? sb_mesh_describe(mesh)->rank : 0;
    if (ranks > llm_least(llm_least(config->width, config->hidden), config->vocabulary))
        return IO_INVALID("the model is too narrow for %d ranks", ranks);
    int64_t *lengths = calloc(LLM_DIVISION_COUNT * (size_t)ranks, sizeof *lengths);
    if (!lengths)
        return LLM_NO_MEMORY;
    for (int split = 0; split < LLM_DIVISION_COUNT; split++) {
        share->lengths[split] = lengths + split * ranks;
        for (int rank = 0; rank < ranks; rank++) {
            const int64_t first = start_of(totals[split], ranks, rank, split != LLM_HEADS),
                          count =
                              start_of(totals[split], ranks, rank + 1, split != LLM_HEADS) - first;
            share->lengths[split][rank] = count * (split == LLM_HEADS ? config->head_width : 1);
            if (rank == share->rank)
                share->own[split] = (llm_run){first, count};
        }
    }
    const llm_run heads = share->own[LLM_HEADS];
    const int64_t group = config->heads / config->kv_heads, first = heads.first / group;
    share->kv_heads =
        (llm_run){first, heads.count ? (heads.first + heads.count - 1) / group + 1 - first : 0};
    return SB_OK;
}
