/* The rule for a contraction over a sharded label: the steps of its definition, each on sharded
 * tensors and in the working type. A tensor core's chain cannot be split, so under such an
 * arithmetic the factors move instead, and each rank computes whole dots. */
#include "dist/sharded/split.h"

#include <stdio.h>
#include <string.h>

enum { TERM_BYTES = SB_MAX_RANK + 1, SPEC_BYTES = 3 * TERM_BYTES + 2, FLAT = 'Z' /* in no step */ };

typedef struct factor {
    const dist_tensor *value;
    char term[TERM_BYTES];
} factor;

static sb_status rearrange(dist_job *job, factor *x, const char *term, sb_dtype dtype) {
    char spec[SPEC_BYTES];
    dist_tensor *made;
    snprintf(spec, sizeof spec, "%s->%s", x->term, term);
    const sb_attr attr = sb_attr_text("spec", spec);
    dist_call call = {"einsum", 1, {x->value}, &attr, 1, .dtype = (int)dtype};
    SB_TRY(dist_study(job, &call));
    SB_TRY(dist_apply_sliced(job, &call, &made));
    x->value = made;
    snprintf(x->term, sizeof x->term, "%s", term);
    return SB_OK;
}

/* Takes any diagonals, in `diagonal_dtype`, and sums the labels that are in neither of the other
 * two terms. */
static sb_status tidy(dist_job *job, factor *x, const char *partner, const char *result,
                      sb_dtype diagonal_dtype, sb_dtype working) {
    char distinct[TERM_BYTES] = "", kept[TERM_BYTES] = "";
    int64_t summed[SB_MAX_RANK];
    int count = 0;
    for (const char *label = x->term; *label; label++) {
        if (strchr(distinct, *label))
            continue;
        if (strchr(partner, *label) || strchr(result, *label))
            kept[strlen(kept)] = *label;
        else
            summed[count++] = (int64_t)strlen(distinct);
        distinct[strlen(distinct)] = *label;
    }
    if (strcmp(distinct, x->term) != 0)
        SB_TRY(rearrange(job, x, distinct, diagonal_dtype));
    if (!count)
        return SB_OK;
    const sb_attr axis = sb_attr_ints("axis", summed, count);
    dist_tensor *made;
    SB_TRY(dist_step(job, "sum", DIST_INPUTS(x->value), &axis, 1, (int)working, &made));
    x->value = made;
    memcpy(x->term, kept, sizeof kept);
    return SB_OK;
}

/* A view in which a dim of length 1 has its label's length. */
static sb_status stretch(dist_job *job, const dist_tensor **x, int dim, int64_t length) {
    sb_tensor whole = (*x)->stack, local = (*x)->shown.local;
    dist_tensor *made;
    whole.shape[dim] = length;
    SB_TRY(dist_new_tensor(job, &whole, &made));
    for (int each = 0; each < whole.rank; each++)
        dist_shard_like(made, each, *x, each);
    for (int part = 0; made->axes[dim] && part <= dist_part_count(job->mesh, made->axes[dim]);
         part++)
        made->bounds[dim][part] *= length;
    local.shape[dim] *= length;
    local.strides[dim] = 0;
    dist_attach(made, &local);
    *x = made;
    return SB_OK;
}

static sb_status multiply(dist_job *job, const dist_split *split, const sb_tensor *inputs,
                          int64_t first, const sb_tensor *slot) {
    (void)first;
    const sb_attr spec = sb_attr_text("spec", split->spec);
    return dist_compute(job, "contract", (sb_tensor[]){inputs[0], inputs[1], *slot}, 3, &spec, 1);
}

static sb_status split_pair(dist_job *job, dist_call *call, const factor *pair, const char *result,
                            dist_tensor **made) {
    char terms[2][TERM_BYTES] = {"", ""}, spec[SPEC_BYTES + 2];
    dist_split split = {call,  .length = 1, SB_IEEE_LEAF, false, call->outputs->dtype,
                        "sum", multiply,    spec};
    for (const char *label = pair[0].term; *label; label++) {
        if (strchr(result, *label))
            continue;
        int dims[2];
        int64_t lengths[2];
        for (int side = 0; side < 2; side++) {
            dims[side] = (int)(strchr(pair[side].term, *label) - pair[side].term);
            lengths[side] = call->inputs[side]->stack.shape[dims[side]];
            split.flats[side].dims[split.flats[side].count++] = dims[side];
        }
        const int shorter = lengths[1] == 1;
        if (lengths[0] != lengths[1])
            SB_TRY(stretch(job, &call->inputs[shorter], dims[shorter], lengths[!shorter]));
        split.length *= lengths[!shorter];
    }
    for (int side = 0; side < 2; side++)
        for (const char *label = pair[side].term; *label; label++)
            if (strchr(result, *label))
                terms[side][strlen(terms[side])] = *label;
    snprintf(spec, sizeof spec, "%s%c,%s%c->%s", terms[0], FLAT, terms[1], FLAT, result);
    return dist_apply_split(job, &split, made);
}

static sb_status take_step(dist_job *job, const sb_contraction_step *step,
                           const dist_tensor *const *values, sb_dtype working, dist_tensor **made) {
    factor pair[2] = {{.value = values[step->inputs[0]]}};
    const char *result = step->terms[2];
    for (int side = 0; side < 2; side++)
        memcpy(pair[side].term, step->terms[side], TERM_BYTES);
    if (step->inputs[1] < 0) {
        SB_TRY(tidy(job, &pair[0], "", result, working, working));
        /* The rule applies only if a label is summed or repeated, so the value is the job's. */
        if (strcmp(pair[0].term, result) != 0)
            SB_TRY(rearrange(job, &pair[0], result, working));
        *made = (dist_tensor *)pair[0].value;
        return SB_OK;
    }
    pair[1].value = values[step->inputs[1]];
    /* A diagonal keeps its dtype, since the factors' dtypes decide whether an arithmetic governs.
     */
    for (int side = 0; side < 2; side++)
        SB_TRY(tidy(job, &pair[side], step->terms[!side], result, pair[side].value->stack.dtype,
                    working));
    char spec[SPEC_BYTES];
    snprintf(spec, sizeof spec, "%s,%s->%s", pair[0].term, pair[1].term, result);
    const sb_attr attr = sb_attr_text("spec", spec);
    dist_call call = {"contract", 2, {pair[0].value, pair[1].value},
                      &attr,      1, .dtype = (int)working};
    SB_TRY(dist_study(job, &call));
    const bool can_split = sb_arithmetic_for(&job->options, call.inputs[0]->stack.dtype,
                                             call.inputs[1]->stack.dtype) == SB_ARITHMETIC_IEEE;
    if (can_split && call.inner_axes && sb_tensor_count(call.outputs) &&
        (dist_inner_dims(&call, 0) || dist_inner_dims(&call, 1)))
        return split_pair(job, &call, pair, result, made);
    return dist_apply_sliced(job, &call, made);
}

/* alpha * r + beta * c. Without c, a partial r stays partial. */
static sb_status scale(dist_job *job, const dist_call *call, dist_tensor *r, dist_tensor **output) {
    const bool has_c = strcmp(call->name, "einsum") != 0 && call->input_count == 3;
    const sb_dtype dtype = call->outputs->dtype;
    double alpha, beta;
    SB_TRY(dist_scalar(job, call, "alpha", &alpha));
    SB_TRY(dist_scalar(job, call, "beta", &beta));
    const sb_attr scales[] = {sb_attr_scalar("alpha", alpha), sb_attr_scalar("beta", beta)};
    if (r->stack.dtype == SB_I64 &&
        (alpha != (double)(int64_t)alpha || beta != (double)(int64_t)beta))
        return SB_INVALID("%s: on integers, a scale must be a whole number", call->name);
    if (has_c && (r->stack.dtype == SB_F32 ? (float)beta != 0 : beta != 0))
        return dist_step(job, "add", DIST_INPUTS(r, call->inputs[2]), scales, 2, (int)dtype,
                         output);
    if (r->is_partial) {
        r->finish.alpha = alpha;
        r->shown.whole.dtype = dtype;
        *output = r;
        return SB_OK;
    }
    int64_t dims[SB_MAX_RANK];
    for (int dim = 0; dim < r->stack.rank; dim++)
        dims[dim] = dim;
    const sb_attr attrs[] = {scales[0], sb_attr_ints("axes", dims, r->stack.rank)};
    return dist_step(job, "permute", DIST_INPUTS(r), attrs, 2, (int)dtype, output);
}

sb_status dist_contraction(dist_job *job, dist_call *call, dist_tensor **output) {
    const sb_tensor *wholes[SB_MAX_INPUTS];
    const dist_tensor *values[2 * SB_MAX_INPUTS];
    sb_contraction_step steps[SB_MAX_INPUTS];
    int count;
    dist_tensor *made = NULL;
    for (int i = 0; i < call->input_count; i++)
        wholes[i] = &(values[i] = call->inputs[i])->stack;
    SB_TRY(sb_infer_steps(call->name, wholes, call->input_count, call->attrs, call->attr_count,
                          steps, &count));
    for (int i = 0; i < count; i++) {
        SB_TRY(take_step(job, &steps[i], values, dist_working_type_of(call), &made));
        values[call->input_count + i] = made;
    }
    return made ? scale(job, call, made, output) : SB_INVALID("%s has no steps", call->name);
}
