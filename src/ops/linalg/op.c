#include "ops/linalg/linalg.h"

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    for (int i = 0; i < problem->input_count; i++)
        axes[i] = 1U << axis;
    return axis < sb_batch_rank(problem);
}

static const sb_attr_info
    upper = {"upper", SB_ATTR_INT, false, 0, "read a's upper triangle, not its lower one"},
    unit_diagonal = {"unit_diagonal", SB_ATTR_INT, false, 0, "take a's diagonal to be ones"},
    shift = {"shift", SB_ATTR_SCALAR, false, 0, "added to the diagonal first"},
    adjoint = {"adjoint", SB_ATTR_INT, false, 0, "apply the conjugate transpose of Q"},
    vectors = {"vectors", SB_ATTR_INT, false, 1, "with 0, the vectors come with no rows"};
static const sb_attr_info *const solve_attrs[] = {&upper, &unit_diagonal},
                                 *const cholesky_attrs[] = {&shift},
                                 *const reflector_attrs[] = {&adjoint},
                                 *const vector_attrs[] = {&vectors};

#define CASES(...)                                                                                 \
    .cases = (const char *const[]) { __VA_ARGS__, NULL }

enum {
    REAL = 1 << SB_F32 | 1 << SB_F64,
    REAL_OR_COMPLEX = REAL | SB_COMPLEX_DTYPES,
};

#define MATRIX_OP(kind, op_name, input_count, outputs, dtype_set, ...)                             \
    {                                                                                              \
        .info = {.name = (op_name),                                                                \
                 .min_inputs = (input_count),                                                      \
                 .max_inputs = (input_count),                                                      \
                 .output_count = (outputs),                                                        \
                 .dtypes = (dtype_set),                                                            \
                 .level = SB_LEVEL_BATCH,                                                          \
                 __VA_ARGS__},                                                                     \
        .variant = (kind), .fixed_dtype = true, .infer = sb_linalg_infer,                          \
        .kernels = {[SB_CPU] = {sb_linalg_plan, sb_linalg_run}}, .reference = sb_linalg_reference, \
        .row_axes = row_axes                                                                       \
    }

const sb_op sb_op_solve_triangular =
    MATRIX_OP(SB_SOLVE_TRIANGULAR, "solve_triangular", 2, 1, REAL_OR_COMPLEX, .inputs = "a, b",
              .summary = "the x for which a triangle of a, times x, is b", SB_ATTRS(solve_attrs),
              CASES("[0,0] [0,2]", "[3,4,4] [3,4,1]", "[9,9] [9,70] upper=1",
                    "[2,6,6] [2,6,3] unit_diagonal=1", "c64[2,5,5] c64[2,5,3]",
                    "c128[4,4] c128[4,19] upper=1"));

const sb_op sb_op_cholesky = MATRIX_OP(
    SB_CHOLESKY, "cholesky", 1, 2, REAL_OR_COMPLEX, .inputs = "a",
    .summary = "the lower Cholesky factor, and 0 or the order of the first minor that is not "
               "positive",
    SB_ATTRS(cholesky_attrs),
    CASES("[2,0,0]", "[5,3,3] shift=3", "[70,9] shift=30", "c64[2,19,19] shift=60",
          "c128[6,4] shift=20"));

const sb_op sb_op_lu_factor = MATRIX_OP(
    SB_LU_FACTOR, "lu_factor", 1, 4, REAL_OR_COMPLEX, .inputs = "a",
    .summary = "L and U in one matrix, the pivots, the order of a's rows, and 0 or the place of "
               "the first zero pivot, from 1",
    CASES("[3,0]", "[5,3,3]", "[70,9]", "[2,4,11]", "c64[2,19,19]", "c128[6,4]"));

const sb_op sb_op_qr_factor =
    MATRIX_OP(SB_QR_FACTOR, "qr_factor", 1, 2, REAL_OR_COMPLEX, .inputs = "a",
              .summary = "R with Q's Householder reflectors below it, and their factors tau",
              CASES("[0,3]", "[5,3,3]", "[150,5]", "[2,4,11]", "c64[2,19,7]", "c128[4,4]"));

const sb_op sb_op_apply_reflectors = MATRIX_OP(
    SB_APPLY_REFLECTORS, "apply_reflectors", 3, 1, REAL_OR_COMPLEX, .inputs = "reflectors, tau, c",
    .summary = "Q times c, for the Q of qr_factor", SB_ATTRS(reflector_attrs),
    CASES("[3,0] [0] [3,2]", "[5,3,3] [5,3] [5,3,2]", "[70,4] [4] [70,3] adjoint=1",
          "c64[2,9,4] c64[2,4] c64[2,9,3] adjoint=1", "c128[4,4] c128[4] c128[4,5]"));

const sb_op sb_op_tridiagonalize = MATRIX_OP(
    SB_TRIDIAGONALIZE, "tridiagonalize", 1, 3, REAL_OR_COMPLEX, .inputs = "a",
    .summary = "the reflectors that make a Hermitian matrix real and tridiagonal, and its "
               "diagonal and off-diagonal",
    CASES("[0,0]", "[1,1]", "[5,3,3]", "[21,21]", "c64[2,11,11]", "c128[5,5]"));

const sb_op sb_op_bidiagonalize = MATRIX_OP(
    SB_BIDIAGONALIZE, "bidiagonalize", 1, 4, REAL_OR_COMPLEX, .inputs = "a",
    .summary = "the left and right reflectors that make a matrix real and upper bidiagonal, and "
               "its diagonal and off-diagonal",
    CASES("[2,0]", "[3,1]", "[5,3,3]", "[37,12]", "c64[2,19,6]", "c128[5,5]"));

#define ITERATION_CASES CASES("[0] [0]", "[1] [0]", "[5,3] [5,2]", "[19] [18]", "[9] [8] vectors=0")

const sb_op sb_op_tridiagonal_eigh = MATRIX_OP(
    SB_TRIDIAGONAL_EIGH, "tridiagonal_eigh", 2, 3, REAL, .inputs = "diagonal, off_diagonal",
    .summary = "a symmetric tridiagonal matrix's rising eigenvalues, its eigenvectors, and 1 if "
               "they were not found",
    SB_ATTRS(vector_attrs), ITERATION_CASES);

const sb_op sb_op_bidiagonal_svd = MATRIX_OP(
    SB_BIDIAGONAL_SVD, "bidiagonal_svd", 2, 4, REAL, .inputs = "diagonal, off_diagonal",
    .summary = "an upper bidiagonal matrix's falling singular values, its left and right singular "
               "vectors, and 1 if they were not found",
    SB_ATTRS(vector_attrs), ITERATION_CASES);

const sb_op sb_op_eig = MATRIX_OP(
    SB_EIG, "eig", 1, 3, REAL_OR_COMPLEX, .inputs = "a",
    .summary = "any square matrix's eigenvalues, its eigenvectors, and 1 if they were not found",
    SB_ATTRS(vector_attrs),
    CASES("[1,2,0,0]", "[1,2,3,3]", "[1,12,12]", "[1,7,7] vectors=0", "c64[1,2,6,6]",
          "c128[1,9,9]"));

const sb_op sb_op_cdist =
    MATRIX_OP(SB_CDIST, "cdist", 2, 1, REAL, .inputs = "x, y",
              .summary = "the Euclidean distance from each row of x to each row of y",
              CASES("[2,0] [3,0]", "[3,2,5] [3,4,5]", "[7,3] [70,3]", "[4,200] [5,200]"));

const sb_op sb_op_cdist_backward = MATRIX_OP(
    SB_CDIST_BACKWARD, "cdist_backward", 3, 1, REAL, .inputs = "weights, y, x",
    .summary = "the sum over j of weights[i, j] * (x[i] - y[j]); with the gradient over the "
               "distances as weights, cdist's gradient for x",
    CASES("[2,0] [0,3] [2,3]", "[3,2,4] [3,4,5] [3,2,5]", "[7,3] [3,70] [7,70]",
          "[4,200] [200,5] [4,5]"));
