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

/* How many of the indices from `first` on lie before `end`, as far as the four quads reach. */
SB_INLINE int reach(int64_t first, int step, int64_t end) {
    return (int)least(most(end - first, 0), SB_GPU_QUADS * step);
}

SB_RARE sixteen read_one_by_one(run from, int64_t first, int step, int64_t end, real padding) {
    const int64_t stride = from.along->axis[0].strides[from.operand];
    const int count = reach(first, step, end);
    sixteen x;
    if (from.along->rank <= 1 && from.dtype == REAL_DTYPE) {
        GLOBAL const real *at = (GLOBAL const real *)from.data + from.start + first * stride;
        EACH_HELD(q, i)
        x.of[q].at[i] = q * step + i < count ? at[(q * step + i) * stride] : padding;
        return x;
    }
    EACH_OF_FOUR(q) x.of[q] = read_run(from, first + q * step, end, padding);
    return x;
}

SB_RARE void write_one_by_one(run to, int64_t first, int step, int64_t end, sixteen x) {
    const int64_t stride = to.along->axis[0].strides[to.operand];
    const int count = reach(first, step, end);
    if (to.along->rank <= 1 && to.dtype == REAL_DTYPE) {
        GLOBAL real *at = (GLOBAL real *)to.data + to.start + first * stride;
        EACH_HELD(q, i)
        if (q * step + i < count)
            at[(q * step + i) * stride] = with_one_nan(x.of[q].at[i]);
        return;
    }
    EACH_OF_FOUR(q) write_run(to, first + q * step, end, x.of[q]);
}

#ifdef SB_IN_F32
SB_INLINE bool are_wide(run of, int64_t first, int count) {
    return of.along->rank == 1 && count % 4 == 0 &&
           is_wide(of.data, of.dtype, of.start + first, of.along->axis[0].strides[of.operand], 4);
}

/* These two take the dtype as a constant. */
SB_INLINE sixteen read_wide(run from, int dtype, int64_t first, int step, int count, real padding) {
    GLOBAL const char *data = from.data + size_of(dtype) * (from.start + first);
    uint4 raw[SB_GPU_QUADS];
    sixteen x;
    EACH_OF_FOUR(q) raw[q] = fetch_wide_if(q * step < count, data, dtype, q * step);
    EACH_OF_FOUR(q) x.of[q] = widen(raw[q], dtype);
    if (count <= 3 * step)
        EACH_OF_FOUR(q) x.of[q] = q * step < count ? x.of[q] : splat(padding);
    return x;
}

SB_INLINE void write_wide(run to, int dtype, int64_t first, int step, int count, sixteen x) {
    GLOBAL char *data = to.data + size_of(dtype) * (to.start + first);
    EACH_OF_FOUR(q) if (q * step < count) store_wide(data, dtype, q * step, x.of[q]);
}
#endif

/* `wide` is a constant, and true in a step's wide kernel. That leaves no call in it, and with calls
 * go the registers that are spilled around them. */
SB_INLINE sixteen read_sixteen(bool wide, run from, int64_t first, int step, int64_t end,
                               real padding) {
#ifdef SB_IN_F32
    const int count = reach(first, step, end);
    if (wide || are_wide(from, first, count))
        return from.dtype == GPU_F32    ? read_wide(from, GPU_F32, first, step, count, padding)
               : from.dtype == GPU_BF16 ? read_wide(from, GPU_BF16, first, step, count, padding)
                                        : read_wide(from, GPU_F16, first, step, count, padding);
#endif
    return read_one_by_one(from, first, step, end, padding);
}

SB_INLINE void write_sixteen(bool wide, run to, int64_t first, int step, int64_t end, sixteen x) {
#ifdef SB_IN_F32
    const int count = reach(first, step, end);
    if (!wide && !are_wide(to, first, count))
        write_one_by_one(to, first, step, end, x);
    else if (to.dtype == GPU_F32)
        write_wide(to, GPU_F32, first, step, count, x);
    else if (to.dtype == GPU_BF16)
        write_wide(to, GPU_BF16, first, step, count, x);
    else
        write_wide(to, GPU_F16, first, step, count, x);
#else
    write_one_by_one(to, first, step, end, x);
#endif
}

/* Where quad q of this thread starts within a tile. Neighbouring threads read neighbouring quads.
 */
SB_INLINE int place_in_tile(int group, int q) { return 4 * (q * group + (THREAD & (group - 1))); }

SB_INLINE sixteen read_tile(bool wide, run from, int64_t start, int group, int64_t end,
                            real padding) {
    return read_sixteen(wide, from, start + place_in_tile(group, 0), 4 * group, end, padding);
}

SB_INLINE void write_tile(bool wide, run to, int64_t start, int group, int64_t end, sixteen x) {
    write_sixteen(wide, to, start + place_in_tile(group, 0), 4 * group, end, x);
}

/* Which group of the whole grid this thread is in. */
SB_INLINE int64_t own_group(int64_t block, int group) {
    return block * shifted(SB_GPU_THREADS, group) + shifted(THREAD, group);
}

#endif
