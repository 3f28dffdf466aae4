/* The functions that a formula can name, for the host and for the GPU kernel. */
#ifndef SB_OPS_ELEMENTWISE_FUNCTIONS_H
#define SB_OPS_ELEMENTWISE_FUNCTIONS_H

#include "kernels/elementary/functions.h"

typedef enum sb_unary_function {
    SB_IDENTITY,
    SB_NEG,
    SB_ABS,
    SB_RELU,
    SB_FLOOR,
    SB_CEIL,
    SB_CONJ, /* these three reach only the complex kernel */
    SB_REAL,
    SB_IMAG,
    SB_SQRT, /* from here on, floats only */
    SB_RCP,
    SB_RSQRT,
    SB_ELEMENTARY, /* plus an sb_function */
    SB_UNARY_COUNT = SB_ELEMENTARY + SB_FUNCTION_COUNT
} sb_unary_function;

typedef enum sb_binary_function {
    SB_ADD,
    SB_SUB,
    SB_MUL,
    SB_DIV, /* this and the next, floats only */
    SB_POW,
    SB_MAXIMUM,
    SB_MINIMUM,
    SB_EQUAL, /* from here on, comparisons, which give 1 or 0 */
    SB_NOT_EQUAL,
    SB_LESS,
    SB_LESS_EQUAL,
    SB_GREATER,
    SB_GREATER_EQUAL,
    SB_BINARY_COUNT
} sb_binary_function;

enum { SB_MAX_TERMS = 3 };

#endif
