/* p = softmax(dots * scale + bias) and d = (p * (dp - sum(p * dp))) * scale along each row, with +0
 * for both at a hidden key. A soft cap and a sink join these as docs/numerics.md says. */
#include "ops/attention_backward/attention_backward.h"

#ifdef SB_IN_I64
const sb_scores_kernel sb_scores_kernels_scalar_i64 = {0};
#else
#include "kernels/lines/access.h"
#include "kernels/rows/passes.h"

#include <string.h>

/* Scales the dots and caps them, and leaves the cap's slope at each. */
static void cap_scores(const sb_scores_job *job, int64_t count, real *s, real *slopes) {
    const vec cap = vec_splat((real)job->softcap);
    for (int64_t i = 0; i < count; i += LANES) {
        const vec h =
            vec_tanh(vec_load_up_to(s + i, count - i) * vec_splat((real)job->scale) / cap);
        vec_store(s + i, h * cap);
        vec_store(slopes + i, vec_splat(1) - h * h);
    }
}

/* Leaves -infinity for a hidden key's score, and 1 for each key that shows. Whether any does. */
static bool find_scores(const sb_scores_job *job, int64_t row, int64_t count, real *s,
                        real *shows) {
    const sb_line line = sb_line_at(job->mask_lines, job->mask, row);
    const sb_dtype dtype = job->mask_lines->dtypes[0];
    const bool masked = *job->mask != NULL;
    const real *mask = masked ? line_read(job->mask_lines, &line, 0, 0, count, shows) : shows;
    const vec hiding = vec_splat(masked ? (real)sb_lowest_finite(dtype) : 0), one = vec_splat(1);
    const int64_t start = sb_window_start(job->scores, row % job->scores->queries);
    const vec scale = job->softcap != 0 ? one : vec_splat((real)job->scale);
    vec any = vec_zero();
    for (int64_t i = 0; i < count; i += LANES) {
        const vec given = vec_select(is_less(lane_numbers(), vec_splat((real)(start - i))), hiding,
                                     masked ? vec_load_up_to(mask + i, count - i) : one);
        const vec score = vec_load_up_to(s + i, count - i) * scale +
                          (masked && dtype != SB_BOOL ? given : vec_zero());
        const lane_mask hidden = is_less_equal(given, hiding),
                        within = is_less(lane_numbers(), vec_splat((real)(count - i)));
        const vec shown = vec_select(within, vec_select(hidden, vec_zero(), one), vec_zero());
        vec_store(s + i, vec_select(hidden, vec_splat(-INFINITY), score));
        vec_store(shows + i, shown);
        any = vec_maximum(any, shown);
    }
    return any_lane(is_equal(any, one));
}

SB_INLINE vec if_shown(const real *shows, vec x) {
    return vec_select(is_equal(vec_load(shows), vec_zero()), vec_zero(), x);
}

static char *value_of_row(const sb_scores_job *job, const sb_query_values *values, int64_t row) {
    const int64_t at = row / job->scores->queries * values->head_stride +
                       row % job->scores->queries * values->query_stride;
    return values->data + at * sb_element_bytes(values->dtype);
}

static void write_sink_term(const sb_scores_job *job, int64_t row, real term) {
    const real canonical = vec_first_lane(vec_canonical(vec_splat(term)));
    SB_KERNEL(sb_narrow)
    (value_of_row(job, &job->sink_terms, row), job->sink_terms.dtype, &canonical, 1);
}

static void run_row(const sb_scores_job *job, int64_t row, real *scratch) {
    const sb_scores *scores = job->scores;
    real *p = (real *)job->dots + row * job->pitch, *d = (real *)job->gradients + row * job->pitch,
         *shows = scratch, *slopes = shows + job->pitch, *terms = slopes + job->pitch;
    int64_t count =
        scores->causal ? sb_max(sb_min(row % scores->queries + scores->offset + 1, scores->keys), 0)
                       : scores->keys;
    const bool is_capped = job->softcap != 0;
    if (is_capped)
        cap_scores(job, count, p, slopes);
    count = find_scores(job, row, count, p, shows) ? count : 0;
    real largest = largest_of(p, count), sink_weight = 0;
    if (job->sinks.data) {
        const real sink = real_load_as(value_of_row(job, &job->sinks, row), job->sinks.dtype);
        largest = sink > largest ? sink : largest;
        sink_weight = vec_first_lane(vec_exp_not_positive(vec_splat(sink - largest)));
    }
    const vec reciprocal = vec_splat(
        1 / (sum_of_terms(KEPT_EXPONENTIALS, p, count, largest, p, terms, 0, 0) + sink_weight));
    for (int64_t i = 0; i < count; i += LANES) {
        vec_store(p + i, if_shown(shows + i, vec_load(p + i) * reciprocal));
        vec_store(terms + i,
                  if_shown(shows + i, vec_load(p + i) * vec_load_up_to(d + i, count - i)));
    }
    const vec total =
        vec_splat(sum_of_terms(PLAIN_TERMS, terms, count, 0, NULL, terms + job->pitch, 0, 0));
    for (int64_t i = 0; i < count; i += LANES) {
        vec of_score = vec_load(p + i) * (vec_load_up_to(d + i, count - i) - total);
        if (is_capped)
            of_score *= vec_load(slopes + i);
        vec_store(d + i, if_shown(shows + i, of_score * vec_splat((real)job->scale)));
    }
    if (job->sinks.data)
        write_sink_term(job, row,
                        count ? 0 - sink_weight * vec_first_lane(reciprocal) * vec_first_lane(total)
                              : 0);
    memset(p + count, 0, (size_t)(scores->keys - count) * sizeof(real));
    memset(d + count, 0, (size_t)(scores->keys - count) * sizeof(real));
}

static void run_rows(const void *context, int64_t first, int64_t end, char *scratch) {
    for (int64_t row = first; row < end; row++)
        run_row(context, row, (real *)scratch);
}

const sb_scores_kernel SB_KERNEL(sb_scores_kernels) = {run_rows};
#endif
