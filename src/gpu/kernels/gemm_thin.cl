/* Products of few rows under `ieee`. A thread holds one leaf of one column of b in registers, and
 * multiplies it by up to eight rows of a. The block then joins its leaves in shared memory. */
#include "gpu/kernels/gemm_epilogue.h"
#include "gpu/trees.h"

typedef char a_leaf_is_four_quarters[SB_IEEE_LEAF == 4 * SB_GPU_HELD ? 1 : -1];

/* These take the dtype of a whole leaf of wide quads as a constant, so that its loads have no
 * branch between them and are in flight together. */
enum { ANY_LAYOUT = -1 };

SB_INLINE sixteen read_quarter(run from, int dtype, int64_t first, int64_t end) {
#ifdef SB_IN_F32
    if (dtype != ANY_LAYOUT)
        return read_wide(from, dtype, first, 4, SB_GPU_HELD, 0);
#endif
    return read_sixteen(false, from, first, 4, end, 0);
}

SB_INLINE void read_leaf(sixteen *leaf, run from, int dtype, int64_t first, int64_t end) {
    EACH_OF_FOUR(n) leaf[n] = read_quarter(from, dtype, first + n * SB_GPU_HELD, end);
}

SB_INLINE real dot_leaf(const sixteen *leaf, run with, int dtype, int64_t first, int64_t end) {
    real sum = 0;
    EACH_OF_FOUR(n) {
        const sixteen x = read_quarter(with, dtype, first + n * SB_GPU_HELD, end);
        EACH_HELD(q, i) sum = multiply_add(x.of[q].at[i], leaf[n].of[q].at[i], sum);
    }
    return sum;
}

#define WITH_DTYPE(function, leaf, of)                                                             \
    (!wide                    ? function(leaf, of, ANY_LAYOUT, first, end)                         \
     : (of).dtype == GPU_F32  ? function(leaf, of, GPU_F32, first, end)                            \
     : (of).dtype == GPU_BF16 ? function(leaf, of, GPU_BF16, first, end)                           \
                              : function(leaf, of, GPU_F16, first, end))

/* A block takes one part of the depth for several slots. A slot is one column, for one band of up
 * to eight rows of one matrix. If the kernel is `wide`, the depth is whole leaves. */
SB_INLINE void multiply_thin(product job, LOCAL real *sums, bool wide) {
    FIXED gemm_arguments *p = job.p;
    const int leaves = (int)(p->part_depth / SB_IEEE_LEAF), lanes = shifted(SB_GPU_THREADS, leaves),
              leaf = shifted(THREAD, lanes);
    const int64_t part = quotient(job.block, p->tiles_across);
    const int64_t slot = (job.block - part * p->tiles_across) * lanes + (THREAD & (lanes - 1));
    const int64_t band = quotient(slot, p->columns.count), column = slot - band * p->columns.count;
    const int64_t batch = quotient(band, p->tiles_down),
                  top = (band - batch * p->tiles_down) * GEMM_THIN_ROWS;
    const int rows = batch < p->batch.count ? (int)least(p->rows.count - top, GEMM_THIN_ROWS) : 0;
    const int64_t first = (part * leaves + leaf) * SB_IEEE_LEAF;
    const int64_t end = rows ? least(first + SB_IEEE_LEAF, p->depth.count) : 0;

    const offsets outer = offsets_at(&p->batch, batch);
    const run b =
        make_run(job.b, p->dtypes[GEMM_B], GEMM_B,
                 outer.of[GEMM_B] + offsets_at(&p->columns, column).of[GEMM_B], &p->depth);
    sixteen weights[4];
    if (first < end)
        WITH_DTYPE(read_leaf, weights, b);
    ROLLED
    for (int row = 0; row < rows; row++) {
        const run a =
            make_run(job.a, p->dtypes[GEMM_A], GEMM_A,
                     outer.of[GEMM_A] + offsets_at(&p->rows, top + row).of[GEMM_A], &p->depth);
        sums[row * SB_GPU_THREADS + THREAD] = first < end ? WITH_DTYPE(dot_leaf, weights, a) : 0;
    }

    /* A round joins eight subtrees. The threads of their leaves share out the rows. */
    int step = 1;
    ROLLED
    do { /* at least once, as EACH_ROUND explains */
        const int span = min(8 * step, leaves), own = leaf & (span - 1);
        BARRIER();
        ROLLED
        for (int row = own; row < rows; row += span) {
            LOCAL real *at = sums + row * SB_GPU_THREADS + THREAD - own * lanes;
            quad halves[2];
            SB_UNROLL
            for (int i = 0; i < 8; i++)
                halves[i / 4].at[i % 4] = i * step < span ? at[i * step * lanes] : 0;
            *at = add(join_quad(GPU_SUM, halves[0]), join_quad(GPU_SUM, halves[1]));
        }
    } while ((step *= 8) < leaves);
    ROLLED
    for (int row = leaf; row < rows; row += leaves) /* which this thread joined last */
        deliver_one(job, part, batch, top + row, column,
                    sums[row * SB_GPU_THREADS + THREAD - leaf * lanes]);
}

#define THIN_KERNEL(name, wide)                                                                    \
    KERNEL(name, gemm_arguments) {                                                                 \
        SHARED real sums[GEMM_THIN_ROWS * SB_GPU_THREADS];                                         \
        const product job = PRODUCT;                                                               \
        multiply_thin(job, sums, wide);                                                            \
    }

THIN_KERNEL(thin, false)
#ifdef SB_IN_F32
THIN_KERNEL(wide_thin, true)
#endif
