/* out[batch, row, column] = alpha * dot(a[batch, row, :], b[batch, column, :]) + beta * c
 *
 * A thread always runs whole leaves of its own outputs, so threads lie across outputs or across
 * leaves, and never within one. Indices past the end of the depth read as 0 in both inputs. */
#include "gpu/kernels/gemm_arguments.h"
#include "gpu/trees.h"

typedef struct inputs {
    GLOBAL char *a, *b;
    int64_t block;
} inputs;

#define INPUTS                                                                                     \
    { BUFFER(0), BUFFER(1), BLOCK }

typedef struct ending {
    FIXED gemm_arguments *p;
    GLOBAL char *out, *c;
    GLOBAL real *partials;
    real alpha, beta;
} ending;

#define ENDING                                                                                     \
    { ARGUMENTS, BUFFER(2), BUFFER(3), (GLOBAL real *)BUFFER(4), SCALAR(0), SCALAR(1) }

/* Four columns of a row of whole dots. */
SB_INLINE void finish(ending to, int64_t batch, int64_t row, int64_t column, int64_t end,
                      quad dots) {
    FIXED gemm_arguments *p = to.p;
    const offsets outer = offsets_at(&p->batch, batch), down = offsets_at(&p->rows, row);
    EACH_OF_FOUR(i) dots.at[i] = multiply(to.alpha, add(dots.at[i], 0));
    if (p->dtypes[GEMM_C] >= 0 && to.beta != 0) {
        const quad c = read_run(make_run(to.c, p->dtypes[GEMM_C], GEMM_C,
                                         outer.of[GEMM_C] + down.of[GEMM_C], &p->columns),
                                column, end, 0);
        EACH_OF_FOUR(i) dots.at[i] = add(dots.at[i], multiply(to.beta, c.at[i]));
    }
    write_run(make_run(to.out, p->dtypes[GEMM_OUT], GEMM_OUT,
                       outer.of[GEMM_OUT] + down.of[GEMM_OUT], &p->columns),
              column, end, dots);
}

/* The same of one part, for the columns below `end`. */
SB_INLINE void deliver(ending to, int64_t part, int64_t batch, int64_t row, int64_t column,
                       int64_t end, quad dots) {
    FIXED gemm_arguments *p = to.p;
    if (row >= p->rows.count || column >= end)
        return;
    if (p->parts == 1)
        finish(to, batch, row, column, end, dots);
    else
        store_quad((GLOBAL char *)to.partials, REAL_DTYPE,
                   ((part * p->batch.count + batch) * p->rows.count + row) * p->columns.count +
                       column,
                   1, end - column, dots);
}

KERNEL(join_parts, gemm_arguments) {
    FIXED gemm_arguments *p = ARGUMENTS;
    const ending to = ENDING;
    const int64_t outputs = p->batch.count * p->rows.count * p->columns.count,
                  output = BLOCK * SB_GPU_THREADS + THREAD;
    if (output >= outputs)
        return;
    real stack[TREE_LEVELS], total = 0;
    for (int64_t part = 0; part < p->parts; part++)
        total =
            carry(GPU_SUM, stack, part, part + 1 == p->parts, to.partials[part * outputs + output]);
    const int64_t line = quotient(output, p->columns.count), batch = quotient(line, p->rows.count);
    const int64_t column = output - line * p->columns.count;
    finish(to, batch, line - batch * p->rows.count, column, column + 1, splat(total));
}

/* ---- Few rows: a thread takes one leaf of one column, for up to eight rows ---- */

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

#define FOR_DTYPE(function, leaf, of)                                                              \
    (!wide                    ? function(leaf, of, ANY_LAYOUT, first, end)                         \
     : (of).dtype == GPU_F32  ? function(leaf, of, GPU_F32, first, end)                            \
     : (of).dtype == GPU_BF16 ? function(leaf, of, GPU_BF16, first, end)                           \
                              : function(leaf, of, GPU_F16, first, end))

/* If it is `wide`, the depth is whole leaves. */
SB_INLINE void multiply_thin(inputs from, ending to, LOCAL real *sums, bool wide) {
    FIXED gemm_arguments *p = to.p;
    const int leaves = (int)p->part_leaves, lanes = shifted(SB_GPU_THREADS, leaves),
              leaf = shifted(THREAD, lanes);
    const int64_t part = quotient(from.block, p->tiles_across);
    const int64_t slot = (from.block - part * p->tiles_across) * lanes + (THREAD & (lanes - 1));
    const int64_t band = quotient(slot, p->columns.count), column = slot - band * p->columns.count;
    const int64_t batch = quotient(band, p->tiles_down),
                  top = (band - batch * p->tiles_down) * GEMM_THIN_ROWS;
    const int rows = batch < p->batch.count ? (int)least(p->rows.count - top, GEMM_THIN_ROWS) : 0;
    const int64_t first = (part * leaves + leaf) * SB_GPU_LEAF;
    const int64_t end = rows ? least(first + SB_GPU_LEAF, p->depth.count) : 0;

    const offsets outer = offsets_at(&p->batch, batch);
    const run b =
        make_run(from.b, p->dtypes[GEMM_B], GEMM_B,
                 outer.of[GEMM_B] + offsets_at(&p->columns, column).of[GEMM_B], &p->depth);
    sixteen weights[4];
    if (first < end)
        FOR_DTYPE(read_leaf, weights, b);
    ROLLED
    for (int row = 0; row < rows; row++) {
        const run a =
            make_run(from.a, p->dtypes[GEMM_A], GEMM_A,
                     outer.of[GEMM_A] + offsets_at(&p->rows, top + row).of[GEMM_A], &p->depth);
        sums[row * SB_GPU_THREADS + THREAD] = first < end ? FOR_DTYPE(dot_leaf, weights, a) : 0;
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
        deliver(to, part, batch, top + row, column, column + 1,
                splat(sums[row * SB_GPU_THREADS + THREAD - leaf * lanes]));
}

#define THIN_KERNEL(name, wide)                                                                    \
    KERNEL(name, gemm_arguments) {                                                                 \
        SHARED real sums[GEMM_THIN_ROWS * SB_GPU_THREADS];                                         \
        const inputs from = INPUTS;                                                                \
        const ending to = ENDING;                                                                  \
        multiply_thin(from, to, sums, wide);                                                       \
    }

THIN_KERNEL(thin, false)
#ifdef SB_IN_F32
THIN_KERNEL(wide_thin, true)
#endif

/* ---- Tiles ----
 *
 * A block's threads are 16 by 16, and each holds `quads` by `quads` squares of 4 x 4 sums, 64
 * apart. Slices of the inputs go through two shared buffers as [depth][side], with each thread
 * loading four elements of each while the block multiplies the slice before. A finished leaf goes
 * to a stack in the thread's own memory, which costs one store and one load for 64 fmas. */

enum { SLICE = 4 * SB_GPU_THREADS, SLICE_ROOM = SLICE + 4 * 16 /* a line has four spare */ };

typedef struct tile_place {
    int64_t part, batch, corner[2], first, leaves;
} tile_place;

/* Blocks that run together cover eight rows of tiles, so that they share both inputs in the cache.
 */
SB_INLINE tile_place place_tile(FIXED gemm_arguments *p, int64_t block, int side) {
    const int64_t tiles = p->tiles_down * p->tiles_across, matrix = quotient(block, tiles),
                  tile = block - matrix * tiles;
    const int64_t band = quotient(tile, 8 * p->tiles_across),
                  within = tile - band * 8 * p->tiles_across;
    const int64_t height = least(p->tiles_down - 8 * band, 8), across = quotient(within, height);
    tile_place at;
    at.part = quotient(matrix, p->batch.count);
    at.batch = matrix - at.part * p->batch.count;
    at.corner[0] = (8 * band + within - across * height) * side;
    at.corner[1] = across * side;
    at.first = at.part * p->part_leaves * SB_GPU_LEAF;
    at.leaves = least(p->part_leaves, (p->depth.count - at.first + SB_GPU_LEAF - 1) / SB_GPU_LEAF);
    return at;
}

/* Where a thread's four elements start within a slice. */
typedef struct spot {
    int line, depth;
} spot;

SB_INLINE spot spot_in_slice(bool along_depth, int side) {
    const int deep = SLICE / side;
    const spot found = {along_depth ? THREAD / (deep / 4) : THREAD % (side / 4) * 4,
                        along_depth ? THREAD % (deep / 4) * 4 : THREAD / (side / 4)};
    return found;
}

/* Which of the 16 x 16 a thread is. A warp covers 4 x 8, so its shared reads are broadcasts. */
SB_INLINE int own_row(void) { return THREAD / 64 * 4 + THREAD / 8 % 4; }
SB_INLINE int own_column(void) { return THREAD / 32 % 2 * 8 + THREAD % 8; }

#ifdef SB_IN_F32
SB_INLINE quad read_shared(LOCAL const real *at) {
    const float4 wide = *(LOCAL const float4 *)at;
    const quad x = {{wide.x, wide.y, wide.z, wide.w}};
    return x;
}
SB_INLINE void write_shared(LOCAL real *at, quad x) {
    float4 wide;
    wide.x = x.at[0], wide.y = x.at[1], wide.z = x.at[2], wide.w = x.at[3];
    *(LOCAL float4 *)at = wide;
}
#else
SB_INLINE quad read_shared(LOCAL const real *at) {
    const quad x = {{at[0], at[1], at[2], at[3]}};
    return x;
}
SB_INLINE void write_shared(LOCAL real *at, quad x) { EACH_OF_FOUR(i) at[i] = x.at[i]; }
#endif

SB_INLINE void stash(LOCAL real *slice, int side, bool along_depth, quad x) {
    const spot own = spot_in_slice(along_depth, side);
    LOCAL real *to = slice + own.depth * (side + 4) + own.line;
    if (along_depth)
        EACH_OF_FOUR(i) to[i * (side + 4)] = x.at[i];
    else
        write_shared(to, x);
}

/* sums[(4 * down + i) * quads + across] is row i of that square. */
SB_INLINE void multiply_slices(quad *sums, LOCAL const real *a, LOCAL const real *b, int quads) {
    const int side = 64 * quads;
    SB_UNROLL
    for (int k = 0; k < SLICE / side; k++) {
        quad left[2], right[2];
        SB_UNROLL
        for (int q = 0; q < quads; q++) {
            left[q] = read_shared(a + k * (side + 4) + 64 * q + 4 * own_row());
            right[q] = read_shared(b + k * (side + 4) + 64 * q + 4 * own_column());
        }
        SB_UNROLL
        for (int n = 0; n < 4 * quads * quads; n++)
            EACH_OF_FOUR(j)
        sums[n].at[j] = multiply_add(left[n / quads / 4].at[n / quads % 4], right[n % quads].at[j],
                                     sums[n].at[j]);
    }
}

/* As carry. It clears the sums for the next leaf. After the last, the stack starts with the tree.
 */
SB_INLINE void carry_sums(quad *sums, quad *stack, int count, int leaf, bool is_last) {
    int level = 0;
    ROLLED
    for (; leaf >> level && (is_last || leaf >> level & 1); level++) {
        if (!(leaf >> level & 1))
            continue;
        SB_UNROLL
        for (int n = 0; n < count; n++)
            EACH_OF_FOUR(j) sums[n].at[j] = add(stack[level * count + n].at[j], sums[n].at[j]);
    }
    SB_UNROLL
    for (int n = 0; n < count; n++) {
        stack[(is_last ? 0 : level) * count + n] = sums[n];
        sums[n] = splat(0);
    }
}

SB_INLINE void deliver_tile(ending to, tile_place at, const quad *dots, int quads) {
    ROLLED
    for (int n = 0; n < 4 * quads * quads; n++)
        deliver(to, at.part, at.batch,
                at.corner[0] + n / quads / 4 * 64 + 4 * own_row() + n / quads % 4,
                at.corner[1] + n % quads * 64 + 4 * own_column(), to.p->columns.count, dots[n]);
}

/* A thread's four elements of one input, in any layout and dtype. */
SB_INLINE quad fetch_any(FIXED gemm_arguments *p, GLOBAL char *data, int input, int64_t start,
                         int64_t line, int64_t k) {
    FIXED sb_gpu_axes *lines = input == GEMM_A ? &p->rows : &p->columns;
    if (p->along_depth[input])
        return read_run(make_run(data, p->dtypes[input], input, start, &p->depth), k,
                        line < lines->count ? p->depth.count : 0, 0);
    const int64_t deep =
        p->depth.rank > 1 ? offset_at(&p->depth, input, k) : k * p->depth.axis[0].strides[input];
    return read_run(make_run(data, p->dtypes[input], input, start + deep, lines), line,
                    k < p->depth.count ? lines->count : 0, 0);
}

KERNEL(tiles, gemm_arguments) {
    enum {
        DEEP = SLICE / GEMM_SIDE,
        STEPS = SB_GPU_LEAF / DEEP,
        BUFFERS = sizeof(real) == 4 ? 2 : 1
    };
    SHARED real slices[BUFFERS * 2 * SLICE_ROOM];
    FIXED gemm_arguments *p = ARGUMENTS;
    const tile_place at = place_tile(p, BLOCK, GEMM_SIDE);
    const offsets outer = offsets_at(&p->batch, at.batch);
    const spot of_a = spot_in_slice(p->along_depth[GEMM_A], GEMM_SIDE),
               of_b = spot_in_slice(p->along_depth[GEMM_B], GEMM_SIDE);
    const int64_t row = at.corner[0] + of_a.line, column = at.corner[1] + of_b.line;
    const int64_t a_start = outer.of[GEMM_A] +
                            (p->along_depth[GEMM_A] ? offset_at(&p->rows, GEMM_A, row) : 0),
                  b_start = outer.of[GEMM_B] +
                            (p->along_depth[GEMM_B] ? offset_at(&p->columns, GEMM_B, column) : 0);
    const int steps = (int)least(at.leaves * STEPS, (p->depth.count - at.first + DEEP - 1) / DEEP);
    quad sums[4], stack[GEMM_LEVELS * 4];
    EACH_OF_FOUR(n) sums[n] = splat(0);
    quad a = fetch_any(p, BUFFER(0), GEMM_A, a_start, row, at.first + of_a.depth);
    quad b = fetch_any(p, BUFFER(1), GEMM_B, b_start, column, at.first + of_b.depth);
    for (int step = 0; step < steps; step++) {
        LOCAL real *slice = slices + step % BUFFERS * 2 * SLICE_ROOM;
        const int64_t next = at.first + (step + 1) * DEEP;
        if (BUFFERS == 1)
            BARRIER();
        stash(slice, GEMM_SIDE, p->along_depth[GEMM_A], a);
        stash(slice + SLICE_ROOM, GEMM_SIDE, p->along_depth[GEMM_B], b);
        BARRIER();
        a = fetch_any(p, BUFFER(0), GEMM_A, a_start, row, next + of_a.depth);
        b = fetch_any(p, BUFFER(1), GEMM_B, b_start, column, next + of_b.depth);
        multiply_slices(sums, slice, slice + SLICE_ROOM, 1);
        if (step % STEPS == STEPS - 1 || step + 1 == steps)
            carry_sums(sums, stack, 4, step / STEPS, step + 1 == steps);
    }
    const ending to = ENDING;
    deliver_tile(to, at, stack, 1);
}

#ifdef SB_IN_F32

/* For inputs that hold floats in aligned quads, along one axis of depth. A thread then just steps a
 * pointer. Lines past the end repeat the last, since their sums are never written. */
typedef struct cursor {
    GLOBAL const char *next;
    int left; /* of the depth, from this thread's place in the next slice */
} cursor;

SB_INLINE cursor start_cursor(FIXED gemm_arguments *p, GLOBAL const char *data, int input,
                              tile_place at) {
    FIXED sb_gpu_axes *lines = input == GEMM_A ? &p->rows : &p->columns;
    const spot own = spot_in_slice(p->along_depth[input], GEMM_WIDE_SIDE);
    const int64_t line =
        least(at.corner[input] + own.line, lines->count - (p->along_depth[input] ? 1 : 4));
    const int64_t start = offset_at(&p->batch, input, at.batch) + offset_at(lines, input, line) +
                          (at.first + own.depth) * p->depth.axis[0].strides[input];
    const cursor made = {data + start * size_of((int)p->dtypes[input]),
                         (int)least(p->depth.count - at.first, at.leaves * SB_GPU_LEAF) -
                             own.depth};
    return made;
}

SB_INLINE uint4 advance(FIXED gemm_arguments *p, cursor *from, int input, int dtype) {
    const int deep = SLICE / GEMM_WIDE_SIDE;
    const uint4 raw = fetch_wide_if(from->left > 0, from->next, dtype, 0);
    from->next += p->depth.axis[0].strides[input] * (dtype == GPU_F32 ? 4 * deep : 2 * deep);
    from->left -= deep;
    return raw;
}

/* A step takes two slices of each input, if there is room. */
enum { WIDE_SLICES = SHARED_BYTES >= 2 * 2 * 2 * SLICE_ROOM * sizeof(real) ? 2 : 1 };

#define EACH_SLICE(s)                                                                              \
    SB_UNROLL                                                                                      \
    for (int s = 0; s < WIDE_SLICES; s++)

SB_INLINE void multiply_wide(inputs from, ending to, LOCAL real *slices, int a_dtype, int b_dtype) {
    enum { DEEP = WIDE_SLICES * SLICE / GEMM_WIDE_SIDE, STEPS = SB_GPU_LEAF / DEEP, SUMS = 16 };
    FIXED gemm_arguments *p = to.p;
    const tile_place at = place_tile(p, from.block, GEMM_WIDE_SIDE);
    cursor of_a = start_cursor(p, from.a, GEMM_A, at), of_b = start_cursor(p, from.b, GEMM_B, at);
    const int steps = (int)least(at.leaves * STEPS, (p->depth.count - at.first + DEEP - 1) / DEEP);
    quad sums[SUMS], stack[GEMM_LEVELS * SUMS];
    SB_UNROLL
    for (int n = 0; n < SUMS; n++)
        sums[n] = splat(0);
    uint4 a[WIDE_SLICES], b[WIDE_SLICES];
    EACH_SLICE(s) {
        a[s] = advance(p, &of_a, GEMM_A, a_dtype);
        b[s] = advance(p, &of_b, GEMM_B, b_dtype);
    }
    for (int step = 0; step < steps; step++) {
        LOCAL real *left = slices + (step & 1) * WIDE_SLICES * 2 * SLICE_ROOM,
                   *right = left + WIDE_SLICES * SLICE_ROOM;
        EACH_SLICE(s) {
            stash(left + s * SLICE_ROOM, GEMM_WIDE_SIDE, p->along_depth[GEMM_A],
                  widen(a[s], a_dtype));
            stash(right + s * SLICE_ROOM, GEMM_WIDE_SIDE, p->along_depth[GEMM_B],
                  widen(b[s], b_dtype));
        }
        /* After the barrier, ptxas would move these loads below the arithmetic that hides them. */
        EACH_SLICE(s) {
            a[s] = advance(p, &of_a, GEMM_A, a_dtype);
            b[s] = advance(p, &of_b, GEMM_B, b_dtype);
        }
        BARRIER();
        EACH_SLICE(s) multiply_slices(sums, left + s * SLICE_ROOM, right + s * SLICE_ROOM, 2);
        if ((step & (STEPS - 1)) == STEPS - 1 || step + 1 == steps)
            carry_sums(sums, stack, SUMS, step / STEPS, step + 1 == steps);
    }
    deliver_tile(to, place_tile(p, from.block, GEMM_WIDE_SIDE), stack, 2);
}

#define WIDE_KERNEL(name, a_dtype, b_dtype)                                                        \
    KERNEL(name, gemm_arguments) {                                                                 \
        SHARED real slices[2 * 2 * WIDE_SLICES * SLICE_ROOM];                                      \
        const inputs from = INPUTS;                                                                \
        const ending to = ENDING;                                                                  \
        multiply_wide(from, to, slices, a_dtype, b_dtype);                                         \
    }

WIDE_KERNEL(wide_tiles, GPU_F32, GPU_F32)
WIDE_KERNEL(converting_wide_tiles, (int)to.p->dtypes[GEMM_A], (int)to.p->dtypes[GEMM_B])

#endif
