/* Products under a tensor-core arithmetic, in plain code and for any layout. A thread keeps the
 * chain of one output, and each leaf of the dot is a part. */
#include "gpu/kernels/chain.h"
#include "gpu/kernels/gemm_slices.h"

#ifdef SB_IN_F32

/* A slice lies in shared memory as [line][term]. The odd pitch avoids bank conflicts. */
enum { SIDE = GEMM_CHAIN_SIDE, SLICE_DEPTH = SLICE / SIDE, PITCH = SLICE_DEPTH + 1 };

SB_INLINE void share_factors(LOCAL factor *slice, chain_rule rule, bool along_depth, quad x) {
    const slice_place own = own_place_in_slice(along_depth, SIDE);
    EACH_OF_FOUR(i)
    slice[own.line * PITCH + own.term + i * (along_depth ? 1 : PITCH)] = factor_of(rule, x.at[i]);
}

SB_INLINE float continue_chain(chain_rule rule, LOCAL const factor *a_line,
                               LOCAL const factor *b_line, int terms, float sum) {
    ROLLED
    for (int first = 0; first < terms; first += CHAIN_TERMS) {
        factor a[CHAIN_TERMS], b[CHAIN_TERMS];
        SB_UNROLL
        for (int k = 0; k < CHAIN_TERMS; k++) {
            a[k] = a_line[first + k];
            b[k] = b_line[first + k];
        }
        sum = chain_factors(rule, a, b, sum);
    }
    return sum;
}

/* A block takes a tile, so each factor is read and split once for 16 chains. */
KERNEL(chain_tiles, gemm_arguments) {
    SHARED factor a_slice[SIDE * PITCH];
    SHARED factor b_slice[SIDE * PITCH];
    const product job = PRODUCT;
    FIXED gemm_arguments *p = job.p;
    const chain_rule rule = chain_rule_of((int)p->arithmetic, (int)p->dtypes[GEMM_A]);
    const tile_place at = place_tile(job, SIDE);
    const slice_reader a = start_reader(job, GEMM_A, at, SIDE),
                       b = start_reader(job, GEMM_B, at, SIDE);
    const int own_row = THREAD / SIDE, own_column = THREAD % SIDE;
    const int64_t row = at.corner[GEMM_A] + own_row, column = at.corner[GEMM_B] + own_column;
    const bool has_output = row < p->rows.count && column < p->columns.count;
    float sum = 0;
    EACH_ROUND(slice, (at.terms + SLICE_DEPTH - 1) / SLICE_DEPTH) {
        const int term = (int)slice * SLICE_DEPTH;
        share_factors(a_slice, rule, p->along_depth[GEMM_A], read_slice(p, a, term));
        share_factors(b_slice, rule, p->along_depth[GEMM_B], read_slice(p, b, term));
        BARRIER();
        sum = continue_chain(rule, a_slice + own_row * PITCH, b_slice + own_column * PITCH,
                             has_output ? (int)least(at.terms - term, SLICE_DEPTH) : 0, sum);
        BARRIER();
    }
    if (has_output)
        deliver_one(job, at.part, at.batch, row, column, sum);
}

/* For matrices so small that a tile would be nearly empty. The depth has at most one axis. */
KERNEL(lone_chains, gemm_arguments) {
    const product job = PRODUCT;
    FIXED gemm_arguments *p = job.p;
    const output_index own = own_output(job);
    if (own.part >= p->parts)
        return;
    const offsets outer = offsets_at(&p->batch, own.batch);
    const int64_t first = own.part * p->part_depth;
    const int64_t a_stride = p->depth.axis[0].strides[GEMM_A],
                  b_stride = p->depth.axis[0].strides[GEMM_B];
    const int64_t a_at = outer.of[GEMM_A] + offset_at(&p->rows, GEMM_A, own.row) + first * a_stride,
                  b_at = outer.of[GEMM_B] + offset_at(&p->columns, GEMM_B, own.column) +
                         first * b_stride;
    const float sum = chain_in_memory(chain_rule_of((int)p->arithmetic, (int)p->dtypes[GEMM_A]),
                                      job.a, a_at, a_stride, job.b, b_at, b_stride,
                                      least(p->depth.count - first, p->part_depth), 0);
    deliver_one(job, own.part, own.batch, own.row, own.column, sum);
}

#endif
