/* Arithmetic on entries, and the walk over a batch. */
#include "ops/linalg/reference.h"
#include "base/host.h"
#include "ops/linalg/schur.h"

#include <math.h>

sb_entry sb_entry_like(sb_entry like, double value) {
    return (sb_entry){sb_number_of(like.re.work, value), sb_number_of(like.re.work, 0),
                      like.is_complex};
}

sb_entry sb_entry_conjugate(sb_entry x) {
    x.im.real = x.is_complex ? -x.im.real : 0;
    return x;
}

sb_entry sb_entry_multiply(sb_entry a, sb_entry b) {
    if (!a.is_complex)
        return sb_entry_like(a, sb_number_multiply(a.re, b.re).real);
    const sb_complex product =
        sb_complex_multiply((sb_complex){a.re, a.im}, (sb_complex){b.re, b.im});
    return (sb_entry){product.re, product.im, true};
}

sb_entry sb_entry_divide_by_real(sb_entry a, sb_number b) {
    return (sb_entry){sb_number_divide(a.re, b), a.is_complex ? sb_number_divide(a.im, b) : a.im,
                      a.is_complex};
}

sb_entry sb_entry_divide(sb_entry a, sb_entry b) {
    if (!a.is_complex)
        return sb_entry_divide_by_real(a, b.re);
    const bool is_steep = fabs(b.re.real) < fabs(b.im.real);
    const sb_number large = is_steep ? b.im : b.re, small = is_steep ? b.re : b.im;
    const sb_number t = small.real == 0 ? sb_entry_like(a, 0).re : sb_number_divide(small, large);
    const sb_number re_t = sb_number_multiply(a.re, t), im_t = sb_number_multiply(a.im, t);
    const sb_entry above =
        is_steep ? (sb_entry){sb_number_add(re_t, a.im), sb_number_subtract(im_t, a.re), true}
                 : (sb_entry){sb_number_add(a.re, im_t), sb_number_subtract(a.im, re_t), true};
    return sb_entry_divide_by_real(above, sb_number_add(large, sb_number_multiply(small, t)));
}

sb_entry sb_entry_less_product(sb_entry y, sb_entry x, sb_entry factor) {
    y.re = sb_number_subtract(y.re, sb_number_multiply(x.re, factor.re));
    if (y.is_complex) {
        y.re = sb_number_add(y.re, sb_number_multiply(x.im, factor.im));
        y.im = sb_number_subtract(y.im, sb_number_multiply(x.re, factor.im));
        y.im = sb_number_subtract(y.im, sb_number_multiply(x.im, factor.re));
    }
    return y;
}

typedef enum part { RE, IM } part;

typedef struct products {
    const sb_entry *x, *y;
    part of_x, of_y;
} products;

static sb_number product_at(const void *context, int64_t i) {
    const products *of = context;
    return sb_number_multiply(of->of_x == IM ? of->x[i].im : of->x[i].re,
                              of->of_y == IM ? of->y[i].im : of->y[i].re);
}

static sb_number sum_of(products terms, int64_t count) {
    return sb_number_sum(terms.x->re.work, product_at, &terms, count);
}

sb_entry sb_entries_inner_product(const sb_entry *x, const sb_entry *y, int64_t count) {
    sb_entry sum = sb_entry_like(*x, sum_of((products){x, y, RE, RE}, count).real);
    if (sum.is_complex) {
        sum.re = sb_number_add(sum.re, sum_of((products){x, y, IM, IM}, count));
        sum.im = sb_number_subtract(sum_of((products){x, y, RE, IM}, count),
                                    sum_of((products){x, y, IM, RE}, count));
    }
    return sum;
}

static sb_reference_routine *const routines[SB_LINALG_VARIANTS] = {
    [SB_SOLVE_TRIANGULAR] = sb_reference_solve_triangular,
    [SB_CHOLESKY] = sb_reference_cholesky,
    [SB_LU_FACTOR] = sb_reference_lu_factor,
    [SB_QR_FACTOR] = sb_reference_qr_factor,
    [SB_APPLY_REFLECTORS] = sb_reference_apply_reflectors,
    [SB_TRIDIAGONALIZE] = sb_reference_tridiagonalize,
    [SB_BIDIAGONALIZE] = sb_reference_bidiagonalize,
    [SB_TRIDIAGONAL_EIGH] = sb_reference_iteration,
    [SB_BIDIAGONAL_SVD] = sb_reference_iteration,
    [SB_EIG] = sb_reference_eig,
    [SB_CDIST] = sb_reference_cdist,
    [SB_CDIST_BACKWARD] = sb_reference_cdist_backward};

typedef enum transfer { READ, CLEAR, WRITE } transfer;

/* Between a matrix and the one at `index` of an operand's batch. */
static void move_matrix(const sb_entry_matrix *matrix, const sb_tensor *tensor, int64_t *index,
                        int batch_rank, transfer what) {
    const sb_work work = sb_part_dtype(tensor->dtype) == SB_F32 ? SB_WORK_F32 : SB_WORK_F64;
    const sb_complex zero = {sb_number_of(work, 0), sb_number_of(work, 0)};
    for (int64_t flat = 0; flat < matrix->rows * matrix->columns; flat++) {
        sb_entry *entry = &matrix->entries[flat];
        index[batch_rank] = flat % matrix->rows;
        index[batch_rank + 1] = flat / matrix->rows;
        if (what == WRITE) {
            sb_complex_write(tensor, index, (sb_complex){entry->re, entry->im});
        } else {
            const sb_complex value = what == READ ? sb_complex_read(tensor, index, work) : zero;
            *entry = (sb_entry){value.re, value.im, sb_is_complex(tensor->dtype)};
        }
    }
}

static void run_batch(const sb_reference_job *job, int64_t count) {
    const sb_problem *problem = job->problem;
    const sb_tensor *const *tensors = problem->operands;
    const int batch_rank = sb_batch_rank(problem), inputs = problem->input_count;
    const int operands = inputs + problem->op->info.output_count;
    for (int64_t number = 0, index[SB_MAX_RANK + 2]; number < count; number++) {
        sb_unravel(number, batch_rank, tensors[0]->shape, index);
        for (int i = 0; i < operands; i++)
            move_matrix(&job->operands[i], tensors[i], index, batch_rank,
                        i < inputs ? READ : CLEAR);
        if (sb_linalg_signatures[problem->op->variant].overwrites_input)
            move_matrix(&job->operands[inputs], tensors[inputs - 1], index, batch_rank, READ);
        routines[problem->op->variant](job);
        for (int i = inputs; i < operands; i++)
            move_matrix(&job->operands[i], tensors[i], index, batch_rank, WRITE);
    }
}

sb_status sb_linalg_reference(const sb_problem *problem) {
    const int batch_rank = sb_batch_rank(problem);
    const int operands = problem->input_count + problem->op->info.output_count;
    sb_reference_job job = {.problem = problem};
    int64_t count = 1, longest = 0, starts[SB_LINALG_OPERANDS + 1] = {0};
    for (int axis = 0; axis < batch_rank; axis++)
        count *= problem->operands[0]->shape[axis];
    if (!count)
        return SB_OK;
    for (int i = 0; i < operands; i++) {
        const sb_tensor *tensor = problem->operands[i];
        sb_entry_matrix *matrix = &job.operands[i];
        matrix->rows = tensor->rank > batch_rank ? tensor->shape[batch_rank] : 1;
        matrix->columns = tensor->rank > batch_rank + 1 ? tensor->shape[batch_rank + 1] : 1;
        longest = sb_max(longest, sb_max(matrix->rows, matrix->columns));
        starts[i + 1] = starts[i] + matrix->rows * matrix->columns;
    }
    const int64_t entry_count = starts[operands] + longest;
    const int64_t iteration_bytes = problem->op->variant == SB_EIG
                                        ? sb_eigenproblem_bytes(longest)
                                        : 3 * longest * (int64_t)sizeof(double);
    sb_entry *entries =
        sb_allocate((size_t)entry_count * sizeof *entries + (size_t)iteration_bytes);
    if (!entries)
        return SB_ERROR_MEMORY;
    for (int i = 0; i < operands; i++)
        job.operands[i].entries = entries + starts[i];
    job.spare = entries + starts[operands];
    job.memory = entries + entry_count;
    run_batch(&job, count);
    sb_free(entries);
    return SB_OK;
}
