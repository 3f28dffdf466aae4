/* Operands seen as lines: one index runs along some axes, and another across the rest. */
#ifndef SB_KERNELS_LINES_LINES_H
#define SB_KERNELS_LINES_LINES_H

#include "base/parallel.h"
#include "core/op.h"
#include "kernels/strided/axes.h"

typedef struct sb_lines {
    sb_axes across, along; /* both in row-major order */
    int64_t count, length;
    sb_dtype dtypes[SB_AXIS_OPERANDS];
    bool dense[SB_AXIS_OPERANDS]; /* a line's elements are adjacent */
} sb_lines;

/* Bit a of `along` is set if the lines run along axis a of `shape`. Each operand is NULL or
 * broadcasts to it, though along the lines it may have a length of its own. */
void sb_lines_init(sb_lines *lines, const sb_tensor *shape, uint32_t along,
                   const sb_tensor *const operands[SB_AXIS_OPERANDS]);

/* Where a line starts in each operand. */
typedef struct sb_line {
    char *data[SB_AXIS_OPERANDS];
} sb_line;

static inline sb_line sb_line_at(const sb_lines *lines, void *const *data, int64_t number) {
    int64_t offsets[SB_AXIS_OPERANDS];
    if (lines->across.rank > 1)
        sb_axes_offsets(&lines->across, number, offsets);
    sb_line line;
    for (int i = 0; i < SB_AXIS_OPERANDS; i++) {
        const int64_t offset =
            lines->across.rank > 1 ? offsets[i] : number * lines->across.axis[0].strides[i];
        line.data[i] =
            data[i] ? (char *)data[i] + offset * sb_element_bytes(lines->dtypes[i]) : NULL;
    }
    return line;
}

/* The stride along lines of one axis. */
static inline int64_t sb_line_stride(const sb_lines *lines, int operand) {
    return lines->along.axis[0].strides[operand];
}

/* Items dealt out as tasks, with scratch memory for each worker at the workspace's start. */
typedef struct sb_shares {
    int64_t items, per_task, tasks, scratch_bytes;
    int workers;
} sb_shares;

/* Sets the planner's tasks and workspace. `cycles` is about what one item takes. */
sb_shares sb_share_out(int64_t items, double cycles, int64_t scratch_bytes, sb_planner *planner);

typedef void sb_share_body(const void *context, int64_t first, int64_t end, char *scratch);
void sb_run_shares(const sb_shares *shares, const sb_launch *launch, sb_share_body *body,
                   const void *context);

/* The length of the pieces into which to cut lines, so that each is a subtree of at most `limit`
 * and `workers` all have work. It is at least the lines' length if they can stay whole. */
int64_t sb_piece_length(const sb_lines *lines, int workers, int64_t limit);

/* For sb_op.row_axes: sets the axis of each input from `first` on that meets `axis` of a shape of
 * that rank, unless it broadcasts there. */
void sb_broadcast_row_axes(const sb_problem *problem, int first, int rank, int axis,
                           uint32_t *axes);

/* For sb_planner.check_scalars, where the first is the eps of a norm. */
sb_status sb_check_eps(const double *scalars);

#endif
