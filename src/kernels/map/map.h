/* The elementwise loop: cuts operands of any layout into boxes, and hands an operator each box as
 * plain arrays. A box reaches far enough along every operand's fastest axis to use whole cache
 * lines. An operand that is already a plain array within a box is not copied. */
#ifndef SB_KERNELS_MAP_MAP_H
#define SB_KERNELS_MAP_MAP_H

#include "core/op.h"
#include "kernels/strided/strided.h"

/* The output's position among the operands; input i is i + 1. */
enum { SB_MAP_OUTPUT = 0 };

/* The most pieces of the next box that are prefetched. */
enum { SB_MAP_LOOKAHEAD_RUNS = 2048 };

/* Scratch up to this size is on the stack, so that small plans need no workspace. */
enum { SB_MAP_STACK_BYTES = 16 << 10 };

typedef struct sb_map_operand {
    sb_dtype dtype;
    bool scattered; /* the output's order would read it in short pieces */
    const sb_mover *mover;
} sb_map_operand;

/* One way to cut the axes into boxes, and the boxes into tasks. */
typedef struct sb_map_grid {
    int64_t sides[SB_MAX_AXES];      /* of a whole box */
    bool adjacent[SB_AXIS_OPERANDS]; /* a box is one run of that operand, in the output's order */
    int64_t boxes, boxes_per_task, tasks;
    int64_t buffer_bytes, scratch_bytes;
    int workers;
} sb_map_grid;

typedef struct sb_map {
    sb_axes axes;
    int order[SB_MAX_AXES]; /* in which the axes count boxes, the fastest first */
    int operand_count;
    sb_map_operand operands[SB_AXIS_OPERANDS];
    sb_dtype work_dtype;
    const sb_converter *converter;
    bool bypass_cache, look_ahead;
    sb_map_grid grid, unaligned_grid; /* the latter if the output starts within a cache line */
} sb_map;

static inline bool sb_map_fits_stack(const sb_map_grid *grid) {
    return grid->workers == 1 && grid->scratch_bytes <= SB_MAP_STACK_BYTES;
}

/* `axes` has the output's axes, with strides in the order of `dtypes`: output, then inputs.
 * Adds the workspace, tasks and description to the planner. */
void sb_map_plan(sb_map *map, const sb_axes *axes, const sb_dtype *dtypes, int operand_count,
                 sb_work work, sb_planner *planner);

typedef struct sb_box {
    const sb_map *map;
    const sb_map_grid *grid;
    int64_t count;
    int64_t sides[SB_MAX_AXES];
    char *data[SB_AXIS_OPERANDS];
    char *scratch;
    sb_lookahead *ahead; /* the next box's inputs */
    /* What each operand's array of bits holds, so that a broadcast input is fetched only once. */
    struct sb_box_contents {
        const char *data;
        int64_t sides[SB_MAX_AXES];
    } * contents;
} sb_box;

typedef void sb_map_body(const void *context, const sb_box *box);

/* `data` is in the same order: output, then inputs. */
void sb_map_run(const sb_map *map, void *const *data, char *workspace, int threads,
                sb_map_body *body, const void *context);

/* An operand's own array of working-type values, free for the body to write. */
static inline void *sb_box_buffer(const sb_box *box, int operand) {
    return box->scratch + (2 * operand + 1) * box->grid->buffer_bytes;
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
