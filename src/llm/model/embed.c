/* The tokens' rows of the table. Among ranks, each looks up those that it has, they gather them in
 * the order of the ranks, and each puts them back in the order of the batch. */
#include "llm/model/forward.h"

static sb_tensor look_up(llm_model *model, llm_mirror ids, int64_t count, sb_tensor rows) {
    llm_runner *run = &model->runner;
    if (count)
        LLM_CALL(run, "embedding", LLM_SEND(run, ids, SB_I32, count), model->weights.embedding,
                 rows);
    return rows;
}

sb_tensor llm_embed_tokens(llm_model *model, const llm_batch *batch, void *to, void *spare) {
    const llm_share *share = &model->share;
    llm_runner *run = &model->runner;
    const sb_tensor rows =
        LLM_TENSOR(run, to, model->weights.embedding.dtype, batch->rows, model->config.width);
    if (share->ranks == 1)
        return look_up(model, batch->ids, batch->rows, rows);

    const int32_t *ids = batch->ids.host;
    int32_t *own_ids = model->own_ids.host, *places = model->places.host;
    int64_t *counts = model->row_counts, own_first = 0, placed = 0;
    for (int64_t rank = 0, first = 0; rank < share->ranks;
         first += share->lengths[LLM_VOCABULARY][rank++]) {
        own_first = rank == share->rank ? placed : own_first;
        counts[rank] = 0;
        for (int64_t row = 0; row < batch->rows; row++) {
            if (ids[row] < first || ids[row] >= first + share->lengths[LLM_VOCABULARY][rank])
                continue;
            if (rank == share->rank)
                own_ids[counts[rank]] = (int32_t)(ids[row] - first);
            counts[rank]++;
            places[row] = (int32_t)placed++;
        }
    }
    sb_tensor gathered = rows;
    gathered.data = spare;
    const int64_t count = counts[share->rank];
    llm_gather(run, look_up(model, model->own_ids, count, llm_slice(gathered, 0, own_first, count)),
               0, counts, gathered);
    LLM_CALL(run, "take", gathered, LLM_SEND(run, model->places, SB_I32, batch->rows), rows);
    return rows;
}
