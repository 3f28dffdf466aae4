#include "core/reference_attention.h"

#include <float.h>
#include <math.h>

static void add_block(sb_chain_rule rule, sb_online_softmax *softmax, const sb_numbered_key *keys,
                      int64_t count, const float *values, int64_t width, float *out) {
    const float before = softmax->top;
    for (int j = 0; j < count; j++)
        if (keys[j].is_visible)
            softmax->top = fmaxf(softmax->top, ceilf(keys[j].score));
    const float fade = sb_reference_fade(before - softmax->top);

    float e[SB_KEY_BLOCK], column[SB_KEY_BLOCK];
    for (int j = 0; j < count; j++) {
        const bool shows = keys[j].is_visible;
        e[j] = shows ? sb_reference_weight(rule.dtype, keys[j].score - softmax->top) : 0;
        column[j] = shows ? 1 : 0;
    }
    softmax->total = sb_reference_chain(rule, e, column, count, softmax->total * fade);
    for (int64_t d = 0; d < width; d++) {
        for (int j = 0; j < count; j++)
            column[j] = keys[j].is_visible ? values[keys[j].key * width + d] : 0;
        out[d] = sb_reference_chain(rule, e, column, count, out[d] * fade);
    }
}

static void add_sink(sb_chain_rule rule, sb_online_softmax *softmax, float sink, int64_t width,
                     float *out) {
    const float before = softmax->top;
    softmax->top = fmaxf(softmax->top, ceilf(sink));
    const float fade = sb_reference_fade(before - softmax->top);
    softmax->sink_weight = sb_reference_weight(rule.dtype, sink - softmax->top);
    softmax->total = softmax->total * fade + softmax->sink_weight;
    for (int64_t d = 0; d < width; d++)
        out[d] *= fade;
}

sb_online_softmax sb_reference_attend(sb_chain_rule rule, const sb_numbered_key *keys,
                                      int64_t count, const float *values, int64_t width,
                                      const float *sink, float *out) {
    sb_online_softmax softmax = {.top = -FLT_MAX};
    for (int64_t j = 0; j < count; j++) {
        softmax.sees_a_key |= keys[j].is_visible;
        softmax.is_nan |= keys[j].is_visible && !(keys[j].score < INFINITY);
    }
    softmax.is_nan |= softmax.sees_a_key && sink && !(sb_reference_in_base_2(*sink) < INFINITY);
    for (int64_t d = 0; d < width; d++)
        out[d] = softmax.is_nan ? NAN : 0;
    if (softmax.is_nan || !softmax.sees_a_key)
        return softmax;

    for (int64_t first = 0; first < count; first += SB_KEY_BLOCK)
        add_block(rule, &softmax, keys + first, sb_min(SB_KEY_BLOCK, count - first), values, width,
                  out);
    if (sink)
        add_sink(rule, &softmax, sb_reference_in_base_2(*sink), width, out);
    for (int64_t d = 0; d < width; d++)
        out[d] *= 1 / softmax.total;
    return softmax;
}
