/* Copies matrices to and from scratch memory, and lists the routines that work on them there. */
#include "ops/linalg/columns.h"

#ifdef SB_IN_I64
const sb_linalg_kernel SB_KERNEL(sb_linalg_kernels) = {0};
#else

SB_INLINE void move_entry(real *in_scratch, real *in_tensor, bool stores) {
    if (stores)
        *in_tensor = real_is_nan(*in_scratch) ? (real)NAN : *in_scratch;
    else
        *in_scratch = *in_tensor;
}

/* Moves one part of one panel. A tensor whose rows are adjacent is walked a few columns at a
 * time, so that both sides use whole cache lines. */
SB_INLINE void move_panel(real *panel, const sb_matrix *matrix, int64_t rows, real *tensor,
                          int64_t row_stride, int64_t column_stride, bool stores) {
    const int64_t height = matrix->height, columns = matrix->columns;
    if (sb_abs(row_stride) <= sb_abs(column_stride) || columns < LINE) {
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = 0; i < rows; i++)
                move_entry(panel + j * height + i, tensor + i * row_stride + j * column_stride,
                           stores);
        return;
    }
    for (int64_t first = 0; first < columns; first += LINE)
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = first; j < sb_min(first + LINE, columns); j++)
                move_entry(panel + j * height + i, tensor + i * row_stride + j * column_stride,
                           stores);
}

SB_INLINE void move(const sb_matrix *matrix, const sb_strided_matrix *tensor, bool stores) {
    const int parts = matrix->im ? 2 : 1;
    for (int part = 0; tensor->data && part < parts; part++) {
        for (int64_t top = 0; top < matrix->rows; top += matrix->height) {
            real *panel = (real *)(part ? matrix->im : matrix->re) + top * matrix->columns;
            const int64_t rows = sb_min(matrix->height, matrix->rows - top);
            if (!stores && rows < matrix->height && matrix->height == PANEL_HEIGHT)
                memset(panel, 0, (size_t)matrix->columns * PANEL_HEIGHT * sizeof(real));
            move_panel(panel, matrix, rows,
                       (real *)tensor->data + top * tensor->row_stride * parts + part,
                       tensor->row_stride * parts, tensor->column_stride * parts, stores);
        }
    }
}

static void load(const sb_matrix *to, const sb_strided_matrix *from) { move(to, from, false); }
static void store(const sb_strided_matrix *to, const sb_matrix *from) { move(from, to, true); }

const sb_linalg_kernel SB_KERNEL(sb_linalg_kernels) = {
    PANEL_HEIGHT,
    load,
    store,
    {[SB_SOLVE_TRIANGULAR] = SB_KERNEL(sb_solve_triangular),
     [SB_CHOLESKY] = SB_KERNEL(sb_cholesky),
     [SB_LU_FACTOR] = SB_KERNEL(sb_lu_factor),
     [SB_QR_FACTOR] = SB_KERNEL(sb_qr_factor),
     [SB_APPLY_REFLECTORS] = SB_KERNEL(sb_apply_reflectors),
     [SB_TRIDIAGONALIZE] = SB_KERNEL(sb_tridiagonalize),
     [SB_BIDIAGONALIZE] = SB_KERNEL(sb_bidiagonalize),
     [SB_TRIDIAGONAL_EIGH] = SB_KERNEL(sb_tridiagonal_eigh),
     [SB_BIDIAGONAL_SVD] = SB_KERNEL(sb_bidiagonal_svd),
     [SB_EIG] = SB_KERNEL(sb_eig),
     [SB_CDIST] = SB_KERNEL(sb_cdist),
     [SB_CDIST_BACKWARD] = SB_KERNEL(sb_cdist_backward)}};

#endif
