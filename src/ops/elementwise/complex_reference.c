#include "ops/elementwise/elementwise.h"

#include <math.h>

static sb_number size_of(sb_number x) { return sb_number_of(x.work, fabs(x.real)); }

static sb_number ratio(sb_number smaller, sb_number larger) {
    return smaller.real == 0 ? sb_number_of(smaller.work, 0) : sb_number_divide(smaller, larger);
}

static sb_number magnitude(sb_complex x) {
    const sb_work work = x.re.work;
    if (isinf(x.re.real) || isinf(x.im.real))
        return sb_number_of(work, INFINITY);
    const sb_number larger = sb_number_maximum(size_of(x.re), size_of(x.im)),
                    t = ratio(sb_number_minimum(size_of(x.re), size_of(x.im)), larger),
                    square = sb_number_add(sb_number_of(work, 1), sb_number_multiply(t, t));
    return sb_number_multiply(larger, sb_number_of(work, sqrt(square.real)));
}

static sb_complex quotient(sb_complex a, sb_complex b) {
    const bool steep = sb_number_less(size_of(b.re), size_of(b.im));
    const sb_number larger = steep ? b.im : b.re, smaller = steep ? b.re : b.im;
    const sb_number t = ratio(smaller, larger),
                    divisor = sb_number_add(larger, sb_number_multiply(smaller, t)),
                    re_t = sb_number_multiply(a.re, t), im_t = sb_number_multiply(a.im, t),
                    re = steep ? sb_number_add(re_t, a.im) : sb_number_add(a.re, im_t),
                    im = steep ? sb_number_subtract(im_t, a.re) : sb_number_subtract(a.im, re_t);
    return (sb_complex){sb_number_divide(re, divisor), sb_number_divide(im, divisor)};
}

static sb_complex unary(sb_unary_function function, sb_complex x) {
    const sb_number zero = sb_number_of(x.re.work, 0);
    switch (function) {
    case SB_NEG: return sb_complex_scale(-1, 0, x);
    case SB_ABS: return (sb_complex){magnitude(x), zero};
    case SB_CONJ: return sb_complex_conjugate(x);
    case SB_REAL: return (sb_complex){x.re, zero};
    case SB_IMAG: return (sb_complex){x.im, zero};
    default: return x;
    }
}

static sb_complex binary(sb_binary_function function, sb_complex a, sb_complex b) {
    const sb_work work = a.re.work;
    const bool equal = sb_number_equal(a.re, b.re) && sb_number_equal(a.im, b.im);
    switch (function) {
    case SB_SUB: return sb_complex_add(a, sb_complex_scale(-1, 0, b));
    case SB_MUL: return sb_complex_multiply(a, b);
    case SB_DIV: return quotient(a, b);
    case SB_EQUAL: return (sb_complex){sb_number_of(work, equal), sb_number_of(work, 0)};
    case SB_NOT_EQUAL: return (sb_complex){sb_number_of(work, !equal), sb_number_of(work, 0)};
    default: return sb_complex_add(a, b);
    }
}

sb_complex sb_complex_formula(const sb_formula *formula, const sb_complex *terms,
                              const double *scales, int first, int end) {
    sb_complex result = {0};
    for (int term = first; term < end; term++) {
        const sb_complex value =
            sb_complex_scale(scales[term], 0, unary(formula->functions[term], terms[term]));
        result = term == first ? value : binary(formula->joins[term - 1], result, value);
    }
    return result;
}
