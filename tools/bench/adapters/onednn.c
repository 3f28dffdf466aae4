/* operator.onednn: the matmul primitive of oneDNN 3, and its sgemm. The constants and signatures
 * are those of its C API, so that building samebits does not need its headers. */
#include "bench/measure/memory.h"
#include "bench/operator/product.h"
#include "bench/shared_library.h"
#include "core/dtype.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ENGINE_CPU = 1, STREAM_IN_ORDER = 1, FORMAT_ANY = 1, UNIMPLEMENTED = 3, MAX_DIMS = 12 };
enum { ARG_SOURCE = 1, ARG_RESULT = 17, ARG_WEIGHTS = 33 };
enum { QUERY_IMPLEMENTATION = 8, QUERY_WEIGHTS_LAYOUT = 131 };

typedef struct argument {
    int role;
    void *memory;
} argument;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations
#define FUNCTIONS(X)                                                                               \
    X(const int *, version, void)                                                                  \
    X(int, engine_create, void **, int, size_t)                                                    \
    X(int, stream_create, void **, void *, unsigned)                                               \
    X(int, stream_wait, void *)                                                                    \
    X(int, memory_desc_create_with_tag, void **, int, const int64_t *, int, int)                   \
    X(int, memory_desc_create_with_strides, void **, int, const int64_t *, int, const int64_t *)   \
    X(size_t, memory_desc_get_size, const void *)                                                  \
    X(int, memory_create, void **, const void *, void *, void *)                                   \
    X(int, matmul_primitive_desc_create, void **, void *, const void *, const void *,              \
      const void *, const void *, const void *)                                                    \
    X(int, reorder_primitive_desc_create, void **, const void *, void *, const void *, void *,     \
      const void *)                                                                                \
    X(int, primitive_desc_query, const void *, int, int, void *)                                   \
    X(const void *, primitive_desc_query_md, const void *, int, int)                               \
    X(int, primitive_create, void **, const void *)                                                \
    X(int, primitive_execute, const void *, void *, int, const argument *)                         \
    X(int, sgemm, char, char, int64_t, int64_t, int64_t, float, const void *, int64_t,             \
      const void *, int64_t, float, void *, int64_t)
#define FIELD(result, name, ...) result (*name)(__VA_ARGS__);
#define LOAD(result, name, ...) BENCH_TRY(bench_find_symbol(library, "dnnl_" #name, &dnnl.name));
// NOLINTEND(bugprone-macro-parentheses)

/* oneDNN's handles are small, and are left for the end of the test's process to free. */
static struct {
    FUNCTIONS(FIELD)
    void *engine, *stream;
} dnnl;

typedef struct call {
    bench_product product;
    void *primitive; /* NULL for sgemm */
    argument arguments[3];
    void *packed;
} call;

static sb_bench_code check(const char *function, int status) {
    if (status == UNIMPLEMENTED)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "it has no kernel for this product on this CPU");
    return status ? BENCH_FAIL(SB_BENCH_BACKEND, "dnnl_%s gave status %d", function, status)
                  : SB_BENCH_OK;
}

#define DNNL(name, ...) BENCH_TRY(check(#name, dnnl.name(__VA_ARGS__)))

static sb_bench_code load(void) {
    void *library;
    if (dnnl.stream)
        return SB_BENCH_OK;
    BENCH_TRY(bench_open_peer_library("libdnnl.so.3", &library));
    FUNCTIONS(LOAD)
    DNNL(engine_create, &dnnl.engine, ENGINE_CPU, 0);
    DNNL(stream_create, &dnnl.stream, dnnl.engine, STREAM_IN_ORDER);
    return SB_BENCH_OK;
}

static sb_bench_code describe(const bench_matrix *matrix, bool any_format, void **layout) {
    static const int types[] = {[SB_F16] = 1, [SB_BF16] = 2, [SB_F32] = 3};
    if (!sb_is_float(matrix->dtype) || matrix->dtype == SB_F64)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "it serves only f32, f16 and bf16");
    const int64_t shape[MAX_DIMS] = {matrix->rows, matrix->columns};
    const int64_t strides[MAX_DIMS] = {matrix->transposed ? 1 : matrix->pitch,
                                       matrix->transposed ? matrix->pitch : 1};
    if (any_format)
        DNNL(memory_desc_create_with_tag, layout, 2, shape, types[matrix->dtype], FORMAT_ANY);
    else
        DNNL(memory_desc_create_with_strides, layout, 2, shape, types[matrix->dtype], strides);
    return SB_BENCH_OK;
}

static sb_bench_code bind(argument *bound, int role, const void *layout, void *data) {
    bound->role = role;
    DNNL(memory_create, &bound->memory, layout, dnnl.engine, data);
    return SB_BENCH_OK;
}

static sb_bench_code pack_weights(call *self, const void *plain, const void *wanted) {
    void *descriptor, *reorder;
    argument arguments[2];
    BENCH_TRY(bench_allocate(dnnl.memory_desc_get_size(wanted), &self->packed));
    BENCH_TRY(bind(&arguments[0], ARG_SOURCE, plain, self->product.b.data));
    BENCH_TRY(bind(&arguments[1], ARG_RESULT, wanted, self->packed));
    DNNL(reorder_primitive_desc_create, &descriptor, plain, dnnl.engine, wanted, dnnl.engine, NULL);
    DNNL(primitive_create, &reorder, descriptor);
    DNNL(primitive_execute, reorder, dnnl.stream, 2, arguments);
    DNNL(stream_wait, dnnl.stream);
    return bind(&self->arguments[1], ARG_WEIGHTS, wanted, self->packed);
}

static sb_bench_code make_primitive(call *self, bool packed) {
    const bench_product *product = &self->product;
    void *a = NULL, *b = NULL, *offered = NULL, *out = NULL, *descriptor;
    const char *implementation;
    BENCH_TRY(describe(&product->a, false, &a));
    BENCH_TRY(describe(&product->b, false, &b));
    BENCH_TRY(describe(&product->b, packed, &offered));
    BENCH_TRY(describe(&product->out, false, &out));
    DNNL(matmul_primitive_desc_create, &descriptor, dnnl.engine, a, offered, NULL, out, NULL);
    DNNL(primitive_desc_query, descriptor, QUERY_IMPLEMENTATION, 0, &implementation);
    if (!strncmp(implementation, "ref", 3)) /* a plain loop, which would flatter any rival */
        return check("", UNIMPLEMENTED);
    DNNL(primitive_create, &self->primitive, descriptor);
    BENCH_TRY(bind(&self->arguments[0], ARG_SOURCE, a, product->a.data));
    BENCH_TRY(bind(&self->arguments[2], ARG_RESULT, out, product->out.data));
    if (packed)
        return pack_weights(self, b,
                            dnnl.primitive_desc_query_md(descriptor, QUERY_WEIGHTS_LAYOUT, 0));
    return bind(&self->arguments[1], ARG_WEIGHTS, b, product->b.data);
}

static sb_bench_code open_call(const sb_bench_problem *problem, const char *way, void **state) {
    call *self = *state = calloc(1, sizeof *self);
    if (!self)
        return BENCH_NO_MEMORY;
    const bench_product *product = &self->product;
    BENCH_TRY(bench_as_product(problem, &self->product));
    BENCH_TRY(load());
    const bool packed = !strcmp(way, "packed") && product->constant_b;
    if (packed || !strcmp(way, "matmul"))
        return make_primitive(self, packed);
    if (!strcmp(way, "sgemm") && product->a.dtype == SB_F32 && product->b.dtype == SB_F32 &&
        product->out.dtype == SB_F32)
        return SB_BENCH_OK;
    return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s does not fit this product", way);
}

static sb_bench_code run_call(void *state, int64_t calls, double *seconds) {
    const call *self = state;
    const bench_matrix *a = &self->product.a, *b = &self->product.b, *out = &self->product.out;
    (void)seconds;
    while (calls--) {
        if (self->primitive)
            DNNL(primitive_execute, self->primitive, dnnl.stream, 3, self->arguments);
        else
            DNNL(sgemm, a->transposed ? 'T' : 'N', b->transposed ? 'T' : 'N', a->rows, b->columns,
                 b->rows, 1, a->data, a->pitch, b->data, b->pitch, 0, out->data, out->pitch);
    }
    DNNL(stream_wait, dnnl.stream);
    return SB_BENCH_OK;
}

static const char *version(void *state) {
    static char text[48];
    const int *numbers = dnnl.version();
    (void)state;
    snprintf(text, sizeof text, "%d.%d.%d", numbers[0], numbers[1], numbers[2]);
    return text;
}

static void close_call(void *state) {
    free(((call *)state)->packed);
    free(state);
}

static const sb_bench_runner runner = {.size = sizeof runner,
                                       .flags = SB_BENCH_HEEDS_ISA,
                                       .ways =
                                           (const char *const[]){"matmul", "sgemm", "packed", NULL},
                                       .open = open_call,
                                       .run = run_call,
                                       .version = version,
                                       .close = close_call};

static const sb_bench_adapter adapter = {
    .size = sizeof adapter,
    .category = "operator",
    .framework = "onednn",
    .summary = "matmul and linear in f32, f16 and bf16 (libdnnl.so.3)",
    .runner = &runner};

SB_BENCH_REGISTER(&adapter);
