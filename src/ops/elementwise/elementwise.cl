/* The formulas of elementwise.h. A group of threads takes one tile of a line, and works through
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

#define A a.of[q].at[i]
#define B b.of[q].at[i]
#define ON_EACH(function, expression)                                                              \
    case function: EACH_HELD(q, i) A = (expression); return a

SB_INLINE sixteen apply(int function, sixteen a) {
    switch (function) {
        ON_EACH(SB_RELU, maximum(A, 0));
#ifdef SB_IN_I64
        ON_EACH(SB_NEG, subtract(0, A));
        ON_EACH(SB_ABS, A < 0 ? subtract(0, A) : A);
    default: return a;
#else
        ON_EACH(SB_NEG, -A);
        ON_EACH(SB_ABS, fabs(A));
#ifdef SB_IN_F32 /* those that models spend time in are worth their inlined code */
        ON_EACH(SB_ELEMENTARY + SB_SILU, vec_silu(A));
        ON_EACH(SB_ELEMENTARY + SB_GELU, vec_gelu(A));
        ON_EACH(SB_ELEMENTARY + SB_GELU_TANH, vec_gelu_tanh(A));
#endif
    case SB_IDENTITY: return a;
    default: EACH_HELD(q, i) A = float_function(function, A); return a;
#endif
    }
}

SB_INLINE sixteen combine(int function, sixteen a, sixteen b) {
    switch (function) {
        ON_EACH(SB_ADD, add(A, B));
        ON_EACH(SB_SUB, subtract(A, B));
        ON_EACH(SB_MUL, multiply(A, B));
#ifndef SB_IN_I64
        ON_EACH(SB_DIV, A / B);
        ON_EACH(SB_POW, power(A, B));
#endif
        ON_EACH(SB_MAXIMUM, maximum(A, B));
        ON_EACH(SB_MINIMUM, minimum(A, B));
        ON_EACH(SB_EQUAL, A == B);
        ON_EACH(SB_NOT_EQUAL, A != B);
        ON_EACH(SB_LESS, A < B);
        ON_EACH(SB_LESS_EQUAL, A <= B);
        ON_EACH(SB_GREATER, A > B);
    default: EACH_HELD(q, i) A = A >= B; return a;
    }
}

typedef struct call {
    FIXED formula_arguments *p;
    GLOBAL char *data[1 + SB_MAX_TERMS];
    real scales[SB_MAX_TERMS];
    int64_t block;
} call;

SB_INLINE void evaluate(call c, bool wide) {
    FIXED formula_arguments *p = c.p;
    const int group = (int)p->group;
    const int64_t slot = own_group(c.block, group), end = p->along.count;
    const int64_t line = slot < p->tiles ? 0 : quotient(slot, p->tiles);
    const int64_t first = (slot - line * p->tiles) * group * SB_GPU_HELD;
    if (line >= p->lines.count)
        return;
    const offsets at = offsets_at(&p->lines, line);
    sixteen result;
    uint32_t chosen = 0; /* by `where`: a bit for each element that takes the first term */
    ROLLED
    for (int term = -(int)p->selects; term < p->terms; term++) {
        const int n = 1 + term + (int)p->selects;
        const int64_t start = n == 1 ? at.of[1] : n == 2 ? at.of[2] : at.of[3];
        GLOBAL char *data = n == 1 ? c.data[1] : n == 2 ? c.data[2] : c.data[3];
        sixteen x = read_tile(wide, make_run(data, p->dtypes[n], n, start, &p->along), first, group,
                              end, 0);
        if (term < 0) {
            EACH_HELD(q, i) chosen |= (uint32_t)(x.of[q].at[i] != 0) << (4 * q + i);
            continue;
        }
        const real scale = term == 0 ? c.scales[0] : term == 1 ? c.scales[1] : c.scales[2];
        x = apply((int)p->functions[term], x);
        EACH_HELD(q, i) x.of[q].at[i] = multiply(scale, x.of[q].at[i]);
        if (term == 0) {
            result = x;
        } else if (p->selects) {
            EACH_HELD(q, i)
            result.of[q].at[i] = chosen >> (4 * q + i) & 1 ? result.of[q].at[i] : x.of[q].at[i];
        } else {
            result = combine((int)p->joins[term - 1], result, x);
        }
    }
    write_tile(wide, make_run(c.data[0], p->dtypes[0], 0, at.of[0], &p->along), first, group, end,
               result);
}

#define FORMULA_KERNEL(name, wide)                                                                 \
    KERNEL_FOR(3, name, formula_arguments) {                                                       \
        const call c = {ARGUMENTS,                                                                 \
                        {BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3)},                              \
                        {SCALAR(0), SCALAR(1), SCALAR(2)},                                         \
                        BLOCK};                                                                    \
        evaluate(c, wide);                                                                         \
    }

FORMULA_KERNEL(formula, false)
#ifdef SB_IN_F32
FORMULA_KERNEL(wide_formula, true)
#endif
