/* The strided iterator: several axes that count as one index, shared by a few operands. */
#ifndef SB_KERNELS_STRIDED_AXES_H
#define SB_KERNELS_STRIDED_AXES_H

#include "base/base.h"

enum { SB_AXIS_OPERANDS = 4, SB_MAX_AXES = SB_MAX_RANK + 1 /* room to split one */ };

typedef struct sb_axis {
    int64_t length;
    int64_t strides[SB_AXIS_OPERANDS];
} sb_axis;

/* axis[0] moves fastest. Without any axis there is one index, and axis[0] is all zeros. */
typedef struct sb_axes {
    int rank;
    sb_axis axis[SB_MAX_AXES];
} sb_axes;

/* Where an index lies in one operand, and how many indices from it on are adjacent in memory. */
typedef struct sb_place {
    int64_t offset;
    int64_t run;
} sb_place;

/* Adds a slowest axis, unless its length is 1. */
void sb_axes_add(sb_axes *axes, sb_axis axis);

int64_t sb_axes_count(const sb_axes *axes);

/* Reorders the axes to follow one operand's memory; those that it broadcasts go last. */
void sb_axes_sort(sb_axes *axes, int operand);

/* Joins neighbours that every operand steps through evenly. No index changes its place. */
void sb_axes_merge(sb_axes *axes);

/* The axis along which the operand takes its smallest step, or -1 if it takes none. */
int sb_axes_fastest(const sb_axes *axes, int operand);

/* Whether the whole index runs through adjacent elements of the operand. Merge first. */
static inline bool sb_axes_dense(const sb_axes *axes, int operand) {
    return axes->rank == 0 || (axes->rank == 1 && axes->axis[0].strides[operand] == 1);
}

/* If an axis other than the first has stride 1: how far the index moves for one step of it.
 * Otherwise 0. */
int64_t sb_axes_neighbour(const sb_axes *axes, int operand);

void sb_axes_offsets(const sb_axes *axes, int64_t index, int64_t offsets[SB_AXIS_OPERANDS]);

/* The places of indices `first` to `first + count - 1`. No run reaches past them. */
void sb_axes_places(const sb_axes *axes, int operand, int64_t first, int64_t count,
                    sb_place *places);

#endif
