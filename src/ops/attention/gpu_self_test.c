/* The cases that a tensor-core kernel of attention must pass before its first use. The plain kernel
 * does not follow it here, since that would quietly repair any row that came out as NaN. */
#include "ops/attention/gpu_plan.h"
#include "ops/attention/gpu_tiles.h"

#include <string.h>

extern const sb_op sb_op_attention, sb_op_paged_attention;

enum { MOST_OPERANDS = 7, PAGE_KEYS = 32, SHORT_KEYS = 21 };

typedef struct attention_case {
    sb_gpu_trial *trial;
    sb_attention_method method;
    sb_dtype dtype;
    int64_t width;
    sb_tensor tensors[MOST_OPERANDS];
    int count;
} attention_case;

static bool is_prefill(sb_attention_method method) {
    return method == SB_PREFILL_MMA || method == SB_PREFILL_WGMMA;
}

/* Gives its elements, or NULL with the message set. */
static void *add_input(attention_case *c, sb_dtype dtype, sb_gpu_filling filling, int rank,
                       const int64_t *shape) {
    sb_tensor *tensor = &c->tensors[c->count];
    if (sb_tensor_init(tensor, NULL, dtype, rank, shape) == SB_OK)
        tensor->data =
            sb_gpu_trial_input(c->trial, c->count++, dtype, sb_tensor_count(tensor), filling);
    return tensor->data;
}

/* Adds the output, fills it from the reference, and runs the kernel under test. */
static sb_status run_case(attention_case *c, const sb_op *op, sb_dtype out_dtype, int64_t window) {
    sb_planner *planner = &c->trial->planner;
    sb_tensor *out = &c->tensors[c->count];
    SB_TRY(sb_tensor_init(out, NULL, out_dtype, c->tensors[SB_Q].rank, c->tensors[SB_Q].shape));
    if (!(out->data = sb_gpu_trial_output(c->trial, c->count, out_dtype, sb_tensor_count(out))))
        return SB_ERROR_MEMORY;

    /* The scale spreads the scores over several powers of two, so that the top often moves. */
    const sb_tensor *operands[MOST_OPERANDS];
    sb_problem problem = {.op = op,
                          .input_count = c->count,
                          .operands = operands,
                          .scalars = {c->trial->scalars[SB_SCALAR_SCALE] = 0.2,
                                      c->trial->scalars[SB_SCALAR_SOFTCAP] = 0},
                          .settings = &planner->settings};
    for (int i = 0; i <= c->count; i++)
        operands[i] = &c->tensors[i];
    problem.values[sb_attr_value(&problem, "causal") - problem.values].integers[0] = 1;
    problem.values[sb_attr_value(&problem, "window") - problem.values].integers[0] = window;
    SB_TRY(sb_attention_reference(&problem));

    sb_attention call;
    sb_attention_tiles tiles;
    SB_TRY(sb_read_attention(&problem, true, &call));
    if (!sb_attention_choose_tiles(planner, &call, &tiles))
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "attention's self-test does not fit its kernels");
    tiles.prefill = is_prefill(c->method) ? c->method : SB_NO_METHOD;
    tiles.decode = is_prefill(c->method) ? SB_NO_METHOD : c->method;
    tiles.arguments.leaves_single_queries = false;
    tiles.multiprocessors = 1; /* so that a block has to go on to more work */
    const sb_attention_buffers buffers = sb_attention_operands(&call);
    SB_TRY(sb_attention_add_tiles(planner, &call, &buffers, &tiles, -1));
    return sb_gpu_trial_run(c->trial);
}

/* A sequence that is long enough to wrap the kernel's rings, and a short one. The pages lie in
 * reverse, and the rest of each last page is NaN. The output is f32, which shows every bit. */
static sb_status try_paged(attention_case c) {
    const bool prefills = is_prefill(c.method);
    const int32_t whole_blocks = c.method == SB_DECODE_SPLIT ? 4 * SPLIT_WARPS : 4,
                  long_pages = whole_blocks * SB_KEY_BLOCK / PAGE_KEYS + 1;
    const int32_t long_queries = prefills ? 33 : 1, queries = long_queries + (prefills ? 3 : 1);
    const int64_t cache[] = {long_pages + 1, 1, PAGE_KEYS, c.width};
    const void *q = add_input(&c, c.dtype, SB_GPU_MILD, 3, (int64_t[]){queries, 2, c.width});
    uint16_t *k = add_input(&c, c.dtype, SB_GPU_MILD, 4, cache);
    uint16_t *v = add_input(&c, c.dtype, SB_GPU_HARD, 4, cache);
    int32_t *table = add_input(&c, SB_I32, SB_GPU_ZEROS, 2, (int64_t[]){2, long_pages});
    int32_t *lengths = add_input(&c, SB_I32, SB_GPU_ZEROS, 1, (int64_t[]){2});
    int32_t *starts = add_input(&c, SB_I32, SB_GPU_ZEROS, 1, (int64_t[]){3});
    if (!q || !k || !v || !table || !lengths || !starts)
        return SB_ERROR_MEMORY;
    for (int32_t page = 0; page <= long_pages; page++)
        table[page] = long_pages - page;
    for (int page = 0; page < 2; page++) {
        const int64_t unwritten = (page * PAGE_KEYS + SHORT_KEYS) * c.width;
        const size_t bytes = (size_t)((PAGE_KEYS - SHORT_KEYS) * c.width) * sizeof *k;
        memset(k + unwritten, 0xff, bytes);
        memset(v + unwritten, 0xff, bytes);
    }
    lengths[0] = whole_blocks * SB_KEY_BLOCK + SHORT_KEYS;
    lengths[1] = SHORT_KEYS;
    starts[1] = long_queries;
    starts[2] = queries;
    return run_case(&c, &sb_op_paged_attention, SB_F32, 0);
}

/* Hard keys under a window, with heads that are narrower than the kernel's, and a 16-bit output. */
static sb_status try_dense(attention_case c) {
    const int64_t queries[] = {1, is_prefill(c.method) ? 10 : 1, c.width - 8},
                  keys[] = {1, SB_KEY_BLOCK + SHORT_KEYS, c.width - 8};
    if (!add_input(&c, c.dtype, SB_GPU_MILD, 3, queries) ||
        !add_input(&c, c.dtype, SB_GPU_HARD, 3, keys) ||
        !add_input(&c, c.dtype, SB_GPU_MILD, 3, keys))
        return SB_ERROR_MEMORY;
    return run_case(&c, &sb_op_attention, c.dtype, SB_KEY_BLOCK);
}

sb_status sb_attention_self_test(sb_gpu_trial *trial, int variant) {
    const int instance = variant % SB_TILE_INSTANCES;
    const attention_case empty = {.trial = trial,
                                  .method = (sb_attention_method)(variant / SB_TILE_INSTANCES),
                                  .dtype = sb_dtype_of_instance(instance),
                                  .width = sb_width_of_instance(instance)};
    SB_TRY(try_paged(empty));
    return try_dense(empty);
}
