#ifndef SB_GPU_KERNELS_GUARD_ARGUMENTS_H
#define SB_GPU_KERNELS_GUARD_ARGUMENTS_H

#include "gpu/arguments.h"

/* The buffers of a check are its inputs, and then these two. */
enum { CHECK_INPUTS = 4, CHECK_FLAGS = CHECK_INPUTS, CHECK_REPORT };

/* An input that holds indices, with its sb_index_rule. */
typedef struct checked_input {
    int64_t dtype, count, rank, shape[SB_INDEX_AXES], strides[SB_INDEX_AXES];
    int64_t highest;
    int64_t rises; /* the first value is 0, and none is below the one before */
    int64_t has_blank, blank;
    int64_t items_per_entry; /* 0 unless it is a table that is partly used */
    int64_t lengths;         /* which of the checked inputs says how far that is */
    int64_t name[SB_NAME_WORDS];
} checked_input;

typedef struct check_arguments {
    int64_t input_count;
    int64_t screening_blocks; /* 0 if no screening came first */
    int64_t op_name[SB_NAME_WORDS];
    checked_input inputs[CHECK_INPUTS]; /* in the order in which the CPU checks them */
} check_arguments;

enum { COPY_TO, COPY_FROM };

/* A thread copies this many bytes. */
enum { COPY_SHARE = 64 };

typedef struct copy_arguments {
    int64_t bytes;
} copy_arguments;

#endif
