#include "gpu/steps.h"
#include "kernels/lines/lines.h"
#include "ops/attention/attention.h"

#include <math.h>

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    sb_attention call;
    SB_TRY(sb_read_attention(problem, false, &call));
    sb_tensor out = *problem->operands[0];
    out.shape[out.rank - 1] = call.value_depth;
    return sb_tensor_init(outputs, NULL, out.dtype, out.rank, out.shape);
}

static sb_index_rule index_rule(const sb_problem *problem, int input) {
    sb_attention call;
    if (input < 3 || sb_read_attention(problem, false, &call) != SB_OK)
        return (sb_index_rule){0};
    /* Without key_starts, a ragged call's query_starts serve for both. */
    const bool shared = call.layout == SB_RAGGED && !sb_has_role(&call, SB_KEY_STARTS);
    const sb_index_rule rules[SB_ROLE_COUNT] = {
        [SB_KEY_LENGTHS] = {SB_LENGTHS, call.keys, .name = "key_lengths"},
        [SB_QUERY_LENGTHS] = {SB_LENGTHS, call.queries, .name = "query_lengths"},
        [SB_QUERY_STARTS] = {SB_STARTS, shared ? sb_min(call.queries, call.keys) : call.queries,
                             .name = "query_starts"},
        [SB_KEY_STARTS] = {SB_STARTS, call.keys, .name = "key_starts"},
        [SB_BLOCK_TABLE] = {SB_INDICES, call.views[SB_K].shape[0], "block_table",
                            .partly_used = true, .lengths_input = call.operands[SB_KEY_LENGTHS],
                            .items_per_entry = call.block_size}};
    int role = 0;
    while (call.operands[role] != input)
        role++;
    return rules[role];
}

static bool dense_row_axes(const sb_problem *problem, const sb_attention *call, int axis,
                           uint32_t *axes) {
    const int rank = problem->operands[0]->rank;
    sb_broadcast_row_axes(problem, 0, rank, axis, axes);
    for (int role = SB_KEY_LENGTHS; role <= SB_QUERY_LENGTHS && sb_has_role(call, (sb_role)role);
         role++) {
        const sb_tensor *lengths = problem->operands[call->operands[role]];
        const int own = axis - (call->batch_rank - lengths->rank);
        axes[call->operands[role]] =
            own >= 0 && own < lengths->rank && lengths->shape[own] != 1 ? 1U << own : 0;
    }
    if (sb_has_role(call, SB_SINKS))
        axes[call->operands[SB_SINKS]] = axis == rank - 3;
    if (axis == rank - 2) {
        axes[SB_K] = axes[SB_V] = 0;
        return !call->causal && !sb_has_role(call, SB_QUERY_LENGTHS);
    }
    return axis != rank - 3 || call->kv_heads == 1 || call->kv_heads == call->heads;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_attention call;
    if (sb_read_attention(problem, false, &call) != SB_OK)
        return false;
    if (axis == problem->operands[0]->rank - 1) {
        axes[SB_V] = 1U << (problem->operands[SB_V]->rank - 1);
        return true;
    }
    if (call.layout == SB_DENSE)
        return dense_row_axes(problem, &call, axis, axes);
    axes[SB_Q] = 1U << axis;
    if (axis == 1) {
        if (sb_has_role(&call, SB_SINKS))
            axes[call.operands[SB_SINKS]] = 1;
        axes[SB_K] = axes[SB_V] = call.kv_heads == 1 ? 0 : 1U << axis;
        return call.kv_heads == 1 || call.kv_heads == call.heads;
    }
    if (sb_has_role(&call, SB_QUERY_STARTS))
        return false;
    axes[call.operands[SB_BLOCK_TABLE]] = axes[call.operands[SB_KEY_LENGTHS]] = 1;
    return true;
}

static const sb_attr_info
    scale = {"scale", SB_ATTR_SCALAR, false, NAN,
             "multiplies the scores (default: 1 / sqrt(width))"},
    causal = {"causal", SB_ATTR_INT, false, 0, "a query sees no key after its own position"},
    usually_causal = {"causal", SB_ATTR_INT, false, 1,
                      "a query sees no key after its own position"},
    offset = {"offset", SB_ATTR_INT, false, NAN,
              "the first query's position; if not given, the last query is at the last key"},
    window = {"window", SB_ATTR_INT, false, 0,
              "a query sees only this many keys, its own included; 0 for all"};
static const sb_attr_info *const attrs[] = {&scale, &causal, &offset, &window, &sb_softcap_attr};
static const sb_attr_info *const paged_attrs[] = {&scale, &usually_causal, &offset, &window,
                                                  &sb_softcap_attr};

static const char *const dense_cases[] = {
    "[2,3] [0,3] [0,4]",
    "[5,7] [9,7] [9,3] scale=0.3",
    "[2,6,1,16] [2,2,150,16] [2,2,150,24]",
    "[2,35,8] [1,70,8] [1,70,9] causal=1",
    "[2,2,9,4] [1,2,70,4] [1,2,70,4] bool[2,1,9,70]",
    "[3,1,20,4] [3,1,70,4] [3,1,70,4] f32[20,70] i32[3] i64[3] causal=1",
    "[19,5] [19,5] [19,5] i64[] causal=1 offset=-2 window=6",
    "f32[1,9,130] bf16[1,5,130] bf16[1,5,70]",
    "bf16[1,2,40,64] bf16[1,1,140,64] wide bf16[1,1,140,64] causal=1 ->f32",
    "f16[1,1,70,128] f16[1,1,70,128] f16[1,1,70,128] causal=1 window=40",
    "bf16[1,4,1,256] bf16[1,2,70,256] bf16[1,2,70,256] ->f32",
    "bf16[2,1,64] bf16[1,1024,64] bf16[1,1024,64] ->f32",
    "bf16[2,9,64] bf16[1,70,64] bf16[1,70,64] bool[9,70] ->f32",
    "[2,7,8] [1,70,8] [1,70,9] [7,70] causal=1 softcap=1.5",
    "[5,1,16] [1,150,16] [1,150,24] [150] softcap=0.3",
    "bf16[1,2,5,64] bf16[1,1,70,64] bf16[1,1,70,64] causal=1 softcap=2 ->f32",
    NULL};
static const char *const ragged_cases[] = {
    "[3,1,4] [3,1,4] [3,1,4] i64[1]",
    "[40,2,8] [40,1,8] [40,1,5] i32[4] causal=1",
    "[7,2,5] [150,2,5] [150,2,5] i64[3] i64[3]",
    "bf16[80,2,64] bf16[80,1,64] bf16[80,1,64] i32[4] causal=1 ->f32",
    "[9,2,8] [9,1,8] [9,1,5] i32[3] causal=1 softcap=1.5",
    NULL};
static const char *const paged_cases[] = {
    "[3,4,16] [6,2,16,16] [6,2,16,8] i64[3,9] i64[3]",
    "[30,2,5] [9,1,7,5] [9,1,7,5] i32[2,12] i32[2] i32[3]",
    "[2,1,4] [3,1,4,4] [3,1,4,4] i64[2,5] i64[2] window=3",
    "bf16[3,4,128] bf16[9,1,16,128] bf16[9,1,16,128] i32[3,12] i32[3] ->f32",
    "f16[40,2,64] f16[9,1,16,64] f16[9,1,16,64] i32[2,8] i32[2] i32[3] ->f32",
    "[3,4,16] [6,2,16,16] [6,2,16,8] i64[3,9] i64[3] softcap=1.5",
    NULL};

static const char *const dense_sink_cases[] = {
    "[2,3] [0,3] [0,4] [1]",
    "[6,1,16] [2,150,16] [2,150,24] [6]",
    "[4,5,8] [2,70,8] [2,70,9] [4] causal=1 softcap=1.5",
    "[2,2,5,4] [1,2,9,4] [1,2,9,4] f32[2] [2,1,5,9] i32[2] causal=1 offset=-1 window=3",
    "bf16[1,2,4,64] bf16[1,1,140,64] bf16[1,1,140,64] wide f32[2] bool[4,140] ->f32",
    "f16[3,5,8] f16[1,9,8] f16[1,9,8] f64[3] scale=2",
    NULL};
static const char *const ragged_sink_cases[] = {
    "[9,2,8] [9,1,8] [9,1,5] [2] i32[3] causal=1",
    "[7,2,5] [150,2,5] [150,2,5] [2] i64[3] i64[3] softcap=0.5", NULL};
static const char *const paged_sink_cases[] = {
    "[3,4,16] [6,2,16,16] [6,2,16,8] [4] i64[3,9] i64[3]",
    "[7,2,5] [9,1,7,5] [9,1,7,5] [2] i32[2,12] i32[2] i32[3] window=20 softcap=0.5", NULL};

/* The input after v, or after the sinks. Only this and later ones may be other than floats. */
#define FIRST_LIST(form) ((form)&SB_WITH_SINKS ? SB_V + 2 : SB_V + 1)

#define ATTENTION(op_name, form, text, input_names, least, most, attr_list, case_list)             \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = (least),                                                            \
                 .max_inputs = (most),                                                             \
                 .output_count = 1,                                                                \
                 SB_ATTRS(attr_list),                                                              \
                 .dtypes = SB_FLOAT_DTYPES,                                                        \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list)},                                                            \
        .variant = (form), .own_dtypes = ~0U << FIRST_LIST(form),                                  \
        .masks = 1U << (SB_V + 1) | 1U << FIRST_LIST(form), .infer = infer,                        \
        .index_rule = index_rule,                                                                  \
        .kernels = {[SB_CPU] = {sb_attention_plan, sb_attention_run},                              \
                    SB_ON_GPUS(sb_attention_gpu_plan)},                                            \
        .reference = sb_attention_reference, .row_axes = row_axes                                  \
    }

const sb_op sb_op_attention =
    ATTENTION("attention", SB_DENSE, "softmax(q k * scale) v, each [..., heads, tokens, width]",
              "q, k, v, [mask], [key_lengths], [query_lengths]", 3, 6, attrs, dense_cases);
const sb_op sb_op_ragged_attention = ATTENTION(
    "ragged_attention", SB_RAGGED, "attention within each sequence of [tokens, heads, width]",
    "q, k, v, query_starts, [key_starts]", 4, 5, attrs, ragged_cases);
const sb_op sb_op_paged_attention = ATTENTION(
    "paged_attention", SB_PAGED, "attention over caches of [blocks, heads, block size, width]",
    "q, k_cache, v_cache, block_table, key_lengths, [query_starts]", 5, 6, paged_attrs,
    paged_cases);

const sb_op sb_op_attention_with_sinks = ATTENTION(
    "attention_with_sinks", SB_DENSE | SB_WITH_SINKS,
    "attention in which each head has one more score, its sink, which has no value",
    "q, k, v, sinks, [mask], [key_lengths], [query_lengths]", 4, 7, attrs, dense_sink_cases);
const sb_op sb_op_ragged_attention_with_sinks =
    ATTENTION("ragged_attention_with_sinks", SB_RAGGED | SB_WITH_SINKS,
              "ragged_attention with a sink for each head",
              "q, k, v, sinks, query_starts, [key_starts]", 5, 6, attrs, ragged_sink_cases);
const sb_op sb_op_paged_attention_with_sinks =
    ATTENTION("paged_attention_with_sinks", SB_PAGED | SB_WITH_SINKS,
              "paged_attention with a sink for each head",
              "q, k_cache, v_cache, sinks, block_table, key_lengths, [query_starts]", 6, 7,
              paged_attrs, paged_sink_cases);
