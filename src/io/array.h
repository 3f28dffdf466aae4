/* A CPU tensor together with the memory behind it. */
#ifndef SB_IO_ARRAY_H
#define SB_IO_ARRAY_H

#include "io/mapping.h"

#include <stdbool.h>

/* Starts zeroed. Data that lies in a file's mapping is read-only. */
typedef struct io_array {
    sb_tensor tensor;
    void *allocation;
    io_mapping mapping;
} io_array;

/* Gives array->tensor, which is already described, memory of its own, uninitialised. */
sb_status io_array_allocate(io_array *array);

/* Points array->tensor, which is already described, at a file's bytes: in place where the library
 * can use them, and through a copy where they are unaligned or big-endian. */
sb_status io_array_attach(io_array *array, const unsigned char *bytes, bool big_endian);

void io_array_release(io_array *array);

/* Fails unless the tensor's memory is its row-major, little-endian bytes and nothing else,
 * which is what files and digests are made of. */
sb_status io_check_row_major(const sb_tensor *tensor);

uint64_t io_little_endian(const unsigned char *bytes, int count);

typedef struct io_shape_text {
    char text[SB_MAX_RANK * sizeof "-9223372036854775808" + sizeof "[]"];
} io_shape_text;

/* As in "[3,4]". */
io_shape_text io_shape_of(const sb_tensor *tensor);

#endif
