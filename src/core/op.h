/* The operator descriptor: all that the runtime, the tools and the tests know of an operator.
 * docs/adding-an-operator.md walks through one. */
#ifndef SB_CORE_OP_H
#define SB_CORE_OP_H

#include "core/device.h"
#include "core/indices.h"

enum {
    SB_MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS,
    SB_MAX_ATTRS = 12,
    SB_MAX_SCALARS = 4,
    SB_MAX_INTEGERS = 2 * SB_MAX_INPUTS,
    SB_MAX_TEXT = 511,
    SB_KERNEL_TEXT_BYTES = 256
};

/* A checked attribute. An integer is integers[0], its default if it was not given. */
typedef struct sb_value {
    bool given;
    int count;
    int64_t integers[SB_MAX_INTEGERS];
    const char *text; /* NULL if not given */
} sb_value;

typedef struct sb_op sb_op;

/* One call, with each tensor and attribute checked on its own. */
typedef struct sb_problem {
    const sb_op *op;
    int input_count;
    const sb_tensor *const *operands; /* inputs, then outputs (absent during `infer`) */
    sb_value values[SB_MAX_ATTRS];    /* by position in the descriptor; unused for scalars */
    double scalars[SB_MAX_SCALARS];   /* the scalar attributes, in order; then 1s */
} sb_problem;

static inline const sb_tensor *sb_output(const sb_problem *problem) {
    return problem->operands[problem->input_count];
}

/* Among the inputs and the first output. */
static inline bool sb_has_complex(const sb_problem *problem) {
    return sb_any_complex(problem->operands, problem->input_count + 1);
}

/* By the name in the descriptor, which must have it. */
const sb_value *sb_attr_value(const sb_problem *problem, const char *name);

static inline int64_t sb_attr_integer(const sb_problem *problem, const char *name) {
    return sb_attr_value(problem, name)->integers[0];
}

/* The attribute `axis` as one axis of the first input. */
sb_status sb_attr_axis(const sb_problem *problem, int *axis);

/* The attribute `axis` as a bit for each axis of the first input; `otherwise` if not given. */
sb_status sb_attr_axes(const sb_problem *problem, uint32_t otherwise, uint32_t *axes);

/* Phase 2: what changes from run to run. */
typedef struct sb_launch {
    void *const *data;
    const double *scalars;
    char *workspace; /* aligned to a cache line */
    int threads;     /* at most the plan's */
} sb_launch;

typedef sb_status sb_runner(const void *state, const sb_launch *launch);

/* Phase 1. The runtime fills in the settings, and the operator the rest. For another device, the
 * CPU's planner comes first, so that all refuse the same calls. The device's then starts with no
 * state, workspace, tasks or note, and keeps the rest. */
typedef struct sb_planner {
    sb_options settings;
    sb_runner *run; /* the descriptor's, unless the operator hands the plan to another */

    void *state; /* from sb_plan_state */
    int64_t workspace;
    int64_t tasks;
    int block; /* the threads of one task, on a GPU */
    double flops;
    /* For an operand that a run uses only part of, the most elements of it that it touches. */
    struct {
        bool partly;
        int64_t elements;
    } touched[SB_MAX_OPERANDS];
    uint32_t in_place[SB_MAX_OUTPUTS]; /* bit i: input i may lie exactly under that output */
    uint32_t repacked; /* bit i: each run packs input i, a matrix, as sb_pack would once */
    uint32_t
        scaled_by_beta; /* bit i: input i is not read if scalars 1 and 3, beta's parts, are 0 */
    bool whole_scalars; /* the arithmetic is in integers, so alpha = 0.5 is an error */
    sb_status (*check_scalars)(const double *scalars); /* before each run; may be NULL */
    char kernel[SB_KERNEL_TEXT_BYTES];
} sb_planner;

static inline void sb_plan_touches(sb_planner *planner, int operand, int64_t elements) {
    planner->touched[operand].partly = true;
    planner->touched[operand].elements = elements;
}

/* Zeroed memory for the plan's own data, freed with it. NULL, with the message set, on failure. */
void *sb_plan_state(sb_planner *planner, size_t bytes);

/* Appends to the text with which the plan describes itself. */
void sb_plan_note(sb_planner *planner, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

typedef struct sb_kernel {
    /* Sees only problems that `infer` accepted, with outputs of the inferred shapes. */
    sb_status (*plan)(const sb_problem *problem, sb_planner *planner);
    /* Is skipped when every output is empty. */
    sb_runner *run;
} sb_kernel;

struct sb_op {
    sb_op_info info;
    int variant;            /* tells apart the operators that share these functions */
    uint32_t packed_inputs; /* bit i: input i may be packed weights */
    uint32_t own_dtypes;    /* bit i: `infer` or `index_rule` says which dtypes input i takes */
    uint32_t masks;         /* bit i: input i holds -infinity on purpose, so it counts as finite */
    bool fixed_dtype;       /* the outputs must have the dtypes that `infer` gives */

    /* Checks that the inputs and attributes fit together, and describes the outputs. */
    sb_status (*infer)(const sb_problem *problem, sb_tensor *outputs);

    /* What an input may hold, for a problem that `infer` accepted. NULL if none holds indices. */
    sb_index_rule (*index_rule)(const sb_problem *problem, int input);

    /* By device. Its plan picks the code for the instruction set from an SB_KERNEL_TABLE. */
    sb_kernel kernels[SB_DEVICE_COUNT];

    /* The definition, in plain scalar C. */
    sb_status (*reference)(const sb_problem *problem);

    /* Sets bit a of axes[i] if axis a of input i runs along `axis` of the output, so that slicing
     * those axes computes that slice of the output alone. False if it has no such rows. */
    bool (*row_axes)(const sb_problem *problem, int axis, uint32_t *axes);

    /* Behind sb_infer_steps. NULL unless it is a contraction. */
    sb_status (*list_steps)(const sb_problem *problem, sb_contraction_step *steps, int *count);
};

/* Fills in a descriptor's `attrs` and `attr_count` from an array of pointers. */
#define SB_ATTRS(array) .attr_count = SB_COUNT(array), .attrs = (array)

/* Adds an operator to the table for the life of the process. */
sb_status sb_op_register(const sb_op *op);

#endif
