/* One tensor from or to a file of either format, named as on the command line. */
#ifndef SB_IO_TENSOR_FILE_H
#define SB_IO_TENSOR_FILE_H

#include "io/array.h"

/* `reference` is PATH or PATH:NAME. Both parts may hold colons: the path is the longest prefix
 * that names a file. The contents decide the format. After a failure the array is zeroed. */
sb_status io_load(const char *reference, io_array *array);

/* Whether `reference` has the extension of a tensor file, or names a file that exists. */
bool io_looks_like_reference(const char *reference);

/* Fails unless the path ends in .npy or .safetensors. */
sb_status io_check_extension(const char *path);

/* Fails if the path's format cannot hold such a tensor. It needs no data, so it can run before
 * the tensor is computed. */
sb_status io_check_storable(const char *path, const sb_tensor *tensor);

/* Writes up to SB_MAX_OUTPUTS row-major CPU tensors, each to its path: all of them whole, or none.
 * A file that holds one tensor is replaced. In a .safetensors file the tensor is "output", and the
 * file's metadata stays, as do its tensors if it has several. */
sb_status io_save(const char *const *paths, const sb_tensor *tensors, int count);

#endif
