/* How the GPU kernels of attention's gradients find their operands. It is OpenCL C and CUDA C++. */
#ifndef SB_OPS_ATTENTION_BACKWARD_GPU_OPERANDS_H
#define SB_OPS_ATTENTION_BACKWARD_GPU_OPERANDS_H

#include "gpu/values.h"
#include "ops/attention_backward/gpu_arguments.h"

/* One head of q. `number` counts the heads of all batches. */
typedef struct query_head {
    int64_t number, batch, head, kv_head;
} query_head;

SB_INLINE query_head find_head(FIXED gradient_arguments *p, int64_t number) {
    const int64_t batch = quotient(number, p->heads), head = number - batch * p->heads;
    const query_head found = {number, batch, head, quotient(head, p->group)};
    return found;
}

/* Where a token's row starts. Under a tensor-core arithmetic, the gradients of k and v are written
 * for each head of q. */
SB_INLINE int64_t row_start(FIXED gradient_arguments *p, int buffer, query_head of, int64_t token) {
    FIXED gradient_view *view = &p->views[buffer];
    const int64_t head = buffer == IN_K || buffer == IN_V ? of.kv_head : of.head;
    return of.batch * view->batch + head * view->head + token * view->row;
}

/* The keys that `window` and `causal` leave to a query. The end may lie before the first. */
SB_INLINE int64_t first_key_of(FIXED gradient_arguments *p, int64_t query) {
    return most(query + p->first_offset, 0);
}

SB_INLINE int64_t end_key_of(FIXED gradient_arguments *p, int64_t query) {
    return least(query + p->end_offset, p->keys);
}

/* Whether the mask shows a key. An f64 mask is compared before it is rounded. */
SB_INLINE bool mask_shows(FIXED gradient_arguments *p, GLOBAL const char *mask, query_head of,
                          int64_t query, int64_t key, real *bias) {
    const int dtype = (int)p->views[IN_MASK].dtype;
    const int64_t at = row_start(p, IN_MASK, of, query) + key * p->views[IN_MASK].column;
    *bias = 0;
    if (!p->has_mask)
        return true;
    const double value =
        dtype == GPU_F64 ? ((GLOBAL const double *)mask)[at] : load(mask, dtype, at);
    if (dtype != GPU_BOOL)
        *bias = (real)value;
    return !(value <= p->lowest_bias);
}

/* A total of 0 can also come from f16 scores that are all -inf, but the result is then NaN. */
SB_INLINE bool sees_a_key(attention_statistics softmax, real result) {
    return softmax.total != 0 || is_nan(result);
}

SB_INLINE double scale_of(FIXED gradient_arguments *p, double given) {
    return given != given ? p->usual_scale : given;
}

/* A plain kernel's view of its launch. */
typedef struct gradient_call {
    FIXED gradient_arguments *p;
    GLOBAL char *buffers[SB_GPU_BUFFERS];
    GLOBAL char *strip; /* this block's */
    double scale, softcap;
} gradient_call;

#define ALL_BUFFERS                                                                                \
    { BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3), BUFFER(4), BUFFER(5), BUFFER(6), BUFFER(7) }

#define GRADIENT_CALL                                                                              \
    {                                                                                              \
        ARGUMENTS, ALL_BUFFERS, BUFFER(7) + ARGUMENTS->strips_at + BLOCK * ARGUMENTS->strip_bytes, \
            scale_of(ARGUMENTS, values.scalars[0]), values.scalars[1]                              \
    }

#define IN_WORKSPACE_AT(type, call, place)                                                         \
    ((GLOBAL type *)((call)->buffers[IN_WORKSPACE] + (call)->p->place))

SB_INLINE void store_sink_term(const gradient_call *c, query_head of, int64_t query, real term) {
    store(c->buffers[SECOND_OUTPUT], (int)c->p->views[SECOND_OUTPUT].dtype,
          row_start(c->p, SECOND_OUTPUT, of, query), term);
}

/* The body runs for each of a block's rows, and may hold barriers. */
#define EACH_OWN_ROW(turn)                                                                         \
    EACH_ROUND(turn, quotient(ARGUMENTS->rows - BLOCK + ARGUMENTS->blocks - 1, ARGUMENTS->blocks))
#define OWN_ROW(turn) (BLOCK + (turn)*ARGUMENTS->blocks)

#define EACH_SHARED_OUT(i, count) for (int64_t i = THREAD; i < (count); i += SB_GPU_THREADS)

#endif
