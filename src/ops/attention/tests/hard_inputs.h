/* Inputs that reach the rare paths of attention and of its gradients on tensor cores. */
#ifndef SB_OPS_ATTENTION_TESTS_HARD_INPUTS_H
#define SB_OPS_ATTENTION_TESTS_HARD_INPUTS_H

#include "ops/attention/tests/trials.h"

/* Two heads of q share one of k and v. Both lengths pass a block of 64, and end within a step. */
enum { HARD_QUERIES = 70, HARD_KEYS = 135 };
#define HARD_Q "[1,2,70,W]"
#define HARD_KV "[1,1,135,W]"

typedef struct hard_operands {
    sb_tensor q, k, v;
    sb_tensor mask; /* without data if the call has none */
} hard_operands;

typedef struct hard_input {
    const char *name, *arguments; /* the mask and the attributes */
    void (*plant)(const hard_operands *);
} hard_input;

/* Multiplies each element by a power of two, drawn from those bounds. */
static inline void scale_view(sb_tensor tensor, int least, int most) {
    uint64_t seed = (uint64_t)sb_tensor_count(&tensor);
    for (int64_t i = 0; i < sb_tensor_count(&tensor); i++) {
        const int exponent = least + (int)(check_random(&seed) % (uint64_t)(most - least + 1));
        set_element(tensor, i, ldexp(element_of(tensor, i), exponent));
    }
}

static inline void set_in_token(sb_tensor tensor, int64_t token, int64_t column, double value) {
    set_element(tokens_of(tensor, token, 1), column, value);
}

static inline void plant_nothing(const hard_operands *in) { (void)in; }

/* The maximum rises a little in the second block, and in the third by more than fade's range. */
static inline void plant_rising_scores(const hard_operands *in) {
    scale_view(tokens_of(in->k, 0, 64), -2, -2);
    scale_view(tokens_of(in->k, 128, HARD_KEYS - 128), 6, 6);
}

/* A rescale is usually exact, which hides where the blocks start. Here one key has a far higher
 * score and a value of zero. The result is then what the others leave: those in its block get the
 * least weight, or a subnormal one in f16, and those in earlier blocks fade. */
static inline void plant_one_peak(const hard_operands *in) {
    enum { PEAK = 100 };
    fill_view(part_of(in->q, 3, 0, 1), 8);
    fill_view(part_of(in->k, 3, 0, 1), 0);
    set_in_token(in->k, PEAK, 0, in->k.dtype == SB_F16 ? 25 : 400);
    fill_view(tokens_of(in->v, PEAK, 1), 0);
    for (int key = 0; in->mask.data && key < HARD_KEYS; key++)
        set_element(in->mask, key, key % 7 != 0);
}

/* In bf16, the first query's scores overflow. */
static inline void plant_huge_scores(const hard_operands *in) {
    scale_view(in->k, 12, 12);
    scale_view(tokens_of(in->q, 0, 1), 12, in->q.dtype == SB_F16 ? 12 : 124);
}

static inline void plant_subnormals(const hard_operands *in) {
    const int least = in->q.dtype == SB_F16 ? -24 : -133;
    scale_view(in->q, least, least + 12);
    scale_view(in->v, least, least + 12);
}

/* Each key's values have a size of their own, from subnormal to nearly the largest. */
static inline void plant_every_exponent(const hard_operands *in) {
    const int least = in->v.dtype == SB_F16 ? -24 : -133, range = in->v.dtype == SB_F16 ? 35 : 256;
    for (int key = 0; key < HARD_KEYS; key++) {
        const int exponent = least + key * range / HARD_KEYS;
        scale_view(tokens_of(in->v, key, 1), exponent, exponent + 2);
    }
    scale_view(in->k, -8, 4);
}

/* Later keys repeat earlier ones with opposite values, so a result is rounding error alone. */
static inline void plant_cancelling_values(const hard_operands *in) {
    enum { HALF = HARD_KEYS / 2 };
    const sb_tensor early = tokens_of(in->v, 0, HALF), late = tokens_of(in->v, HALF, HALF);
    scale_view(early, -6, 0);
    copy_view(tokens_of(in->k, HALF, HALF), tokens_of(in->k, 0, HALF));
    for (int64_t i = 0; i < sb_tensor_count(&early); i++)
        set_element(late, i, -element_of(early, i));
    fill_view(tokens_of(in->v, 2 * HALF, HARD_KEYS - 2 * HALF), 0);
}

/* Under `causal` or a mask, some queries of a tile see each of these, and some do not. */
static inline void plant_bad_values(const hard_operands *in) {
    set_in_token(in->v, 70, 0, INFINITY);
    set_in_token(in->v, 100, 0, -INFINITY);
    set_in_token(in->v, 101, 3, NAN);
    set_in_token(in->v, 130, 5, INFINITY);
}

/* An infinity in a key gives some queries a score of +inf, and others one of -inf. */
static inline void plant_bad_keys(const hard_operands *in) {
    set_in_token(in->k, 110, 1, INFINITY);
    set_in_token(in->k, 131, 2, NAN);
    set_in_token(in->q, 3, 4, NAN);
    set_in_token(in->q, 9, 0, -INFINITY);
}

/* Each query sees the keys from `first + query * slope` to its own position, or none if it is
 * among the first three. */
static inline void mask_a_band(const hard_operands *in, int first, int slope) {
    const bool is_bool = in->mask.dtype == SB_BOOL;
    for (int query = 0; query < HARD_QUERIES; query++) {
        for (int key = 0; key < HARD_KEYS; key++) {
            const bool visible = query >= 3 && key >= first + query * slope &&
                                 key <= query + HARD_KEYS - HARD_QUERIES;
            const double hiding = key % 2 ? -INFINITY : sb_lowest_finite(in->mask.dtype);
            set_element(in->mask, query * HARD_KEYS + key,
                        is_bool ? (double)visible : (visible ? 0 : hiding));
        }
    }
    fill_view(tokens_of(in->k, 0, first), NAN);
    fill_view(tokens_of(in->v, 0, first), NAN);
}

static inline void plant_causal_mask(const hard_operands *in) { mask_a_band(in, 5, 0); }
static inline void plant_window_mask(const hard_operands *in) { mask_a_band(in, 2, 1); }

/* A bias just above the lowest hides nothing, although it would overflow in base 2. */
static inline void plant_extreme_biases(const hard_operands *in) {
    const double lowest = sb_lowest_finite(in->mask.dtype);
    fill_view(tokens_of(in->mask, 0, 1), 0.9 * lowest);
    fill_view(tokens_of(in->mask, 1, 1), lowest);
    fill_view(tokens_of(in->mask, 2, 1), -1e9);
    fill_view(part_of(tokens_of(in->mask, 3, 1), 1, 0, 64), 0.9 * lowest);
    fill_view(part_of(in->mask, 1, 17, 1), -INFINITY);
    set_in_token(in->mask, 4, 80, NAN);
    set_in_token(in->mask, 5, 2, INFINITY);
    set_in_token(in->mask, 6, 70, 140);
}

static const hard_input hard_inputs[] = {
    {"rescales", "", plant_rising_scores},
    {"huge scores", "causal=1 scale=-3000", plant_huge_scores},
    {"subnormal queries and values", "causal=1", plant_subnormals},
    {"values of every exponent", "causal=1", plant_every_exponent},
    {"values that cancel", "", plant_cancelling_values},
    {"values that are not finite", "causal=1", plant_bad_values},
    {"those behind a window", "causal=1 window=20", plant_bad_values},
    {"blocks under a window", "causal=1 window=60 scale=0.125", plant_one_peak},
    {"blocks under a window and a mask", "bool[135] causal=1 window=50 scale=0.125",
     plant_one_peak},
    {"keys and queries that are not finite", "causal=1", plant_bad_keys},
    {"queries before the first key", "causal=1 offset=-9", plant_nothing},
    {"a random mask for each head", "bool[2,70,135]", plant_bad_values},
    {"a causal mask with left padding", "[70,135]", plant_causal_mask},
    {"a window as a mask", "bool[70,135]", plant_window_mask},
    {"extreme biases", "f32[70,135]", plant_extreme_biases},
    {"extreme biases in f64", "f64[70,135] causal=1", plant_extreme_biases}};

/* q is the call's input number `first`, and k, v and any mask follow it. */
static inline void plant_in_call(const hard_input *input, const check_case *call, int first) {
    const sb_tensor *from = call->tensors + first;
    const sb_tensor mask = call->input_count > first + 3 ? from[3] : (sb_tensor){0};
    input->plant(&(hard_operands){from[0], from[1], from[2], mask});
}

#endif
