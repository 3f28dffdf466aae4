/* The numbers that define the arithmetics of docs/numerics.md. GPU kernels include this too, so it
 * is C11, CUDA C++ and OpenCL C at once. */
#ifndef SB_CORE_ARITHMETIC_LIST_H
#define SB_CORE_ARITHMETIC_LIST_H

/* The terms in a leaf of a dot: under `ieee`, and on tensor cores. */
enum { SB_IEEE_LEAF = 64, SB_LONGEST_CHAIN = 65536 };

/* X(constant, name, terms in a step, fraction bits, lowest top), in the order of sb_arithmetic. */
#define SB_TENSOR_CORE_LIST(X)                                                                     \
    X(HOPPER, "hopper", 16, 25, -133)                                                              \
    X(AMPERE, "ampere", 8, 24, -132)

/* The exponent that a subnormal counts as having. bf16 shares f32's. */
enum { SB_LEAST_F32_EXPONENT = -126, SB_LEAST_F16_EXPONENT = -14 };

/* Attention's online softmax. */
enum { SB_KEY_BLOCK = 64 };
#define SB_LOG2_E_F32 0x1.715476p0f
#define SB_LEAST_BIAS (-0x1.fffffep127f) /* in base 2: the lowest finite f32 */
#define SB_LEAST_WEIGHT_EXPONENT (-125.0f)
#define SB_F16_WEIGHT_GAIN 0x1p15f

/* 2^f is close to 1 + C1*f + C2*f^2 + C3*f^3, for f from -1/2 to 1/2. */
#define SB_WEIGHT_C1 0x1.62f5fap-1f
#define SB_WEIGHT_C2 0x1.f00c5p-3f
#define SB_WEIGHT_C3 0x1.c2a272p-5f

#endif
