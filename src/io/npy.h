/* NumPy's .npy format, as numpy.lib.format documents it: a magic string, a version, the header's
 * length, a Python dictionary of descr, fortran_order and shape, then the data. */
#ifndef SB_IO_NPY_H
#define SB_IO_NPY_H

#include "io/array.h"
#include "io/output.h"

enum { IO_NPY_HEADER_LIMIT = 1 << 20 };

bool io_npy_has_magic(const io_mapping *file);

/* Reads formats 1.0, 2.0 and 3.0. The array may point into `file`; `path` is for messages.
 * Fortran order becomes strides, not a copy. */
sb_status io_npy_read(const char *path, const io_mapping *file, io_array *array);

/* Fails for a dtype that NumPy lacks. */
sb_status io_npy_check_dtype(const char *path, sb_dtype dtype);

/* Whether a second array follows the first, as numpy.save leaves it when given one file twice. */
bool io_npy_holds_several(const io_mapping *file);

/* Writes a row-major tensor in format 1.0, to an output that is open. */
sb_status io_npy_write(io_output *output, const sb_tensor *tensor);

#endif
