/* Euclidean distances and their gradient. */
#include "core/reference_dot.h"
#include "ops/linalg/reference.h"

#include <math.h>

/* Entry (i, j) of the result. */
typedef struct place {
    const sb_entry_matrix *operands;
    int64_t i, j;
} place;

static sb_dot_term squared_difference(const void *context, int64_t k) {
    const place *at = context;
    const sb_entry_matrix *x = &at->operands[0], *y = &at->operands[1];
    const sb_number difference =
        sb_number_subtract(sb_entry_at(x, at->i, k)->re, sb_entry_at(y, at->j, k)->re);
    return (sb_dot_term){difference, difference};
}

static sb_dot_term weighted_difference(const void *context, int64_t k) {
    const place *at = context;
    const sb_entry_matrix *weights = &at->operands[0], *y = &at->operands[1], *x = &at->operands[2];
    return (sb_dot_term){
        sb_entry_at(weights, at->i, k)->re,
        sb_number_subtract(sb_entry_at(x, at->i, at->j)->re, sb_entry_at(y, k, at->j)->re)};
}

static void take_dots(const sb_reference_job *job, sb_dot_term_reader *term, bool takes_root) {
    const sb_entry_matrix *result = &job->operands[job->problem->input_count];
    const sb_chain_rule ieee = {.arithmetic = SB_ARITHMETIC_IEEE};
    for (int64_t flat = 0; flat < result->rows * result->columns; flat++) {
        const place at = {job->operands, flat % result->rows, flat / result->rows};
        sb_number *out = &result->entries[flat].re;
        *out = sb_number_dot(out->work, ieee, term, &at, job->operands[0].columns);
        if (takes_root)
            *out = sb_number_of(out->work, sqrt(out->real));
    }
}

void sb_reference_cdist(const sb_reference_job *job) { take_dots(job, squared_difference, true); }

void sb_reference_cdist_backward(const sb_reference_job *job) {
    take_dots(job, weighted_difference, false);
}
