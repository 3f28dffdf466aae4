/* The formulas of elementwise.h. Each thread loads all its inputs first, and then works through
 * the terms; every branch is the same for the whole grid. */
#include "gpu/places.h"
#include "ops/elementwise/gpu_arguments.h"

#ifndef SB_IN_I64
#include "simd/elementary/activations.h"
#include "simd/elementary/trigonometry.h"

SB_RARE real power(real a, real b) { return vec_pow(a, b); }

#define ELEMENTARY_CASE(NAME, name)                                                                \
    case SB_ELEMENTARY + SB_##NAME: return vec_##name(x);

SB_RARE real float_function(int function, real x) {
    switch (function) {
        SB_ELEMENTARY_FUNCTIONS(ELEMENTARY_CASE)
    case SB_FLOOR: return floor(x);
    case SB_CEIL: return ceil(x);
    case SB_SQRT: return sqrt(x);
    case SB_RCP: return 1 / x;
    default: return 1 / sqrt(x);
    }
}
#endif

#define ON_EACH(function, expression)                                                              \
    case function: EACH_OF_FOUR(i) a.at[i] = (expression); return a

SB_INLINE quad apply(int function, quad a) {
    switch (function) {
        ON_EACH(SB_RELU, maximum(a.at[i], 0));
#ifdef SB_IN_I64
        ON_EACH(SB_NEG, subtract(0, a.at[i]));
        ON_EACH(SB_ABS, a.at[i] < 0 ? subtract(0, a.at[i]) : a.at[i]);
    default: return a;
#else
        ON_EACH(SB_NEG, -a.at[i]);
        ON_EACH(SB_ABS, fabs(a.at[i]));
#ifdef SB_IN_F32 /* those that models spend time in are worth their inlined code */
        ON_EACH(SB_ELEMENTARY + SB_SILU, vec_silu(a.at[i]));
        ON_EACH(SB_ELEMENTARY + SB_GELU, vec_gelu(a.at[i]));
        ON_EACH(SB_ELEMENTARY + SB_GELU_TANH, vec_gelu_tanh(a.at[i]));
#endif
    case SB_IDENTITY: return a;
    default: EACH_OF_FOUR(i) a.at[i] = float_function(function, a.at[i]); return a;
#endif
    }
}

SB_INLINE quad combine(int function, quad a, quad b) {
    switch (function) {
        ON_EACH(SB_ADD, add(a.at[i], b.at[i]));
        ON_EACH(SB_SUB, subtract(a.at[i], b.at[i]));
        ON_EACH(SB_MUL, multiply(a.at[i], b.at[i]));
#ifndef SB_IN_I64
        ON_EACH(SB_DIV, a.at[i] / b.at[i]);
        ON_EACH(SB_POW, power(a.at[i], b.at[i]));
#endif
        ON_EACH(SB_MAXIMUM, maximum(a.at[i], b.at[i]));
        ON_EACH(SB_MINIMUM, minimum(a.at[i], b.at[i]));
        ON_EACH(SB_EQUAL, a.at[i] == b.at[i]);
        ON_EACH(SB_NOT_EQUAL, a.at[i] != b.at[i]);
        ON_EACH(SB_LESS, a.at[i] < b.at[i]);
        ON_EACH(SB_LESS_EQUAL, a.at[i] <= b.at[i]);
        ON_EACH(SB_GREATER, a.at[i] > b.at[i]);
    default: EACH_OF_FOUR(i) a.at[i] = a.at[i] >= b.at[i]; return a;
    }
}

#define PLACE(n) BUFFER(n), (int)p->dtypes[n], mine.at.of[n]
#define COUNT(n) ((n) <= inputs ? mine.count : 0)
#define LOAD(n) load_quad(PLACE(n), p->boxes.strides[n], COUNT(n), 0)

/* Wide inputs are all asked for before the first is needed. */
#ifdef SB_IN_F32
#define FETCH(n)                                                                                   \
    const bool is_wide##n = is_wide(PLACE(n), p->boxes.strides[n], COUNT(n));                      \
    const uint4 raw##n = fetch_wide_if(is_wide##n, PLACE(n))
#define INPUT(n) (is_wide##n ? widen(raw##n, (int)p->dtypes[n]) : LOAD(n))
#else
#define FETCH(n)
#define INPUT LOAD
#endif

KERNEL_FOR(4, formula, formula_arguments) {
    FIXED formula_arguments *p = ARGUMENTS;
    const share mine = share_of(&p->boxes, BLOCK);
    if (mine.count <= 0)
        return;
    const int inputs = (int)(p->terms + p->selects);
    FETCH(1);
    FETCH(2);
    FETCH(3);
    const quad first = INPUT(1), second = INPUT(2), third = INPUT(3);
    quad result = first;
    ROLLED
    for (int term = 0; term < p->terms; term++) {
        const int input = term + (int)p->selects;
        const real scale = term == 0 ? SCALAR(0) : term == 1 ? SCALAR(1) : SCALAR(2);
        quad x;
        EACH_OF_FOUR(i)
        x.at[i] = input == 0 ? first.at[i] : input == 1 ? second.at[i] : third.at[i];
        x = apply((int)p->functions[term], x);
        EACH_OF_FOUR(i) x.at[i] = multiply(scale, x.at[i]);
        if (term == 0)
            result = x;
        else if (p->selects)
            EACH_OF_FOUR(i) result.at[i] = first.at[i] != 0 ? result.at[i] : x.at[i];
        else
            result = combine((int)p->joins[term - 1], result, x);
    }
    store_quad(BUFFER(0), (int)p->dtypes[0], mine.at.of[0], p->boxes.strides[0], mine.count,
               result);
}
