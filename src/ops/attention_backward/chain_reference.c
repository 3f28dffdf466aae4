/* The gradients of attention under a tensor-core arithmetic. */
#include "base/host.h"
#include "ops/attention_backward/reference.h"

#include <math.h>

enum { GRAD_Q, GRAD_K, GRAD_V, SINK_TERMS };

/* A query and a key. p is already rounded. */
typedef struct pair {
    bool is_visible;
    float p, d;
} pair;

/* One head of q, with its head of k and v. */
typedef struct head {
    const sb_problem *problem;
    sb_scores scores;
    sb_chain_rule rule;
    sb_score_rule scoring;
    int64_t width, value_width;
    int64_t batch, number;

    sb_number *of_group[2]; /* k's and v's gradients: [key][column][head of the group] */
    sb_numbered_key *numbered;
    pair *pairs;            /* [query][key] */
    float *inputs[SB_BIAS]; /* [token][column] */
    float *o, *a, *b;
} head;

static const sb_tensor *output(const head *of, int which) {
    return of->problem->operands[of->problem->input_count + which];
}

static void read_inputs(const head *of) {
    for (int input = 0; input < SB_BIAS; input++) {
        const sb_tensor *tensor = of->problem->operands[input];
        const int64_t number = input < SB_KEYS ? of->number : of->number / of->scores.group,
                      width = tensor->shape[3];
        for (int64_t i = 0; i < tensor->shape[2] * width; i++) {
            const int64_t index[] = {of->batch, number, i / width, i % width};
            of->inputs[input][i] = (float)sb_element_read(tensor, index, SB_WORK_F32).real;
        }
    }
}

/* Returns how many keys have a number. A query whose g is all zeros sees none. */
static int64_t number_keys(const head *of, int64_t query) {
    const float *g = of->inputs[SB_OF_RESULT] + query * of->value_width,
                *q = of->inputs[SB_QUERIES] + query * of->width;
    bool has_gradient = false;
    for (int64_t column = 0; column < of->value_width; column++)
        has_gradient |= g[column] != 0;
    const int64_t end = of->scores.causal ? sb_min(query + of->scores.offset + 1, of->scores.keys)
                                          : of->scores.keys;
    int64_t count = 0;
    for (int64_t key = 0; has_gradient && key < end; key++) {
        sb_number bias;
        if (!sb_backward_mask_shows(of->problem, SB_WORK_F64,
                                    (sb_index){{of->batch, of->number, query, key}}, &bias))
            continue;
        const float dot =
            sb_reference_chain(of->rule, q, of->inputs[SB_KEYS] + key * of->width, of->width, 0);
        of->numbered[count] =
            (sb_numbered_key){.key = key, .is_visible = key >= sb_window_start(&of->scores, query)};
        sb_reference_score(&of->numbered[count++], of->scoring, dot, (float)bias.real);
    }
    return count;
}

/* Fills in the query's pairs, and writes its gradient. Returns whether it is idle. */
static bool differentiate_query(const head *of, int64_t query) {
    const sb_dtype dtype = of->rule.dtype;
    const int64_t count = number_keys(of, query), value_width = of->value_width;
    const float *g = of->inputs[SB_OF_RESULT] + query * value_width, *k = of->inputs[SB_KEYS],
                *v = of->inputs[SB_KEYS_VALUES];
    const sb_tensor *sinks = sb_backward_tensor(of->problem, SB_SINK_SCORES);
    const float sink = sinks ? (float)sb_element_read(sinks, &of->number, SB_WORK_F32).real : 0;
    const sb_online_softmax softmax = sb_reference_attend(of->rule, of->numbered, count, v,
                                                          value_width, sinks ? &sink : NULL, of->o);
    for (int64_t column = 0; column < value_width; column++)
        of->o[column] = sb_reference_round(dtype, of->o[column]);
    const float delta = sb_reference_chain(of->rule, g, of->o, value_width, 0);
    if (sinks) {
        const float p = softmax.is_nan ? NAN : softmax.sink_weight * (1 / softmax.total);
        sb_element_write(output(of, SINK_TERMS), (int64_t[]){of->batch, of->number, query, 0},
                         sb_number_of(SB_WORK_F32, softmax.sees_a_key ? 0 - p * delta : 0));
    }

    pair *pairs = of->pairs + query * of->scores.keys;
    for (int64_t key = 0; key < of->scores.keys; key++)
        pairs[key] = (pair){0};
    for (int64_t j = 0; j < count; j++) {
        const sb_numbered_key *seen = &of->numbered[j];
        of->a[j] = 0;
        if (!seen->is_visible)
            continue;
        const float p = softmax.is_nan ? NAN
                                       : sb_reference_weight(dtype, seen->score - softmax.top) *
                                             (1 / softmax.total);
        const float u =
            sb_reference_chain(of->rule, g, v + seen->key * value_width, value_width, 0);
        of->a[j] = sb_reference_round(dtype, p * (u - delta) * seen->slope);
        pairs[seen->key] = (pair){true, sb_reference_round(dtype, p), of->a[j]};
    }
    for (int64_t column = 0; column < of->width; column++) {
        for (int64_t j = 0; j < count; j++)
            of->b[j] = of->numbered[j].is_visible ? k[of->numbered[j].key * of->width + column] : 0;
        const float sum = sb_reference_chain(of->rule, of->a, of->b, count, 0);
        sb_element_write(output(of, GRAD_Q), (int64_t[]){of->batch, of->number, query, column},
                         sb_number_of(SB_WORK_F32, sum * (float)of->scoring.scale));
    }
    return !softmax.sees_a_key;
}

/* This head's share of k's or v's gradient, from the queries that start at `first`. */
static void differentiate_keys(const head *of, int which, int64_t first) {
    const bool of_k = which == GRAD_K;
    const float *rows = of->inputs[of_k ? SB_QUERIES : SB_OF_RESULT];
    const int64_t width = of_k ? of->width : of->value_width, group = of->scores.group,
                  count = of->scores.queries - first;
    for (int64_t element = 0; element < of->scores.keys * width; element++) {
        for (int64_t i = 0; i < count; i++) {
            const pair *seen = &of->pairs[(first + i) * of->scores.keys + element / width];
            of->a[i] = of_k ? seen->d : seen->p;
            of->b[i] = seen->is_visible ? rows[(first + i) * width + element % width] : 0;
        }
        const float sum = sb_reference_chain(of->rule, of->a, of->b, count, 0);
        const float share = sb_reference_round(output(of, which)->dtype,
                                               of_k ? sum * (float)of->scoring.scale : sum);
        of->of_group[which - GRAD_K][element * group + of->number % group] =
            sb_number_of(SB_WORK_F32, share);
    }
}

static void differentiate_group(head *of, int64_t key_head) {
    const int64_t group = of->scores.group;
    for (of->number = key_head * group; of->number < (key_head + 1) * group; of->number++) {
        read_inputs(of);
        int64_t first_busy = of->scores.queries;
        for (int64_t query = 0; query < of->scores.queries; query++)
            if (!differentiate_query(of, query))
                first_busy = sb_min(first_busy, query);
        differentiate_keys(of, GRAD_K, first_busy);
        differentiate_keys(of, GRAD_V, first_busy);
    }
    for (int which = GRAD_K; which <= GRAD_V; which++) {
        const int64_t width = output(of, which)->shape[3];
        for (int64_t i = 0; i < of->scores.keys * width; i++)
            sb_element_write(
                output(of, which), (int64_t[]){of->batch, key_head, i / width, i % width},
                sb_numbers_sum(SB_WORK_F32, of->of_group[which - GRAD_K] + i * group, group));
    }
}

/* Takes an array from a block, or only counts its bytes while the block is NULL. */
static void *take(char *block, size_t *used, int64_t count, size_t bytes) {
    void *array = block ? block + *used : NULL;
    *used += (size_t)count * bytes;
    return array;
}

/* The widest elements come first, which keeps each array aligned. */
static size_t lay_out(head *of, char *block) {
    const sb_scores *scores = &of->scores;
    const int64_t shares = scores->keys * scores->group,
                  longest = sb_max(scores->queries, scores->keys);
    size_t used = 0;
    of->of_group[0] = take(block, &used, shares * of->width, sizeof(sb_number));
    of->of_group[1] = take(block, &used, shares * of->value_width, sizeof(sb_number));
    of->numbered = take(block, &used, scores->keys, sizeof(sb_numbered_key));
    of->pairs = take(block, &used, scores->queries * scores->keys, sizeof(pair));
    for (int input = 0; input < SB_BIAS; input++) {
        const int64_t *shape = of->problem->operands[input]->shape;
        of->inputs[input] = take(block, &used, shape[2] * shape[3], sizeof(float));
    }
    of->o = take(block, &used, of->value_width, sizeof(float));
    of->a = take(block, &used, longest, sizeof(float));
    of->b = take(block, &used, longest, sizeof(float));
    return used;
}

sb_status sb_backward_reference_in_chains(const sb_problem *problem, sb_chain_rule rule,
                                          sb_score_rule scoring) {
    const int64_t *k = problem->operands[SB_KEYS]->shape;
    head of = {.problem = problem,
               .scores = sb_read_scores(problem),
               .rule = rule,
               .scoring = scoring,
               .width = k[3],
               .value_width = problem->operands[SB_KEYS_VALUES]->shape[3]};
    char *block = sb_allocate(lay_out(&of, NULL));
    if (!block)
        return SB_ERROR_MEMORY;
    lay_out(&of, block);
    for (; of.batch < k[0]; of.batch++)
        for (int64_t key_head = 0; key_head < k[1]; key_head++)
            differentiate_group(&of, key_head);
    sb_free(block);
    return SB_OK;
}
