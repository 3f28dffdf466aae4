/* Where a kernel's indices lie in its operands. */
#ifndef SB_GPU_PLACES_H
#define SB_GPU_PLACES_H

#include "gpu/values.h"

typedef struct offsets {
    int64_t of[4];
} offsets;

/* One axis takes no division. */
SB_INLINE offsets offsets_at(FIXED sb_gpu_axes *axes, int64_t index) {
    offsets found = {{0, 0, 0, 0}};
    int axis = 0;
    ROLLED
    for (; axis + 1 < axes->rank; axis++) {
        const int64_t rest = quotient(index, axes->axis[axis].length),
                      position = index - rest * axes->axis[axis].length;
        EACH_OF_FOUR(i) found.of[i] += position * axes->axis[axis].strides[i];
        index = rest;
    }
    EACH_OF_FOUR(i) found.of[i] += index * axes->axis[axis].strides[i];
    return found;
}

SB_RARE int64_t offset_at(FIXED sb_gpu_axes *axes, int operand, int64_t index) {
    int64_t found = 0;
    int axis = 0;
    for (; axis + 1 < axes->rank; axis++) {
        const int64_t rest = quotient(index, axes->axis[axis].length);
        found += (index - rest * axes->axis[axis].length) * axes->axis[axis].strides[operand];
        index = rest;
    }
    return found + index * axes->axis[axis].strides[operand];
}

/* One operand's elements along some axes, from the offset `start`. */
typedef struct run {
    GLOBAL char *data;
    int dtype, operand;
    int64_t start;
    FIXED sb_gpu_axes *along;
} run;

SB_INLINE run make_run(GLOBAL char *data, int64_t dtype, int operand, int64_t start,
                       FIXED sb_gpu_axes *along) {
    const run made = {data, (int)dtype, operand, start, along};
    return made;
}

SB_RARE quad read_across_axes(run from, int64_t first, int64_t end, real padding) {
    quad x;
    EACH_OF_FOUR(i)
    x.at[i] = first + i < end ? load(from.data, from.dtype,
                                     from.start + offset_at(from.along, from.operand, first + i))
                              : padding;
    return x;
}

SB_RARE void write_across_axes(run to, int64_t first, int64_t end, quad x) {
    EACH_OF_FOUR(i)
    if (first + i < end)
        store(to.data, to.dtype, to.start + offset_at(to.along, to.operand, first + i), x.at[i]);
}

/* Indices `first` to `first + 3`, as far as they are below `end`. */
SB_INLINE quad read_run(run from, int64_t first, int64_t end, real padding) {
    const int64_t stride = from.along->axis[0].strides[from.operand];
    if (from.along->rank > 1)
        return read_across_axes(from, first, end, padding);
    return load_quad(from.data, from.dtype, from.start + first * stride, stride, end - first,
                     padding);
}

SB_INLINE void write_run(run to, int64_t first, int64_t end, quad x) {
    const int64_t stride = to.along->axis[0].strides[to.operand];
    if (to.along->rank > 1)
        write_across_axes(to, first, end, x);
    else
        store_quad(to.data, to.dtype, to.start + first * stride, stride, end - first, x);
}

/* Four quads, `step` apart, where `step` is a multiple of 4. The usual case is told once for all
 * of them, so that their loads are in flight together. */
typedef struct sixteen {
    quad of[SB_GPU_QUADS];
} sixteen;

#define EACH_HELD(q, i) EACH_OF_FOUR(q) EACH_OF_FOUR(i)

SB_RARE sixteen read_one_by_one(run from, int64_t first, int step, int64_t end, real padding) {
    sixteen x;
    ROLLED
    for (int q = 0; q < SB_GPU_QUADS; q++)
        x.of[q] = read_run(from, first + q * step, end, padding);
    return x;
}

SB_RARE void write_one_by_one(run to, int64_t first, int step, int64_t end, sixteen x) {
    ROLLED
    for (int q = 0; q < SB_GPU_QUADS; q++)
        write_run(to, first + q * step, end, x.of[q]);
}

#ifdef SB_IN_F32
/* How many of the indices from `first` on are wide quads: all that count, or else -1. */
SB_INLINE int wide_count(run of, int64_t first, int step, int64_t end) {
    const int count = (int)least(most(end - first, 0), SB_GPU_QUADS * step);
    const bool is_simple = of.along->rank == 1 && count % 4 == 0;
    return !count || (is_simple && is_wide(of.data, of.dtype, of.start + first,
                                           of.along->axis[0].strides[of.operand], 4))
               ? count
               : -1;
}
#endif

SB_INLINE sixteen read_sixteen(run from, int64_t first, int step, int64_t end, real padding) {
#ifdef SB_IN_F32
    const int count = wide_count(from, first, step, end);
    if (count >= 0) {
        uint4 raw[SB_GPU_QUADS];
        sixteen x;
        EACH_OF_FOUR(q)
        raw[q] =
            fetch_wide_if(q * step < count, from.data, from.dtype, from.start + first + q * step);
        EACH_OF_FOUR(q) x.of[q] = q * step < count ? widen(raw[q], from.dtype) : splat(padding);
        return x;
    }
#endif
    return read_one_by_one(from, first, step, end, padding);
}

SB_INLINE void write_sixteen(run to, int64_t first, int step, int64_t end, sixteen x) {
#ifdef SB_IN_F32
    const int count = wide_count(to, first, step, end);
    EACH_OF_FOUR(q)
    if (q * step < count)
        store_wide(to.data, to.dtype, to.start + first + q * step, x.of[q]);
    if (count >= 0)
        return;
#endif
    write_one_by_one(to, first, step, end, x);
}

/* A thread's share of some boxes: `count` elements, which may be none, from `first` in its line. */
typedef struct share {
    offsets at;
    int64_t line, first, count;
} share;

SB_INLINE share share_of(FIXED sb_gpu_boxes *boxes, int64_t block) {
    const int lanes = (int)boxes->lanes;
    const int64_t band = quotient(block, boxes->blocks_in_line);
    share mine;
    mine.line = band * (SB_GPU_THREADS / lanes) + THREAD / lanes;
    mine.first = 4 * ((block - band * boxes->blocks_in_line) * lanes + (THREAD & (lanes - 1)));
    mine.count = mine.line < boxes->lines.count ? least(boxes->length - mine.first, 4) : 0;
    mine.at = offsets_at(&boxes->lines, mine.line);
    EACH_OF_FOUR(i) mine.at.of[i] += mine.first * boxes->strides[i];
    return mine;
}

#endif
