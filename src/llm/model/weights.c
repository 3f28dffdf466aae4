/* Each tensor goes from its file through a staging area, which is freed at once. The largest come
 * first, while little else is resident. */
#include "llm/model/weights.h"

#include <stdio.h>

enum { MOST_PARTS = 3, NAME_BYTES = 128 };

typedef struct loader {
    llm_weights *weights;
    llm_checkpoint *checkpoint;
    const llm_config *config;
    const llm_share *share;
    llm_runner *runner;
    char prefix[64]; /* of the names in this part of the model */
} loader;

typedef enum form { VECTOR, TABLE, MATRIX, TRANSPOSED_MATRIX } form;

/* Runs of tensors' outputs, which are stacked. A list of them ends with a NULL name. */
typedef struct part {
    const char *name;
    int64_t rows;
    llm_run kept;
} part;

#define WHOLE(name, rows)                                                                          \
    {                                                                                              \
        (name), (rows), { 0, (rows) }                                                              \
    }
#define PARTS(...) ((const part[MOST_PARTS + 1]){__VA_ARGS__})

static sb_status take(const loader *from, const char *name, form kind, int64_t rows,
                      int64_t columns, sb_tensor *stored) {
    sb_tensor wanted;
    IO_TRY(llm_checkpoint_take(from->checkpoint, name, stored));
    IO_TRY(sb_tensor_init(&wanted, NULL, SB_F32, kind == VECTOR ? 1 : 2,
                          kind == TRANSPOSED_MATRIX ? (int64_t[]){columns, rows}
                                                    : (int64_t[]){rows, columns}));
    if (strcmp(io_shape_of(stored).text, io_shape_of(&wanted).text) != 0)
        return IO_INVALID("the tensor '%s' is %s, but config.json gives %s", name,
                          io_shape_of(stored).text, io_shape_of(&wanted).text);
    return SB_OK;
}

/* In bf16 every weight is rounded to that, as transformers loads it. In f32, narrower matrices stay
 * as they are, since a matmul widens them exactly. */
static sb_dtype dtype_for(const loader *from, form kind, const sb_tensor *stored, int count) {
    sb_dtype dtype = stored->dtype;
    for (int i = 1; i < count; i++)
        dtype = stored[i].dtype == dtype ? dtype : SB_F32;
    return from->weights->dtype == SB_BF16 ? SB_BF16 : kind == VECTOR ? SB_F32 : dtype;
}

/* `plain` describes the staged values, and `*placed` gets their place on the device. */
static sb_status move_in(const loader *from, form kind, sb_tensor plain, sb_tensor *placed) {
    llm_runner *runner = from->runner;
    const bool packs = kind >= MATRIX && runner->device == SB_CPU;
    *placed = plain;
    if (packs)
        IO_TRY(sb_packed_init(placed, &plain));
    IO_TRY(llm_allocate_weights(runner, sb_tensor_bytes(placed), &placed->data));
    from->weights->bytes += sb_tensor_bytes(placed);
    if (packs)
        LLM_CALL(runner, "pack", plain, *placed);
    else
        llm_send(runner, plain.data, *placed);
    return llm_wait(runner);
}

/* `stored` has each part's outputs first, and then its inputs. */
static sb_status place(const loader *from, form kind, const sb_tensor *stored, int count,
                       sb_tensor *placed) {
    int64_t shape[] = {0, stored->shape[1]};
    for (int i = 0; i < count; i++)
        shape[0] += stored[i].shape[0];
    if (!shape[0])
        return SB_OK;
    sb_tensor plain =
        llm_tensor(from->runner, NULL, dtype_for(from, kind, stored, count), stored->rank, shape);
    if (kind == TRANSPOSED_MATRIX) {
        plain.strides[0] = 1;
        plain.strides[1] = shape[0];
    }
    llm_region staging;
    IO_TRY(llm_region_open(&staging, SB_CPU, sb_tensor_bytes(&plain)));
    plain.data = staging.start;
    sb_status status = SB_OK;
    for (int64_t i = 0, first = 0; i < count && status == SB_OK; first += stored[i++].shape[0]) {
        const sb_tensor target = llm_slice(plain, 0, first, stored[i].shape[0]);
        status = llm_copy_stored(from->checkpoint, &stored[i], &target);
    }
    if (status == SB_OK)
        status = move_in(from, kind, plain, placed);
    llm_region_close(&staging);
    return status;
}

static sb_tensor keep(sb_tensor stored, form kind, llm_run kept) {
    if (kind == TRANSPOSED_MATRIX)
        stored = (sb_tensor){stored.data, stored.dtype, .rank = 2,
                             .shape = {stored.shape[1], stored.shape[0]},
                             .strides = {1, stored.shape[1]}};
    return llm_slice(stored, 0, kept.first, kept.count);
}

static sb_status load(const loader *from, const part *parts, const char *suffix, form kind,
                      int64_t columns, sb_tensor *placed) {
    sb_tensor whole, stored[MOST_PARTS] = {0};
    int count = 0;
    for (; parts[count].name; count++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s%s.%s", from->prefix, parts[count].name, suffix);
        if (!count || strcmp(parts[count].name, parts[count - 1].name) != 0)
            IO_TRY(take(from, name, kind, parts[count].rows, columns, &whole));
        stored[count] = keep(whole, kind, parts[count].kept);
    }
    return place(from, kind, stored, count, placed);
}

/* The rows of some heads, in a tensor whose heads start at row `offset`. */
static llm_run rows_of(const loader *from, llm_run heads, int64_t offset) {
    const int64_t each = from->config->head_width;
    return (llm_run){offset + heads.first * each, heads.count * each};
}

/* GPT-2 stores its matrices as [inputs, outputs]. */
static sb_status load_linear(const loader *from, const part *parts, int64_t inputs, bool has_bias,
                             llm_affine *linear) {
    IO_TRY(load(from, parts, "weight", from->config->is_gpt2 ? TRANSPOSED_MATRIX : MATRIX, inputs,
                &linear->weight));
    return has_bias ? load(from, parts, "bias", VECTOR, 0, &linear->bias) : SB_OK;
}

static sb_status load_norm(const loader *from, const char *name, int64_t width, llm_affine *norm) {
    IO_TRY(load(from, PARTS(WHOLE(name, width)), "weight", VECTOR, 0, &norm->weight));
    return from->config->is_gpt2
               ? load(from, PARTS(WHOLE(name, width)), "bias", VECTOR, 0, &norm->bias)
               : SB_OK;
}

static sb_status load_gpt2_layer(const loader *from, llm_layer *layer) {
    const int64_t width = from->config->width, hidden = from->config->hidden;
    const llm_run *own = from->share->own, heads = own[LLM_HEADS];
    IO_TRY(load_norm(from, "ln_1", width, &layer->attention_norm));
    IO_TRY(load_linear(from,
                       PARTS({"attn.c_attn", 3 * width, rows_of(from, heads, 0)},
                             {"attn.c_attn", 3 * width, rows_of(from, heads, width)},
                             {"attn.c_attn", 3 * width, rows_of(from, heads, 2 * width)}),
                       width, true, &layer->qkv));
    IO_TRY(load_linear(from, PARTS({"attn.c_proj", width, own[LLM_WIDTH]}), width, true,
                       &layer->output));
    IO_TRY(load_norm(from, "ln_2", width, &layer->mlp_norm));
    IO_TRY(
        load_linear(from, PARTS({"mlp.c_fc", hidden, own[LLM_HIDDEN]}), width, true, &layer->up));
    return load_linear(from, PARTS({"mlp.c_proj", width, own[LLM_WIDTH]}), hidden, true,
                       &layer->down);
}

static sb_status load_llama_layer(const loader *from, llm_layer *layer) {
    const llm_config *config = from->config;
    const int64_t width = config->width, hidden = config->hidden,
                  queries = config->heads * config->head_width,
                  keys = config->kv_heads * config->head_width;
    const llm_run *own = from->share->own, own_keys = rows_of(from, from->share->kv_heads, 0);
    IO_TRY(load_norm(from, "input_layernorm", width, &layer->attention_norm));
    IO_TRY(load_linear(from,
                       PARTS({"self_attn.q_proj", queries, rows_of(from, own[LLM_HEADS], 0)},
                             {"self_attn.k_proj", keys, own_keys},
                             {"self_attn.v_proj", keys, own_keys}),
                       width, config->has_qkv_bias, &layer->qkv));
    if (config->normalizes_heads) {
        IO_TRY(load_norm(from, "self_attn.q_norm", config->head_width, &layer->q_norm));
        IO_TRY(load_norm(from, "self_attn.k_norm", config->head_width, &layer->k_norm));
    }
    IO_TRY(load_linear(from, PARTS({"self_attn.o_proj", width, own[LLM_WIDTH]}), queries,
                       config->has_output_bias, &layer->output));
    IO_TRY(load_norm(from, "post_attention_layernorm", width, &layer->mlp_norm));
    IO_TRY(load_linear(
        from,
        PARTS({"mlp.gate_proj", hidden, own[LLM_HIDDEN]}, {"mlp.up_proj", hidden, own[LLM_HIDDEN]}),
        width, config->has_mlp_bias, &layer->up));
    return load_linear(from, PARTS({"mlp.down_proj", width, own[LLM_WIDTH]}), hidden,
                       config->has_mlp_bias, &layer->down);
}

/* A tied model may have saved the matrix under either name, or both. Two that differ stay apart,
 * as in transformers. */
static sb_status load_ends(const loader *from, const char *table_name, int dtype) {
    static const char head_name[] = "lm_head.weight";
    const llm_config *config = from->config;
    llm_weights *weights = from->weights;
    const bool has_head = !config->is_tied || llm_checkpoint_has(from->checkpoint, head_name);
    const bool has_table =
        !config->is_tied || !has_head || llm_checkpoint_has(from->checkpoint, table_name);
    sb_tensor head, table;
    IO_TRY(take(from, has_head ? head_name : table_name, MATRIX, config->vocabulary, config->width,
                &head));
    if (has_head && has_table)
        IO_TRY(take(from, table_name, TABLE, config->vocabulary, config->width, &table));
    if (dtype == SB_INHERIT)
        dtype = config->dtype;
    weights->dtype = dtype != SB_INHERIT     ? (sb_dtype)dtype
                     : head.dtype == SB_BF16 ? SB_BF16
                                             : SB_F32;
    const llm_run own = from->share->own[LLM_VOCABULARY];
    head = keep(head, MATRIX, own);
    IO_TRY(place(from, MATRIX, &head, 1, &weights->head));
    weights->embedding = weights->head;
    if (!has_head || !has_table)
        return SB_OK;
    table = keep(table, TABLE, own);
    return config->is_tied && llm_stored_are_equal(from->checkpoint, &head, &table)
               ? SB_OK
               : place(from, TABLE, &table, 1, &weights->embedding);
}

static sb_status load_frequencies(const loader *from) {
    const int64_t pairs = from->config->head_width / 2;
    llm_mirror mirror;
    IO_TRY(llm_allocate_mirror(from->runner, (size_t)pairs * sizeof(float), &mirror));
    IO_TRY(llm_rope_frequencies(from->config, mirror.host));
    from->weights->frequencies = LLM_SEND(from->runner, mirror, SB_F32, pairs);
    return llm_wait(from->runner);
}

sb_status llm_load_weights(llm_weights *weights, llm_checkpoint *checkpoint,
                           const llm_config *config, const llm_share *share, int dtype,
                           const sb_options *settings) {
    llm_runner *runner = &weights->owner;
    IO_TRY(llm_runner_open(runner, settings));
    loader from = {weights, checkpoint, config, share, runner, ""};
    const char *root = !config->is_gpt2                                ? "model."
                       : llm_checkpoint_has(checkpoint, "ln_f.weight") ? ""
                                                                       : "transformer.";
    char table_name[NAME_BYTES];
    snprintf(table_name, sizeof table_name, "%s%s.weight", root,
             config->is_gpt2 ? "wte" : "embed_tokens");
    IO_TRY(load_ends(&from, table_name, dtype));
    snprintf(from.prefix, sizeof from.prefix, "%s", root);
    IO_TRY(config->is_gpt2 ? load(&from, PARTS(WHOLE("wpe", config->context)), "weight", TABLE,
                                  config->width, &weights->positions)
                           : load_frequencies(&from));
    IO_TRY(
        load_norm(&from, config->is_gpt2 ? "ln_f" : "norm", config->width, &weights->final_norm));
    IO_TRY(llm_allocate(runner, SB_CPU, (size_t)config->layers * sizeof(llm_layer),
                        (void **)&weights->layers));
    for (int layer = 0; layer < config->layers; layer++) {
        snprintf(from.prefix, sizeof from.prefix, "%s%s.%d.", root,
                 config->is_gpt2 ? "h" : "layers", layer);
        IO_TRY(
            (config->is_gpt2 ? load_gpt2_layer : load_llama_layer)(&from, &weights->layers[layer]));
    }
    return llm_checkpoint_check_all_taken(checkpoint);
}
