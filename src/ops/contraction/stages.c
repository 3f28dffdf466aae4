#include "ops/contraction/stages.h"

#include "core/arithmetic.h"
#include "ops/elementwise/elementwise.h"

typedef struct value {
    sb_location where;
    sb_term term;
    sb_tensor tensor;
} value;

static sb_work work_of(const sb_staging *with) {
    return sb_working_type(with->problem->operands, with->problem->input_count + 1);
}

static int64_t stride_of(const value *of, int label) {
    return of->tensor.format == SB_PACKED ? 0 : sb_label_stride(&of->term, &of->tensor, label);
}

static sb_status make_intermediate(const sb_staging *with, const sb_term *term, value *made) {
    made->term = *term;
    SB_TRY(
        sb_labels_tensor(&with->chain->labels, term, sb_work_dtype(work_of(with)), &made->tensor));
    if (*with->intermediate_bytes > SB_MAX_ELEMENTS)
        return SB_FAIL(SB_ERROR_MEMORY, "the intermediates take more than 2^56 bytes");
    made->where =
        (sb_location){SB_INTERMEDIATE, sb_reserve(with->intermediate_bytes,
                                                  (int64_t)sb_tensor_bytes(&made->tensor))};
    return SB_OK;
}

static sb_status add_fold(const sb_staging *with, const sb_factor *factor, const value *x,
                          const value *out) {
    const int64_t *lengths = with->chain->labels.lengths;
    sb_fold_problem problem = {.kind = SB_FOLD_SUM,
                               .work = work_of(with),
                               .x_dtype = x->tensor.dtype,
                               .out_dtype = out->tensor.dtype};
    for (int axis = factor->kept.rank - 1; axis >= 0; axis--) {
        const int label = factor->kept.labels[axis];
        sb_axes_add(&problem.kept,
                    (sb_axis){lengths[label], {stride_of(x, label), stride_of(out, label)}});
    }
    for (int axis = factor->summed.rank - 1; axis >= 0; axis--) {
        const int label = factor->summed.labels[axis];
        sb_axes_add(&problem.reduced, (sb_axis){lengths[label], {stride_of(x, label)}});
    }
    return with->add(with,
                     &(sb_stage){.fold = &problem, .a = x->where, .out = out->where, .c = -1});
}

static sb_status check_packed(const sb_staging *with, const sb_pair *pair, const value *weight,
                              const value *other) {
    const unsigned char *labels = weight->term.labels;
    const int64_t *lengths = with->chain->labels.lengths;
    if (other->tensor.format == SB_PACKED)
        return SB_INVALID("two packed tensors cannot be contracted with each other");
    if (pair->contracted.rank != 1 || pair->contracted.labels[0] != labels[1] ||
        sb_label_axes(&other->term, labels[0]) || !sb_label_axes(&pair->result, labels[0]) ||
        lengths[labels[0]] != weight->tensor.shape[0] ||
        lengths[labels[1]] != weight->tensor.shape[1])
        return SB_INVALID("packed weights %s must be contracted over their second axis alone, as "
                          "in \"mk,nk->mn\"",
                          sb_shape_of(&weight->tensor).text);
    return SB_OK;
}

static sb_status add_gemm(const sb_staging *with, const sb_pair *pair, const value *a,
                          const value *b, const value *out, const sb_tensor *c) {
    const int64_t *lengths = with->chain->labels.lengths;
    sb_gemm_problem problem = {
        .work = work_of(with),
        .arithmetic = sb_arithmetic_for(&with->planner->settings, a->tensor.dtype, b->tensor.dtype),
        .dtypes = {a->tensor.dtype, b->tensor.dtype, out->tensor.dtype,
                   c ? c->dtype : out->tensor.dtype},
        .packed = b->tensor.format == SB_PACKED};
    if (problem.packed)
        SB_TRY(check_packed(with, pair, b, a));
    for (int axis = out->term.rank - 1; axis >= 0; axis--) {
        const int label = out->term.labels[axis];
        const sb_axis along = {lengths[label],
                               {stride_of(a, label), stride_of(b, label), stride_of(out, label),
                                c ? sb_broadcast_stride(c, out->term.rank, axis) : 0}};
        const bool moves_b = problem.packed ? label == b->term.labels[0] : along.strides[SB_GEMM_B];
        sb_axes_add(!moves_b                   ? &problem.rows
                    : along.strides[SB_GEMM_A] ? &problem.batch
                                               : &problem.columns,
                    along);
    }
    for (int axis = pair->contracted.rank - 1; axis >= 0; axis--) {
        const int label = pair->contracted.labels[axis];
        sb_axes_add(&problem.depth,
                    (sb_axis){lengths[label], {stride_of(a, label), stride_of(b, label)}});
    }
    return with->add(with, &(sb_stage){NULL, &problem, a->where, b->where, out->where,
                                       c ? with->chain->labels.input_count : -1});
}

static sb_status add_pair(const sb_staging *with, const sb_pair *pair, const value *values,
                          const value *out, const sb_tensor *c) {
    value factors[2];
    for (int side = 0; side < 2; side++) {
        const sb_factor *factor = &pair->factors[side];
        factors[side] = values[factor->value];
        if (factor->summed.rank && factors[side].tensor.format == SB_STRIDED) {
            SB_TRY(make_intermediate(with, &factor->kept, &factors[side]));
            SB_TRY(add_fold(with, factor, &values[factor->value], &factors[side]));
        }
    }
    const bool swap = factors[0].tensor.format == SB_PACKED;
    return add_gemm(with, pair, &factors[swap], &factors[!swap], out, c);
}

sb_status sb_plan_permutation(const sb_problem *problem, const sb_labels *labels,
                              const sb_kernel *permute, sb_planner *planner) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    sb_tensor reversed = *x;
    reversed.rank = out->rank;
    for (int axis = 0; axis < out->rank; axis++) {
        reversed.shape[out->rank - 1 - axis] = out->shape[axis];
        reversed.strides[out->rank - 1 - axis] =
            sb_label_stride(&labels->inputs[0], x, labels->output.labels[axis]);
    }
    const sb_problem permutation = {.op = &sb_op_permute,
                                    .input_count = 1,
                                    .operands = (const sb_tensor *[]){&reversed, out},
                                    .settings = problem->settings};
    planner->run = permute->run;
    return permute->plan(&permutation, planner);
}

int sb_count_stages(const sb_chain *chain) {
    int stages = chain->pair_count ? chain->pair_count : 1;
    for (int i = 0; i < chain->pair_count; i++)
        for (int side = 0; side < 2; side++)
            stages += chain->pairs[i].factors[side].summed.rank > 0;
    return stages;
}

sb_status sb_add_stages(const sb_staging *with) {
    const sb_chain *chain = with->chain;
    const int inputs = chain->labels.input_count;
    value values[2 * SB_MAX_INPUTS] = {0};
    for (int i = 0; i < inputs; i++)
        values[i] = (value){{i, 0}, chain->labels.inputs[i], *with->problem->operands[i]};
    const value out = {
        {with->problem->input_count, 0}, chain->labels.output, *sb_output(with->problem)};
    if (chain->pair_count == 0)
        return add_fold(with, &chain->alone, &values[0], &out);
    for (int i = 0; i < chain->pair_count; i++) {
        const bool last = i + 1 == chain->pair_count;
        if (!last)
            SB_TRY(make_intermediate(with, &chain->pairs[i].result, &values[inputs + i]));
        SB_TRY(add_pair(with, &chain->pairs[i], values, last ? &out : &values[inputs + i],
                        last ? chain->c : NULL));
    }
    return SB_OK;
}
