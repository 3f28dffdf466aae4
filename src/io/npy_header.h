/* The Python dictionary at the head of a .npy file. */
#ifndef SB_IO_NPY_HEADER_H
#define SB_IO_NPY_HEADER_H

#include "samebits.h"

#include <stdbool.h>

enum { IO_NPY_STRING_BYTES = 32 };

typedef struct io_npy_header {
    char descr[IO_NPY_STRING_BYTES];
    bool fortran_order;
    int rank;
    int64_t shape[SB_MAX_RANK];
} io_npy_header;

/* Takes the keys in any order, with either kind of quote and any spacing, as writers other than
 * NumPy differ in these. `text` need not end in a NUL. */
sb_status io_npy_header_parse(const char *text, size_t length, io_npy_header *header);

#endif
