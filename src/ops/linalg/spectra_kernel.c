/* Runs the iterations for eigenvalues and singular values, and accumulates their vectors.
 *
 * A rotation treats each row of the vectors alone. So many rotations are queued, and each panel of
 * rows takes them all while it is in the cache. */
#include "ops/linalg/columns.h"
#include "ops/linalg/iterations.h"
#include "ops/linalg/schur.h"

#ifndef SB_IN_I64

typedef struct rotation {
    int32_t first, second;
    real c, s;
} rotation;

typedef struct rotation_queue {
    const sb_matrix_job *job;
    const sb_matrix *vectors;
    rotation *waiting;
    int64_t count;
} rotation_queue;

/* Within a sweep, each rotation's second column is the next one's first, and stays in registers. */
static void rotate_panel(const void *context, int64_t panel, int worker) {
    (void)worker;
    const rotation_queue *queue = context;
    real *columns = panel_at(queue->vectors, panel, 0).re;
    const rotation *by = queue->waiting, *end = by + queue->count;
    while (by < end) {
        int64_t place = by->first;
        vec held[PANEL_VECTORS];
        SB_UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            held[v] = vec_load(columns + place * PANEL_HEIGHT + v * LANES);
        for (; by < end && by->first == place; place = by++->second) {
            const vec c = vec_splat(by->c), s = vec_splat(by->s), minus_s = vec_negate(s);
            const real *second = columns + (int64_t)by->second * PANEL_HEIGHT;
            SB_UNROLL
            for (int v = 0; v < PANEL_VECTORS; v++) {
                const vec next = vec_load(second + v * LANES);
                vec_store(columns + place * PANEL_HEIGHT + v * LANES,
                          vec_fma(c, held[v], s * next));
                held[v] = vec_fma(minus_s, held[v], c * next);
            }
        }
        SB_UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            vec_store(columns + place * PANEL_HEIGHT + v * LANES, held[v]);
    }
}

static void apply_waiting(rotation_queue *queue) {
    const int64_t panels = panel_count(queue->vectors);
    share_tasks(queue->job, 2.0 * PANEL_VECTORS * (double)(queue->count * panels), panels,
                rotate_panel, queue);
    queue->count = 0;
}

static void enqueue(void *context, sb_side side, int64_t first, int64_t second, double c,
                    double s) {
    rotation_queue *queue = (rotation_queue *)context + side;
    queue->waiting[queue->count++] = (rotation){(int32_t)first, (int32_t)second, (real)c, (real)s};
    if (queue->count == SB_ROTATIONS_PER_COLUMN * queue->vectors->columns)
        apply_waiting(queue);
}

static void fill(const sb_matrix *a, real value) {
    const int64_t count = sb_round_up(a->rows, a->height) * a->columns;
    for (int64_t i = 0; i < count; i++)
        set_entry(column_at(a, 0, 0), i, (number){value, value});
}

/* Puts the columns in the values' order. With `mends_signs`, a negative value's is negated. */
static void sort_vectors(const rotation_queue *queue, const sb_iteration *iteration,
                         bool mends_signs) {
    const sb_matrix *vectors = queue->vectors;
    real *copy = (real *)queue->waiting;
    _Static_assert(PANEL_HEIGHT * sizeof(real) <= SB_ROTATIONS_PER_COLUMN * sizeof(rotation),
                   "the empty queue has room for a panel");
    for (int64_t panel = 0; panel < panel_count(vectors); panel++) {
        real *columns = panel_at(vectors, panel, 0).re;
        memcpy(copy, columns, (size_t)vectors->columns * PANEL_HEIGHT * sizeof(real));
        for (int64_t j = 0; j < vectors->columns; j++) {
            const int64_t from = iteration->order[j];
            const real sign = mends_signs && iteration->diagonal[from] < 0 ? -1 : 1;
            for (int i = 0; i < PANEL_HEIGHT; i += LANES)
                vec_store(columns + j * PANEL_HEIGHT + i,
                          vec_load(copy + from * PANEL_HEIGHT + i) * sign);
        }
    }
}

/* The operands are the two diagonals, the values, the vectors of each side, and `info`. */
static void iterate(const sb_matrix_job *job, int sides) {
    const int64_t length = job->operands[0].rows;
    const real *diagonal = job->operands[0].re, *off_diagonal = job->operands[1].re;
    real *values = job->operands[2].re;
    rotation_queue queues[2];
    double *spare = (double *)job->spare;
    const sb_iteration iteration = {.length = length,
                                    .diagonal = spare,
                                    .off_diagonal = spare + length,
                                    .order = (int64_t *)(spare + 2 * length),
                                    .is_bidiagonal = sides == 2,
                                    .in_f32 = WORKS_IN_F32,
                                    .rotate = job->flags[0] ? enqueue : NULL,
                                    .context = queues};
    for (int64_t i = 0; i < length; i++) {
        iteration.diagonal[i] = diagonal[i];
        iteration.off_diagonal[i] = i + 1 < length ? off_diagonal[i] : 0;
    }
    for (int side = 0; side < sides; side++) {
        const sb_matrix *vectors = &job->operands[3 + side];
        rotation *room = (rotation *)(spare + 3 * length) + side * SB_ROTATIONS_PER_COLUMN * length;
        queues[side] = (rotation_queue){job, vectors, room, 0};
        fill(vectors, 0);
        for (int64_t i = 0; i < vectors->rows; i++)
            panel_at(vectors, i / PANEL_HEIGHT, i).re[i % PANEL_HEIGHT] = 1;
    }
    const bool has_converged = sb_iterate(&iteration);
    *(int32_t *)job->operands[3 + sides].re = !has_converged;
    for (int64_t i = 0; i < length; i++) {
        const double value = has_converged ? iteration.diagonal[iteration.order[i]] : NAN;
        values[i] = (real)(iteration.is_bidiagonal ? fabs(value) : value);
    }
    for (int side = 0; side < sides; side++) {
        if (has_converged) {
            apply_waiting(&queues[side]);
            sort_vectors(&queues[side], &iteration, side == SB_RIGHT_VECTORS);
        } else {
            fill(queues[side].vectors, (real)NAN);
        }
    }
}

void SB_KERNEL(sb_tridiagonal_eigh)(const sb_matrix_job *job) { iterate(job, 1); }
void SB_KERNEL(sb_bidiagonal_svd)(const sb_matrix_job *job) { iterate(job, 2); }

static number rounded(sb_pair x) { return (number){(real)x.re, (real)x.im}; }

void SB_KERNEL(sb_eig)(const sb_matrix_job *job) {
    const sb_matrix *a = &job->operands[0], *values = &job->operands[1];
    const sb_matrix *vectors = &job->operands[2];
    const sb_eigenproblem problem = sb_eigenproblem_in(job->spare, a->rows, a->im, job->flags[0]);
    for (int64_t j = 0; j < a->rows; j++)
        for (int64_t i = 0; i < a->rows; i++) {
            const number given = entry(column_at(a, i, j), 0);
            sb_set_pair(problem.given, i, j, (sb_pair){given.re, given.im});
        }
    *(int32_t *)job->operands[3].re = !sb_solve_eigenproblem(&problem);
    for (int64_t j = 0; j < a->rows; j++) {
        const int64_t from = problem.order[j];
        set_entry(column_at(values, j, 0), 0, rounded(sb_pair_at(problem.matrix, from, from)));
        for (int64_t i = 0; i < vectors->rows; i++)
            set_entry(column_at(vectors, i, j), 0, rounded(sb_pair_at(problem.vectors, i, from)));
    }
}

#endif
