/* How every method begins and ends a task. */
#include "kernels/gemm/task.h"

#include <pthread.h>

static void find_places(gemm_task *task, bool finishes) {
    const sb_gemm *gemm = task->gemm;
    const bool dots = sb_gemm_has_only_columns(gemm->method);
    const bool b_is_regular = gemm->problem.packed || gemm->method == SB_GEMM_SWEEP;
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++) {
        sb_place *rows = (sb_place *)(task->scratch + gemm->scratch.row_places[operand]);
        sb_place *columns = (sb_place *)(task->scratch + gemm->scratch.column_places[operand]);
        task->row_places[operand] = rows;
        task->column_places[operand] = columns;
        if ((operand == C && task->beta == 0) || (operand >= OUT && !finishes))
            continue;
        if (operand != B)
            sb_axes_places(&gemm->problem.rows, operand, task->first_row, task->rows, rows);
        if (dots || (operand != A && !(operand == B && b_is_regular)))
            sb_axes_places(&gemm->problem.columns, operand, task->first_column, task->columns,
                           columns);
    }
}

static gemm_task begin(const sb_gemm_job *job, int worker) {
    return (gemm_task){.job = job,
                       .gemm = job->gemm,
                       .scratch = job->workspace + worker * job->gemm->scratch.bytes,
                       .alpha = (real)job->alpha,
                       .beta = (real)job->beta};
}

void SB_KERNEL(sb_gemm_open_task)(gemm_task *task, const sb_gemm_job *job, int64_t index,
                                  int worker) {
    const sb_gemm *gemm = job->gemm;
    *task = begin(job, worker);
    take_range(&index, gemm->task_columns, gemm->columns, &task->first_column, &task->columns);
    take_range(&index, gemm->task_rows, gemm->rows, &task->first_row, &task->rows);
    task->part = index % gemm->parts;
    take_range(&index, gemm->part_depth, gemm->depth, &task->first_k, &task->depth);
    take_range(&index, gemm->task_batches, gemm->batches, &task->first_batch, &task->batches);
    find_places(task, gemm->parts == 1 || gemm->method != SB_GEMM_SWEEP);
}

static real *partial_row(const sb_gemm_job *job, int64_t part, int64_t batch, int64_t row) {
    const sb_gemm *gemm = job->gemm;
    return (real *)(job->workspace + gemm->partials) +
           ((part * gemm->batches + batch) * gemm->rows + row) * sb_gemm_partial_pitch(gemm);
}

void SB_KERNEL(sb_gemm_enter_batch)(gemm_task *task, int64_t batch) {
    const sb_gemm *gemm = task->gemm;
    int64_t offsets[SB_AXIS_OPERANDS];
    sb_axes_offsets(&gemm->problem.batch, batch, offsets);
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++) {
        char *data = task->job->data[operand]; /* NULL if it is absent or empty */
        task->data[operand] =
            data ? data + offsets[operand] * sb_element_bytes(gemm->problem.dtypes[operand]) : NULL;
    }
    if (gemm->parts > 1)
        task->partials =
            partial_row(task->job, task->part, batch, task->first_row) + task->first_column;
}

/* One row of the output: the tree over its parts, in place, and then the usual finish. */
static void join_parts(const void *context, int64_t index, int worker) {
    const sb_gemm_job *job = context;
    const sb_gemm *gemm = job->gemm;
    const int64_t batch = index / gemm->rows, row = index % gemm->rows;
    for (int64_t half = 1; half < gemm->parts; half *= 2) {
        for (int64_t part = 0; part + half < gemm->parts; part += 2 * half) {
            real *left = partial_row(job, part, batch, row);
            const real *right = partial_row(job, part + half, batch, row);
            for (int64_t j = 0; j < gemm->columns; j += LANES)
                vec_store(left + j, vec_add(vec_load_up_to(left + j, gemm->columns - j),
                                            vec_load_up_to(right + j, gemm->columns - j)));
        }
    }
    gemm_task task = begin(job, worker);
    SB_KERNEL(sb_gemm_enter_batch)(&task, batch);
    task.partials = NULL;
    task.first_row = row;
    task.rows = 1;
    for (; task.first_column < gemm->columns; task.first_column += task.columns) {
        task.columns = sb_min(gemm->task_columns, gemm->columns - task.first_column);
        find_places(&task, true);
        /* A copy, since a last partial vector would spill into the next columns. */
        for (int64_t j = 0; j < task.columns; j += LANES) {
            real values[LANES];
            const int64_t count = sb_min(LANES, task.columns - j);
            const real *sums = partial_row(job, 0, batch, row) + task.first_column + j;
            vec_store(values, vec_load_up_to(sums, count));
            SB_KERNEL(sb_gemm_finish)(&task, values, LANES, (gemm_patch){0, 1, j, count});
        }
    }
}

#ifdef SB_HAS_PAIR_DOT
static bool pair_dot_passed;

/* Intel's manual defines the instruction as two fmas, the high halves first. Inputs of mixed sizes
 * make each rounding matter, so a processor that does otherwise fails at once. */
static void test_pair_dot(void) {
    uint32_t seed = 1;
    pair_dot_passed = true;
    for (int round = 0; round < 64; round++) {
        vec by_pairs = vec_zero(), by_fmas = vec_zero();
        for (int k = 0; k < SB_LEAF / 2; k++) {
            uint16_t halves[2][2 * LANES];
            for (int i = 0; i < 4 * LANES; i++) {
                seed = seed * 1664525 + 1013904223;
                halves[i % 2][i / 2] = (uint16_t)((seed >> 16 & 0x87ff) | 0x3800);
            }
            const vec a = vec_load((const real *)halves[0]), b = vec_load((const real *)halves[1]);
            by_pairs = vec_pair_dot(a, b, by_pairs);
            by_fmas = vec_fma(vec_high_halves(a), vec_high_halves(b), by_fmas);
            by_fmas = vec_fma(vec_low_halves(a), vec_low_halves(b), by_fmas);
        }
        real equal[LANES];
        vec_store(equal, vec_select(is_equal(by_pairs, by_fmas), vec_splat(1), vec_zero()));
        for (int i = 0; i < LANES; i++)
            pair_dot_passed &= equal[i] == 1;
    }
}

static bool pair_dot_is_exact(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, test_pair_dot);
    return pair_dot_passed;
}
#endif

const sb_gemm_kernel SB_KERNEL(sb_gemm_kernels) = {
    .lanes = LANES,
    .accumulators = ACCUMULATORS,
    .multiply = {SB_KERNEL(sb_gemm_multiply_tiles), SB_KERNEL(sb_gemm_multiply_thin),
                 SB_KERNEL(sb_gemm_multiply_sweep), SB_KERNEL(sb_gemm_multiply_lanes),
                 SB_KERNEL(sb_gemm_multiply_leaves),
#ifdef SB_HAS_MASKED_LOADS
                 SB_KERNEL(sb_gemm_multiply_direct),
#endif
                 [SB_GEMM_CHAIN_TILES] = SB_KERNEL(sb_gemm_multiply_chains),
                 [SB_GEMM_CHAIN_LANES] = SB_KERNEL(sb_gemm_multiply_chains)},
    .join_parts = join_parts,
#ifdef SB_IN_F32
    .chain_dots = SB_KERNEL(sb_gemm_chain_dots),
#endif
#ifdef SB_HAS_PAIR_DOT
    .pair_dot_is_exact = pair_dot_is_exact,
#endif
};
