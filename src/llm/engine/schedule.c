/* Continuous batching. Each step takes one token from every sequence that is decoding, and as much
 * of the prompts, in order, as the chunk allows. Nothing decided here can change a result. */
#include "base/sized.h"
#include "llm/engine/engine.h"

#include <inttypes.h>

/* A model's own limit is often its whole context, which few answers reach. A sequence under that
 * limit reserves the cache for this many new tokens at a time, and any other for all of its own. */
enum { RESERVED_TOKENS = 128 };

static int64_t tokens_to_reserve(const llm_sequence *sequence) {
    return sequence->has_models_limit ? llm_least(sequence->count + RESERVED_TOKENS, sequence->most)
                                      : sequence->most;
}

static int64_t blocks_to_reserve(const sb_llm *llm, const llm_sequence *sequence) {
    return llm_least(llm_blocks_for(tokens_to_reserve(sequence) - 1), llm->cache.limit);
}

/* If it runs again, its keys and values are computed anew, with the same bits. */
static void stop_running(sb_llm *llm, llm_sequence *sequence) {
    llm_cache_give_back(&llm->cache, sequence->promised, sequence->blocks, sequence->block_count);
    llm->running_count -= sequence->is_running;
    sequence->is_running = false;
    sequence->promised = sequence->computed = sequence->block_count = 0;
    sequence->prefix = 0;
}

void llm_retire(llm_sequence *sequence) {
    sb_llm *llm = sequence->llm;
    if (sequence->shown.finish == SB_LLM_UNFINISHED)
        llm_sequence_finish(sequence, SB_LLM_CANCELLED);
    stop_running(llm, sequence);
    llm->info.unfinished--;
    TAILQ_REMOVE(&llm->unfinished, sequence, link);
    sequence->llm = NULL;
}

static sb_status queue(sb_llm *llm, llm_sequence *sequence) {
    if (llm_sequence_is_idle(sequence))
        return llm_sequence_finish(sequence, SB_LLM_LENGTH);
    if (llm_blocks_for(tokens_to_reserve(sequence) - 1) > llm->cache.limit)
        return IO_FAIL(SB_ERROR_MEMORY,
                       "the prompt and max_tokens come to %" PRId64
                       " tokens, but the cache holds %" PRId64
                       "; lower max_tokens, or raise the cache's tokens",
                       sequence->most, llm->cache.limit * LLM_BLOCK_TOKENS);
    sequence->llm = llm;
    llm->info.unfinished++;
    TAILQ_INSERT_TAIL(&llm->unfinished, sequence, link);
    return SB_OK;
}

sb_status sb_llm_submit(sb_llm *llm, const sb_llm_request *request,
                        const sb_llm_sequence **sequence) {
    if (!llm || !request || !sequence)
        return IO_INVALID("sb_llm_submit was given NULL");
    *sequence = NULL;
    sb_llm_request all = SB_LLM_REQUEST_INIT;
    IO_TRY(SB_READ_SIZED(sb_llm_request, scores_prompt, &all, request));
    const bool has_models_limit = all.max_tokens == SB_LLM_MODEL_DEFAULT;
    IO_TRY(llm_apply_generation_config(&llm->generation, &all));
    llm_sequence *made;
    IO_TRY(llm_sequence_make(&made, &all, &llm->model.config, llm->tokenizer));
    made->has_models_limit = has_models_limit;
    const sb_status status = queue(llm, made);
    if (status == SB_OK)
        *sequence = &made->shown;
    else
        llm_sequence_free(made);
    return status;
}

void sb_llm_release(const sb_llm_sequence *shown) {
    llm_sequence *sequence = (llm_sequence *)shown; /* its first member */
    if (sequence && sequence->llm)
        llm_retire(sequence);
    if (sequence)
        llm_sequence_free(sequence);
}

#define EACH_RUNNING(sequence, llm)                                                                \
    for (llm_sequence * (sequence) = TAILQ_FIRST(&(llm)->unfinished), *next;                       \
         (sequence) && (next = TAILQ_NEXT(sequence, link), (sequence)->is_running);                \
         (sequence) = next)

/* Only a failure of the device's memory leaves a message. */
static sb_status reserve(sb_llm *llm, llm_sequence *sequence) {
    const int64_t more = blocks_to_reserve(llm, sequence) - sequence->promised;
    if (!llm_cache_can_promise(&llm->cache, more))
        return SB_ERROR_MEMORY;
    IO_TRY(llm_cache_promise(&llm->cache, more));
    sequence->promised += more;
    return SB_OK;
}

static void preempt_newest(sb_llm *llm) {
    llm_sequence *newest = TAILQ_FIRST(&llm->unfinished);
    EACH_RUNNING (sequence, llm)
        newest = sequence;
    stop_running(llm, newest);
}

/* Newer sequences make room for one that has used up its blocks, so the oldest always goes on. */
static void extend_reservations(sb_llm *llm) {
    EACH_RUNNING (sequence, llm)
        while (sequence->is_running && sequence->has_models_limit &&
               llm_blocks_for(sequence->count) > sequence->promised &&
               reserve(llm, sequence) != SB_OK)
            preempt_newest(llm);
}

/* One that finds the cache or the device's memory full waits, unless no other could free any. */
static sb_status admit(sb_llm *llm) {
    llm_sequence *sequence;
    TAILQ_FOREACH (sequence, &llm->unfinished, link) {
        if (sequence->is_running)
            continue;
        if (llm->running_count == llm->options.batch)
            break;
        const sb_status status = reserve(llm, sequence);
        if (status != SB_OK && !llm->running_count) {
            llm_retire(sequence);
            return status;
        }
        if (status != SB_OK)
            break;
        sequence->is_running = true;
        llm->running_count++;
    }
    return SB_OK;
}

/* The prompt's last token is always computed, for its logits. So is all of one that is scored. */
static void share_blocks(sb_llm *llm, llm_sequence *sequence) {
    while (llm->options.reuses_prefixes && !sequence->request.scores_prompt &&
           sequence->computed % LLM_BLOCK_TOKENS == 0 &&
           sequence->computed + LLM_BLOCK_TOKENS < sequence->count) {
        const int32_t block =
            llm_cache_share(&llm->cache, &sequence->prefix, sequence->tokens + sequence->computed);
        if (block < 0)
            return;
        sequence->blocks[sequence->block_count++] = block;
        sequence->computed += LLM_BLOCK_TOKENS;
        llm->info.reused_tokens += LLM_BLOCK_TOKENS;
    }
}

/* A block is listed as soon as its last token is in the batch. A later sequence of the same batch
 * may share it, since each layer stores all its keys before it reads any. */
static void add_row(sb_llm *llm, llm_sequence *sequence) {
    llm_batch *batch = &llm->batch;
    const int64_t row = batch->rows++, position = sequence->computed++,
                  within = position % LLM_BLOCK_TOKENS;
    if (within == 0)
        sequence->blocks[sequence->block_count++] = llm_cache_take(&llm->cache);
    const int32_t block = sequence->blocks[sequence->block_count - 1];
    ((int32_t *)batch->ids.host)[row] = sequence->tokens[position];
    ((int32_t *)batch->positions.host)[row] = (int32_t)position;
    ((int32_t *)batch->slots.host)[row] = block * LLM_BLOCK_TOKENS + (int32_t)within;
    if (within + 1 == LLM_BLOCK_TOKENS && llm->options.reuses_prefixes)
        llm_cache_list(&llm->cache, block, &sequence->prefix, sequence->tokens + position - within);
    if (position >= sequence->asked &&
        (sequence->request.scores_prompt || sequence->computed == sequence->count)) {
        sequence->asked = position + 1;
        llm->choices[batch->wanted_count] = (llm_choice){sequence, position + 1};
        ((int32_t *)batch->wanted.host)[batch->wanted_count++] = (int32_t)row;
    }
}

static void add_sequence(sb_llm *llm, llm_sequence *sequence, int64_t rows) {
    llm_batch *batch = &llm->batch;
    while (rows--)
        add_row(llm, sequence);
    int32_t *blocks = (int32_t *)batch->table.host + batch->sequences * batch->table_width;
    memset(blocks, 0, (size_t)batch->table_width * sizeof *blocks);
    memcpy(blocks, sequence->blocks, (size_t)sequence->block_count * sizeof *blocks);
    ((int32_t *)batch->lengths.host)[batch->sequences++] = (int32_t)sequence->computed;
    ((int32_t *)batch->starts.host)[batch->sequences] = (int32_t)batch->rows;
}

/* Shapes follow from what sequences have reserved, so that decoding seldom makes new plans. */
static void fill_batch(sb_llm *llm) {
    llm_batch *batch = &llm->batch;
    int64_t chunk_left = llm->options.prefill_chunk;
    batch->rows = batch->sequences = batch->wanted_count = batch->table_width = 0;
    batch->cache = llm->cache.memory.start;
    batch->cache_blocks = llm->cache.size;
    EACH_RUNNING (sequence, llm)
        batch->table_width =
            llm_most(batch->table_width, llm_power_of_two_at_least(sequence->promised));
    EACH_RUNNING (sequence, llm) {
        const bool decodes = sequence->shown.count && sequence->computed + 1 == sequence->count;
        if (!decodes && !chunk_left)
            continue;
        share_blocks(llm, sequence);
        const int64_t rows =
            decodes ? 1
                    : llm_least(llm_least(sequence->count, sequence->most - 1) - sequence->computed,
                                chunk_left);
        chunk_left -= decodes ? 0 : rows;
        add_sequence(llm, sequence, rows);
    }
}

/* Such a sequence fails, since an answer that was cut short there would depend on the cache. */
static bool has_outgrown_cache(const sb_llm *llm, const llm_sequence *sequence) {
    return sequence->shown.finish == SB_LLM_UNFINISHED && sequence->shown.count &&
           llm_blocks_for(sequence->count) > llm->cache.limit;
}

sb_status sb_llm_step(sb_llm *llm) {
    if (!llm)
        return IO_INVALID("sb_llm_step was given NULL");
    extend_reservations(llm);
    IO_TRY(admit(llm));
    if (!llm->running_count)
        return SB_OK;
    fill_batch(llm);
    llm->info.computed_tokens += llm->batch.rows;
    llm->info.cache_bytes = (size_t)llm->cache.touched * llm->cache.block_bytes;
    llm_runner *runner = &llm->model.runner;
    sb_range_push(llm->batch.rows > llm->batch.sequences ? "prefill" : "decode");
    runner->has_failed_together = false;
    runner->status = llm_agree(runner, SB_OK, "a step of the model", llm->batch.ids.host,
                               (size_t)llm->batch.rows * sizeof(int32_t));
    sb_status status =
        llm_choose(&llm->chooser, &llm->model, llm_forward(&llm->model, &llm->batch), llm->choices);
    status = llm_agree(runner, status, "the end of a step", NULL, 0);
    sb_range_pop();
    const char *error = NULL;
    EACH_RUNNING (sequence, llm) {
        if (status == SB_OK && has_outgrown_cache(llm, sequence))
            llm_sequence_outgrow(sequence, llm->cache.limit * LLM_BLOCK_TOKENS);
        error = error ? error : sequence->shown.error;
        if (status != SB_OK || sequence->shown.finish != SB_LLM_UNFINISHED)
            llm_retire(sequence);
    }
    if (status != SB_OK) /* some of the listed blocks were never filled */
        llm_cache_forget(&llm->cache);
    IO_TRY(status);
    return error && !llm->options.reads_sequence_errors ? IO_INVALID("%s", error) : SB_OK;
}
