/* Checks on tensors, and their text in messages. */
#ifndef SB_CORE_TENSOR_H
#define SB_CORE_TENSOR_H

#include "core/dtype.h"

/* No tensor counts more elements, or spans more, so sizes in bytes cannot overflow. */
#define SB_MAX_ELEMENTS ((int64_t)1 << 56)

/* Everything but the address: fields in range, and sizes within SB_MAX_ELEMENTS. */
sb_status sb_tensor_check(const sb_tensor *tensor);

/* False for a layout in which two indices may share an element. */
bool sb_elements_are_distinct(const sb_tensor *tensor);

bool sb_same_shape(const sb_tensor *a, const sb_tensor *b);

/* Whether each index has the same byte offset and size in both. */
bool sb_same_layout(const sb_tensor *a, const sb_tensor *b);

/* The bytes that a tensor touches lie in [data + low, data + high). Empty: both are 0. */
typedef struct sb_span {
    int64_t low, high;
} sb_span;

sb_span sb_tensor_span(const sb_tensor *tensor);

/* For tensors whose spans meet: true if they provably share no byte all the same, as with two
 * ranges of columns of one matrix. `distance` is b's address minus a's. */
bool sb_tensors_interleave(const sb_tensor *a, const sb_tensor *b, int64_t distance);

/* NumPy's broadcasting, in place: widens `shape` to cover `tensor`. False if they clash. */
bool sb_broadcast_shape(sb_tensor *shape, const sb_tensor *tensor);

/* Fails, under that name, unless `tensor` broadcasts to the shape of `shape` without widening it.
 */
sb_status sb_check_broadcasts(const char *name, const sb_tensor *tensor, const sb_tensor *shape);

/* Fails unless `tensor` has the rank of x, and is no longer than x on any axis but `axis`. */
sb_status sb_check_fits_across(const char *name, const sb_tensor *tensor, const sb_tensor *x,
                               int axis);

/* A view without an axis (its first slice), or with a new one of length 1. */
sb_tensor sb_without_axis(const sb_tensor *tensor, int axis);
sb_tensor sb_with_axis(const sb_tensor *tensor, int axis);

/* A view of the real (0) or imaginary (1) parts of a complex tensor. */
sb_tensor sb_complex_part(const sb_tensor *tensor, int part);

/* A view of `tensor` with axes of length 1 in front, up to `rank`. */
sb_tensor sb_with_rank(const sb_tensor *tensor, int rank);

/* The stride of `tensor` along axis `axis` of a shape of rank `rank` that it broadcasts to. */
static inline int64_t sb_broadcast_stride(const sb_tensor *tensor, int rank, int axis) {
    const int own = axis - (rank - tensor->rank);
    return own < 0 || tensor->shape[own] == 1 ? 0 : tensor->strides[own];
}

/* Turns axes that may count from the end into plain ones, refusing repeats. */
sb_status sb_resolve_axes(const int64_t *axes, int count, int rank, int *resolved);

typedef struct sb_shape_text {
    char text[SB_MAX_RANK * 21 + 3];
} sb_shape_text;

/* "[2,3]", for use as sb_shape_of(tensor).text within one expression. */
sb_shape_text sb_shape_of(const sb_tensor *tensor);

#endif
