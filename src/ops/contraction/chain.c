/* Works out, from labels alone, which pairs a call contracts and in what order. */
#include "ops/contraction/contraction.h"

#include <inttypes.h>
#include <string.h>

static sb_status check_inner_lengths(const sb_tensor *a, const sb_tensor *b, int b_axis) {
    if (a->rank == 0 || b->rank == 0)
        return SB_INVALID("shapes %s and %s do not fit: each needs at least one axis",
                          sb_shape_of(a).text, sb_shape_of(b).text);
    if (a->shape[a->rank - 1] != b->shape[b_axis])
        return SB_INVALID("shapes %s and %s do not fit: the contracted axis has length %" PRId64
                          " in the first and %" PRId64 " in the second",
                          sb_shape_of(a).text, sb_shape_of(b).text, a->shape[a->rank - 1],
                          b->shape[b_axis]);
    return SB_OK;
}

static sb_status find_spec(const sb_problem *problem, const char **spec) {
    static const char *const matmul_specs[2][2] = {{"k,k->", "k,...kn->...n"},
                                                   {"...mk,k->...m", "...mk,...kn->...mn"}};
    const sb_tensor *const *inputs = problem->operands;
    switch (problem->op->variant) {
    case SB_MATMUL:
        *spec = matmul_specs[inputs[0]->rank > 1][inputs[1]->rank > 1];
        return check_inner_lengths(inputs[0], inputs[1], (int)sb_max(inputs[1]->rank - 2, 0));
    case SB_LINEAR:
        *spec = "...k,nk->...n";
        if (inputs[1]->rank != 2)
            return SB_INVALID("the weight has shape %s, not [N,K]", sb_shape_of(inputs[1]).text);
        return check_inner_lengths(inputs[0], inputs[1], 1);
    default: *spec = sb_attr_value(problem, "spec")->text; return SB_OK;
    }
}

static bool has(const sb_term *term, int label) { return sb_label_axes(term, label) != 0; }

static void add_once(sb_term *term, int label) {
    if (!has(term, label))
        term->labels[term->rank++] = (unsigned char)label;
}

/* Whether the output, or one of the values that wait their turn, has the label. */
static bool is_needed(const sb_chain *chain, const int *waiting, int count, int label) {
    bool needed = has(&chain->labels.output, label);
    for (int i = 0; i < count; i++)
        needed |= has(sb_chain_term(chain, waiting[i]), label);
    return needed;
}

static sb_factor make_factor(const sb_chain *chain, int value, const sb_term *partner,
                             const int *waiting, int count) {
    sb_factor factor = {.value = value};
    const sb_term *term = sb_chain_term(chain, value);
    for (int axis = 0; axis < term->rank; axis++) {
        const int label = term->labels[axis];
        const bool kept = has(partner, label) || is_needed(chain, waiting, count, label);
        add_once(kept ? &factor.kept : &factor.summed, label);
    }
    return factor;
}

static sb_status add_pair(sb_chain *chain, int left, int right, const int *waiting, int count) {
    sb_pair *pair = &chain->pairs[chain->pair_count++];
    *pair = (sb_pair){{make_factor(chain, left, sb_chain_term(chain, right), waiting, count),
                       make_factor(chain, right, sb_chain_term(chain, left), waiting, count)},
                      {0},
                      {0}};
    for (int side = 0; side < 2; side++) {
        const sb_term *kept = &pair->factors[side].kept;
        for (int axis = 0; axis < kept->rank; axis++) {
            const int label = kept->labels[axis];
            sb_term *into =
                is_needed(chain, waiting, count, label) ? &pair->result : &pair->contracted;
            if (into->rank == SB_MAX_RANK && !has(into, label))
                return SB_INVALID("the result of step %d has more than %d axes; give another path",
                                  chain->pair_count, SB_MAX_RANK);
            add_once(into, label);
        }
    }
    if (count == 0)
        pair->result = chain->labels.output;
    return SB_OK;
}

static int take(int *waiting, int *count, int64_t position) {
    const int value = waiting[position];
    memmove(waiting + position, waiting + position + 1,
            (size_t)(--*count - position) * sizeof(int));
    return value;
}

/* A path is NumPy's: pairs of positions in a list, from which each step takes two values and to
 * whose end it adds the result. Without one, the result so far meets each input in turn. */
static sb_status add_pairs(sb_chain *chain, const sb_value *path) {
    const int inputs = chain->labels.input_count;
    if (path && path->count != 2 * (inputs - 1))
        return SB_INVALID("path has %d numbers, but %d inputs take %d pairs", path->count, inputs,
                          inputs - 1);
    int waiting[SB_MAX_INPUTS] = {0}, count = inputs;
    for (int i = 0; i < inputs; i++)
        waiting[i] = i;
    for (int step = 0; count > 1; step++) {
        const int64_t first = path ? path->integers[2 * step] : step ? count - 1 : 0;
        const int64_t second = path ? path->integers[2 * step + 1] : step ? 0 : 1;
        if (first == second || sb_min(first, second) < 0 || sb_max(first, second) >= count)
            return SB_INVALID("step %d of path is (%" PRId64 ",%" PRId64
                              "), but it needs two different positions from 0 to %d",
                              step + 1, first, second, count - 1);
        const int left = take(waiting, &count, first);
        const int right = take(waiting, &count, second - (second > first));
        SB_TRY(add_pair(chain, left, right, waiting, count));
        waiting[count++] = inputs + step;
    }
    return SB_OK;
}

static sb_status read_conjugated(const sb_problem *problem, uint32_t *conjugated) {
    *conjugated = 0;
    if (problem->op->variant != SB_CONTRACT)
        return SB_OK;
    const sb_value *listed = sb_attr_value(problem, "conj");
    for (int i = 0; i < listed->count; i++) {
        const int64_t input = listed->integers[i];
        if (input < 0 || input >= problem->input_count)
            return SB_INVALID("conj lists input %" PRId64 ", but they are numbered 0 to %d", input,
                              problem->input_count - 1);
        *conjugated |= (uint32_t)sb_is_complex(problem->operands[input]->dtype) << input;
    }
    return SB_OK;
}

sb_status sb_read_chain(const sb_problem *problem, sb_chain *chain) {
    const bool is_einsum = problem->op->variant == SB_EINSUM;
    const int inputs = is_einsum ? problem->input_count : 2;
    const char *spec;
    SB_TRY(find_spec(problem, &spec));
    SB_TRY(sb_labels_parse(&chain->labels, spec, problem->operands, inputs));
    chain->c = problem->input_count > inputs ? problem->operands[inputs] : NULL;
    SB_TRY(read_conjugated(problem, &chain->conjugated));
    chain->pair_count = 0;
    chain->alone = make_factor(chain, 0, &(sb_term){0}, NULL, 0);
    const sb_value *path = is_einsum ? sb_attr_value(problem, "path") : NULL;
    return add_pairs(chain, path && path->given ? path : NULL);
}
