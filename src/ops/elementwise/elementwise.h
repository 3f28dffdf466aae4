/* Elementwise operators in cuTENSOR's form, with a scale and a unary function for each input:
 *
 *   unary     alpha * op(x)
 *   binary    op(alpha * f(a), beta * g(b))
 *   ternary   outer(inner(alpha * f(a), beta * g(b)), gamma * h(c))
 *   where     condition ? alpha * f(a) : beta * g(b)
 *
 * cast and permute are the unary form with the identity, and swiglu is mul with f = silu. */
#ifndef SB_OPS_ELEMENTWISE_ELEMENTWISE_H
#define SB_OPS_ELEMENTWISE_ELEMENTWISE_H

#include "core/reference_complex.h"
#include "kernels/elementary/elementary.h"
#include "kernels/map/map.h"
#include "ops/elementwise/functions.h"

/* An operator's variant is its function, or one of these. */
enum { SB_WHERE = -1, SB_CAST = -2, SB_PERMUTE = -3, SB_TERNARY = -4, SB_SWIGLU = -5 };

/* Term t is scalars[t] * functions[t](an input). */
typedef struct sb_formula {
    int term_count;
    bool selects; /* input 0 is a condition that picks one of two terms */
    sb_unary_function functions[SB_MAX_TERMS];
    sb_binary_function joins[SB_MAX_TERMS - 1];
    sb_labels labels;
} sb_formula;

sb_status sb_read_formula(const sb_problem *problem, sb_formula *formula);
sb_status sb_check_complex_formula(const sb_formula *formula);
bool sb_formula_needs_floats(const sb_formula *formula);

/* Whether the last step is a comparison. */
bool sb_formula_compares(const sb_formula *formula);
sb_work sb_formula_work(const sb_problem *problem, const sb_formula *formula);

/* Whether the formula only moves elements, given scales of 1. They then keep their bits. */
bool sb_formula_moves(const sb_problem *problem, const sb_formula *formula);

/* The output's axes, with its strides and then each input's. */
sb_axes sb_formula_axes(const sb_problem *problem, const sb_formula *formula);

sb_status sb_elementwise_infer(const sb_problem *problem, sb_tensor *outputs);
sb_status sb_elementwise_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_elementwise_run(const void *state, const sb_launch *launch);
sb_status sb_elementwise_gpu_plan(const sb_problem *problem, sb_planner *planner);
sb_status sb_elementwise_reference(const sb_problem *problem);

/* For the reference: terms `first` to `end - 1`, from their inputs. */
sb_complex sb_complex_formula(const sb_formula *formula, const sb_complex *terms,
                              const double *scales, int first, int end);

bool sb_elementwise_row_axes(const sb_problem *problem, int axis, uint32_t *axes);

extern const sb_op sb_op_permute;

/* The context of a kernel's bodies. */
typedef struct sb_elementwise_job {
    const sb_formula *formula;
    const double *scales;
    bool moves;
} sb_elementwise_job;

typedef struct sb_elementwise_kernel {
    sb_map_body *combine, *select;
    /* Two plain arrays in the working type, with no scale or unary function. */
    void (*join)(sb_binary_function function, void *out, const void *a, const void *b,
                 int64_t count);
} sb_elementwise_kernel;

typedef struct sb_complex_formula_kernel {
    sb_map_body *evaluate;
} sb_complex_formula_kernel;

#endif
