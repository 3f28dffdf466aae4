/* The elementwise loop: cuts operands of any layout into boxes, and hands an operator each box as
 * plain arrays. A box reaches far enough along every operand's fastest axis to use whole cache
 * lines. An operand that is already a plain array within a box is not copied. */
#ifndef SB_KERNELS_MAP_MAP_H
#define SB_KERNELS_MAP_MAP_H

#include "core/op.h"
#include "kernels/strided/strided.h"

/* The output's position among the operands; input i is i + 1. */
enum { SB_MAP_OUTPUT = 0 };

/* Scratch up to this size is on the stack, so that small plans need no workspace. */
enum { SB_MAP_STACK_BYTES = 16 << 10 };

typedef struct sb_map_operand {
    sb_dtype dtype;
    bool adjacent; /* a box is one run of its memory, in the output's order */
    const sb_mover *mover;
} sb_map_operand;

typedef struct sb_map {
    sb_axes axes;
    int64_t sides[SB_MAX_AXES]; /* of a whole box */
    int operand_count;
    sb_map_operand operands[SB_AXIS_OPERANDS];
    sb_dtype work_dtype;
    const sb_converter *converter;
    bool bypass_cache;
    int64_t boxes, boxes_per_task, tasks;
    int64_t buffer_bytes, scratch_bytes;
    int workers;
} sb_map;

/* `axes` has the output's axes, with strides in the order of `dtypes`: output, then inputs.
 * Adds the workspace, tasks and description to the planner. */
void sb_map_plan(sb_map *map, const sb_axes *axes, const sb_dtype *dtypes, int operand_count,
                 sb_work work, sb_planner *planner);

typedef struct sb_box {
    const sb_map *map;
    int64_t count;
    int64_t sides[SB_MAX_AXES];
    char *data[SB_AXIS_OPERANDS];
    char *scratch;
} sb_box;

typedef void sb_map_body(const void *context, const sb_box *box);

/* `data` is in the same order: output, then inputs. */
void sb_map_run(const sb_map *map, void *const *data, char *workspace, int threads,
                sb_map_body *body, const void *context);

/* An operand's own array of working-type values, free for the body to write. */
static inline void *sb_box_buffer(const sb_box *box, int operand) {
    return box->scratch + (2 * operand + 1) * box->map->buffer_bytes;
}

/* An input as an array in the working type, or in its own dtype. */
const void *sb_box_read(const sb_box *box, int operand);
const void *sb_box_read_bits(const sb_box *box, int operand);

/* The array to compute the output into, in the working type or in its own dtype. Pass it to the
 * matching function below when it is filled. */
void *sb_box_result(const sb_box *box);
void *sb_box_result_bits(const sb_box *box);
void sb_box_write(const sb_box *box, const void *values);
void sb_box_write_bits(const sb_box *box, const void *bits);

/* Copies an input that has the output's dtype. */
void sb_box_copy(const sb_box *box, int operand);

#endif
