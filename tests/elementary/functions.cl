/* Every elementary function in one kernel, which is both OpenCL C and CUDA C. */
#include "simd/elementary/activations.h"
#include "simd/elementary/trigonometry.h"

#ifdef __CUDACC__
#define KERNEL extern "C" __global__
#define GLOBAL
#define THREAD_NUMBER (blockIdx.x * blockDim.x + threadIdx.x)
#else
#define KERNEL __kernel
#define GLOBAL __global
#define THREAD_NUMBER get_global_id(0)
#endif

KERNEL void evaluate(GLOBAL real *out, GLOBAL const real *xs, GLOBAL const real *ys) {
    const real x = xs[THREAD_NUMBER], y = ys[THREAD_NUMBER];
    const real results[] = {vec_exp(x),       vec_expm1(x), vec_log(x),      vec_log1p(x),
                            vec_sigmoid(x),   vec_tanh(x),  vec_erf(x),      vec_gelu(x),
                            vec_gelu_tanh(x), vec_silu(x),  vec_softplus(x), vec_sin(x),
                            vec_cos(x),       vec_tan(x),   vec_sinh(x),     vec_cosh(x),
                            vec_asin(x),      vec_acos(x),  vec_atan(x),     vec_pow(x, y)};
    for (int i = 0; i < TERM_COUNT(results); i++)
        out[THREAD_NUMBER * TERM_COUNT(results) + i] = results[i];
}
