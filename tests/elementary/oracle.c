#include "elementary/oracle.h"

#include <math.h>

enum { PRECISION = 128 };
#define NEAREST MPFR_RNDN

static int exact_sigmoid(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    mpfr_neg(y, x, rounding);
    mpfr_exp(y, y, rounding);
    mpfr_add_ui(y, y, 1, rounding);
    return mpfr_ui_div(y, 1, y, rounding);
}

/* y = x * y, where y vanishes faster than any negative x grows. */
static int gate(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    return mpfr_zero_p(y) ? mpfr_neg(y, y, rounding) : mpfr_mul(y, y, x, rounding);
}

static int exact_silu(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    exact_sigmoid(y, x, rounding);
    return gate(y, x, rounding);
}

static int exact_gelu(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    mpfr_sqrt_ui(y, 2, rounding);
    mpfr_div(y, x, y, rounding);
    mpfr_neg(y, y, rounding);
    mpfr_erfc(y, y, rounding);
    mpfr_div_ui(y, y, 2, rounding);
    return gate(y, x, rounding);
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u). */
static int exact_gelu_tanh(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    MPFR_DECL_INIT(factor, PRECISION);
    mpfr_const_pi(factor, rounding);
    mpfr_ui_div(factor, 8, factor, rounding);
    mpfr_sqrt(factor, factor, rounding);
    mpfr_pow_ui(y, x, 3, rounding);
    mpfr_mul_ui(y, y, 44715, rounding);
    mpfr_div_ui(y, y, 1000000, rounding);
    mpfr_add(y, y, x, rounding);
    mpfr_mul(y, y, factor, rounding);
    exact_sigmoid(y, y, rounding);
    return gate(y, x, rounding);
}

static int exact_softplus(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    if (!mpfr_nan_p(x) && mpfr_cmp_ui(x, 1000) > 0)
        return mpfr_set(y, x, rounding);
    mpfr_exp(y, x, rounding);
    return mpfr_log1p(y, y, rounding);
}

static int exact_rsqrt(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
    mpfr_sqrt(y, x, rounding);
    return mpfr_ui_div(y, 1, y, rounding);
}

static double gated(double x, double share) { return share == 0 ? -0.0 : x * share; }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double silu(double x) { return gated(x, sigmoid(x)); }
static double gelu(double x) { return gated(x, erfc(-x * M_SQRT1_2) / 2); }
static double gelu_tanh(double x) {
    return gated(x, sigmoid(sqrt(8 / M_PI) * (x + 0.044715 * x * x * x)));
}
static double softplus(double x) { return x > 100 ? x : log1p(exp(x)); }
static double reciprocal_root(double x) { return 1 / sqrt(x); }

const oracle *oracle_at(int index) {
    static const oracle all[] = {
        {"exp", mpfr_exp, exp, 1, 0},
        {"expm1", mpfr_expm1, expm1, 2, 0},
        {"log", mpfr_log, log, 1, 0},
        {"log1p", mpfr_log1p, log1p, 2, 0},
        {"sigmoid", exact_sigmoid, sigmoid, 2, 0},
        {"tanh", mpfr_tanh, tanh, 2, 0},
        {"erf", mpfr_erf, erf, 2, 0},
        {"gelu", exact_gelu, gelu, 4, 1},
        {"gelu_tanh", exact_gelu_tanh, gelu_tanh, 4, 1},
        {"silu", exact_silu, silu, 4, 0},
        {"softplus", exact_softplus, softplus, 2, 0},
        {"rsqrt", exact_rsqrt, reciprocal_root, 2, 0},
        {"sin", mpfr_sin, sin, 2, 0},
        {"cos", mpfr_cos, cos, 2, 0},
        {"tan", mpfr_tan, tan, 2, 0},
        {"sinh", mpfr_sinh, sinh, 2, 0},
        {"cosh", mpfr_cosh, cosh, 2, 0},
        {"asin", mpfr_asin, asin, 2, 0},
        {"acos", mpfr_acos, acos, 2, 0},
        {"atan", mpfr_atan, atan, 2, 0},
        {"pow", NULL, NULL, 4, 0},
    };
    return index < (int)(sizeof all / sizeof *all) ? &all[index] : NULL;
}

double oracle_ulps(const oracle *function, sb_dtype dtype, double value, double truth,
                   double truth_low) {
    const int narrow = dtype == SB_F32;
    if (isnan(value) || isnan(truth))
        return isnan(value) && isnan(truth) ? 0 : INFINITY;
    if (!signbit(value) != !signbit(truth))
        return INFINITY;
    if (isinf(value) && value == (narrow ? (float)truth : truth))
        return 0;
    const double error = fabs(value - truth - truth_low);
    if (isinf(value) || isinf(truth) || (truth == 0 && value != 0 && narrow))
        return INFINITY;
    if (error == 0 || (function->forgives_tiny && error <= (narrow ? 0x1p-30 : 0x1p-59)))
        return 0;
    const int exponent = ilogb(truth), lowest = narrow ? -126 : -1022;
    return scalbn(error, (narrow ? 23 : 52) - (exponent < lowest ? lowest : exponent));
}

double oracle_error(const oracle *function, sb_dtype dtype, double x, double y, double value) {
    MPFR_DECL_INIT(first, PRECISION);
    MPFR_DECL_INIT(second, PRECISION);
    MPFR_DECL_INIT(truth, PRECISION);
    mpfr_set_d(first, x, NEAREST);
    mpfr_set_d(second, y, NEAREST);
    if (function->exact)
        function->exact(truth, first, NEAREST);
    else
        mpfr_pow(truth, first, second, NEAREST);
    const double high = mpfr_get_d(truth, NEAREST);
    mpfr_sub_d(truth, truth, high, NEAREST);
    return oracle_ulps(function, dtype, value, high,
                       isfinite(high) ? mpfr_get_d(truth, NEAREST) : 0);
}
