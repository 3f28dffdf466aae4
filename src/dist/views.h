/* Parts of local tensors, and operators on them. */
#ifndef SB_DIST_VIEWS_H
#define SB_DIST_VIEWS_H

#include "base/base.h"

/* Fails unless the tensor can be communicated. `name` is for the message. */
sb_status dist_check_tensor(const char *name, const sb_tensor *tensor, bool needs_data);

static inline size_t dist_bytes(const sb_tensor *tensor) {
    return (size_t)sb_tensor_count(tensor) * sb_dtype_size(tensor->dtype);
}

bool dist_is_contiguous(const sb_tensor *tensor);
bool dist_same_shape(const sb_tensor *a, const sb_tensor *b);
bool dist_same_view(const sb_tensor *a, const sb_tensor *b);
bool dist_overlap(const sb_tensor *a, const sb_tensor *b);

/* Row-major views of shapes that are known to be valid. */
sb_tensor dist_view(void *data, sb_dtype dtype, int rank, const int64_t *shape);

static inline sb_tensor dist_vector(void *data, sb_dtype dtype, int64_t count) {
    return (sb_tensor){data, dtype, .rank = 1, .shape = {count}, .strides = {1}};
}

static inline sb_tensor dist_matrix(void *data, sb_dtype dtype, int64_t rows, int64_t columns) {
    return (sb_tensor){data, dtype, .rank = 2, .shape = {rows, columns}, .strides = {columns, 1}};
}

sb_tensor dist_slice(sb_tensor tensor, int axis, int64_t first, int64_t count);

/* Element `index` along the first axis. */
sb_tensor dist_row(const sb_tensor *tensor, int64_t index);

/* It keeps the bits if the dtypes agree. */
sb_status dist_copy(const sb_tensor *from, const sb_tensor *to, const sb_options *options);

/* The working type of docs/numerics.md, of operands with these dtypes (a bit for each). */
sb_dtype dist_working_type(uint32_t dtypes);

#endif
