/* Einsum notation, such as "bij,bjk->bik" or "...ii". */
#ifndef SB_CORE_LABELS_H
#define SB_CORE_LABELS_H

#include "core/tensor.h"

/* Labels 0 to 15 are the axes of an ellipsis, aligned at the end as in broadcasting. A to Z and
 * a to z follow, so rising labels give the order of an implicit output. */
enum { SB_FIRST_LETTER = SB_MAX_RANK, SB_LABEL_COUNT = SB_FIRST_LETTER + 52 };

/* The label of each axis of one operand. */
typedef struct sb_term {
    int rank;
    unsigned char labels[SB_MAX_RANK];
} sb_term;

typedef struct sb_labels {
    int input_count;
    sb_term inputs[SB_MAX_INPUTS];
    sb_term output;
    int64_t lengths[SB_LABEL_COUNT]; /* an axis of length 1 broadcasts to its label's length */
} sb_labels;

/* Parses `spec` and checks it against the inputs' shapes. */
sb_status sb_labels_parse(sb_labels *labels, const char *spec, const sb_tensor *const *inputs,
                          int input_count);

/* NumPy's broadcasting: what "...,...->..." gives, with nothing to parse. `labels` starts as zeros.
 */
sb_status sb_labels_broadcast(sb_labels *labels, const sb_tensor *const *inputs, int input_count);

/* Describes a row-major tensor with the axes of `term`. */
sb_status sb_labels_tensor(const sb_labels *labels, const sb_term *term, sb_dtype dtype,
                           sb_tensor *tensor);

/* Bit a for each axis a of `term` that carries `label`. */
uint32_t sb_label_axes(const sb_term *term, int label);

/* The step along `label`: 0 if it is absent or broadcast, and the sum of strides on a diagonal. */
int64_t sb_label_stride(const sb_term *term, const sb_tensor *tensor, int label);

/* sb_op.row_axes for an operator that these labels describe. */
bool sb_labels_row_axes(const sb_labels *labels, const sb_tensor *const *inputs, int axis,
                        uint32_t *axes);

/* "label 'k'" or "the ellipsis", for messages. */
typedef struct sb_label_text {
    char text[16];
} sb_label_text;

sb_label_text sb_label_name(int label);

#endif
