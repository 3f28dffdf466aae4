/* The part of cuBLAS that its adapter uses. tests/gpu/cublas_api.c holds it to NVIDIA's header. */
#ifndef SB_BENCH_OPERATOR_CUBLAS_API_H
#define SB_BENCH_OPERATOR_CUBLAS_API_H

typedef struct cublasContext *cublas_handle;

#define BENCH_CUBLAS_FUNCTIONS(X)                                                                  \
    X(unsigned, cublasCreate_v2, (cublas_handle *))                                                \
    X(unsigned, cublasDestroy_v2, (cublas_handle))                                                 \
    X(unsigned, cublasGetVersion_v2, (cublas_handle, int *))                                       \
    X(unsigned, cublasGemmEx,                                                                      \
      (cublas_handle, unsigned, unsigned, int, int, int, const void *, const void *, unsigned,     \
       int, const void *, unsigned, int, const void *, void *, unsigned, int, unsigned, int))

// clang-format off
#define BENCH_CUBLAS_CONSTANTS(X) \
    X(CUBLAS_OP_N, 0) \
    X(CUBLAS_OP_T, 1) \
    X(CUBLAS_GEMM_DEFAULT, -1) \
    X(CUBLAS_COMPUTE_32F, 68) \
    X(CUBLAS_COMPUTE_64F, 70) \
    X(CUDA_R_32F, 0) \
    X(CUDA_R_64F, 1) \
    X(CUDA_R_16F, 2) \
    X(CUDA_R_16BF, 14)
// clang-format on

#define BENCH_CUBLAS_CONSTANT(name, value) BENCH_##name = (value),
enum { BENCH_CUBLAS_CONSTANTS(BENCH_CUBLAS_CONSTANT) };

#endif
