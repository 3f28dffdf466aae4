#include "base/sized.h"
#include "llm/engine/engine.h"
#include "llm/model/memory.h"

#include <unistd.h>

/* Blocks that only wait to be shared take a twentieth of the weights' memory, or hold this many
 * tokens. */
enum { WEIGHTS_PER_ALLOWANCE = 20, LEAST_ALLOWED_TOKENS = 256 };

static sb_status check_options(const sb_llm_options *options) {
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
    llm_read_generation_config(folder, model->config.vocabulary,
                               llm->options.ignores_generation_config, &llm->generation);
    IO_TRY(llm_divide(&model->share, &model->config, llm->options.mesh));
    if (llm_has_file(folder, "tokenizer.json"))
        IO_TRY(llm_open_tokenizer(&llm->tokenizer, folder));
    sb_range_push("loading");
    const sb_status status =
        llm_load_weights(&model->weights, checkpoint, &model->config, &model->share,
                         llm->options.dtype, &model->runner.settings);
    sb_range_pop();
    return status;
}

/* Half the host's memory, or half of what a limit leaves beside the weights. Ranks are taken to
 * share one host. A GPU's cache is allocated as it grows, and counts against no such limit. */
static int64_t default_cache_bytes(const sb_llm *llm) {
    const int ranks = llm->model.share.ranks;
    const int64_t of_host = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / ranks;
    if (llm->model.runner.device != SB_CPU)
        return of_host / 2;
    const int64_t of_group = llm_cgroup_memory_limit() / ranks - (int64_t)llm->info.weight_bytes;
    return llm_least(llm_least(of_host, of_group), llm_address_space_left()) / 2;
}

/* A slot is a block's number times its tokens, and must fit an i32. The ranks must all schedule
 * alike, so they take the least of their sizes. */
static sb_status open_cache(sb_llm *llm) {
    llm_runner *runner = &llm->model.runner;
    const int64_t block_bytes = llm_most((int64_t)llm_block_bytes(&llm->model), 1);
    int64_t blocks[] = {
        llm_most((int64_t)llm->info.weight_bytes / WEIGHTS_PER_ALLOWANCE / block_bytes,
                 LEAST_ALLOWED_TOKENS / LLM_BLOCK_TOKENS),
        llm->options.cache_tokens ? llm_blocks_for(llm_least(llm->options.cache_tokens, INT32_MAX))
                                  : llm_most(default_cache_bytes(llm) / block_bytes, 1)};
    const sb_tensor both = LLM_TENSOR(runner, blocks, SB_I64, 2);
    const sb_status status =
        runner->mesh ? sb_all_reduce(runner->mesh, "min", &both, &both, NULL) : SB_OK;
    runner->has_failed_together = status != SB_OK;
    IO_TRY(status);
    const int64_t allowance = blocks[0],
                  useful = llm->options.batch * llm_blocks_for(llm->info.context) + allowance;
    return llm_cache_open(&llm->cache, runner, (size_t)block_bytes,
                          llm_least(llm_least(blocks[1], useful), INT32_MAX / LLM_BLOCK_TOKENS),
                          allowance);
}

static sb_status prepare(sb_llm *llm) {
    llm_runner *runner = &llm->model.runner;
    llm_batch *batch = &llm->batch;
    const int64_t sequences = llm->options.batch,
                  rows = sequences +
                         llm_least(llm->options.prefill_chunk, sequences * llm->info.context);
    llm_mirror *const lists[] = {&batch->ids,     &batch->positions, &batch->slots, &batch->starts,
                                 &batch->lengths, &batch->wanted,    NULL};
    for (int i = 0; lists[i]; i++)
        IO_TRY(llm_allocate_mirror(runner, (size_t)rows * sizeof(int32_t), lists[i]));
    IO_TRY(llm_allocate_mirror(
        runner,
        (size_t)(sequences * llm_power_of_two_at_least(llm_blocks_for(llm->info.context))) *
            sizeof(int32_t),
        &batch->table));
    IO_TRY(
        llm_allocate(runner, SB_CPU, (size_t)rows * sizeof *llm->choices, (void **)&llm->choices));
    IO_TRY(llm_prepare_model(&llm->model, rows));
    IO_TRY(llm_prepare_chooser(&llm->chooser, &llm->model, &llm->generation));
    return open_cache(llm);
}

static sb_status open_all(sb_llm *llm, const char *name, const sb_options *settings) {
    const llm_model *model = &llm->model;
    llm_checkpoint checkpoint = {0};
    IO_TRY(check_options(&llm->options));
    IO_TRY(llm_find_folder(name, &llm->folder));
    IO_TRY(llm_runner_open(&llm->model.runner, settings));
    if (model->runner.mesh && model->runner.device != SB_CPU)
        return LLM_LACKS("a model that is split over ranks runs on the CPU only");
    const sb_status status = load(llm, &llm->folder, &checkpoint);
    llm_checkpoint_close(&checkpoint);
    IO_TRY(status);
    llm->info = (sb_llm_info){.folder = llm->folder.text,
                              .architecture = model->config.architecture,
                              .dtype = model->weights.dtype,
                              .vocabulary = model->config.vocabulary,
                              .context = model->config.context,
                              .weight_bytes = model->weights.bytes};
    if (llm->generation.of_generating.status != SB_OK)
        llm->info.cannot_generate = llm->generation.of_generating.message;
    return prepare(llm);
}

sb_status sb_llm_open(sb_llm **llm, const char *model, const sb_llm_options *options,
                      const sb_options *settings) {
    if (!llm)
        return IO_INVALID("sb_llm_open was given NULL for its result");
    *llm = NULL;
    sb_llm_options all = SB_LLM_OPTIONS_INIT;
    if (options)
        IO_TRY(SB_READ_SIZED(sb_llm_options, mesh, &all, options));
    sb_llm *made = *llm = calloc(1, sizeof *made);
    if (!made)
        return LLM_NO_MEMORY;
    made->options = all;
    made->model.runner.mesh = made->options.mesh;
    TAILQ_INIT(&made->unfinished);
    sb_status status = open_all(made, model, settings);
    const llm_config *config = &made->model.config;
    const int64_t facts[] = {made->options.batch,
                             made->options.prefill_chunk,
                             made->options.reuses_prefixes != 0,
                             made->options.ignores_generation_config != 0,
                             made->info.dtype,
                             made->model.runner.settings.arithmetic,
                             config->vocabulary,
                             config->context,
                             config->width,
                             config->layers,
                             config->heads,
                             config->kv_heads,
                             config->head_width,
                             config->hidden};
    status = llm_agree(&made->model.runner, status, "the opening of a model", facts, sizeof facts);
    if (status != SB_OK) {
        sb_llm_close(made);
        *llm = NULL;
    }
    return status;
}

sb_status sb_llm_load_weights(sb_llm *llm, const char *const *names,
                              const sb_tensor *const *tensors, int count) {
    if (!llm)
        return IO_INVALID("sb_llm_load_weights was given NULL");
    llm_model *model = &llm->model;
    llm_checkpoint checkpoint = {0};
    llm_weights loaded = {0};
    sb_status status = llm->info.unfinished
                           ? IO_INVALID("the weights cannot change while a sequence is unfinished")
                           : llm_checkpoint_borrow(&checkpoint, names, tensors, count);
    sb_range_push("loading");
    if (status == SB_OK)
        status = llm_load_weights(&loaded, &checkpoint, &model->config, &model->share,
                                  (int)model->weights.dtype, &model->runner.settings);
    sb_range_pop();
    llm_checkpoint_close(&checkpoint);
    model->runner.has_failed_together = false;
    status = llm_agree(&model->runner, status, "the loading of weights", NULL, 0);
    llm_runner_close(status == SB_OK ? &model->weights.owner : &loaded.owner);
    IO_TRY(status);
    model->weights = loaded;
    llm->info.weight_bytes = loaded.bytes;
    llm_cache_forget(&llm->cache);
    return SB_OK;
}

void sb_llm_close(sb_llm *llm) {
    if (!llm)
        return;
    while (!TAILQ_EMPTY(&llm->unfinished))
        llm_retire(TAILQ_FIRST(&llm->unfinished));
    llm_cache_close(&llm->cache);
    llm_runner_close(&llm->model.runner);
    llm_runner_close(&llm->model.weights.owner);
    sb_tokenizer_close(llm->tokenizer);
    llm_free_generation_config(&llm->generation);
    free(llm->model.share.lengths[0]);
    free(llm);
}

const sb_tokenizer *sb_llm_tokenizer(const sb_llm *llm) { return llm ? llm->tokenizer : NULL; }

const sb_llm_info *sb_llm_describe(const sb_llm *llm) { return llm ? &llm->info : NULL; }
