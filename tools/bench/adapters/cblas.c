/* operator.openblas and operator.mkl, through CBLAS. */
#include "bench/measure/memory.h"
#include "bench/operator/product.h"
#include "bench/shared_library.h"
#include "core/dtype.h"

#include <stdlib.h>
#include <string.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112, PACKED = 151, B_MATRIX = 162 };

typedef enum routine { GEMM, GEMV, COMPUTE } routine;

/* The routines of one precision. Only those in use are set. */
#define ROUTINES(real)                                                                             \
    struct {                                                                                       \
        void (*gemm)(int, int, int, int, int, int, real, const void *, int, const void *, int,     \
                     real, void *, int);                                                           \
        void (*gemv)(int, int, int, int, real, const void *, int, const void *, int, real, void *, \
                     int);                                                                         \
        void (*pack)(int, int, int, int, int, int, real, const void *, int, void *);               \
        void (*compute)(int, int, int, int, int, int, const void *, int, const void *, int, real,  \
                        void *, int);                                                              \
    }

typedef struct call {
    bench_product product;
    char version[160];
    void *packed;
    routine routine;
    bool in_f32;
    ROUTINES(float) f32;
    ROUTINES(double) f64;
} call;

#define FIND(self, library, member, name)                                                          \
    ((self)->in_f32 ? bench_find_symbol(library, "cblas_s" name, &(self)->f32.member)              \
                    : bench_find_symbol(library, "cblas_d" name, &(self)->f64.member))
#define CALL(self, member, ...)                                                                    \
    ((self)->in_f32 ? (self)->f32.member(__VA_ARGS__) : (self)->f64.member(__VA_ARGS__))

static int form(const bench_matrix *matrix) {
    return matrix->transposed ? TRANSPOSE : NO_TRANSPOSE;
}

static sb_bench_code pack_weights(call *self, void *library) {
    const bench_matrix *b = &self->product.b;
    const int rows = self->product.a.rows;
    size_t (*get_size)(int, int, int, int);
    BENCH_TRY(bench_find_symbol(
        library, self->in_f32 ? "cblas_sgemm_pack_get_size" : "cblas_dgemm_pack_get_size",
        &get_size));
    BENCH_TRY(FIND(self, library, pack, "gemm_pack"));
    BENCH_TRY(bench_allocate(get_size(B_MATRIX, rows, b->columns, b->rows), &self->packed));
    CALL(self, pack, ROW_MAJOR, B_MATRIX, form(b), rows, b->columns, b->rows, 1, b->data, b->pitch,
         self->packed);
    return FIND(self, library, compute, "gemm_compute");
}

static sb_bench_code open_call(const sb_bench_problem *problem, const char *way, const char *file,
                               void **library, void **state) {
    call *self = *state = calloc(1, sizeof *self);
    if (!self)
        return BENCH_NO_MEMORY;
    const bench_product *product = &self->product;
    BENCH_TRY(bench_as_product(problem, &self->product));
    const sb_dtype dtype = product->out.dtype;
    if ((dtype != SB_F32 && dtype != SB_F64) || product->a.dtype != dtype ||
        product->b.dtype != dtype)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "it serves only f32 and f64");
    BENCH_TRY(bench_open_peer_library(file, library));
    self->in_f32 = dtype == SB_F32;
    self->routine = !strcmp(way, "gemm") ? GEMM : !strcmp(way, "gemv") ? GEMV : COMPUTE;
    if (self->routine == GEMM)
        return FIND(self, *library, gemm, "gemm");
    if (self->routine == GEMV && product->a.rows == 1)
        return FIND(self, *library, gemv, "gemv");
    if (self->routine == COMPUTE && product->constant_b)
        return pack_weights(self, *library);
    return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s does not fit this product", way);
}

static sb_bench_code open_openblas(const sb_bench_problem *problem, const char *way, void **state) {
    void *library = NULL;
    const char *(*get_config)(void);
    BENCH_TRY(open_call(problem, way, "libopenblas.so.0", &library, state));
    BENCH_TRY(bench_find_symbol(library, "openblas_get_config", &get_config));
    call *self = *state;
    strncpy(self->version, get_config(), sizeof self->version - 1);
    return SB_BENCH_OK;
}

static sb_bench_code open_mkl(const sb_bench_problem *problem, const char *way, void **state) {
    void *library = NULL;
    void (*get_version)(char *, int);
    BENCH_TRY(open_call(problem, way, "libmkl_rt.so", &library, state));
    BENCH_TRY(bench_find_symbol(library, "MKL_Get_Version_String", &get_version));
    call *self = *state;
    get_version(self->version, sizeof self->version - 1);
    return SB_BENCH_OK;
}

static void multiply(const call *self) {
    const bench_matrix *a = &self->product.a, *b = &self->product.b, *out = &self->product.out;
    const int m = a->rows, n = b->columns, k = b->rows;
    if (self->routine == GEMM)
        CALL(self, gemm, ROW_MAJOR, form(a), form(b), m, n, k, 1, a->data, a->pitch, b->data,
             b->pitch, 0, out->data, out->pitch);
    else if (self->routine == GEMV) /* out = transpose(b) . a */
        CALL(self, gemv, ROW_MAJOR, b->transposed ? NO_TRANSPOSE : TRANSPOSE, b->transposed ? n : k,
             b->transposed ? k : n, 1, b->data, b->pitch, a->data, a->transposed ? a->pitch : 1, 0,
             out->data, 1);
    else
        CALL(self, compute, ROW_MAJOR, form(a), PACKED, m, n, k, a->data, a->pitch, self->packed,
             b->pitch, 0, out->data, out->pitch);
}

static sb_bench_code run_call(void *state, int64_t calls, double *seconds) {
    (void)seconds;
    while (calls--)
        multiply(state);
    return SB_BENCH_OK;
}

static const char *version(void *state) { return ((const call *)state)->version; }

static void close_call(void *state) {
    free(((call *)state)->packed);
    free(state);
}

static const sb_bench_runner openblas_runner = {.size = sizeof(sb_bench_runner),
                                                .flags = SB_BENCH_HEEDS_ISA,
                                                .ways = (const char *const[]){"gemm", "gemv", NULL},
                                                .open = open_openblas,
                                                .run = run_call,
                                                .version = version,
                                                .close = close_call};

/* MKL heeds a limit on its instruction set only on Intel's processors. */
static const sb_bench_runner mkl_runner = {
    .size = sizeof(sb_bench_runner),
    .ways = (const char *const[]){"gemm", "gemv", "packed", NULL},
    .open = open_mkl,
    .run = run_call,
    .version = version,
    .close = close_call};

static const sb_bench_adapter openblas = {.size = sizeof openblas,
                                          .category = "operator",
                                          .framework = "openblas",
                                          .summary =
                                              "matmul and linear in f32 and f64 (libopenblas.so.0)",
                                          .runner = &openblas_runner};

static const sb_bench_adapter mkl = {.size = sizeof mkl,
                                     .category = "operator",
                                     .framework = "mkl",
                                     .summary = "matmul and linear in f32 and f64 (libmkl_rt.so)",
                                     .runner = &mkl_runner};

SB_BENCH_REGISTER(&openblas, &mkl);
