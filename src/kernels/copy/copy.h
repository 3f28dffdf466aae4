/* Copies bit for bit, from places that an index may shift: to[i] = from[i + step * index[i]]. */
#ifndef SB_KERNELS_COPY_COPY_H
#define SB_KERNELS_COPY_COPY_H

#include "kernels/lines/lines.h"

enum { SB_COPY_TO, SB_COPY_FROM, SB_COPY_INDEX };

typedef struct sb_copy {
    sb_axes axes;
    int64_t count, step;
    int bytes;
    sb_dtype index_dtype;
} sb_copy;

/* `from` and `index` count only for their strides, along the axes of `to`; `index` may be NULL. */
void sb_copy_init(sb_copy *copy, const sb_tensor *to, const sb_tensor *from, const sb_tensor *index,
                  int64_t step);

/* Elements `first` to `end - 1`, in the order of the destination's memory. */
void sb_copy_part(const sb_copy *copy, void *to, const void *from, const void *index, int64_t first,
                  int64_t end);

int sb_copy_workers(const sb_copy *copy, int threads);

/* All of them, on the launch's threads if that is worth it. */
void sb_copy_all(const sb_copy *copy, void *to, const void *from, const void *index,
                 const sb_launch *launch);

#endif
