/* The operator descriptor: all that the runtime, the tools and the tests know of an operator,
 * whether it is built in or comes from a plug-in. See docs/plug-ins.md.
 *
 * The library owns problems, planners and launches, and may append fields to them. */
#ifndef SAMEBITS_OP_H
#define SAMEBITS_OP_H

#include "samebits.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SB_MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS,
    SB_MAX_ATTRS = 12,
    SB_MAX_SCALARS = 4,
    SB_MAX_INTEGERS = 2 * SB_MAX_INPUTS,
    SB_MAX_TEXT = 511,
    SB_KERNEL_TEXT_BYTES = 256,
    SB_MAX_DEVICES = 8
};

/* A checked attribute. An integer is integers[0], its default if it was not given. */
typedef struct sb_value {
    bool given;
    int count;
    int64_t integers[SB_MAX_INTEGERS];
    const char *text; /* NULL if not given */
} sb_value;

typedef struct sb_op sb_op;

/* One call, with each tensor and attribute checked on its own. The library may append fields. */
typedef struct sb_problem {
    const sb_op *op;
    int input_count;
    const sb_tensor *const *operands; /* inputs, then outputs (absent during `infer`) */
    sb_value values[SB_MAX_ATTRS];    /* by position in the descriptor; unused for scalars */
    double scalars[SB_MAX_SCALARS];   /* the scalar attributes, in order; then 1s */
    const sb_options *settings;       /* in force, for a planner or a reference; else NULL */
} sb_problem;

static inline const sb_tensor *sb_output(const sb_problem *problem) {
    return problem->operands[problem->input_count];
}

/* Phase 2: what changes from run to run. */
typedef struct sb_launch {
    void *const *data;
    const double *scalars;
    char *workspace;        /* aligned to a cache line */
    int threads;            /* at most the plan's */
    struct sb_queue *queue; /* where a GPU's kernels go; NULL on the CPU */
} sb_launch;

typedef sb_status sb_runner(const void *state, const sb_launch *launch);

/* Phase 1. The runtime fills in the settings, and the operator the rest. For another device, the
 * CPU's planner comes first, so that all refuse the same calls. The device's then starts with no
 * state, workspace, tasks or note, and keeps the rest. */
typedef struct sb_planner {
    sb_options settings;
    int room_for_settings[6];
    sb_runner *run; /* the descriptor's, unless the operator hands the plan to another */

    void *state; /* from plan_state */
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

/* What an input that holds positions may hold. */
typedef struct sb_index_rule {
    sb_index_kind kind;
    int64_t limit;
    const char *name;
    bool has_blank; /* then `blank` is allowed too, and means none */
    int64_t blank;
    /* Of a table whose row s is used only as far as it takes to hold lengths[s] items. */
    bool partly_used;
    int lengths_input;
    int64_t items_per_entry;
    int64_t reserved[4]; /* zero */
} sb_index_rule;

typedef struct sb_kernel {
    /* Sees only problems that `infer` accepted, with outputs of the inferred shapes. */
    sb_status (*plan)(const sb_problem *problem, sb_planner *planner);
    /* Is skipped when every output is empty. */
    sb_runner *run;
} sb_kernel;

struct sb_op {
    sb_op_info info;
    void *room_for_info[8]; /* zero */
    int variant;            /* tells apart the operators that share these functions */
    uint32_t packed_inputs; /* bit i: input i may be packed weights */
    uint32_t own_dtypes;    /* bit i: `infer` or `index_rule` says which dtypes input i takes */
    uint32_t masks;         /* bit i: input i holds -infinity on purpose, so it counts as finite */
    bool fixed_dtype;       /* the outputs must have the dtypes that `infer` gives */

    /* Checks that the inputs and attributes fit together, and describes the outputs. */
    sb_status (*infer)(const sb_problem *problem, sb_tensor *outputs);

    /* What an input may hold, for a problem that `infer` accepted. NULL if none holds indices. */
    sb_index_rule (*index_rule)(const sb_problem *problem, int input);

    /* By kind of device; a plug-in has only the CPU's. Its plan picks the code for the instruction
     * set. */
    sb_kernel kernels[SB_MAX_DEVICES];

    /* The definition, in plain scalar C. */
    sb_status (*reference)(const sb_problem *problem);

    /* Sets bit a of axes[i] if axis a of input i runs along `axis` of the output, so that slicing
     * those axes computes that slice of the output alone. False if it has no such rows. */
    bool (*row_axes)(const sb_problem *problem, int axis, uint32_t *axes);

    /* Behind sb_infer_steps. NULL unless it is a contraction. */
    sb_status (*list_steps)(const sb_problem *problem, sb_contraction_step *steps, int *count);

    void *reserved[8]; /* zero */
};

/* No two tasks in progress have the same `worker`, so it can select scratch memory. */
typedef void sb_task(const void *context, int64_t task, int worker);

/* ---- Plug-ins ---------------------------------------------------------------------------- */

/* The functions of the library that loads a plug-in, so that the plug-in need not link to one.
 * Those without a comment are the sb_ functions of samebits.h. Later releases append more. */
typedef struct sb_op_library {
    size_t size;

    /* Adds an operator to the table. The descriptor must last as long as the process. */
    sb_status (*add)(const sb_op *op);

    sb_status (*fail)(sb_status status, const char *format, ...);
    const char *(*last_error)(void);
    sb_status (*tensor_init)(sb_tensor *tensor, void *data, sb_dtype dtype, int rank,
                             const int64_t *shape);
    int64_t (*tensor_count)(const sb_tensor *tensor);
    size_t (*dtype_size)(sb_dtype dtype);

    /* The offset of element number `flat` in row-major order, in elements. */
    int64_t (*offset_of)(const sb_tensor *tensor, int64_t flat);

    /* By the name in the descriptor, which must have it. Scalars are not among these. */
    const sb_value *(*attr_value)(const sb_problem *problem, const char *name);

    /* Zeroed memory for the plan's own data, once per plan and freed with it. NULL, with the
     * message set, on failure. */
    void *(*plan_state)(sb_planner *planner, size_t bytes);

    /* Appends to the text with which the plan describes itself. */
    void (*plan_note)(sb_planner *planner, const char *format, ...);

    /* Runs tasks 0 to count - 1 on at most `workers` threads, in no fixed order. */
    void (*parallel)(int workers, int64_t count, sb_task *run, const void *context);

    /* For an operator that is made of others. It then allocates as they do. */
    sb_status (*call)(const char *name, const sb_tensor *const *operands, int operand_count,
                      const sb_attr *attrs, int attr_count, const sb_options *options,
                      sb_stream *stream);
    sb_status (*call_reference)(const char *name, const sb_tensor *const *operands,
                                int operand_count, const sb_attr *attrs, int attr_count);
} sb_op_library;

/* A plug-in defines this, and adds its operators in it. `library` stays valid. */
SB_API sb_status sb_add_operators(const sb_op_library *library);

#ifdef __cplusplus
}
#endif

#endif
