#include "kernels/copy/copy.h"

#include <string.h>

void sb_copy_init(sb_copy *copy, const sb_tensor *to, const sb_tensor *from, const sb_tensor *index,
                  int64_t step) {
    *copy = (sb_copy){.count = sb_tensor_count(to),
                      .step = step,
                      .bytes = sb_element_bytes(to->dtype),
                      .index_dtype = index ? index->dtype : SB_I64};
    for (int axis = to->rank - 1; axis >= 0; axis--)
        sb_axes_add(&copy->axes, (sb_axis){to->shape[axis],
                                           {to->strides[axis], from->strides[axis],
                                            index ? index->strides[axis] : 0}});
    sb_axes_sort(&copy->axes, SB_COPY_TO);
    sb_axes_merge(&copy->axes);
    if (copy->axes.rank == 0)
        copy->axes.axis[0].length = 1;
}

static bool has_runs(const sb_copy *copy) {
    const int64_t *strides = copy->axes.axis[0].strides;
    return strides[SB_COPY_TO] == 1 && strides[SB_COPY_FROM] == 1 && strides[SB_COPY_INDEX] == 0;
}

int sb_copy_workers(const sb_copy *copy, int threads) {
    const double each = (has_runs(copy) ? copy->bytes / 16.0 : 2) +
                        30.0 / (double)sb_max(copy->axes.axis[0].length, 1);
    return sb_useful_workers(threads, each * (double)copy->count);
}

SB_INLINE void copy_each(const sb_copy *copy, char *to, const char *from, const char *index,
                         int64_t count, int bytes) {
    const int64_t *strides = copy->axes.axis[0].strides;
    const int64_t to_stride = strides[SB_COPY_TO], from_stride = strides[SB_COPY_FROM];
    const int64_t index_stride = strides[SB_COPY_INDEX], step = copy->step;
    const sb_dtype dtype = copy->index_dtype;
    for (int64_t i = 0; i < count; i++) {
        const int64_t shift = index ? step * sb_read_integer(index, dtype, i * index_stride) : 0;
        memcpy(to + i * to_stride * bytes, from + (i * from_stride + shift) * bytes, (size_t)bytes);
    }
}

static void copy_run(const sb_copy *copy, char *to, const char *from, const char *index,
                     int64_t count) {
    if (has_runs(copy)) {
        const int64_t shift = index ? copy->step * sb_read_integer(index, copy->index_dtype, 0) : 0;
        memcpy(to, from + shift * copy->bytes, (size_t)(count * copy->bytes));
        return;
    }
    switch (copy->bytes) {
    case 1: copy_each(copy, to, from, index, count, 1); break;
    case 2: copy_each(copy, to, from, index, count, 2); break;
    case 4: copy_each(copy, to, from, index, count, 4); break;
    default: copy_each(copy, to, from, index, count, 8);
    }
}

void sb_copy_part(const sb_copy *copy, void *to, const void *from, const void *index, int64_t first,
                  int64_t end) {
    const int64_t length = copy->axes.axis[0].length,
                  index_bytes = sb_element_bytes(copy->index_dtype);
    for (int64_t count, offsets[SB_AXIS_OPERANDS]; first < end; first += count) {
        count = sb_min(length - first % length, end - first);
        sb_axes_offsets(&copy->axes, first, offsets);
        copy_run(copy, (char *)to + offsets[SB_COPY_TO] * copy->bytes,
                 (const char *)from + offsets[SB_COPY_FROM] * copy->bytes,
                 index ? (const char *)index + offsets[SB_COPY_INDEX] * index_bytes : NULL, count);
    }
}

typedef struct job {
    const sb_copy *copy;
    void *to;
    const void *from, *index;
    int64_t share;
} job;

static void copy_share(const void *context, int64_t task, int worker) {
    const job *with = context;
    (void)worker;
    sb_copy_part(with->copy, with->to, with->from, with->index, task * with->share,
                 sb_min((task + 1) * with->share, with->copy->count));
}

void sb_copy_all(const sb_copy *copy, void *to, const void *from, const void *index,
                 const sb_launch *launch) {
    const int workers = sb_copy_workers(copy, launch->threads);
    const job with = {copy, to, from, index, sb_max(sb_divide_up(copy->count, workers), 1)};
    sb_parallel(workers, sb_divide_up(copy->count, with.share), copy_share, &with);
}
