#include "llm/engine/engine.h"

#include <unistd.h>

/* Blocks that only wait to be shared take a twentieth of the weights' memory, or hold this many
 * tokens. */
enum { WEIGHTS_PER_ALLOWANCE = 20, LEAST_ALLOWED_TOKENS = 256 };

static sb_status check_options(const sb_llm_options *options) {
    if (options->size < sizeof *options)
        return IO_INVALID("sb_llm_options.size is %zu; start from SB_LLM_OPTIONS_INIT",
                          options->size);
    if (options->dtype != SB_INHERIT && options->dtype != SB_F32 && options->dtype != SB_BF16)
        return IO_INVALID("a model's dtype is f32 or bf16");
    if (options->batch < 1 || options->batch > SB_LLM_MAX_BATCH)
        return IO_INVALID("the batch is %d, but must be from 1 to %d", options->batch,
                          SB_LLM_MAX_BATCH);
    if (options->prefill_chunk < 1 || options->prefill_chunk > SB_LLM_MAX_CHUNK)
        return IO_INVALID("the prefill chunk is %d, but must be from 1 to %d",
                          options->prefill_chunk, SB_LLM_MAX_CHUNK);
    return options->cache_tokens < 0 ? IO_INVALID("cache_tokens is negative") : SB_OK;
}

/* The tokenizer comes first, while its passing memory adds to nothing. */
static sb_status load(sb_llm *llm, const llm_path *folder, llm_checkpoint *checkpoint) {
    llm_model *model = &llm->model;
    IO_TRY(llm_checkpoint_open(checkpoint, folder));
    IO_TRY(llm_read_config(folder, &model->config));
    if (llm_has_file(folder, "tokenizer.json"))
        IO_TRY(llm_open_tokenizer(&llm->tokenizer, folder));
    sb_range_push("loading");
    const sb_status status = llm_load_weights(&model->weights, checkpoint, &model->config,
                                              llm->options.dtype, &model->runner);
    sb_range_pop();
    return status;
}

/* A slot is a block's number times its tokens, and must fit an i32. */
static sb_status open_cache(sb_llm *llm) {
    const int64_t block_bytes = (int64_t)llm_block_bytes(&llm->model),
                  memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const int64_t allowance =
        llm_most((int64_t)llm->info.weight_bytes / WEIGHTS_PER_ALLOWANCE / block_bytes,
                 LEAST_ALLOWED_TOKENS / LLM_BLOCK_TOKENS);
    const int64_t useful = llm->options.batch * llm_blocks_for(llm->info.context) + allowance;
    const int64_t asked = llm->options.cache_tokens
                              ? llm_blocks_for(llm_least(llm->options.cache_tokens, INT32_MAX))
                              : llm_most(memory / 2 / block_bytes, 1);
    return llm_cache_open(&llm->cache, &llm->model.runner, (size_t)block_bytes,
                          llm_least(llm_least(asked, useful), INT32_MAX / LLM_BLOCK_TOKENS),
                          allowance);
}

static sb_status prepare(sb_llm *llm) {
    llm_runner *runner = &llm->model.runner;
    llm_batch *batch = &llm->batch;
    const int64_t sequences = llm->options.batch,
                  rows = sequences +
                         llm_least(llm->options.prefill_chunk, sequences * llm->info.context);
    llm_twin *const lists[] = {&batch->ids,     &batch->positions, &batch->slots, &batch->starts,
                               &batch->lengths, &batch->wanted,    NULL};
    for (int i = 0; lists[i]; i++)
        IO_TRY(llm_allocate_twin(runner, (size_t)rows * sizeof(int32_t), lists[i]));
    IO_TRY(llm_allocate_twin(
        runner,
        (size_t)(sequences * llm_power_of_two_at_least(llm_blocks_for(llm->info.context))) *
            sizeof(int32_t),
        &batch->table));
    IO_TRY(
        llm_allocate(runner, SB_CPU, (size_t)rows * sizeof *llm->choices, (void **)&llm->choices));
    IO_TRY(llm_prepare_model(&llm->model, rows));
    IO_TRY(llm_prepare_chooser(&llm->chooser, &llm->model));
    return open_cache(llm);
}

static sb_status open_all(sb_llm *llm, const char *name, const sb_options *settings) {
    const llm_model *model = &llm->model;
    llm_checkpoint checkpoint = {0};
    IO_TRY(check_options(&llm->options));
    IO_TRY(llm_find_folder(name, &llm->folder));
    IO_TRY(llm_runner_open(&llm->model.runner, settings));
    const sb_status status = load(llm, &llm->folder, &checkpoint);
    llm_checkpoint_close(&checkpoint);
    IO_TRY(status);
    llm->info = (sb_llm_info){.folder = llm->folder.text,
                              .architecture = model->config.architecture,
                              .dtype = model->weights.dtype,
                              .vocabulary = model->config.vocabulary,
                              .context = model->config.context,
                              .weight_bytes = model->weights.bytes};
    return prepare(llm);
}

sb_status sb_llm_open(sb_llm **llm, const char *model, const sb_llm_options *options,
                      const sb_options *settings) {
    if (!llm)
        return IO_INVALID("sb_llm_open was given NULL for its result");
    sb_llm *made = *llm = calloc(1, sizeof *made);
    if (!made)
        return LLM_NO_MEMORY;
    made->options = options ? *options : (sb_llm_options)SB_LLM_OPTIONS_INIT;
    TAILQ_INIT(&made->unfinished);
    const sb_status status = open_all(made, model, settings);
    if (status != SB_OK) {
        sb_llm_close(made);
        *llm = NULL;
    }
    return status;
}

void sb_llm_close(sb_llm *llm) {
    if (!llm)
        return;
    while (!TAILQ_EMPTY(&llm->unfinished))
        llm_retire(TAILQ_FIRST(&llm->unfinished));
    llm_cache_close(&llm->cache);
    llm_runner_close(&llm->model.runner);
    sb_tokenizer_close(llm->tokenizer);
    free(llm);
}

const sb_tokenizer *sb_llm_tokenizer(const sb_llm *llm) { return llm ? llm->tokenizer : NULL; }

const sb_llm_info *sb_llm_describe(const sb_llm *llm) { return llm ? &llm->info : NULL; }
