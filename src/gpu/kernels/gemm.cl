/* Tiled products under `ieee`.
 *
 * A block's threads are 16 by 16. Each holds one square of 4 x 4 sums, or in a wide tile four such
 * squares, 64 apart. Slices of the inputs go through two shared buffers, so the threads load the
 * next ones while they multiply the present ones.
 *
 * A thread runs whole leaves of its own outputs. A finished leaf goes to a stack in the thread's
 * own memory, which costs one store and one load for a leaf's fmas. */
#include "gpu/kernels/gemm_slices.h"

enum {
    SQUARE_PITCH = 64,
    PADDING = 4, /* after each term's lines in shared memory, against bank conflicts */
    SLICE_ROOM = SLICE + PADDING * (SLICE / GEMM_SIDE)
};

/* ---- A thread's sums ---- */

/* Each pair of columns lies swapped. A quad takes four adjacent registers, whose banks alternate,
 * so an fma then never finds its sum in the same bank as its element of b. */
typedef struct square {
    quad row[4];
} square;

/* `span` is the number of squares down and across, and is a constant. A thread's squares lie in
 * arrays, row by row. */
#define EACH_SQUARE(s, span)                                                                       \
    SB_UNROLL                                                                                      \
    for (int s = 0; s < (span) * (span); s++)

/* The corner of the thread's first square. A warp covers 4 x 8 squares, so that its reads of shared
 * memory are broadcasts. */
SB_INLINE int own_top(void) { return 4 * (THREAD / 64 * 4 + THREAD / 8 % 4); }
SB_INLINE int own_left(void) { return 4 * (THREAD / 32 % 2 * 8 + THREAD % 8); }

SB_INLINE void clear(square *sums, int span) {
    EACH_SQUARE(s, span) EACH_OF_FOUR(i) sums[s].row[i] = splat(0);
}

SB_INLINE quad swap_pairs(quad x) {
    const quad swapped = {{x.at[1], x.at[0], x.at[3], x.at[2]}};
    return swapped;
}

SB_INLINE void add_outer_product(square *sums, quad a, quad b) {
    b = swap_pairs(b);
    EACH_HELD(i, j) sums->row[i].at[j] = multiply_add(a.at[i], b.at[j], sums->row[i].at[j]);
}

SB_INLINE void add_square(square *sums, const square *earlier) {
    EACH_HELD(i, j) sums->row[i].at[j] = add(earlier->row[i].at[j], sums->row[i].at[j]);
}

/* The stack is a binary counter: level n holds a subtree of 2^n leaves while bit n of the number of
 * finished leaves is set. A new leaf joins the levels that its carry runs through. The last leaf
 * joins all that are left, and the whole tree is then at level 0. */
SB_INLINE void push_leaf(square *stack, square *sums, int span, int leaf, bool is_last) {
    int level = 0;
    ROLLED
    for (; leaf >> level && (is_last || leaf >> level & 1); level++) {
        if (!(leaf >> level & 1))
            continue;
        EACH_SQUARE(s, span) add_square(&sums[s], &stack[level * span * span + s]);
    }
    EACH_SQUARE(s, span) stack[(is_last ? 0 : level) * span * span + s] = sums[s];
}

SB_INLINE void deliver_tile(product job, tile_place at, const square *dots, int span) {
    ROLLED
    for (int own_row = 0; own_row < 4 * span; own_row++) {
        const int down = own_row / 4, i = own_row % 4;
        const int64_t row = at.corner[GEMM_A] + own_top() + down * SQUARE_PITCH + i;
        if (row >= job.p->rows.count)
            break;
        const output_row to = find_output_row(job, at.part, at.batch, row);
        ROLLED
        for (int across = 0; across < span; across++)
            deliver(job, to, at.corner[GEMM_B] + own_left() + across * SQUARE_PITCH,
                    job.p->columns.count, swap_pairs(dots[down * span + across].row[i]));
    }
}

/* ---- Slices in shared memory, as [term][line] ---- */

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

SB_INLINE void share_quad(LOCAL real *slice, int side, bool along_depth, quad x) {
    const slice_place own = own_place_in_slice(along_depth, side);
    const int pitch = side + PADDING;
    LOCAL real *to = slice + own.term * pitch + own.line;
    if (along_depth)
        EACH_OF_FOUR(i) to[i * pitch] = x.at[i];
    else
        write_shared(to, x);
}

SB_INLINE void multiply_slices(square *sums, int span, LOCAL const real *a, LOCAL const real *b) {
    const int side = span * SQUARE_PITCH, pitch = side + PADDING;
    SB_UNROLL
    for (int term = 0; term < SLICE / side; term++) {
        quad of_a[2], of_b[2];
        SB_UNROLL
        for (int i = 0; i < span; i++) {
            of_a[i] = read_shared(a + term * pitch + i * SQUARE_PITCH + own_top());
            of_b[i] = read_shared(b + term * pitch + i * SQUARE_PITCH + own_left());
        }
        EACH_SQUARE(s, span) add_outer_product(&sums[s], of_a[s / span], of_b[s % span]);
    }
}

/* ---- Tiles of 64 x 64, for any layout and dtype ---- */

KERNEL(tiles, gemm_arguments) {
    enum { DEPTH = SLICE / GEMM_SIDE, BUFFERS = sizeof(real) == 4 ? 2 : 1 };
    SHARED real slices[BUFFERS * 2 * SLICE_ROOM];
    const product job = PRODUCT;
    FIXED gemm_arguments *p = job.p;
    const tile_place at = place_tile(job, GEMM_SIDE);
    const slice_reader a = start_reader(job, GEMM_A, at, GEMM_SIDE),
                       b = start_reader(job, GEMM_B, at, GEMM_SIDE);
    square sums, stack[GEMM_LEVELS];
    clear(&sums, 1);
    quad next_a = read_slice(p, a, 0), next_b = read_slice(p, b, 0);
    for (int term = 0; term < at.terms; term += DEPTH) {
        LOCAL real *a_slice = slices + term / DEPTH % BUFFERS * 2 * SLICE_ROOM,
                   *b_slice = a_slice + SLICE_ROOM;
        if (BUFFERS == 1)
            BARRIER();
        share_quad(a_slice, GEMM_SIDE, p->along_depth[GEMM_A], next_a);
        share_quad(b_slice, GEMM_SIDE, p->along_depth[GEMM_B], next_b);
        BARRIER();
        next_a = read_slice(p, a, term + DEPTH);
        next_b = read_slice(p, b, term + DEPTH);
        multiply_slices(&sums, 1, a_slice, b_slice);
        const bool is_last = term + DEPTH >= at.terms;
        if (is_last || (term + DEPTH) % SB_IEEE_LEAF == 0) {
            push_leaf(stack, &sums, 1, term / SB_IEEE_LEAF, is_last);
            clear(&sums, 1);
        }
    }
    deliver_tile(job, at, stack, 1);
}

/* ---- Wide tiles, for inputs that hold floats in aligned quads, along one axis of depth ---- */

#ifdef SB_IN_F32

enum {
    WIDE_SPAN = GEMM_WIDE_SIDE / SQUARE_PITCH,
    WIDE_SLICE_DEPTH = SLICE / GEMM_WIDE_SIDE,
    /* A round takes two slices of each input, if two buffers of that size fit. */
    ROUND_SLICES = SHARED_BYTES >= 2 * 2 * 2 * SLICE_ROOM * sizeof(real) ? 2 : 1,
    ROUND_DEPTH = ROUND_SLICES * WIDE_SLICE_DEPTH,
    ROUND_ROOM = ROUND_SLICES * SLICE_ROOM
};

#define EACH_SLICE(s)                                                                              \
    SB_UNROLL                                                                                      \
    for (int s = 0; s < ROUND_SLICES; s++)

/* A thread's share of one input. It only has to step a pointer. */
typedef struct wide_reader {
    int dtype;
    bool along_depth;
    GLOBAL const char *next;
    int64_t stride; /* from one term to the next, in elements */
    int terms_left; /* from the thread's place in the next slice */
    uint4 fetched[ROUND_SLICES];
} wide_reader;

/* Lines past the end repeat the last, since their sums are never written. */
SB_INLINE wide_reader start_wide_reader(product job, int input, tile_place at, int dtype,
                                        bool along_depth) {
    FIXED gemm_arguments *p = job.p;
    FIXED sb_gpu_axes *lines = lines_of(p, input);
    const slice_place own = own_place_in_slice(along_depth, GEMM_WIDE_SIDE);
    const int64_t line = least(at.corner[input] + own.line, lines->count - (along_depth ? 1 : 4));
    const int64_t stride = p->depth.axis[0].strides[input];
    const int64_t start = offset_at(&p->batch, input, at.batch) + offset_at(lines, input, line) +
                          (at.first_term + own.term) * stride;
    wide_reader made;
    made.dtype = dtype;
    made.along_depth = along_depth;
    made.next = (input == GEMM_A ? job.a : job.b) + start * size_of(dtype);
    made.stride = stride;
    made.terms_left = at.terms - own.term;
    return made;
}

SB_INLINE void fetch_round(wide_reader *from) {
    EACH_SLICE(s) {
        from->fetched[s] = fetch_wide_if(from->terms_left > 0, from->next, from->dtype, 0);
        from->next += from->stride * WIDE_SLICE_DEPTH * (from->dtype == GPU_F32 ? 4 : 2);
        from->terms_left -= WIDE_SLICE_DEPTH;
    }
}

SB_INLINE void share_round(LOCAL real *slices, const wide_reader *from) {
    EACH_SLICE(s) {
        share_quad(slices + s * SLICE_ROOM, GEMM_WIDE_SIDE, from->along_depth,
                   widen(from->fetched[s], from->dtype));
    }
}

SB_INLINE void multiply_round(square *sums, LOCAL real *buffer, wide_reader *a, wide_reader *b) {
    LOCAL real *a_slices = buffer, *b_slices = buffer + ROUND_ROOM;
    share_round(a_slices, a);
    share_round(b_slices, b);
    /* After the barrier, ptxas would move these loads below the arithmetic that hides them. */
    fetch_round(a);
    fetch_round(b);
    BARRIER();
    EACH_SLICE(s) {
        multiply_slices(sums, WIDE_SPAN, a_slices + s * SLICE_ROOM, b_slices + s * SLICE_ROOM);
    }
}

SB_INLINE void multiply_wide(product job, LOCAL real *buffers, int a_dtype, int b_dtype,
                             bool a_along_depth, bool b_along_depth) {
    const tile_place at = place_tile(job, GEMM_WIDE_SIDE);
    wide_reader a = start_wide_reader(job, GEMM_A, at, a_dtype, a_along_depth),
                b = start_wide_reader(job, GEMM_B, at, b_dtype, b_along_depth);
    square sums[WIDE_SPAN * WIDE_SPAN], stack[GEMM_LEVELS * WIDE_SPAN * WIDE_SPAN];
    fetch_round(&a);
    fetch_round(&b);

    /* With a loop of its own for a leaf, ptxas moves the sums between registers only once in each.
     * Both loops run at least once, as EACH_ROUND explains. */
    int term = 0;
    ROLLED
    do {
        const int leaf = term / SB_IEEE_LEAF, leaf_end = (int)least(term + SB_IEEE_LEAF, at.terms);
        clear(sums, WIDE_SPAN);
        ROLLED
        do
            multiply_round(sums, buffers + (term & ROUND_DEPTH ? 2 * ROUND_ROOM : 0), &a, &b);
        while ((term += ROUND_DEPTH) < leaf_end);
        push_leaf(stack, sums, WIDE_SPAN, leaf, term >= at.terms);
    } while (term < at.terms);

    /* Finding the place again frees its registers for the loop. */
    deliver_tile(job, place_tile(job, GEMM_WIDE_SIDE), stack, WIDE_SPAN);
}

#define WIDE_KERNEL(name, ...)                                                                     \
    KERNEL(name, gemm_arguments) {                                                                 \
        SHARED real buffers[2 * 2 * ROUND_ROOM];                                                   \
        const product job = PRODUCT;                                                               \
        multiply_wide(job, buffers, __VA_ARGS__);                                                  \
    }

/* In f32, the usual layouts have their own kernels, since a choice in the loop costs issue slots
 * that fmas could have. The letters are BLAS's, for row-major matrices. */
WIDE_KERNEL(wide_tiles_nn, GPU_F32, GPU_F32, true, false)
WIDE_KERNEL(wide_tiles_nt, GPU_F32, GPU_F32, true, true)
WIDE_KERNEL(wide_tiles_tn, GPU_F32, GPU_F32, false, false)
WIDE_KERNEL(converting_wide_tiles, (int)job.p->dtypes[GEMM_A], (int)job.p->dtypes[GEMM_B],
            job.p->along_depth[GEMM_A], job.p->along_depth[GEMM_B])

#endif
