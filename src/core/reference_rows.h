/* For references that work a row at a time. A row runs along some axes of a tensor. */
#ifndef SB_CORE_REFERENCE_ROWS_H
#define SB_CORE_REFERENCE_ROWS_H

#include "core/reference.h"

typedef struct sb_row {
    const sb_problem *problem;
    void *context;
    sb_work work;
    int rank;
    int64_t number, length;
    int64_t shape[SB_MAX_RANK];  /* 1 across rows */
    int64_t corner[SB_MAX_RANK]; /* 0 along the row */
    sb_number *x, *spare;        /* its values, and room for as many more */
} sb_row;

/* Visits the rows of `x` in order. Bit a of `along` is set if they run along axis a. */
sb_status sb_for_each_row(const sb_problem *problem, const sb_tensor *x, uint32_t along,
                          sb_work work, void (*visit)(const sb_row *row), void *context);

typedef struct sb_index {
    int64_t at[SB_MAX_RANK];
} sb_index;

/* Where the row's element i lies in a tensor that broadcasts to the rows' shape. */
sb_index sb_row_index(const sb_row *row, const sb_tensor *tensor, int64_t i);

sb_number sb_row_read(const sb_row *row, const sb_tensor *tensor, int64_t i);
int64_t sb_row_read_integer(const sb_row *row, const sb_tensor *tensor, int64_t i);
void sb_row_write(const sb_row *row, const sb_tensor *tensor, int64_t i, sb_number value);

/* The moments of (x - origin) * scale, by which row->x is replaced if the row needs rescaling and
 * may have it. Without `centres`, the mean is 0. It overwrites row->spare. */
typedef struct sb_row_moments {
    sb_number origin, scale;
    sb_number mean, squares; /* the sum of the squared deviations */
    sb_number factor;        /* 1 / sqrt(variance + eps), with eps rescaled too */
} sb_row_moments;
sb_row_moments sb_row_find_moments(const sb_row *row, bool centres, double eps, bool may_rescale);

/* Replaces row->x by (x - mean) * r, the first steps of a norm, after any rescaling. Without
 * `centres`, the mean is 0. It overwrites row->spare. */
typedef struct sb_row_factors {
    sb_number r, s; /* s is the rescaling's, or 1 */
} sb_row_factors;
sb_row_factors sb_row_standardize(const sb_row *row, bool centres, double eps);

sb_number sb_row_mean(const sb_row *row, const sb_number *values);

/* Sets order[i].integer to the index of the i-th value, stably, with NaN as the largest. */
void sb_numbers_order(sb_number *order, const sb_number *x, int64_t count, bool descending);

/* Room for that many numbers, for sb_free. NULL, with the message set, on failure. */
sb_number *sb_allocate_numbers(int64_t count);

#endif
