/* Checks the three forms of a call, and brings them to one. */
#include "ops/attention/attention.h"

#include <inttypes.h>
#include <math.h>

static sb_status assign_roles(const sb_problem *problem, sb_attention *call) {
    static const sb_role later[][3] = {
        [SB_DENSE] = {SB_MASK, SB_KEY_LENGTHS, SB_QUERY_LENGTHS},
        [SB_RAGGED] = {SB_QUERY_STARTS, SB_KEY_STARTS},
        [SB_PAGED] = {SB_BLOCK_TABLE, SB_KEY_LENGTHS, SB_QUERY_STARTS}};
    static const sb_role first[] = {SB_Q, SB_K, SB_V, SB_SINKS};
    const int first_count = problem->op->variant & SB_WITH_SINKS ? 4 : 3,
              later_count = problem->input_count - first_count;
    const sb_dtype next_dtype = later_count ? problem->operands[first_count]->dtype : SB_BOOL;
    const int no_mask = call->layout == SB_DENSE && sb_is_integer(next_dtype);
    /* Masks are often kept in bytes, and lengths never are. */
    if (no_mask && (later_count == SB_COUNT(*later) || sb_element_bytes(next_dtype) == 1))
        return SB_INVALID("the mask must be bool or a float, not %s", sb_dtype_name(next_dtype));
    for (int role = 0; role < SB_ROLE_COUNT; role++)
        call->operands[role] = -1;
    for (int i = 0; i < problem->input_count; i++) {
        const sb_role role =
            i < first_count ? first[i] : later[call->layout][i - first_count + no_mask];
        call->operands[role] = i;
        call->views[role] = *problem->operands[i];
    }
    return SB_OK;
}

static sb_status refuse_shapes(const sb_problem *problem, const char *reason) {
    const sb_tensor *const *operands = problem->operands;
    return SB_INVALID("q is %s, k %s and v %s, but %s", sb_shape_of(operands[0]).text,
                      sb_shape_of(operands[1]).text, sb_shape_of(operands[2]).text, reason);
}

/* [tokens, heads, width] as [heads, tokens, width]. */
static sb_tensor heads_first(const sb_tensor *tensor) {
    sb_tensor view = *tensor;
    for (int axis = 0; axis < 2; axis++) {
        view.shape[axis] = tensor->shape[1 - axis];
        view.strides[axis] = tensor->strides[1 - axis];
    }
    return view;
}

static sb_status arrange_views(const sb_problem *problem, sb_attention *call) {
    sb_tensor *views = call->views;
    const int rank = views[SB_Q].rank, cache_rank = call->layout == SB_PAGED ? 4 : 3;
    if (call->layout == SB_DENSE) {
        if (views[SB_K].rank < 2 || views[SB_K].rank > rank || views[SB_V].rank != views[SB_K].rank)
            return refuse_shapes(problem, "each must be [..., heads, tokens, width]");
        call->batch_rank = (int)sb_max(rank - 3, 0);
    } else if (rank != 3 || views[SB_K].rank != cache_rank || views[SB_V].rank != cache_rank) {
        return refuse_shapes(problem, call->layout == SB_RAGGED
                                          ? "each must be [tokens, heads, width]"
                                          : "they must be [tokens, heads, width] and twice "
                                            "[blocks, heads, block size, width]");
    }
    for (int role = SB_Q; role <= SB_ATTENDED; role++) {
        if (call->layout == SB_DENSE)
            views[role] = sb_with_rank(&views[role], call->batch_rank + 3);
        else if (views[role].rank == 3)
            views[role] = heads_first(&views[role]);
    }
    return SB_OK;
}

static sb_status read_sizes(const sb_problem *problem, sb_attention *call) {
    const sb_tensor *q = &call->views[SB_Q], *k = &call->views[SB_K], *v = &call->views[SB_V];
    const int64_t *of_q = q->shape + q->rank - 3, *of_k = k->shape + k->rank - 3,
                  *of_v = v->shape + v->rank - 3;
    call->heads = of_q[0], call->queries = of_q[1], call->depth = of_q[2];
    call->kv_heads = of_k[0], call->keys = of_k[1], call->value_depth = of_v[2];
    if (of_k[2] != call->depth)
        return refuse_shapes(problem, "q and k must have one width");
    if (call->layout == SB_PAGED && k->shape[0] != v->shape[0])
        return refuse_shapes(problem, "k and v must have the same number of blocks");
    if (of_v[0] != of_k[0] || of_v[1] != of_k[1])
        return refuse_shapes(problem, "k and v must have the same heads and tokens");
    if (call->kv_heads ? call->heads % call->kv_heads : call->heads)
        return refuse_shapes(problem, "the heads of q must be a multiple of those of k");
    if (call->depth < 1 || sb_max(call->depth, call->value_depth) > SB_MAX_HEAD_WIDTH)
        return refuse_shapes(problem, "a head's width must be from 1 to 65536");
    call->batches = 1;
    for (int axis = 0; axis < call->batch_rank; axis++) {
        call->batches *= q->shape[axis];
        if ((k->shape[axis] != 1 && k->shape[axis] != q->shape[axis]) ||
            (v->shape[axis] != 1 && v->shape[axis] != q->shape[axis]))
            return refuse_shapes(problem, "the batch axes of k and v must broadcast to those of q");
    }
    return SB_OK;
}

static sb_status read_dense(const sb_problem *problem, sb_attention *call) {
    sb_tensor *views = call->views, scores = *problem->operands[0], batch = views[SB_Q];
    scores.shape[scores.rank - 1] = call->keys;
    batch.rank = call->batch_rank;
    if (sb_has_role(call, SB_MASK)) {
        SB_TRY(sb_check_broadcasts("the mask", &views[SB_MASK], &scores));
        views[SB_MASK] = sb_with_rank(&views[SB_MASK], call->batch_rank + 3);
    }
    for (int role = SB_KEY_LENGTHS; role <= SB_QUERY_LENGTHS && sb_has_role(call, (sb_role)role);
         role++) {
        const char *name = role == SB_QUERY_LENGTHS     ? "query_lengths"
                           : sb_has_role(call, SB_MASK) ? "key_lengths"
                                                        : "key_lengths (a mask is bool or a float)";
        SB_TRY(sb_check_broadcasts(name, &views[role], &batch));
        views[role] = sb_with_rank(&views[role], call->batch_rank);
    }
    return SB_OK;
}

static sb_status check_list(const sb_attention *call, sb_role role, const char *name,
                            int64_t length) {
    const sb_tensor *list = &call->views[role];
    if (!sb_has_role(call, role) || (list->rank == 1 && list->shape[0] == length))
        return SB_OK;
    return SB_INVALID("the shape of %s is %s, but %" PRId64 " sequences need [%" PRId64 "]", name,
                      sb_shape_of(list).text, call->sequences, length);
}

static sb_status read_ragged(sb_attention *call) {
    call->sequences = sb_max(sb_tensor_count(&call->views[SB_QUERY_STARTS]) - 1, 0);
    SB_TRY(check_list(call, SB_QUERY_STARTS, "query_starts", call->sequences + 1));
    return check_list(call, SB_KEY_STARTS, "key_starts", call->sequences + 1);
}

static sb_status read_paged(sb_attention *call) {
    const sb_tensor *table = &call->views[SB_BLOCK_TABLE];
    if (table->rank != 2)
        return SB_INVALID("the block table is %s, not [sequences, blocks]",
                          sb_shape_of(table).text);
    call->sequences = table->shape[0];
    call->block_size = call->keys;
    if (__builtin_mul_overflow(call->block_size, table->shape[1], &call->keys))
        return SB_INVALID("the block table, %s, is too wide", sb_shape_of(table).text);
    if (!sb_has_role(call, SB_QUERY_STARTS) && call->queries != call->sequences)
        return SB_INVALID("the block table has %" PRId64 " sequences and q %" PRId64
                          " tokens, so query_starts is needed",
                          call->sequences, call->queries);
    SB_TRY(check_list(call, SB_KEY_LENGTHS, "key_lengths", call->sequences));
    return check_list(call, SB_QUERY_STARTS, "query_starts", call->sequences + 1);
}

static sb_status read_rule(const sb_problem *problem, sb_attention *call) {
    call->causal = sb_attr_integer(problem, "causal") != 0;
    call->has_offset = sb_attr_value(problem, "offset")->given;
    call->offset = sb_attr_integer(problem, "offset");
    call->window = sb_attr_integer(problem, "window");
    if (!call->causal && (call->has_offset || call->window))
        return SB_INVALID("offset and window need causal=1");
    if (call->window < 0 || call->window > SB_MAX_ELEMENTS || call->offset < -SB_MAX_ELEMENTS ||
        call->offset > SB_MAX_ELEMENTS)
        return SB_INVALID("window=%" PRId64 " or offset=%" PRId64 " is out of range", call->window,
                          call->offset);
    return SB_OK;
}

sb_status sb_read_attention(const sb_problem *problem, bool with_output, sb_attention *call) {
    *call = (sb_attention){.layout = (sb_attention_layout)(problem->op->variant & ~SB_WITH_SINKS)};
    SB_TRY(assign_roles(problem, call));
    if (with_output) {
        call->operands[SB_ATTENDED] = problem->input_count;
        call->views[SB_ATTENDED] = *sb_output(problem);
    }
    SB_TRY(arrange_views(problem, call));
    SB_TRY(read_sizes(problem, call));
    if (sb_has_role(call, SB_SINKS))
        SB_TRY(sb_check_sinks(&call->views[SB_SINKS], call->heads));
    SB_TRY(call->layout == SB_DENSE    ? read_dense(problem, call)
           : call->layout == SB_RAGGED ? read_ragged(call)
                                       : read_paged(call));
    if (call->keys > SB_MAX_ELEMENTS >> 10)
        return refuse_shapes(problem, "a sequence has at most 2^46 keys");
    for (int role = 0; role < SB_ROLE_COUNT; role++)
        for (int axis = 0; axis < call->views[role].rank; axis++)
            call->views[role].strides[axis] *= call->views[role].shape[axis] != 1;
    return read_rule(problem, call);
}

sb_status sb_check_sinks(const sb_tensor *sinks, int64_t heads) {
    if (sinks->rank == 1 && sinks->shape[0] == heads)
        return SB_OK;
    return SB_INVALID("the shape of sinks is %s, but the heads of q need [%" PRId64 "]",
                      sb_shape_of(sinks).text, heads);
}

const sb_attr_info sb_softcap_attr = {"softcap", SB_ATTR_SCALAR, false, 0,
                                      "a score s becomes softcap * tanh(s / softcap); 0 for none"};

/* The bounds keep the cap a normal number in every working type. */
sb_status sb_check_softcap(const double *scalars) {
    const double cap = scalars[SB_SCALAR_SOFTCAP];
    if (cap == 0 || (cap >= 0x1p-100 && cap <= 0x1p100))
        return SB_OK;
    return SB_INVALID("softcap is %g, but must be 0 for none, or from 2^-100 to 2^100", cap);
}

double sb_attention_scale(const sb_attention *call, double given) {
    return isnan(given) ? 1 / sqrt((double)call->depth) : given;
}
