/* Plain access to a tensor's elements. It shares no code with the kernels that it checks. */
#ifndef SB_BENCH_ELEMENTS_H
#define SB_BENCH_ELEMENTS_H

#include "base/base.h"

/* Visits the elements of a strided tensor in row-major order. */
typedef struct bench_cursor {
    const sb_tensor *tensor;
    char *at;
    int64_t element_bytes;
    int64_t index[SB_MAX_RANK];
} bench_cursor;

static inline bench_cursor bench_first(const sb_tensor *tensor) {
    return (bench_cursor){tensor, tensor->data, (int64_t)sb_dtype_size(tensor->dtype), {0}};
}

static inline void bench_advance(bench_cursor *cursor) {
    for (int axis = cursor->tensor->rank - 1; axis >= 0; axis--) {
        const int64_t step = cursor->tensor->strides[axis] * cursor->element_bytes;
        if (++cursor->index[axis] < cursor->tensor->shape[axis]) {
            cursor->at += step;
            return;
        }
        cursor->at -= step * (cursor->index[axis] - 1);
        cursor->index[axis] = 0;
    }
}

double bench_value(const bench_cursor *cursor);

/* Integers round down and saturate. */
void bench_set_value(const bench_cursor *cursor, double value);

bool bench_is_row_major(const sb_tensor *tensor);

/* How far `data` lies past the lowest address, which negative strides put before it. */
size_t bench_data_offset(const sb_tensor *tensor);

static inline char *bench_lowest_byte(const sb_tensor *tensor) {
    return (char *)tensor->data - bench_data_offset(tensor);
}

/* Between tensors of one shape, in any layouts and dtypes. */
void bench_copy_elements(const sb_tensor *to, const sb_tensor *from);

#endif
