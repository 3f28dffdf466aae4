#include "ops/attention_backward/reference.h"

#include "base/host.h"
#include "core/reference_dot.h"

#include <math.h>

/* One head of k and v. A row is a query of one of its group's heads. */
typedef struct head {
    const sb_problem *problem;
    sb_scores scores;
    sb_work work;
    sb_score_rule scoring;
    int64_t batch, number, rows;
    sb_number *p, *d; /* [row][key] */
    sb_number *a, *b, *slopes;
} head;

static sb_index index_in(const head *of, bool is_row, int64_t at, int64_t column) {
    const sb_scores *scores = &of->scores;
    return is_row ? (sb_index){{of->batch, of->number * scores->group + at / scores->queries,
                                at % scores->queries, column}}
                  : (sb_index){{of->batch, of->number, at, column}};
}

static sb_number element(const head *of, int input, int64_t at, int64_t column) {
    return sb_element_read(of->problem->operands[input],
                           index_in(of, input < SB_KEYS, at, column).at, of->work);
}

static sb_number dot_across(const head *of, int of_rows, int64_t row, int of_keys, int64_t key) {
    const int64_t width = of->problem->operands[of_keys]->shape[3];
    for (int64_t i = 0; i < width; i++) {
        of->a[i] = element(of, of_rows, row, i);
        of->b[i] = element(of, of_keys, key, i);
    }
    return sb_numbers_dot(of->work, of->a, of->b, width);
}

bool sb_backward_mask_shows(const sb_problem *problem, sb_work work, sb_index score,
                            sb_number *bias) {
    *bias = sb_number_of(work, 0);
    const sb_tensor *given = sb_backward_tensor(problem, SB_BIAS);
    if (!given)
        return true;
    const sb_tensor mask = sb_with_rank(given, 4);
    const sb_number value = sb_element_read(&mask, score.at, work);
    *bias = mask.dtype == SB_BOOL ? *bias : value;
    return !(value.real <= sb_lowest_finite(mask.dtype));
}

static bool shows(const head *of, int64_t row, int64_t key, sb_number *bias) {
    const int64_t query = row % of->scores.queries;
    return sb_backward_mask_shows(of->problem, of->work, index_in(of, true, row, key), bias) &&
           key >= sb_window_start(&of->scores, query) &&
           (!of->scores.causal || key <= query + of->scores.offset);
}

static void fill_row(const head *of, int64_t row) {
    const int64_t keys = of->scores.keys;
    const sb_number zero = sb_number_of(of->work, 0);
    const sb_tensor *sinks = sb_backward_tensor(of->problem, SB_SINK_SCORES);
    const sb_index place = index_in(of, true, row, 0);
    const sb_number sink =
        sinks ? sb_element_read(sinks, &place.at[1], of->work) : sb_number_of(of->work, -INFINITY);
    sb_number *p = of->p + row * keys, *d = of->d + row * keys, largest = sink, bias;
    bool sees_a_key = false;
    for (int64_t key = 0; key < keys; key++) {
        if (!shows(of, row, key, &bias))
            continue;
        const sb_capped_score capped = sb_reference_capped(
            of->work, of->scoring, dot_across(of, SB_QUERIES, row, SB_KEYS, key));
        sees_a_key = true;
        of->slopes[key] = capped.slope;
        p[key] = sb_number_add(capped.score, bias);
        d[key] = dot_across(of, SB_OF_RESULT, row, SB_KEYS_VALUES, key);
        largest = sb_number_maximum(largest, p[key]);
    }
    for (int64_t key = 0; key < keys; key++)
        p[key] = shows(of, row, key, &bias)
                     ? sb_number_function(SB_EXP, sb_number_subtract(p[key], largest))
                     : zero;
    const sb_number sink_weight =
        sinks ? sb_number_function(SB_EXP, sb_number_subtract(sink, largest)) : zero;
    const sb_number reciprocal = sb_number_divide(
        sb_number_of(of->work, 1), sb_number_add(sb_numbers_sum(of->work, p, keys), sink_weight));
    for (int64_t key = 0; key < keys; key++) {
        p[key] = shows(of, row, key, &bias) ? sb_number_multiply(p[key], reciprocal) : zero;
        of->a[key] = shows(of, row, key, &bias) ? sb_number_multiply(p[key], d[key]) : zero;
    }
    const sb_number total = sb_numbers_sum(of->work, of->a, keys);
    for (int64_t key = 0; key < keys; key++) {
        if (!shows(of, row, key, &bias)) {
            d[key] = zero;
            continue;
        }
        const sb_number of_score = sb_number_multiply(p[key], sb_number_subtract(d[key], total));
        d[key] = sb_number_multiply(sb_number_multiply(of_score, of->slopes[key]),
                                    sb_number_of(of->work, of->scoring.scale));
    }
    if (!sinks)
        return;
    const sb_number taken = sb_number_multiply(sb_number_multiply(sink_weight, reciprocal), total);
    sb_element_write(sb_backward_tensor(of->problem, SB_SINK_TERMS), place.at,
                     sees_a_key ? sb_number_subtract(zero, taken) : zero);
}

/* Output 0 sums over the keys, and the others over the rows. */
static void write_output(const head *of, int output, const sb_number *factors, int input) {
    const sb_tensor *out = of->problem->operands[of->problem->input_count + output];
    const int64_t keys = of->scores.keys, terms = output ? of->rows : keys;
    for (int64_t at = 0; at < (output ? keys : of->rows); at++) {
        for (int64_t column = 0; column < out->shape[3]; column++) {
            for (int64_t i = 0; i < terms; i++) {
                of->a[i] = factors[output ? i * keys + at : at * keys + i];
                of->b[i] = element(of, input, i, column);
            }
            sb_element_write(out, index_in(of, !output, at, column).at,
                             sb_numbers_dot(of->work, of->a, of->b, terms));
        }
    }
}

sb_status sb_attention_backward_reference(const sb_problem *problem) {
    const int64_t *k = problem->operands[SB_KEYS]->shape;
    const double scale = problem->scalars[SB_SCALAR_SCALE];
    const sb_score_rule scoring = {isnan(scale) ? 1 / sqrt((double)k[3]) : scale,
                                   problem->scalars[SB_SCALAR_SOFTCAP]};
    const sb_chain_rule rule = {
        sb_arithmetic_for_all(problem->settings, problem->operands, SB_BIAS),
        problem->operands[SB_KEYS]->dtype};
    if (rule.arithmetic != SB_ARITHMETIC_IEEE)
        return sb_backward_reference_in_chains(problem, rule, scoring);
    head of = {problem, sb_read_scores(problem), .work = sb_backward_work(problem),
               .scoring = scoring};
    of.rows = of.scores.group * of.scores.queries;
    const int64_t scores = of.rows * k[2],
                  longest = of.rows + k[2] + k[3] + problem->operands[SB_KEYS_VALUES]->shape[3];
    if (!(of.p = sb_allocate_numbers(2 * (scores + longest) + k[2])))
        return SB_ERROR_MEMORY;
    of.d = of.p + scores, of.a = of.d + scores, of.b = of.a + longest, of.slopes = of.b + longest;
    for (; of.batch < k[0]; of.batch++) {
        for (of.number = 0; of.number < k[1]; of.number++) {
            for (int64_t row = 0; row < of.rows; row++)
                fill_row(&of, row);
            write_output(&of, 0, of.d, SB_KEYS);
            write_output(&of, 1, of.d, SB_QUERIES);
            write_output(&of, 2, of.p, SB_OF_RESULT);
        }
    }
    sb_free(of.p);
    return SB_OK;
}
