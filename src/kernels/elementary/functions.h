/* The list of the elementary functions, for the host and for GPU kernels. */
#ifndef SB_KERNELS_ELEMENTARY_FUNCTIONS_H
#define SB_KERNELS_ELEMENTARY_FUNCTIONS_H

#define SB_ELEMENTARY_FUNCTIONS(X)                                                                 \
    X(EXP, exp)                                                                                    \
    X(EXPM1, expm1)                                                                                \
    X(LOG, log)                                                                                    \
    X(LOG1P, log1p)                                                                                \
    X(SIGMOID, sigmoid)                                                                            \
    X(TANH, tanh)                                                                                  \
    X(ERF, erf)                                                                                    \
    X(GELU, gelu)                                                                                  \
    X(GELU_TANH, gelu_tanh)                                                                        \
    X(SILU, silu)                                                                                  \
    X(SOFTPLUS, softplus)                                                                          \
    X(SIN, sin)                                                                                    \
    X(COS, cos) X(TAN, tan) X(SINH, sinh) X(COSH, cosh) X(ASIN, asin) X(ACOS, acos) X(ATAN, atan)

#define SB_FUNCTION_CONSTANT(NAME, name) SB_##NAME,
typedef enum sb_function {
    SB_ELEMENTARY_FUNCTIONS(SB_FUNCTION_CONSTANT) SB_FUNCTION_COUNT
} sb_function;

#endif
