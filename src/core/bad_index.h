/* How a device tells the host of a bad index. Kernels include this too, so every field is 64 bits
 * wide. */
#ifndef SB_CORE_BAD_INDEX_H
#define SB_CORE_BAD_INDEX_H

#ifndef __OPENCL_VERSION__ /* where simd/gpu.h has come first */
#include <stdint.h>
#endif

enum { SB_INDEX_AXES = 16, SB_NAME_WORDS = 4 };

typedef struct sb_stop_flags {
    int64_t is_stopped;
    int64_t is_suspect; /* some block has seen a bad index, which may not be the first */
} sb_stop_flags;

/* The plan may be gone by the time that the host reads this, so it holds all that is to be said. */
typedef struct sb_bad_index {
    int64_t is_set; /* written last */
    int64_t node;   /* as in sb_queue */
    int64_t is_table_entry;
    int64_t value, lowest, highest;
    int64_t rank, place[SB_INDEX_AXES];
    int64_t op_name[SB_NAME_WORDS], input_name[SB_NAME_WORDS]; /* text that ends in a zero */
} sb_bad_index;

#endif
