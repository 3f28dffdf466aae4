#include "core/reference.h"
#include "base/host.h"
#include "ops/contraction/contraction.h"

#include <string.h>

enum { LEAF = 64 };

typedef struct evaluation {
    const sb_chain *chain;
    sb_work work;
    sb_tensor values[2 * SB_MAX_INPUTS]; /* the inputs, then each pair's result */
    const sb_pair *pair;
    int64_t position[SB_LABEL_COUNT];
} evaluation;

/* What the terms of a tree are computed from. */
typedef struct terms {
    evaluation *at;
    const sb_factor *factor;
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
    return sb_element_read(&of->at->values[of->factor->value], index, of->at->work);
}

static sb_number factor_value(evaluation *at, const sb_factor *factor) {
    const terms of = {at, factor};
    return factor->summed.rank
               ? sb_number_sum(at->work, summed_term, &of, count_of(at, &factor->summed))
               : summed_term(&of, 0);
}

static sb_number leaf(const void *context, int64_t number) {
    evaluation *at = ((const terms *)context)->at;
    const sb_pair *pair = at->pair;
    const int64_t end = sb_min((number + 1) * LEAF, count_of(at, &pair->contracted));
    sb_number sum = sb_number_of(at->work, 0);
    for (int64_t k = number * LEAF; k < end; k++) {
        sb_label_positions(&at->chain->labels, &pair->contracted, k, at->position);
        const sb_number a = factor_value(at, &pair->factors[0]);
        sum = sb_number_fma(a, factor_value(at, &pair->factors[1]), sum);
    }
    return sum;
}

static sb_number dot(evaluation *at) {
    const int64_t leaves = sb_divide_up(count_of(at, &at->pair->contracted), LEAF);
    return sb_number_sum(at->work, leaf, &(terms){at, NULL}, leaves);
}

static void evaluate(evaluation *at, const sb_tensor *out, double alpha, double beta) {
    const sb_chain *chain = at->chain;
    const sb_term *term = at->pair ? &at->pair->result : &chain->labels.output;
    const bool moves =
        !at->pair && !chain->alone.summed.rank && alpha == 1 && out->dtype == at->values[0].dtype;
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
        sb_number result = at->pair ? dot(at) : factor_value(at, &chain->alone);
        result = sb_number_multiply(sb_number_of(at->work, alpha), result);
        if (chain->c && !sb_number_equal(sb_number_of(at->work, beta), sb_number_of(at->work, 0))) {
            const sb_number c =
                sb_element_read(chain->c, index + out->rank - chain->c->rank, at->work);
            result = sb_number_add(result, sb_number_multiply(sb_number_of(at->work, beta), c));
        }
        sb_element_write(out, index, result);
    }
}

static sb_status evaluate_chain(evaluation *at, const sb_problem *problem, sb_tensor *results) {
    const sb_chain *chain = at->chain;
    for (int i = 0; i + 1 < chain->pair_count; i++) {
        at->pair = &chain->pairs[i];
        SB_TRY(sb_labels_tensor(&chain->labels, &at->pair->result, sb_work_dtype(at->work),
                                &results[i]));
        if (!(results[i].data = sb_allocate(sb_tensor_bytes(&results[i]))))
            return SB_ERROR_MEMORY;
        evaluate(at, &results[i], 1, 0);
    }
    at->pair = chain->pair_count ? &chain->pairs[chain->pair_count - 1] : NULL;
    evaluate(at, sb_output(problem), problem->scalars[0], problem->scalars[1]);
    return SB_OK;
}

sb_status sb_contraction_reference(const sb_problem *problem) {
    sb_chain chain;
    SB_TRY(sb_read_chain(problem, &chain));
    evaluation at = {.chain = &chain,
                     .work = sb_working_type(problem->operands, problem->input_count + 1)};
    for (int i = 0; i < chain.labels.input_count; i++)
        at.values[i] = *problem->operands[i];
    sb_tensor *results = at.values + chain.labels.input_count;
    const sb_status status = evaluate_chain(&at, problem, results);
    for (int i = 0; i + 1 < chain.pair_count; i++)
        sb_free(results[i].data);
    return status;
}
