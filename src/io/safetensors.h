/* The safetensors format: a little-endian 64-bit header length, a JSON object that gives each
 * tensor's dtype, shape and data_offsets, then the row-major, little-endian data. */
#ifndef SB_IO_SAFETENSORS_H
#define SB_IO_SAFETENSORS_H

#include "io/array.h"
#include "io/output.h"

/* The same limit as the format's reference implementation. */
enum { IO_SAFETENSORS_HEADER_LIMIT = 100000000 };

/* A parsed header. It borrows the path and the mapping that it was opened with. */
typedef struct io_safetensors {
    const char *path;
    struct json_t *entries, *metadata; /* the second may be NULL */
    const unsigned char *data;
    size_t data_size;
} io_safetensors;

/* The format has no magic string; this checks that a JSON object starts in the right place. */
bool io_safetensors_is_likely(const io_mapping *file);

/* Refuses a truncated file, whichever tensor is cut. The rest of an entry is checked only when its
 * tensor is read, so that a dtype that the library lacks does not hide the other tensors. */
sb_status io_safetensors_open(const char *path, const io_mapping *file, io_safetensors *opened);

/* A NULL name means the file's only tensor. The array may point into the mapping. */
sb_status io_safetensors_read(const io_safetensors *opened, const char *name, io_array *array);

/* Describes a tensor, whose data is then its bytes in the mapping, which may be unaligned. */
sb_status io_safetensors_find(const io_safetensors *opened, const char *name, sb_tensor *tensor);

void io_safetensors_close(io_safetensors *opened);

typedef struct io_named_tensor {
    const char *name;
    const sb_tensor *tensor; /* on the CPU, with any strides */
} io_named_tensor;

/* `metadata` is NULL, or an object of texts. This reorders the list. */
sb_status io_safetensors_write_all(const char *path, io_named_tensor *tensors, int count,
                                   struct json_t *metadata);

/* Writes a row-major tensor to an output that is open, together with the metadata of `old` and its
 * tensors of other names, whatever their dtypes. A zeroed `old` stands for an empty file. */
sb_status io_safetensors_write(io_output *output, const char *name, const sb_tensor *tensor,
                               const io_safetensors *old);

sb_status io_safetensors_check_dtype(const char *path, sb_dtype dtype);

#endif
