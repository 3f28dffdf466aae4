/* The descriptors of the elementwise operators. */
#include "gpu/steps.h"
#include "ops/elementwise/elementwise.h"

static const sb_attr_info
    alpha = {"alpha", SB_ATTR_SCALAR, false, 1, "scales the first term"},
    beta = {"beta", SB_ATTR_SCALAR, false, 1, "scales the second term"},
    third = {"gamma", SB_ATTR_SCALAR, false, 1, "scales the third term"},
    f = {"f", SB_ATTR_TEXT, false, 0, "a unary function of the first term's input, such as abs"},
    g = {"g", SB_ATTR_TEXT, false, 0, "a unary function of the second term's input"},
    h = {"h", SB_ATTR_TEXT, false, 0, "a unary function of the third term's input"},
    inner = {"inner", SB_ATTR_TEXT, false, 0, "joins the first two terms (default: add)"},
    outer = {"outer", SB_ATTR_TEXT, false, 0, "joins that with the third term (default: add)"},
    modes = {"modes", SB_ATTR_TEXT, false, 0, "axis labels, as in ij,ji->ij (default: broadcast)"},
    axes = {"axes", SB_ATTR_INTS, false, 0,
            "the input axis for each output axis (default: reversed)"};

static const sb_attr_info *const unary_attrs[] = {&alpha, &modes};
static const sb_attr_info *const binary_attrs[] = {&alpha, &beta, &f, &g, &modes};
static const sb_attr_info *const axpy_attrs[] = {&alpha, &f, &g, &modes};
static const sb_attr_info *const ternary_attrs[] = {&alpha, &beta,  &third, &f,    &g,
                                                    &h,     &inner, &outer, &modes};
static const sb_attr_info *const cast_attrs[] = {&modes};
static const sb_attr_info *const permute_attrs[] = {&alpha, &axes};

#define UNARY_CASES "[]", "[0,3]", "[5,37]", "[19,35] alpha=-3 modes=ij->ji", "f32[33,131]"
#define COMPLEX_UNARY_CASES "c64[3,301]", "c128[19,35] alpha=-3 modes=ij->ji"
#define BINARY_CASES                                                                               \
    "[] []", "[0,3] [3]", "[5,37] [5,37]", "[4,1,19] [3,1] alpha=2 f=abs g=relu",                  \
        "[19,35] [35,19] modes=ij,ji->ij", "f32[3,21] [21] f=sqrt", "f32[33,131] f32[131]"

static const char *const unary_cases[] = {UNARY_CASES, NULL};
static const char *const complex_unary_cases[] = {UNARY_CASES, COMPLEX_UNARY_CASES, NULL};
static const char *const imag_cases[] = {"c64[]", "c64[0,3]", COMPLEX_UNARY_CASES, NULL};
static const char *const function_cases[] = {
    "[]", "[5,37]", "[7,9] alpha=-3 modes=ij->ji", "f32[33,131]", "f64[9,131]", NULL};
static const char *const swiglu_cases[] = {"[] []", "[5,37] [5,37]", "[4,1,19] [3,1]",
                                           "f32[33,131] f32[33,131]", NULL};
static const char *const cast_cases[] = {"[]",
                                         "[0,3]",
                                         "[5,37]",
                                         "[19,35] modes=ij->ji",
                                         "[5,37] ->c64",
                                         "c64[5,37] ->c128",
                                         "c128[19,35] modes=ij->ji ->c64",
                                         NULL};
static const char *const binary_cases[] = {BINARY_CASES, NULL};
static const char *const complex_binary_cases[] = {
    BINARY_CASES, "c64[3,301] c64[301] g=conj",
    "c128[19,35] c64[35,19] modes=ij,ji->ij alpha=2 f=neg", "c64[5,21] [5,1] f=abs", NULL};
static const char *const ternary_cases[] = {
    "[] [] []", "[5,37] [37] [5,1] alpha=2 beta=-1 gamma=3 inner=mul h=neg",
    "[17,3,18] [18,17] [3,3] modes=ijk,ki,jj->kji inner=maximum outer=div g=floor",
    "c64[5,37] c64[37] c128[] inner=mul outer=div f=conj gamma=2", NULL};
static const char *const where_cases[] = {"bool[] [] []",
                                          "bool[5,37] [5,37] [37]",
                                          "bool[19,1] [35,19] f32[] modes=ij,ji,->ij beta=2 f=ceil",
                                          "bool[5,37] c128[5,37] c128[37]",
                                          "bool[37] c64[5,37] f32[] f=conj",
                                          NULL};
static const char *const permute_cases[] = {"[]",
                                            "[3,0,2] axes=1,2,0",
                                            "[33,70]",
                                            "[18,5,17] axes=2,1,0 alpha=2",
                                            "[6,7,19] axes=1,0,2",
                                            "[3,17,2,4,18] axes=4,0,3,2,-4",
                                            "[2,1,2,1,2,2,1,2,1,2,2,1,2,1,2,2]",
                                            "c64[33,70]",
                                            "c128[6,7,19] axes=2,0,1",
                                            "c128[18,5] alpha=2 ->c64",
                                            NULL};

#define ELEMENTWISE(op_name, text, input_names, count, kind, types, attr_list, case_list)          \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .summary = (text),                                                                \
                 .inputs = (input_names),                                                          \
                 .min_inputs = (count),                                                            \
                 .max_inputs = (count),                                                            \
                 .output_count = 1,                                                                \
                 SB_ATTRS(attr_list),                                                              \
                 .dtypes = (types),                                                                \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = (case_list)},                                                            \
        .variant = (kind), .infer = sb_elementwise_infer,                                          \
        .kernels = {[SB_CPU] = {sb_elementwise_plan, sb_elementwise_run},                          \
                    SB_ON_GPUS(sb_elementwise_gpu_plan)},                                          \
        .reference = sb_elementwise_reference, .row_axes = sb_elementwise_row_axes                 \
    }
#define UNARY(name, function, summary)                                                             \
    ELEMENTWISE(name, summary, "x", 1, function, SB_NUMBER_DTYPES, unary_attrs, unary_cases)
#define FUNCTION(name, function, summary)                                                          \
    ELEMENTWISE(name, summary, "x", 1, SB_ELEMENTARY + (function), SB_NUMBER_DTYPES, unary_attrs,  \
                function_cases)
#define BINARY(name, function, summary)                                                            \
    ELEMENTWISE(name, summary, "a, b", 2, function, SB_REAL_DTYPES, binary_attrs, binary_cases)
#define COMPLEX_UNARY(name, function, summary)                                                     \
    ELEMENTWISE(name, summary, "x", 1, function, SB_NUMBER_DTYPES | SB_COMPLEX_DTYPES,             \
                unary_attrs, complex_unary_cases)
#define COMPLEX_BINARY(name, function, summary)                                                    \
    ELEMENTWISE(name, summary, "a, b", 2, function, SB_ALL_DTYPES, binary_attrs,                   \
                complex_binary_cases)

const sb_op sb_op_neg = COMPLEX_UNARY("neg", SB_NEG, "-x");
const sb_op sb_op_abs = COMPLEX_UNARY("abs", SB_ABS, "|x|");
const sb_op sb_op_conj = COMPLEX_UNARY("conj", SB_CONJ, "the complex conjugate of x");
const sb_op sb_op_real = COMPLEX_UNARY("real", SB_REAL, "the real part of x");
const sb_op sb_op_imag = ELEMENTWISE("imag", "the imaginary part of x", "x", 1, SB_IMAG,
                                     SB_COMPLEX_DTYPES, unary_attrs, imag_cases);
const sb_op sb_op_relu = UNARY("relu", SB_RELU, "maximum(x, +0)");
const sb_op sb_op_floor = UNARY("floor", SB_FLOOR, "x rounded down");
const sb_op sb_op_ceil = UNARY("ceil", SB_CEIL, "x rounded up");
const sb_op sb_op_sqrt = UNARY("sqrt", SB_SQRT, "the square root of x");
const sb_op sb_op_rcp = UNARY("rcp", SB_RCP, "1 / x");
const sb_op sb_op_rsqrt = UNARY("rsqrt", SB_RSQRT, "1 / sqrt(x)");

const sb_op sb_op_exp = FUNCTION("exp", SB_EXP, "e to the power x");
const sb_op sb_op_expm1 = FUNCTION("expm1", SB_EXPM1, "exp(x) - 1");
const sb_op sb_op_log = FUNCTION("log", SB_LOG, "the natural logarithm of x");
const sb_op sb_op_log1p = FUNCTION("log1p", SB_LOG1P, "log(1 + x)");
const sb_op sb_op_sigmoid = FUNCTION("sigmoid", SB_SIGMOID, "1 / (1 + exp(-x))");
const sb_op sb_op_tanh = FUNCTION("tanh", SB_TANH, "the hyperbolic tangent of x");
const sb_op sb_op_erf = FUNCTION("erf", SB_ERF, "the error function of x");
const sb_op sb_op_gelu = FUNCTION("gelu", SB_GELU, "x * (1 + erf(x / sqrt(2))) / 2");
const sb_op sb_op_gelu_tanh = FUNCTION("gelu_tanh", SB_GELU_TANH, "gelu in its tanh form");
const sb_op sb_op_silu = FUNCTION("silu", SB_SILU, "x * sigmoid(x)");
const sb_op sb_op_softplus = FUNCTION("softplus", SB_SOFTPLUS, "log(1 + exp(x))");
const sb_op sb_op_sin = FUNCTION("sin", SB_SIN, "the sine of x");
const sb_op sb_op_cos = FUNCTION("cos", SB_COS, "the cosine of x");
const sb_op sb_op_tan = FUNCTION("tan", SB_TAN, "the tangent of x");
const sb_op sb_op_sinh = FUNCTION("sinh", SB_SINH, "the hyperbolic sine of x");
const sb_op sb_op_cosh = FUNCTION("cosh", SB_COSH, "the hyperbolic cosine of x");
const sb_op sb_op_asin = FUNCTION("asin", SB_ASIN, "the arcsine of x");
const sb_op sb_op_acos = FUNCTION("acos", SB_ACOS, "the arccosine of x");
const sb_op sb_op_atan = FUNCTION("atan", SB_ATAN, "the arctangent of x");

const sb_op sb_op_add = COMPLEX_BINARY("add", SB_ADD, "a + b");
const sb_op sb_op_sub = COMPLEX_BINARY("sub", SB_SUB, "a - b");
const sb_op sb_op_mul = COMPLEX_BINARY("mul", SB_MUL, "a * b");
const sb_op sb_op_div = COMPLEX_BINARY("div", SB_DIV, "a / b, in floats");
const sb_op sb_op_pow = BINARY("pow", SB_POW, "a to the power b, in floats");
const sb_op sb_op_maximum = BINARY("maximum", SB_MAXIMUM, "the larger of a and b; NaN wins");
const sb_op sb_op_minimum = BINARY("minimum", SB_MINIMUM, "the smaller of a and b; NaN wins");
const sb_op sb_op_equal = COMPLEX_BINARY("equal", SB_EQUAL, "a == b");
const sb_op sb_op_not_equal = COMPLEX_BINARY("not_equal", SB_NOT_EQUAL, "a != b");
const sb_op sb_op_less = BINARY("less", SB_LESS, "a < b");
const sb_op sb_op_less_equal = BINARY("less_equal", SB_LESS_EQUAL, "a <= b");
const sb_op sb_op_greater = BINARY("greater", SB_GREATER, "a > b");
const sb_op sb_op_greater_equal = BINARY("greater_equal", SB_GREATER_EQUAL, "a >= b");

const sb_op sb_op_axpy =
    ELEMENTWISE("axpy", "alpha * x + y", "x, y", 2, SB_ADD, SB_NUMBER_DTYPES | SB_COMPLEX_DTYPES,
                axpy_attrs, complex_binary_cases);
const sb_op sb_op_swiglu = ELEMENTWISE("swiglu", "silu(gate) * up", "gate, up", 2, SB_SWIGLU,
                                       SB_FLOAT_DTYPES, cast_attrs, swiglu_cases);
const sb_op sb_op_ternary =
    ELEMENTWISE("ternary", "outer(inner(alpha * f(a), beta * g(b)), gamma * h(c))", "a, b, c", 3,
                SB_TERNARY, SB_NUMBER_DTYPES | SB_COMPLEX_DTYPES, ternary_attrs, ternary_cases);
const sb_op sb_op_where =
    ELEMENTWISE("where", "a where the condition holds, else b", "condition, a, b", 3, SB_WHERE,
                SB_ALL_DTYPES, binary_attrs, where_cases);
const sb_op sb_op_cast = ELEMENTWISE("cast", "x in the output's dtype, rounded once", "x", 1,
                                     SB_CAST, SB_ALL_DTYPES, cast_attrs, cast_cases);
const sb_op sb_op_permute =
    ELEMENTWISE("permute", "alpha * x with its axes reordered, in the output's dtype", "x", 1,
                SB_PERMUTE, SB_ALL_DTYPES, permute_attrs, permute_cases);
