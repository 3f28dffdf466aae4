/* How a block of a portable product kernel finds its square tile, and reads its inputs. A slice is
 * the tile's lines of one input over some of the depth: four elements for each thread. */
#ifndef SB_GPU_KERNELS_GEMM_SLICES_H
#define SB_GPU_KERNELS_GEMM_SLICES_H

#include "gpu/kernels/gemm_epilogue.h"

enum { SLICE = 4 * SB_GPU_THREADS, BAND_HEIGHT = 8 };

typedef struct tile_place {
    int64_t part, batch;
    int64_t corner[2]; /* the first line of a, and of b */
    int64_t first_term;
    int terms;
} tile_place;

/* Tiles are numbered down each column of a band, so that the blocks that run together share both
 * inputs in the cache. */
SB_INLINE tile_place place_tile(product job, int side) {
    FIXED gemm_arguments *p = job.p;
    const int64_t tiles = p->tiles_down * p->tiles_across, matrix = quotient(job.block, tiles),
                  tile = job.block - matrix * tiles;
    const int64_t band_top = quotient(tile, BAND_HEIGHT * p->tiles_across) * BAND_HEIGHT,
                  within = tile - band_top * p->tiles_across;
    const int64_t height = least(p->tiles_down - band_top, BAND_HEIGHT),
                  across = quotient(within, height);
    tile_place at;
    at.part = quotient(matrix, p->batch.count);
    at.batch = matrix - at.part * p->batch.count;
    at.corner[GEMM_A] = (band_top + within - across * height) * side;
    at.corner[GEMM_B] = across * side;
    at.first_term = at.part * p->part_depth;
    at.terms = (int)least(p->part_depth, p->depth.count - at.first_term);
    return at;
}

SB_INLINE FIXED sb_gpu_axes *lines_of(FIXED gemm_arguments *p, int input) {
    return input == GEMM_A ? &p->rows : &p->columns;
}

/* Where a thread's four elements start within a slice. They run along the depth, or across lines.
 */
typedef struct slice_place {
    int line, term;
} slice_place;

SB_INLINE slice_place own_place_in_slice(bool along_depth, int side) {
    const int quads_in_line = SLICE / side / 4, quads_in_term = side / 4;
    const slice_place found = {along_depth ? THREAD / quads_in_line : THREAD % quads_in_term * 4,
                               along_depth ? THREAD % quads_in_line * 4 : THREAD / quads_in_term};
    return found;
}

/* Reads a thread's share of one input's slices, in any layout and dtype. */
typedef struct slice_reader {
    GLOBAL char *data;
    int input;
    int64_t start, line, first_term;
} slice_reader;

SB_INLINE slice_reader start_reader(product job, int input, tile_place at, int side) {
    FIXED gemm_arguments *p = job.p;
    const slice_place own = own_place_in_slice(p->along_depth[input], side);
    const int64_t line = at.corner[input] + own.line;
    const int64_t start = offset_at(&p->batch, input, at.batch) +
                          (p->along_depth[input] ? offset_at(lines_of(p, input), input, line) : 0);
    const slice_reader made = {input == GEMM_A ? job.a : job.b, input, start, line,
                               at.first_term + own.term};
    return made;
}

/* Of the slice that starts this many terms into the part. What is outside the input reads as 0. */
SB_INLINE quad read_slice(FIXED gemm_arguments *p, slice_reader from, int term) {
    const int input = from.input;
    const int64_t k = from.first_term + term;
    FIXED sb_gpu_axes *lines = lines_of(p, input);
    if (p->along_depth[input])
        return read_run(make_run(from.data, p->dtypes[input], input, from.start, &p->depth), k,
                        from.line < lines->count ? p->depth.count : 0, 0);
    const int64_t deep =
        p->depth.rank > 1 ? offset_at(&p->depth, input, k) : k * p->depth.axis[0].strides[input];
    return read_run(make_run(from.data, p->dtypes[input], input, from.start + deep, lines),
                    from.line, k < p->depth.count ? lines->count : 0, 0);
}

#endif
