/* Scalar arithmetic for the reference.c files, one element at a time. No kernel uses it. */
#ifndef SB_CORE_REFERENCE_H
#define SB_CORE_REFERENCE_H

#include "core/labels.h"
#include "core/op.h"

/* A value in a working type. An f32 is held exactly in `real`. */
typedef struct sb_number {
    sb_work work;
    double real;
    int64_t integer;
} sb_number;

/* Rounds once to the working type. */
sb_number sb_number_of(sb_work work, double value);

sb_number sb_number_add(sb_number a, sb_number b);
sb_number sb_number_subtract(sb_number a, sb_number b);
sb_number sb_number_multiply(sb_number a, sb_number b);
sb_number sb_number_divide(sb_number a, sb_number b);
sb_number sb_number_fma(sb_number a, sb_number b, sb_number c);

/* Any NaN wins, and -0 is below +0. */
sb_number sb_number_maximum(sb_number a, sb_number b);
sb_number sb_number_minimum(sb_number a, sb_number b);

/* IEEE comparisons: false with a NaN, and -0 equals +0. */
bool sb_number_less(sb_number a, sb_number b);
bool sb_number_equal(sb_number a, sb_number b);

/* tree(x, n) over x[i] = term(context, first + i), for n >= 1. */
sb_number sb_number_tree(sb_number (*join)(sb_number, sb_number),
                         sb_number (*term)(const void *context, int64_t i), const void *context,
                         int64_t first, int64_t count);

/* The tree of additions from term 0, then + 0. */
sb_number sb_number_sum(sb_work work, sb_number (*term)(const void *context, int64_t i),
                        const void *context, int64_t count);

/* The same over an array. */
sb_number sb_numbers_sum(sb_work work, const sb_number *x, int64_t count);

/* Of count >= 1 values. */
sb_number sb_numbers_maximum(const sb_number *x, int64_t count);
int64_t sb_numbers_first_extreme(const sb_number *x, int64_t count, bool largest);

/* Sets position[label] for the labels of `term`, to its element number `flat`. */
void sb_label_positions(const sb_labels *labels, const sb_term *term, int64_t flat,
                        int64_t *position);

/* The index of an operand at those positions. */
void sb_term_index(const sb_term *term, const int64_t *position, int64_t *index);

/* The index of element number `flat` in row-major order. */
void sb_unravel(int64_t flat, int rank, const int64_t *shape, int64_t *index);

/* Where an element lies, in either format. An axis of length 1 takes any index. */
void *sb_element_at(const sb_tensor *tensor, const int64_t *index);

sb_number sb_element_read(const sb_tensor *tensor, const int64_t *index, sb_work work);

/* Rounds once to the tensor's dtype. Every NaN is written as the one quiet, positive NaN. */
void sb_element_write(const sb_tensor *tensor, const int64_t *index, sb_number value);

/* Bit for bit, between tensors of one dtype. */
void sb_element_copy(const sb_tensor *to, const int64_t *to_index, const sb_tensor *from,
                     const int64_t *from_index);
void sb_tensor_copy(const sb_tensor *to, const sb_tensor *from);

#endif
