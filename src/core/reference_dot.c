#include "core/reference_dot.h"

typedef struct dot {
    sb_work work;
    sb_chain_rule rule;
    sb_dot_term_reader *term;
    const void *context;
    int64_t count;
} dot;

static sb_number fma_leaf(const void *context, int64_t leaf) {
    const dot *of = context;
    const int64_t first = leaf * SB_IEEE_LEAF, end = sb_min(first + SB_IEEE_LEAF, of->count);
    sb_number sum = sb_number_of(of->work, 0);
    for (int64_t k = first; k < end; k++) {
        const sb_dot_term term = of->term(of->context, k);
        sum = sb_number_fma(term.a, term.b, sum);
    }
    return sum;
}

static sb_number chain_leaf(const void *context, int64_t leaf) {
    const dot *of = context;
    const int64_t first = leaf * SB_LONGEST_CHAIN,
                  end = sb_min(first + SB_LONGEST_CHAIN, of->count);
    float sum = 0, a[SB_MOST_STEP_TERMS], b[SB_MOST_STEP_TERMS];
    for (int64_t k = first; k < end; k += SB_MOST_STEP_TERMS) {
        const int64_t count = sb_min(SB_MOST_STEP_TERMS, end - k);
        for (int i = 0; i < count; i++) {
            const sb_dot_term term = of->term(of->context, k + i);
            a[i] = (float)term.a.real;
            b[i] = (float)term.b.real;
        }
        sum = sb_reference_chain(of->rule, a, b, count, sum);
    }
    return sb_number_of(SB_WORK_F32, sum);
}

sb_number sb_number_dot(sb_work work, sb_chain_rule rule, sb_dot_term_reader *term,
                        const void *context, int64_t count) {
    const dot of = {work, rule, term, context, count};
    if (rule.arithmetic == SB_ARITHMETIC_IEEE)
        return sb_number_sum(work, fma_leaf, &of, sb_divide_up(count, SB_IEEE_LEAF));
    const int64_t leaves = sb_divide_up(count, SB_LONGEST_CHAIN);
    return sb_number_of(work, sb_number_sum(SB_WORK_F32, chain_leaf, &of, leaves).real);
}

static sb_dot_term array_term(const void *context, int64_t k) {
    const sb_number *const *arrays = context;
    return (sb_dot_term){arrays[0][k], arrays[1][k]};
}

sb_number sb_numbers_dot(sb_work work, const sb_number *a, const sb_number *b, int64_t count) {
    const sb_number *const arrays[] = {a, b};
    const sb_chain_rule ieee = {.arithmetic = SB_ARITHMETIC_IEEE};
    return sb_number_dot(work, ieee, array_term, arrays, count);
}
