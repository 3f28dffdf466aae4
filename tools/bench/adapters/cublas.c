/* operator.cublas, in its default mode: f32 without TF32, and 16-bit floats on the tensor cores. */
#include "bench/operator/cublas_api.h"
#include "bench/operator/product.h"
#include "bench/shared_library.h"
#include "core/dtype.h"
#include "io/resident.h"

#include <stdio.h>
#include <stdlib.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define FIELD(result, name, parameters) result(*name) parameters;
#define LOAD(result, name, parameters) BENCH_TRY(bench_find_symbol(library, #name, &self->name));

typedef struct call {
    BENCH_CUBLAS_FUNCTIONS(FIELD)
    cublas_handle handle;
    const sb_bench_problem *given;
    sb_bench_problem placed;
    io_resident resident;
    bench_product product;
    char version[32];
} call;

static sb_bench_code check(const char *function, unsigned status) {
    return status ? BENCH_FAIL(SB_BENCH_BACKEND, "%s gave status %u", function, status)
                  : SB_BENCH_OK;
}

static sb_bench_code start(call *self) {
    void *library;
    int version = 0;
    if (bench_open_peer_library("libcublas.so.13", &library) != SB_BENCH_OK)
        BENCH_TRY(bench_open_peer_library("libcublas.so.12", &library));
    BENCH_CUBLAS_FUNCTIONS(LOAD)
    BENCH_TRY(check("cublasCreate", self->cublasCreate_v2(&self->handle)));
    BENCH_TRY(check("cublasGetVersion", self->cublasGetVersion_v2(self->handle, &version)));
    snprintf(self->version, sizeof self->version, "%d.%d.%d", version / 10000, version / 100 % 100,
             version % 100);
    return SB_BENCH_OK;
}

static sb_bench_code open_call(const sb_bench_problem *problem, const char *way, void **state) {
    call *self = *state = calloc(1, sizeof *self);
    (void)way;
    if (!self)
        return BENCH_NO_MEMORY;
    BENCH_TRY(bench_as_product(problem, &self->product));
    const sb_dtype dtype = self->product.out.dtype;
    if (problem->settings.device != SB_CUDA || !sb_is_float(dtype) ||
        self->product.a.dtype != dtype || self->product.b.dtype != dtype)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "it serves only floats of one dtype, on cuda:0");
    BENCH_TRY(start(self));
    self->given = problem;
    self->placed = *problem;
    self->resident.device = SB_CUDA;
    BENCH_TRY(sb_bench_code_of(
        io_resident_upload(&self->resident, problem->operands, 3, self->placed.operands)));
    return bench_as_product(&self->placed, &self->product);
}

/* cuBLAS stores by columns, so it computes the transpose: b's times a's. */
static unsigned multiply(const call *self) {
    static const unsigned types[] = {[SB_F32] = BENCH_CUDA_R_32F,
                                     [SB_F64] = BENCH_CUDA_R_64F,
                                     [SB_F16] = BENCH_CUDA_R_16F,
                                     [SB_BF16] = BENCH_CUDA_R_16BF};
    static const float narrow[] = {0, 1};
    static const double wide[] = {0, 1};
    const bench_matrix *a = &self->product.a, *b = &self->product.b, *out = &self->product.out;
    const bool is_f64 = out->dtype == SB_F64;
    const unsigned type = types[out->dtype];
    return self->cublasGemmEx(
        self->handle, b->transposed ? BENCH_CUBLAS_OP_T : BENCH_CUBLAS_OP_N,
        a->transposed ? BENCH_CUBLAS_OP_T : BENCH_CUBLAS_OP_N, b->columns, a->rows, b->rows,
        is_f64 ? (const void *)&wide[1] : &narrow[1], b->data, type, b->pitch, a->data, type,
        a->pitch, is_f64 ? (const void *)wide : narrow, out->data, type, out->pitch,
        is_f64 ? BENCH_CUBLAS_COMPUTE_64F : BENCH_CUBLAS_COMPUTE_32F, BENCH_CUBLAS_GEMM_DEFAULT);
}

/* cuBLAS is on CUDA's default stream, which a copy waits for. */
static sb_bench_code run_call(void *state, int64_t calls, double *seconds) {
    const call *self = state;
    (void)seconds;
    while (calls--)
        BENCH_TRY(check("cublasGemmEx", multiply(self)));
    return sb_bench_code_of(
        sb_device_copy(SB_CUDA, SB_TO_HOST, &(char){0}, self->product.out.data, 1, NULL));
}

static sb_bench_code fetch(void *state) {
    const call *self = state;
    return sb_bench_code_of(
        io_resident_download(&self->placed.operands[2], &self->given->operands[2]));
}

static const char *version(void *state) { return ((const call *)state)->version; }

static void close_call(void *state) {
    call *self = state;
    if (self->handle)
        self->cublasDestroy_v2(self->handle);
    io_resident_release(&self->resident);
    free(self);
}

static const sb_bench_runner runner = {.size = sizeof runner,
                                       .open = open_call,
                                       .run = run_call,
                                       .fetch = fetch,
                                       .version = version,
                                       .close = close_call};

static const sb_bench_adapter adapter = {.size = sizeof adapter,
                                         .category = "operator",
                                         .framework = "cublas",
                                         .summary =
                                             "matmul and linear on cuda (libcublas.so.13 or .12)",
                                         .runner = &runner};

SB_BENCH_REGISTER(&adapter);
