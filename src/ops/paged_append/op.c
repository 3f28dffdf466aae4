#include "gpu/steps.h"
#include "kernels/copy/copy.h"
#include "ops/paged_append/paged_append.h"

typedef struct append_plan {
    struct side {
        sb_copy cache, token;
        int64_t token_stride, block_stride, slot_stride; /* in bytes */
    } sides[2];
    int64_t tokens, block_size, slots_stride;
    sb_dtype slots_dtype;
    int parts; /* into which the workers divide each token */
} append_plan;

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    static const char *const names[] = {"k", "v"};
    const sb_tensor *const *operands = problem->operands, *slots = operands[SB_APPEND_SLOTS];
    const sb_tensor *first = operands[SB_APPEND_CACHES];
    for (int i = 0; i < 2; i++) {
        const sb_tensor *added = operands[SB_APPEND_NEW + i],
                        *cache = operands[SB_APPEND_CACHES + i];
        if (added->rank != 3 || cache->rank != 4 || added->dtype != cache->dtype ||
            added->shape[1] != cache->shape[1] || added->shape[2] != cache->shape[3])
            return SB_INVALID("%s is %s%s and its cache %s%s, not [tokens, heads, width] and "
                              "[blocks, heads, block size, width] of one dtype",
                              names[i], sb_dtype_name(added->dtype), sb_shape_of(added).text,
                              sb_dtype_name(cache->dtype), sb_shape_of(cache).text);
        if (slots->rank != 1 || slots->shape[0] != added->shape[0])
            return SB_INVALID("the slots are %s, but %s is %s", sb_shape_of(slots).text, names[i],
                              sb_shape_of(added).text);
        if (cache->shape[0] != first->shape[0] || cache->shape[2] != first->shape[2])
            return SB_INVALID("the caches, %s and %s, differ in their blocks",
                              sb_shape_of(first).text, sb_shape_of(cache).text);
        SB_TRY(sb_tensor_init(&outputs[i], NULL, cache->dtype, cache->rank, cache->shape));
    }
    return SB_OK;
}

static sb_index_rule index_rule(const sb_problem *problem, int input) {
    const int64_t *shape = problem->operands[SB_APPEND_CACHES]->shape;
    if (input != SB_APPEND_SLOTS)
        return (sb_index_rule){0};
    return (sb_index_rule){SB_INDICES, shape[0] * shape[2], "slots", .has_blank = true,
                           .blank = -1};
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    append_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    const sb_tensor *const *operands = problem->operands, *slots = operands[SB_APPEND_SLOTS];
    for (int i = 0; i < 2; i++) {
        const sb_tensor *added = operands[SB_APPEND_NEW + i],
                        *out = operands[SB_APPEND_OUTPUTS + i];
        const sb_tensor slot_of_blocks = sb_without_axis(out, 2);
        const sb_tensor slot = sb_without_axis(&slot_of_blocks, 0),
                        token = sb_without_axis(added, 0);
        const int64_t bytes = sb_element_bytes(out->dtype);
        struct side *side = &made->sides[i];
        sb_copy_init(&side->cache, out, operands[SB_APPEND_CACHES + i], NULL, 0);
        sb_copy_init(&side->token, &slot, &token, NULL, 0);
        side->token_stride = added->strides[0] * bytes;
        side->block_stride = out->strides[0] * bytes;
        side->slot_stride = out->strides[2] * bytes;
        planner->in_place[i] = (uint32_t)sb_same_layout(out, operands[SB_APPEND_CACHES + i])
                               << (SB_APPEND_CACHES + i);
        if (planner->in_place[i]) {
            sb_plan_touches(planner, SB_APPEND_CACHES + i, 0);
            sb_plan_touches(planner, SB_APPEND_OUTPUTS + i, sb_tensor_count(added));
        }
    }
    made->tokens = slots->shape[0];
    made->block_size = operands[SB_APPEND_CACHES]->shape[2];
    made->slots_stride = slots->strides[0];
    made->slots_dtype = slots->dtype;
    made->parts = sb_useful_workers(planner->settings.threads,
                                    (double)sb_tensor_count(operands[SB_APPEND_NEW]));
    planner->tasks = made->parts;
    sb_plan_note(planner, "tokens in order, each in %d parts", made->parts);
    return SB_OK;
}

typedef struct job {
    const append_plan *plan;
    void *const *data;
} job;

/* A task has the same part of every token, so of two tokens in one slot, the later wins. */
static void append_part(const void *context, int64_t part, int worker) {
    const append_plan *made = ((const job *)context)->plan;
    void *const *data = ((const job *)context)->data;
    (void)worker;
    for (int64_t token = 0; token < made->tokens; token++) {
        const int64_t slot =
            sb_read_integer(data[SB_APPEND_SLOTS], made->slots_dtype, token * made->slots_stride);
        for (int i = 0; i < 2 && slot >= 0; i++) {
            const struct side *side = &made->sides[i];
            const int64_t share = sb_divide_up(side->token.count, made->parts);
            if (part * share < side->token.count)
                sb_copy_part(&side->token,
                             (char *)data[SB_APPEND_OUTPUTS + i] +
                                 slot / made->block_size * side->block_stride +
                                 slot % made->block_size * side->slot_stride,
                             (const char *)data[SB_APPEND_NEW + i] + token * side->token_stride,
                             NULL, part * share, sb_min((part + 1) * share, side->token.count));
        }
    }
}

static sb_status run(const void *state, const sb_launch *launch) {
    const append_plan *made = state;
    void *const *data = launch->data;
    for (int i = 0; i < 2; i++)
        if (data[SB_APPEND_OUTPUTS + i] != data[SB_APPEND_CACHES + i])
            sb_copy_all(&made->sides[i].cache, data[SB_APPEND_OUTPUTS + i],
                        data[SB_APPEND_CACHES + i], NULL, launch);
    sb_parallel(launch->threads, made->parts, append_part, &(job){made, data});
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    const sb_tensor *const *operands = problem->operands;
    for (int i = 0; i < SB_APPEND_SLOTS; i++)
        axes[i] = 1U << (axis == 1 ? 1 : operands[i]->rank - 1);
    return axis % 2 &&
           operands[SB_APPEND_CACHES]->shape[axis] == operands[SB_APPEND_CACHES + 1]->shape[axis];
}

static const char *const cases[] = {"[0,1,2] [0,1,2] [1,1,2,2] [1,1,2,2] i64[0]",
                                    "[9,2,17] [9,2,5] [3,2,4,17] [3,2,4,5] i32[9]", NULL};

const sb_op sb_op_paged_append = {
    .info = {.name = "paged_append",
             .summary = "the two caches, with each token's key and value in its slot",
             .inputs = "k, v, k_cache, v_cache, slots",
             .min_inputs = 5,
             .max_inputs = 5,
             .output_count = 2,
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = cases},
    .own_dtypes = 1 << SB_APPEND_SLOTS,
    .fixed_dtype = true,
    .infer = infer,
    .index_rule = index_rule,
    .kernels = {[SB_CPU] = {plan, run}, SB_ON_GPUS(sb_paged_append_gpu_plan)},
    .reference = sb_paged_append_reference,
    .row_axes = row_axes};
