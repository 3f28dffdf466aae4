/* One sample call with its operands on the host, for `samebits check` and the operator tests. */
#ifndef SB_CHECK_CASE_H
#define SB_CHECK_CASE_H

#include "core/op.h"

/* The most bytes in one operand. References are slow, and a sweep holds several copies. */
#define CHECK_MAX_BYTES ((size_t)1 << 28)

/* How an input is filled, beyond ordinary values. A case names these before the input's shape. */
typedef enum check_pattern {
    CHECK_WIDE,    /* "wide": the exponents are spread, so that every step of a sum rounds */
    CHECK_REPEATS, /* "repeats": the second half of each row is its first half again */
    CHECK_CANCELS, /* "cancels": the same, negated. A dot with "repeats" is then rounding alone */
    CHECK_PATTERN_COUNT
} check_pattern;

typedef struct check_case {
    const char *op;
    int input_count, operand_count, attr_count;
    sb_tensor tensors[SB_MAX_OPERANDS];     /* row-major inputs, then outputs */
    uint32_t packed;                        /* bit i: pack input i before the call */
    uint32_t patterns[CHECK_PATTERN_COUNT]; /* bit i: input i has it */
    bool takes_dtype;                       /* some input names no dtype of its own */
    sb_attr attrs[SB_MAX_ATTRS];
    char text[512]; /* which the attributes point into */
} check_case;

/* In the form that the library takes. */
typedef struct check_operand_list {
    const sb_tensor *list[SB_MAX_OPERANDS];
} check_operand_list;

static inline check_operand_list check_operands(const sb_tensor tensors[SB_MAX_OPERANDS]) {
    check_operand_list operands;
    for (int i = 0; i < SB_MAX_OPERANDS; i++)
        operands.list[i] = &tensors[i];
    return operands;
}

/* Reads a case as sb_op_info has them, and allocates its tensors. "packed" before a shape packs
 * that input. Close it whatever the status. */
sb_status check_case_open(check_case *call, const char *op, const char *text, sb_dtype dtype);
void check_case_close(check_case *call);

/* The dtypes in which a case runs, as bits: the operator's real ones, or one if the case fixes its
 * own. */
uint32_t check_case_dtypes(const sb_op_info *op, const char *text);

/* Seeded inputs of ordinary size; with `special`, also NaNs, infinities, zeros and subnormals.
 * The digests rest on these values, so they never change. */
void check_case_fill(const check_case *call, bool special);
void check_case_fill_from(const check_case *call, uint64_t seed, bool special);
void check_fill(const sb_tensor *tensor, uint64_t seed, bool special);
uint64_t check_random(uint64_t *state);

/* Writes the reference's result into the case's outputs. */
sb_status check_case_define(const check_case *call);

/* Runs through the device interface on operands of any layout, and waits. */
sb_status check_case_run(const check_case *call, const sb_tensor *tensors,
                         const sb_options *options, sb_stream *stream);

/* Holds the kernels to the outputs that check_case_define wrote: on the device in force, with odd
 * layouts and row by row; on the CPU, with each instruction set and 1, 2, 3 and 7 threads. A
 * kernel below level 2 is only run twice, into those outputs. A
 * failure names the setting and the first element that differs. Adds the number of runs to `runs`.
 */
sb_status check_case_sweep(const check_case *call, sb_stream *stream, int64_t *runs);

/* One run of that sweep. With a seed, the layouts are odd. */
sb_status check_case_compare(const check_case *call, const sb_options *options, uint64_t *seed);

/* Exactly `bytes`, so that a sanitizer sees any overrun, filled with a pattern. It ends the
 * program if memory runs out. */
void *check_allocate(size_t bytes);

#endif
