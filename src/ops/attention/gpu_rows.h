/* What attention's kernels keep of each query in the workspace, under a tensor-core arithmetic. */
#ifndef SB_OPS_ATTENTION_GPU_ROWS_H
#define SB_OPS_ATTENTION_GPU_ROWS_H

#include "gpu/arguments.h"

/* The end of a query's online softmax. With no visible key, they are the lowest finite f32 and +0.
 * If a visible score is NaN or +inf, both are NaN. */
typedef struct attention_statistics {
    float top, total;
} attention_statistics;

#define ATTENTION_LOWEST_TOP (-0x1.fffffep127f)

/* What a row of the mask leaves visible, whatever the other rules hide: the keys from `first` up to
 * `end`, which is {0, 0} if there are none. A row with a hole or a bias is irregular instead. */
typedef struct attention_run {
    int32_t first, end;
} attention_run;

enum { ATTENTION_IRREGULAR = -1 }; /* in place of `first` */

/* Where the runs lie: an offset in the workspace, or -1, and strides that count runs. */
typedef struct attention_runs {
    int64_t offset, batch, head, query;
} attention_runs;

/* A kernel has no buffer to spare for the sinks, so it reads a copy in the workspace. */
typedef struct attention_sinks {
    int64_t are_given, offset, dtype;
} attention_sinks;

#endif
