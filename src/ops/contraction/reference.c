#include "base/host.h"
#include "core/reference_complex.h"
#include "core/reference_dot.h"
#include "ops/contraction/contraction.h"

#include <string.h>

typedef struct evaluation {
    const sb_chain *chain;
    const sb_options *settings;
    sb_work work;
    bool is_complex;
    int parts[2]; /* which the factors stand for: 0 is the real one, 1 the imaginary */
    sb_tensor values[2 * SB_MAX_INPUTS]; /* the inputs, then each pair's result */
    const sb_pair *pair;
    int64_t position[SB_LABEL_COUNT];
} evaluation;

/* What the terms of a tree are computed from. */
typedef struct terms {
    evaluation *at;
    const sb_factor *factor;
    int part;
} terms;

static int64_t count_of(const evaluation *at, const sb_term *term) {
    int64_t count = 1;
    for (int axis = 0; axis < term->rank; axis++)
        count *= at->chain->labels.lengths[term->labels[axis]];
    return count;
}

static sb_number summed_term(const void *context, int64_t i) {
    const terms *of = context;
    int64_t index[SB_MAX_RANK];
    sb_label_positions(&of->at->chain->labels, &of->factor->summed, i, of->at->position);
    sb_term_index(sb_chain_term(of->at->chain, of->factor->value), of->at->position, index);
    const int value = of->factor->value;
    if (!of->at->is_complex)
        return sb_element_read(&of->at->values[value], index, of->at->work);
    sb_complex x = sb_complex_read(&of->at->values[value], index, of->at->work);
    if (of->at->chain->conjugated >> value & 1)
        x = sb_complex_conjugate(x);
    return of->part ? x.im : x.re;
}

static sb_number factor_value(evaluation *at, const sb_factor *factor, int part) {
    const terms of = {at, factor, part};
    return factor->summed.rank
               ? sb_number_sum(at->work, summed_term, &of, count_of(at, &factor->summed))
               : summed_term(&of, 0);
}

static sb_dot_term dot_term(const void *context, int64_t k) {
    evaluation *at = ((const terms *)context)->at;
    const sb_pair *pair = at->pair;
    sb_label_positions(&at->chain->labels, &pair->contracted, k, at->position);
    const sb_number a = factor_value(at, &pair->factors[0], at->parts[0]);
    return (sb_dot_term){a, factor_value(at, &pair->factors[1], at->parts[1])};
}

/* The dtype in which a factor enters the dot. */
static sb_dtype factor_dtype(const evaluation *at, const sb_factor *factor) {
    return at->is_complex || factor->summed.rank ? sb_work_dtype(at->work)
                                                 : at->values[factor->value].dtype;
}

static sb_number dot(evaluation *at, int left_part, int right_part) {
    at->parts[0] = left_part;
    at->parts[1] = right_part;
    const sb_dtype left = factor_dtype(at, &at->pair->factors[0]),
                   right = factor_dtype(at, &at->pair->factors[1]);
    const sb_chain_rule rule = {sb_arithmetic_for(at->settings, left, right), left};
    return sb_number_dot(at->work, rule, dot_term, &(terms){at, NULL, 0},
                         count_of(at, &at->pair->contracted));
}

static sb_number real_result(evaluation *at, const int64_t *c_index, const double *scales) {
    const sb_number alpha = sb_number_of(at->work, scales[SB_ALPHA]),
                    beta = sb_number_of(at->work, scales[SB_BETA]);
    const sb_number result = sb_number_multiply(
        alpha, at->pair ? dot(at, 0, 0) : factor_value(at, &at->chain->alone, 0));
    if (!c_index || sb_number_equal(beta, sb_number_of(at->work, 0)))
        return result;
    return sb_number_add(
        result, sb_number_multiply(beta, sb_element_read(at->chain->c, c_index, at->work)));
}

static sb_complex complex_result(evaluation *at, const int64_t *c_index, const double *scales) {
    const sb_chain *chain = at->chain;
    sb_complex result;
    result.re = at->pair ? sb_number_subtract(dot(at, 0, 0), dot(at, 1, 1))
                         : factor_value(at, &chain->alone, 0);
    result.im =
        at->pair ? sb_number_add(dot(at, 0, 1), dot(at, 1, 0)) : factor_value(at, &chain->alone, 1);
    result = sb_complex_scale(scales[SB_ALPHA], scales[SB_ALPHA_IMAG], result);
    if (!c_index || (sb_number_of(at->work, scales[SB_BETA]).real == 0 &&
                     sb_number_of(at->work, scales[SB_BETA_IMAG]).real == 0))
        return result;
    sb_complex c = sb_complex_read(chain->c, c_index, at->work);
    if (chain->conjugated >> chain->labels.input_count & 1)
        c = sb_complex_conjugate(c);
    return sb_complex_add(result, sb_complex_scale(scales[SB_BETA], scales[SB_BETA_IMAG], c));
}

static void evaluate(evaluation *at, const sb_tensor *out, const double *scales) {
    const sb_chain *chain = at->chain;
    const sb_term *term = at->pair ? &at->pair->result : &chain->labels.output;
    const bool moves = !at->pair && !chain->alone.summed.rank && scales[SB_ALPHA] == 1 &&
                       out->dtype == at->values[0].dtype;
    for (int64_t flat = 0; flat < sb_tensor_count(out); flat++) {
        int64_t index[SB_MAX_RANK], from[SB_MAX_RANK];
        sb_label_positions(&chain->labels, term, flat, at->position);
        sb_term_index(term, at->position, index);
        if (moves) {
            sb_term_index(&chain->labels.inputs[0], at->position, from);
            memmove(sb_element_at(out, index), sb_element_at(&at->values[0], from),
                    sb_dtype_size(out->dtype));
            continue;
        }
        const int64_t *c_index = chain->c ? index + out->rank - chain->c->rank : NULL;
        if (at->is_complex)
            sb_complex_write(out, index, complex_result(at, c_index, scales));
        else
            sb_element_write(out, index, real_result(at, c_index, scales));
    }
}

static sb_status evaluate_chain(evaluation *at, const sb_problem *problem, sb_tensor *results) {
    const sb_chain *chain = at->chain;
    const sb_dtype working = !at->is_complex           ? sb_work_dtype(at->work)
                             : at->work == SB_WORK_F64 ? SB_C128
                                                       : SB_C64;
    double scales[SB_MAX_SCALARS] = {1};
    for (int i = 0; i + 1 < chain->pair_count; i++) {
        at->pair = &chain->pairs[i];
        SB_TRY(sb_labels_tensor(&chain->labels, &at->pair->result, working, &results[i]));
        if (!(results[i].data = sb_allocate(sb_tensor_bytes(&results[i]))))
            return SB_ERROR_MEMORY;
        evaluate(at, &results[i], scales);
    }
    at->pair = chain->pair_count ? &chain->pairs[chain->pair_count - 1] : NULL;
    for (int i = 0; i < (problem->op->variant == SB_CONTRACT ? SB_MAX_SCALARS : SB_ALPHA_IMAG); i++)
        scales[i] = problem->scalars[i];
    evaluate(at, sb_output(problem), scales);
    return SB_OK;
}

sb_status sb_contraction_reference(const sb_problem *problem) {
    sb_chain chain;
    SB_TRY(sb_read_chain(problem, &chain));
    evaluation at = {.chain = &chain,
                     .settings = problem->settings,
                     .work = sb_working_type(problem->operands, problem->input_count + 1),
                     .is_complex = sb_has_complex(problem)};
    for (int i = 0; i < chain.labels.input_count; i++)
        at.values[i] = *problem->operands[i];
    sb_tensor *results = at.values + chain.labels.input_count;
    const sb_status status = evaluate_chain(&at, problem, results);
    for (int i = 0; i + 1 < chain.pair_count; i++)
        sb_free(results[i].data);
    return status;
}
