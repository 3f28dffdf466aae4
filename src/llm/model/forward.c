/* The steps of transformers' models, so that a trainer under the PyTorch mode gets the same bits.
 * Each step rounds to the model's dtype. In f32, which operators work in, several steps are one
 * operator; in bf16 they are taken apart wherever transformers rounds between them. No row's bits
 * depend on another sequence, since no operator's do. */
#include "llm/model/forward.h"

#include <math.h>
#include <stdio.h>

typedef struct pass {
    llm_model *model;
    const llm_batch *batch;
    llm_runner *run;
    const llm_config *config;
    sb_dtype dtype;
    sb_tensor slots, starts, lengths, table;
    sb_tensor rope_table;
} pass;

sb_status llm_prepare_model(llm_model *model, int64_t rows) {
    const llm_config *config = &model->config;
    const int64_t narrow = (int64_t)sb_dtype_size(model->weights.dtype), wide = sizeof(float);
    const int64_t queries = config->heads * config->head_width,
                  keys = config->kv_heads * config->head_width,
                  widest = llm_most(queries, config->width);
    const struct {
        void **memory;
        int64_t row_bytes;
    } buffers[] = {{&model->residual, narrow * config->width},
                   {&model->kept, narrow * config->width},
                   {&model->normed, narrow * widest},
                   {&model->qkv, narrow * (queries + 2 * keys)},
                   {&model->attended, narrow * widest},
                   {&model->raised, narrow * 2 * config->hidden},
                   {&model->activated, narrow * config->hidden},
                   {&model->angles, wide * config->head_width / 2},
                   {&model->rope_table, narrow * 2 * config->head_width},
                   {&model->rope_products,
                    model->weights.dtype == SB_F32 ? 0 : narrow * 2 * (queries + keys)}};
    for (int i = 0; i < LLM_COUNT(buffers); i++)
        IO_TRY(llm_allocate(&model->runner, model->runner.device,
                            (size_t)(rows * buffers[i].row_bytes), buffers[i].memory));
    IO_TRY(llm_allocate_mirror(&model->runner, sizeof(float), &model->one));
    *(float *)model->one.host = 1;
    LLM_SEND(&model->runner, model->one, SB_F32, 1);
    IO_TRY(llm_wait(&model->runner));
    if (model->share.ranks == 1)
        return SB_OK;
    IO_TRY(llm_allocate_mirror(&model->runner, (size_t)rows * sizeof(int32_t), &model->own_ids));
    IO_TRY(llm_allocate_mirror(&model->runner, (size_t)rows * sizeof(int32_t), &model->places));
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

/* transformers' RMSNorm rounds the normalised row before the weight multiplies it. */
static void normalize_into(const pass *p, const llm_affine *norm, sb_tensor x, sb_tensor out) {
    const sb_attr eps[] = {sb_attr_scalar("eps", p->config->eps)};
    if (p->config->is_gpt2) {
        LLM_CALL_WITH(p->run, "layer_norm", eps, x, norm->weight, norm->bias, out);
    } else if (p->dtype == SB_F32) {
        LLM_CALL_WITH(p->run, "rms_norm", eps, x, norm->weight, out);
    } else {
        LLM_CALL_WITH(p->run, "rms_norm", eps, x, out);
        LLM_CALL(p->run, "mul", out, norm->weight, out);
    }
}

static sb_tensor normalize(const pass *p, const llm_affine *norm, sb_tensor residual) {
    const sb_tensor x =
        LLM_TENSOR(p->run, p->model->normed, p->dtype, residual.shape[0], p->config->width);
    normalize_into(p, norm, residual, x);
    return x;
}

static sb_tensor project(const pass *p, const llm_affine *linear, sb_tensor x, void *to) {
    const sb_tensor out = LLM_TENSOR(p->run, to, p->dtype, x.shape[0], linear->weight.shape[0]);
    LLM_CALL(p->run, "linear", x, linear->weight, linear->bias, out);
    return out;
}

/* residual += linear(x). In f32 and without a bias, the residual can take the bias's place. */
static void add_projection(const pass *p, const llm_affine *linear, sb_tensor x, void *spare,
                           sb_tensor residual) {
    const sb_tensor own = llm_own_columns(p->model, LLM_WIDTH, residual);
    if (linear->bias.data || p->dtype != SB_F32)
        LLM_CALL(p->run, "add", own, project(p, linear, x, spare), own);
    else
        LLM_CALL(p->run, "linear", x, linear->weight, own, own);
    llm_gather_columns(p->model, LLM_WIDTH, residual);
}

/* [rows, width] */
static sb_tensor embed(const pass *p) {
    const llm_model *model = p->model;
    const int64_t rows = p->batch->rows, width = p->config->width;
    const sb_tensor residual = LLM_TENSOR(p->run, model->residual, p->dtype, rows, width),
                    tokens = llm_embed_tokens(p->model, p->batch, model->kept, model->attended);
    if (!p->config->is_gpt2) {
        LLM_CALL(p->run, "cast", tokens, residual);
        return residual;
    }
    const sb_tensor table = model->weights.positions,
                    positions = LLM_TENSOR(p->run, model->attended, table.dtype, rows, width);
    LLM_CALL(p->run, "embedding", LLM_SEND(p->run, p->batch->positions, SB_I32, rows), table,
             positions);
    LLM_CALL(p->run, "add", tokens, positions, residual);
    return residual;
}

/* [2, rows, 1, head_width]: what a head is multiplied by, [cos, cos] and [sin, -sin]. */
static sb_tensor make_rope_table(const pass *p) {
    const int64_t rows = p->batch->rows, pairs = p->config->head_width / 2;
    const sb_tensor angles = LLM_TENSOR(p->run, p->model->angles, SB_F32, rows, 1, pairs),
                    table =
                        LLM_TENSOR(p->run, p->model->rope_table, p->dtype, 2, rows, 1, 2 * pairs),
                    cosines = llm_select(table, 0), sines = llm_select(table, 1);
    LLM_CALL(p->run, "mul", LLM_SEND(p->run, p->batch->positions, SB_I32, rows, 1, 1),
             p->model->weights.frequencies, angles);
    LLM_CALL(p->run, "cos", angles, llm_slice(cosines, 2, 0, pairs));
    LLM_CALL(p->run, "sin", angles, llm_slice(sines, 2, 0, pairs));
    if (p->dtype != SB_F32) { /* `rotary` reads only the first halves */
        LLM_CALL(p->run, "cast", llm_slice(cosines, 2, 0, pairs),
                 llm_slice(cosines, 2, pairs, pairs));
        LLM_CALL(p->run, "neg", llm_slice(sines, 2, 0, pairs), llm_slice(sines, 2, pairs, pairs));
    }
    return table;
}

/* [rows, heads, head_width] as [rows, heads, 2, head_width / 2], with the halves either way round.
 */
static sb_tensor halves_of(sb_tensor x, bool swapped) {
    const int64_t half = x.shape[2] / 2;
    x = llm_slice(x, 2, swapped ? half : 0, 2);
    x.rank = 4;
    x.shape[3] = half;
    x.strides[2] = swapped ? -half : half;
    x.strides[3] = 1;
    return x;
}

/* x * cos + rotate_half(x) * sin, in place. In bf16 both products are rounded before the sum. */
static void apply_rope(const pass *p, sb_tensor x) {
    const int64_t pairs = p->config->head_width / 2;
    if (p->dtype == SB_F32) {
        const sb_tensor table = llm_slice(p->rope_table, 3, 0, pairs);
        LLM_CALL(p->run, "rotary", x, llm_select(table, 0), llm_select(table, 1), x);
        return;
    }
    const sb_tensor products =
        LLM_TENSOR(p->run, p->model->rope_products, p->dtype, 2, x.shape[0], x.shape[1], 2 * pairs);
    LLM_CALL(p->run, "mul", x, p->rope_table, products);
    LLM_CALL(p->run, "add", halves_of(llm_select(products, 0), false),
             halves_of(llm_select(products, 1), true), halves_of(x, false));
}

/* Appends the keys and values to the cache, and gives this rank's queries: [rows, heads,
 * head_width]. */
static sb_tensor project_qkv(const pass *p, int number, sb_tensor residual) {
    const llm_layer *layer = &p->model->weights.layers[number];
    const int64_t heads = p->model->share.own[LLM_HEADS].count,
                  kv_heads = p->model->share.kv_heads.count;
    if (!heads)
        return residual; /* which attend will not read */
    project(p, &layer->qkv, normalize(p, &layer->attention_norm, residual), p->model->qkv);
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
        apply_rope(p, q_and_k);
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

/* 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))), rounded after each step. */
static void gelu_new(const pass *p, sb_tensor x, sb_tensor out) {
    const sb_attr cube[] = {sb_attr_text("inner", "mul"), sb_attr_text("outer", "mul")},
                  by_coefficient[] = {sb_attr_scalar("alpha", 0.044715)},
                  by_root[] = {sb_attr_scalar("alpha", sqrt(2 / M_PI))},
                  by_half[] = {sb_attr_scalar("alpha", 0.5)};
    const sb_tensor one = LLM_TENSOR(p->run, p->model->one.device, SB_F32, 1);
    LLM_CALL_WITH(p->run, "ternary", cube, x, x, x, out);
    LLM_CALL_WITH(p->run, "mul", by_coefficient, out, one, out);
    LLM_CALL(p->run, "add", x, out, out);
    LLM_CALL_WITH(p->run, "mul", by_root, out, one, out);
    LLM_CALL(p->run, "tanh", out, out);
    LLM_CALL(p->run, "add", out, one, out);
    LLM_CALL_WITH(p->run, "mul", by_half, x, out, out);
}

/* In f32, gelu_new is the one operator gelu_tanh, whose last bits differ from those of its steps.
 */
static void activate(const pass *p, sb_tensor x, sb_tensor out) {
    if (p->model->config.uses_gelu_new && p->dtype != SB_F32)
        gelu_new(p, x, out);
    else
        LLM_CALL(p->run, p->config->activation, x, out);
}

/* activation(gate) * up, where `gate_and_up` has the two side by side. */
static void apply_gate(const pass *p, sb_tensor gate_and_up, sb_tensor out) {
    const sb_tensor gate = llm_slice(gate_and_up, 1, 0, out.shape[1]),
                    up = llm_slice(gate_and_up, 1, out.shape[1], out.shape[1]);
    const sb_attr of_gate[] = {sb_attr_text("f", p->config->activation)};
    if (p->dtype == SB_F32) {
        LLM_CALL_WITH(p->run, "mul", of_gate, gate, up, out);
    } else {
        activate(p, gate, out);
        LLM_CALL(p->run, "mul", out, up, out);
    }
}

static void add_mlp(const pass *p, const llm_layer *layer, sb_tensor residual) {
    const sb_tensor raised = project(p, &layer->up, normalize(p, &layer->mlp_norm, residual),
                                     p->model->raised),
                    activated = LLM_TENSOR(p->run, p->model->activated, p->dtype, residual.shape[0],
                                           p->config->hidden),
                    own = llm_own_columns(p->model, LLM_HIDDEN, activated);
    if (p->config->is_gpt2)
        activate(p, raised, own);
    else
        apply_gate(p, raised, own);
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
    const sb_tensor q = project_qkv(p, number, *residual);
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
    if (!model->config.is_gpt2)
        p.rope_table = make_rope_table(&p);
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
