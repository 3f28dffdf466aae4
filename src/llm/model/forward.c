/* In f32 these are the steps of transformers' models, each as one operator. In bf16 the values
 * between operators are rounded to that, except for the residual stream. No row's bits depend on
 * another sequence, since no operator's do. */
#include "llm/model/forward.h"

#include <math.h>
#include <stdio.h>

typedef struct pass {
    llm_model *model;
    const llm_batch *batch;
    llm_runner *run;
    const llm_config *config;
    sb_dtype dtype;
    sb_tensor slots, starts, lengths, table, cosines, sines;
} pass;

sb_status llm_prepare_model(llm_model *model, int64_t rows) {
    const llm_config *config = &model->config;
    const int64_t narrow = (int64_t)sb_dtype_size(model->weights.dtype), wide = sizeof(float);
    const int64_t queries = config->heads * config->head_width,
                  widest = llm_most(queries, config->width);
    const struct {
        void **memory;
        int64_t row_bytes;
    } buffers[] = {{&model->residual, wide * config->width},
                   {&model->kept, wide * config->width},
                   {&model->normed, narrow * widest},
                   {&model->qkv, narrow * (queries + 2 * config->kv_heads * config->head_width)},
                   {&model->attended, wide * widest},
                   {&model->raised, narrow * 2 * config->hidden},
                   {&model->activated, narrow * config->hidden},
                   {&model->cosines, wide * config->head_width},
                   {&model->sines, wide * config->head_width}};
    for (int i = 0; i < LLM_COUNT(buffers); i++)
        IO_TRY(llm_allocate(&model->runner, model->runner.device,
                            (size_t)(rows * buffers[i].row_bytes), buffers[i].memory));
    if (model->share.ranks == 1)
        return SB_OK;
    IO_TRY(llm_allocate_twin(&model->runner, (size_t)rows * sizeof(int32_t), &model->own_ids));
    IO_TRY(llm_allocate_twin(&model->runner, (size_t)rows * sizeof(int32_t), &model->places));
    return llm_allocate(&model->runner, SB_CPU, (size_t)model->share.ranks * sizeof(int64_t),
                        (void **)&model->row_counts);
}

size_t llm_block_bytes(const llm_model *model) {
    const llm_config *config = &model->config;
    return (size_t)(config->layers * 2 * model->share.kv_heads.count * LLM_BLOCK_TOKENS *
                    config->head_width) *
           sb_dtype_size(model->weights.dtype);
}

sb_tensor llm_own_columns(const llm_model *model, llm_division split, sb_tensor all) {
    const int64_t each = split == LLM_HEADS ? model->config.head_width : 1;
    const llm_run own = model->share.own[split];
    return llm_slice(all, 1, own.first * each, own.count * each);
}

void llm_gather_columns(llm_model *model, llm_division split, sb_tensor all) {
    llm_gather(&model->runner, llm_own_columns(model, split, all), 1, model->share.lengths[split],
               all);
}

/* [blocks, kv_heads, tokens, head_width] */
static sb_tensor cache_of(const pass *p, int layer, int of_values) {
    const llm_config *config = p->config;
    const int64_t kv_heads = p->model->share.kv_heads.count;
    const sb_tensor all =
        LLM_TENSOR(p->run, p->batch->cache, p->dtype, p->batch->cache_blocks,
                   config->layers * 2 * kv_heads, LLM_BLOCK_TOKENS, config->head_width);
    return llm_slice(all, 1, (2 * layer + of_values) * kv_heads, kv_heads);
}

static void normalize_into(const pass *p, const llm_affine *norm, sb_tensor x, sb_tensor out) {
    const sb_attr eps[] = {sb_attr_scalar("eps", p->config->eps)};
    LLM_CALL_WITH(p->run, p->config->is_gpt2 ? "layer_norm" : "rms_norm", eps, x, norm->weight,
                  norm->bias, out);
}

static sb_tensor normalize(const pass *p, const llm_affine *norm, sb_tensor residual) {
    const sb_tensor x =
        LLM_TENSOR(p->run, p->model->normed, p->dtype, residual.shape[0], p->config->width);
    normalize_into(p, norm, residual, x);
    return x;
}

static sb_tensor project(const pass *p, const llm_affine *linear, sb_tensor x, void *to,
                         sb_dtype dtype) {
    const sb_tensor out = LLM_TENSOR(p->run, to, dtype, x.shape[0], linear->weight.shape[0]);
    LLM_CALL(p->run, "linear", x, linear->weight, linear->bias, out);
    return out;
}

/* residual += linear(x). Without a bias, the residual can take its place. */
static void add_projection(const pass *p, const llm_affine *linear, sb_tensor x, void *spare,
                           sb_tensor residual) {
    const sb_tensor own = llm_own_columns(p->model, LLM_WIDTH, residual);
    if (linear->bias.data)
        LLM_CALL(p->run, "add", own, project(p, linear, x, spare, SB_F32), own);
    else
        LLM_CALL(p->run, "linear", x, linear->weight, own, own);
    llm_gather_columns(p->model, LLM_WIDTH, residual);
}

/* [rows, width] */
static sb_tensor embed(pass *p) {
    const llm_model *model = p->model;
    const llm_weights *weights = &model->weights;
    const int64_t rows = p->batch->rows, width = p->config->width,
                  pairs = p->config->head_width / 2;
    const sb_tensor residual = LLM_TENSOR(p->run, model->residual, SB_F32, rows, width),
                    tokens = llm_embed_tokens(p->model, p->batch, model->kept, model->attended);
    if (p->config->is_gpt2) {
        const sb_tensor places =
            LLM_TENSOR(p->run, model->attended, weights->positions.dtype, rows, width);
        LLM_CALL(p->run, "embedding", LLM_SEND(p->run, p->batch->positions, SB_I32, rows),
                 weights->positions, places);
        LLM_CALL(p->run, "add", tokens, places, residual);
        return residual;
    }
    LLM_CALL(p->run, "cast", tokens, residual);
    p->cosines = LLM_TENSOR(p->run, model->cosines, SB_F32, rows, 1, pairs);
    p->sines = LLM_TENSOR(p->run, model->sines, SB_F32, rows, 1, pairs);
    LLM_CALL(p->run, "mul", LLM_SEND(p->run, p->batch->positions, SB_I32, rows, 1, 1),
             weights->frequencies, p->sines);
    LLM_CALL(p->run, "cos", p->sines, p->cosines);
    LLM_CALL(p->run, "sin", p->sines, p->sines);
    return residual;
}

/* Stores the keys and values, and gives this rank's queries: [rows, heads, head_width]. */
static sb_tensor remember(const pass *p, int number, sb_tensor residual) {
    const llm_layer *layer = &p->model->weights.layers[number];
    const int64_t heads = p->model->share.own[LLM_HEADS].count,
                  kv_heads = p->model->share.kv_heads.count;
    if (!heads)
        return residual; /* which attend will not read */
    project(p, &layer->qkv, normalize(p, &layer->attention_norm, residual), p->model->qkv,
            p->dtype);
    const sb_tensor qkv = LLM_TENSOR(p->run, p->model->qkv, p->dtype, p->batch->rows,
                                     heads + 2 * kv_heads, p->config->head_width);
    const sb_tensor q = llm_slice(qkv, 1, 0, heads), k = llm_slice(qkv, 1, heads, kv_heads),
                    v = llm_slice(qkv, 1, heads + kv_heads, kv_heads),
                    q_and_k = llm_slice(qkv, 1, 0, heads + kv_heads), keys = cache_of(p, number, 0),
                    values = cache_of(p, number, 1);
    if (p->config->normalizes_heads) {
        normalize_into(p, &layer->q_norm, q, q);
        normalize_into(p, &layer->k_norm, k, k);
    }
    if (!p->config->is_gpt2)
        LLM_CALL(p->run, "rotary", q_and_k, p->cosines, p->sines, q_and_k);
    LLM_CALL(p->run, "paged_append", k, v, keys, values, p->slots, keys, values);
    return q;
}

/* [rows, heads * head_width]. A rank's heads may start and end within a group that shares its keys,
 * and each of those is a call of its own. */
static sb_tensor attend(const pass *p, int number, sb_tensor q) {
    const llm_config *config = p->config;
    const llm_share *share = &p->model->share;
    const double scale = (config->scales_by_width ? 1 / sqrt((double)config->head_width) : 1) /
                         (config->scales_by_layer ? number + 1 : 1);
    const sb_attr attrs[] = {sb_attr_scalar("scale", scale),
                             sb_attr_int("window", config->slides[number] ? config->window : 0)};
    const int64_t rows = p->batch->rows, group = config->heads / config->kv_heads,
                  first = share->own[LLM_HEADS].first, end = first + share->own[LLM_HEADS].count;
    const sb_tensor heads = LLM_TENSOR(p->run, p->model->attended, p->dtype, rows, config->heads,
                                       config->head_width),
                    all = LLM_TENSOR(p->run, heads.data, p->dtype, rows,
                                     config->heads * config->head_width);
    for (int64_t at = first, next; at < end; at = next) {
        next = at % group || end - at < group ? llm_least((at / group + 1) * group, end)
                                              : end - end % group;
        const int64_t key = at / group - share->kv_heads.first,
                      keys = (next - 1) / group + 1 - at / group;
        LLM_CALL_WITH(p->run, "paged_attention", attrs, llm_slice(q, 1, at - first, next - at),
                      llm_slice(cache_of(p, number, 0), 1, key, keys),
                      llm_slice(cache_of(p, number, 1), 1, key, keys), p->table, p->lengths,
                      p->starts, llm_slice(heads, 1, at, next - at));
    }
    llm_gather_columns(p->model, LLM_HEADS, all);
    return all;
}

static void add_mlp(const pass *p, const llm_layer *layer, sb_tensor residual) {
    const sb_tensor raised = project(p, &layer->up, normalize(p, &layer->mlp_norm, residual),
                                     p->model->raised, p->dtype),
                    activated = LLM_TENSOR(p->run, p->model->activated, p->dtype, residual.shape[0],
                                           p->config->hidden),
                    own = llm_own_columns(p->model, LLM_HIDDEN, activated);
    const int64_t hidden = own.shape[1];
    const sb_attr of_gate[] = {sb_attr_text("f", p->config->activation)};
    if (p->config->is_gpt2)
        LLM_CALL(p->run, p->config->activation, raised, own);
    else
        LLM_CALL_WITH(p->run, "mul", of_gate, llm_slice(raised, 1, 0, hidden),
                      llm_slice(raised, 1, hidden, hidden), own);
    llm_gather_columns(p->model, LLM_HIDDEN, activated);
    add_projection(p, &layer->down, activated, p->model->attended, residual);
}

static sb_tensor keep_wanted(const pass *p, sb_tensor x, sb_tensor wanted, void *to) {
    const sb_tensor kept = LLM_TENSOR(p->run, to, x.dtype, wanted.shape[0], x.shape[1]);
    LLM_CALL(p->run, "take", x, wanted, kept);
    return kept;
}

/* In the last layer, only the rows whose logits are wanted go on past attention. */
static void run_layer(const pass *p, int number, sb_tensor *residual) {
    const llm_model *model = p->model;
    const llm_layer *layer = &model->weights.layers[number];
    const bool narrows = number + 1 == p->config->layers && p->batch->wanted_count < p->batch->rows;
    const sb_tensor q = remember(p, number, *residual);
    if (narrows && !p->batch->wanted_count)
        return;
    sb_tensor attended = attend(p, number, q);
    if (narrows) {
        const sb_tensor wanted = LLM_SEND(p->run, p->batch->wanted, SB_I32, p->batch->wanted_count);
        attended = keep_wanted(p, attended, wanted, model->normed);
        *residual = keep_wanted(p, *residual, wanted, model->kept);
    }
    add_projection(p, &layer->output, attended, narrows ? model->residual : model->kept, *residual);
    add_mlp(p, layer, *residual);
}

sb_tensor llm_forward(llm_model *model, const llm_batch *batch) {
    llm_runner *run = &model->runner;
    pass p = {model,
              batch,
              run,
              &model->config,
              model->weights.dtype,
              .slots = LLM_SEND(run, batch->slots, SB_I32, batch->rows),
              .lengths = LLM_SEND(run, batch->lengths, SB_I32, batch->sequences),
              .table = LLM_SEND(run, batch->table, SB_I32, batch->sequences, batch->table_width)};
    if (batch->rows > batch->sequences)
        p.starts = LLM_SEND(run, batch->starts, SB_I32, batch->sequences + 1);
    sb_tensor residual = embed(&p);
    for (int number = 0; number < model->config.layers; number++) {
        char range[32];
        snprintf(range, sizeof range, "layer %d", number);
        sb_range_push(range);
        run_layer(&p, number, &residual);
        sb_range_pop();
    }
    return normalize(&p, &model->weights.final_norm,
                     llm_slice(residual, 0, 0, batch->wanted_count));
}
