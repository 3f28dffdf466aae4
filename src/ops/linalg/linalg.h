/* Operators on batches of matrices: factorisations, triangular solves and distances.
 *
 * Each matrix of a batch is copied into scratch memory, worked on there, and copied out. So a
 * routine sees one layout, and nothing of the matrix's neighbours. */
#ifndef SB_OPS_LINALG_LINALG_H
#define SB_OPS_LINALG_LINALG_H

#include "core/op.h"

typedef enum sb_linalg_variant {
    SB_SOLVE_TRIANGULAR,
    SB_CHOLESKY,
    SB_LU_FACTOR,
    SB_QR_FACTOR,
    SB_APPLY_REFLECTORS,
    SB_TRIDIAGONALIZE,
    SB_BIDIAGONALIZE,
    SB_TRIDIAGONAL_EIGH,
    SB_BIDIAGONAL_SVD,
    SB_EIG,
    SB_CDIST,
    SB_CDIST_BACKWARD,
    SB_LINALG_VARIANTS
} sb_linalg_variant;

enum {
    SB_LINALG_OPERANDS = 6,
    SB_LINALG_FLAGS = 2,
    SB_ROTATIONS_PER_COLUMN = 32 /* how many rotations wait before they are applied together */
};

/* ---- Signatures ---- */

/* An operand's dtype, given that of the first input. */
typedef enum sb_entries { SB_LIKE_FIRST, SB_REAL_PARTS, SB_MADE_COMPLEX, SB_INT32 } sb_entries;

typedef struct sb_matrix_operand {
    const char *name;
    /* A letter for each axis after the batch's. The inputs give m, n and k. r is the lesser of m
     * and n, e is n - 1, and v is n if eigenvectors or singular vectors are wanted, else 0. */
    const char *axes;
    sb_entries entries;
    bool transposed, in_panels; /* how the kernel wants it in scratch memory */
} sb_matrix_operand;

typedef struct sb_signature {
    sb_matrix_operand operands[SB_LINALG_OPERANDS]; /* inputs, then outputs */
    char at_most_m;          /* the letter, if any, of an axis that may not be longer than m */
    bool overwrites_input;   /* the first output starts as the last input */
    bool divides_a_matrix;   /* the kernel can give one matrix to several threads */
    int spare_bytes_per_row; /* further scratch memory, for each index of the longest axis */
} sb_signature;

extern const sb_signature sb_linalg_signatures[SB_LINALG_VARIANTS];

sb_status sb_linalg_infer(const sb_problem *problem, sb_tensor *outputs);
sb_status sb_linalg_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_linalg_run(const void *state, const sb_launch *launch);
sb_status sb_linalg_reference(const sb_problem *problem);

/* The number of leading axes that count the matrices. */
int sb_batch_rank(const sb_problem *problem);

/* ---- Kernels ---- */

/* A matrix in scratch memory. A vector is one column, and a real matrix has no `im`.
 *
 * It is cut into panels of `height` rows, each column-major, and the last is padded with zeros.
 * Unless the signature asks for panels there is only one, and `height` is the leading dimension. */
typedef struct sb_matrix {
    void *re, *im;
    int64_t rows, columns, height;
} sb_matrix;

/* The same matrix in a tensor. The strides count elements. */
typedef struct sb_strided_matrix {
    void *data;
    int64_t row_stride, column_stride;
} sb_strided_matrix;

typedef struct sb_matrix_job {
    sb_matrix operands[SB_LINALG_OPERANDS];
    bool flags[SB_LINALG_FLAGS]; /* the integer attributes, in the descriptor's order */
    double scalar;               /* the scalar attribute */
    char *spare;
    int threads;
} sb_matrix_job;

typedef void sb_matrix_routine(const sb_matrix_job *job);

typedef struct sb_linalg_kernel {
    int panel_height;
    void (*load)(const sb_matrix *to, const sb_strided_matrix *from);
    void (*store)(const sb_strided_matrix *to, const sb_matrix *from);
    sb_matrix_routine *routines[SB_LINALG_VARIANTS];
} sb_linalg_kernel;

#endif
