/* Eigenvalues and singular values. iterations.c and schur.c define the iterations themselves. */
#include "ops/linalg/iterations.h"
#include "ops/linalg/reference.h"
#include "ops/linalg/schur.h"

#include <math.h>

static void rotate(void *context, sb_side side, int64_t first, int64_t second, double c, double s) {
    const sb_entry_matrix *vectors = (const sb_entry_matrix *)context + side;
    for (int64_t i = 0; i < vectors->rows; i++) {
        sb_number *x = &sb_entry_at(vectors, i, first)->re,
                  *y = &sb_entry_at(vectors, i, second)->re;
        const sb_number cosine = sb_number_of(x->work, c), sine = sb_number_of(x->work, s);
        const sb_number new_x = sb_number_fma(cosine, *x, sb_number_multiply(sine, *y));
        *y = sb_number_fma(sb_number_of(x->work, -s), *x, sb_number_multiply(cosine, *y));
        *x = new_x;
    }
}

static void sort_vectors(const sb_entry_matrix *vectors, const sb_iteration *iteration,
                         bool mends_signs, sb_entry *row) {
    for (int64_t i = 0; i < vectors->rows; i++) {
        for (int64_t j = 0; j < vectors->columns; j++) {
            row[j] = *sb_entry_at(vectors, i, j);
            if (mends_signs && iteration->diagonal[j] < 0)
                row[j].re.real = -row[j].re.real;
        }
        for (int64_t j = 0; j < vectors->columns; j++)
            *sb_entry_at(vectors, i, j) = row[iteration->order[j]];
    }
}

void sb_reference_iteration(const sb_reference_job *job) {
    const int sides = job->problem->op->variant == SB_BIDIAGONAL_SVD ? 2 : 1;
    const int64_t length = job->operands[0].rows;
    sb_entry_matrix vectors[] = {job->operands[3], job->operands[4]};
    double *memory = job->memory;
    const sb_iteration iteration = {.length = length,
                                    .diagonal = memory,
                                    .off_diagonal = memory + length,
                                    .order = (int64_t *)(memory + 2 * length),
                                    .is_bidiagonal = sides == 2,
                                    .in_f32 = job->problem->operands[0]->dtype == SB_F32,
                                    .rotate = rotate,
                                    .context = vectors};
    for (int input = 0; input < 2; input++)
        for (int64_t i = 0; i < job->operands[input].rows; i++)
            memory[input * length + i] = job->operands[input].entries[i].re.real;
    for (int side = 0; side < sides; side++)
        for (int64_t i = 0; i < vectors[side].rows; i++)
            sb_entry_at(&vectors[side], i, i)->re.real = 1;

    if (!sb_iterate(&iteration)) {
        for (int output = 2; output < 3 + sides; output++)
            for (int64_t i = 0; i < job->operands[output].rows * job->operands[output].columns; i++)
                job->operands[output].entries[i].re.real = NAN;
        job->operands[3 + sides].entries->re.real = 1;
        return;
    }
    for (int64_t i = 0; i < length; i++) {
        sb_entry *value = &job->operands[2].entries[i];
        const double found = iteration.diagonal[iteration.order[i]];
        *value = sb_entry_like(*value, iteration.is_bidiagonal ? fabs(found) : found);
    }
    for (int side = 0; side < sides; side++)
        sort_vectors(&vectors[side], &iteration, side == SB_RIGHT_VECTORS, job->spare);
}

static void round_into(sb_entry *to, sb_pair value) {
    to->re = sb_number_of(to->re.work, value.re);
    to->im = sb_number_of(to->im.work, value.im);
}

void sb_reference_eig(const sb_reference_job *job) {
    const sb_entry_matrix *a = &job->operands[0], *vectors = &job->operands[2];
    const sb_eigenproblem problem = sb_eigenproblem_in(
        job->memory, a->rows, sb_is_complex(job->problem->operands[0]->dtype), vectors->rows > 0);
    for (int64_t flat = 0; flat < a->rows * a->rows; flat++)
        sb_set_pair(problem.given, flat % a->rows, flat / a->rows,
                    (sb_pair){a->entries[flat].re.real, a->entries[flat].im.real});
    job->operands[3].entries->re.real = !sb_solve_eigenproblem(&problem);
    for (int64_t j = 0; j < a->rows; j++) {
        const int64_t place = problem.order[j];
        round_into(&job->operands[1].entries[j], sb_pair_at(problem.matrix, place, place));
        for (int64_t i = 0; i < vectors->rows; i++)
            round_into(sb_entry_at(vectors, i, j), sb_pair_at(problem.vectors, i, place));
    }
}
