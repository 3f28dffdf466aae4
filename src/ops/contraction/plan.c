/* Turns a chain into steps for the shared kernels: a fold for each factor with labels of its own,
 * and a gemm for each pair. Intermediates live in the workspace, in the working type. */
#include "kernels/fold/fold.h"
#include "kernels/gemm/gemm.h"
#include "ops/contraction/contraction.h"
#include "ops/elementwise/elementwise.h"

/* An operand of the call, or else an offset among the intermediates. */
typedef struct location {
    int operand;
    int64_t offset;
} location;

enum { INTERMEDIATE = -1 };

typedef struct step {
    bool is_fold;
    location a, b, out;
    union {
        sb_fold fold;
        sb_gemm gemm;
    };
} step;

typedef struct contraction_plan {
    int c;                 /* the operand, or -1 */
    int64_t intermediates; /* their offset in the workspace */
    int step_count;
    step steps[];
} contraction_plan;

typedef struct value {
    location where;
    sb_term term;
    sb_tensor tensor;
} value;

typedef struct builder {
    const sb_chain *chain;
    sb_planner *planner;
    contraction_plan *plan;
    sb_work work;
    int64_t intermediate_bytes;
} builder;

static int64_t stride_of(const value *of, int label) {
    return of->tensor.format == SB_PACKED ? 0 : sb_label_stride(&of->term, &of->tensor, label);
}

static sb_status make_intermediate(builder *with, const sb_term *term, value *made) {
    made->term = *term;
    SB_TRY(sb_labels_tensor(&with->chain->labels, term, sb_work_dtype(with->work), &made->tensor));
    if (with->intermediate_bytes > SB_MAX_ELEMENTS)
        return SB_FAIL(SB_ERROR_MEMORY, "the intermediates take more than 2^56 bytes");
    made->where = (location){INTERMEDIATE, sb_reserve(&with->intermediate_bytes,
                                                      (int64_t)sb_tensor_bytes(&made->tensor))};
    return SB_OK;
}

static void add_fold(builder *with, const sb_factor *factor, const value *x, const value *out) {
    const int64_t *lengths = with->chain->labels.lengths;
    sb_fold_problem problem = {.kind = SB_FOLD_SUM,
                               .work = with->work,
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
    step *added = &with->plan->steps[with->plan->step_count++];
    added->is_fold = true;
    added->a = x->where;
    added->out = out->where;
    sb_fold_plan(&added->fold, &problem, with->planner);
}

static sb_status check_packed(const builder *with, const sb_pair *pair, const value *weight,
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

static sb_status add_gemm(builder *with, const sb_pair *pair, const value *a, const value *b,
                          const value *out, const sb_tensor *c) {
    const int64_t *lengths = with->chain->labels.lengths;
    sb_gemm_problem problem = {
        .work = with->work,
        .dtypes = {a->tensor.dtype, b->tensor.dtype, out->tensor.dtype, c ? c->dtype : SB_F32},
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
    step *added = &with->plan->steps[with->plan->step_count++];
    added->a = a->where;
    added->b = b->where;
    added->out = out->where;
    SB_TRY(sb_gemm_plan(&added->gemm, &problem, with->planner));
    if (added->gemm.method == SB_GEMM_TILES && !problem.packed &&
        b->where.operand != INTERMEDIATE && b->tensor.rank == 2)
        with->planner->repacked |= 1U << b->where.operand;
    return SB_OK;
}

static sb_status add_pair(builder *with, const sb_pair *pair, const value *values, const value *out,
                          const sb_tensor *c) {
    value factors[2];
    for (int side = 0; side < 2; side++) {
        const sb_factor *factor = &pair->factors[side];
        factors[side] = values[factor->value];
        if (factor->summed.rank && factors[side].tensor.format == SB_STRIDED) {
            SB_TRY(make_intermediate(with, &factor->kept, &factors[side]));
            add_fold(with, factor, &values[factor->value], &factors[side]);
        }
    }
    const bool swap = factors[0].tensor.format == SB_PACKED;
    return add_gemm(with, pair, &factors[swap], &factors[!swap], out, c);
}

/* One input with nothing to sum is a permutation of a view of it. */
static sb_status plan_permutation(const sb_problem *problem, const sb_labels *labels,
                                  sb_planner *planner) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    sb_tensor reversed = *x;
    reversed.rank = out->rank;
    for (int axis = 0; axis < out->rank; axis++) {
        reversed.shape[out->rank - 1 - axis] = out->shape[axis];
        reversed.strides[out->rank - 1 - axis] =
            sb_label_stride(&labels->inputs[0], x, labels->output.labels[axis]);
    }
    const sb_problem permutation = {
        .op = &sb_op_permute, .input_count = 1, .operands = (const sb_tensor *[]){&reversed, out}};
    planner->run = sb_elementwise_run;
    return sb_elementwise_plan(&permutation, planner);
}

static int count_steps(const sb_chain *chain) {
    int steps = chain->pair_count ? chain->pair_count : 1;
    for (int i = 0; i < chain->pair_count; i++)
        for (int side = 0; side < 2; side++)
            steps += chain->pairs[i].factors[side].summed.rank > 0;
    return steps;
}

sb_status sb_contraction_plan(const sb_problem *problem, sb_planner *planner) {
    sb_chain chain;
    SB_TRY(sb_read_chain(problem, &chain));
    if (chain.pair_count == 0 && chain.alone.summed.rank == 0)
        return plan_permutation(problem, &chain.labels, planner);

    builder with = {&chain, planner,
                    sb_plan_state(planner, sizeof(contraction_plan) +
                                               (size_t)count_steps(&chain) * sizeof(step)),
                    sb_working_type(problem->operands, problem->input_count + 1), 0};
    if (!with.plan)
        return SB_ERROR_MEMORY;
    const int inputs = chain.labels.input_count;
    value values[2 * SB_MAX_INPUTS] = {0};
    for (int i = 0; i < inputs; i++)
        values[i] = (value){{i, 0}, chain.labels.inputs[i], *problem->operands[i]};
    const value out = {{problem->input_count, 0}, chain.labels.output, *sb_output(problem)};

    if (chain.pair_count == 0)
        add_fold(&with, &chain.alone, &values[0], &out);
    for (int i = 0; i < chain.pair_count; i++) {
        const bool last = i + 1 == chain.pair_count;
        if (!last)
            SB_TRY(make_intermediate(&with, &chain.pairs[i].result, &values[inputs + i]));
        SB_TRY(add_pair(&with, &chain.pairs[i], values, last ? &out : &values[inputs + i],
                        last ? chain.c : NULL));
    }
    with.plan->c = chain.c ? inputs : -1;
    with.plan->intermediates = sb_reserve(&planner->workspace, with.intermediate_bytes);
    planner->in_place[0] = chain.c && sb_same_layout(chain.c, &out.tensor) ? 1U << inputs : 0;
    planner->scaled_by_beta = chain.c ? 1U << inputs : 0;
    planner->whole_scalars = with.work == SB_WORK_I64;
    return SB_OK;
}

static void *address(const contraction_plan *plan, const sb_launch *launch, location where) {
    if (where.operand != INTERMEDIATE)
        return launch->data[where.operand];
    return launch->workspace + plan->intermediates + where.offset;
}

sb_status sb_contraction_run(const void *state, const sb_launch *launch) {
    const contraction_plan *plan = state;
    for (int i = 0; i < plan->step_count; i++) {
        const step *next = &plan->steps[i];
        const bool last = i + 1 == plan->step_count, adds_c = last && plan->c >= 0;
        const double alpha = last ? launch->scalars[0] : 1;
        void *const data[] = {address(plan, launch, next->a), address(plan, launch, next->b),
                              address(plan, launch, next->out),
                              adds_c ? launch->data[plan->c] : NULL};
        if (next->is_fold)
            sb_fold_run(&next->fold, data[SB_GEMM_A], data[SB_GEMM_OUT], alpha, launch->workspace,
                        launch->threads);
        else
            sb_gemm_run(&next->gemm, data, alpha, adds_c ? launch->scalars[1] : 0,
                        launch->workspace, launch->threads);
    }
    return SB_OK;
}
