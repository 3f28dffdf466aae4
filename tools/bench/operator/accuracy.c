#include "bench/operator/accuracy.h"

#include "bench/elements.h"
#include "core/dtype.h"

#include <math.h>
#include <string.h>

static const double whole_budget = 4e7, window_budget = 8e6;

static int window_count(const bench_reference *reference) {
    return reference->whole ? 1 : BENCH_WINDOWS;
}

static sb_bench_problem window_of(const bench_reference *reference, const sb_bench_problem *problem,
                                  int window) {
    sb_bench_problem part = *problem;
    if (!reference->whole)
        bench_narrow(&part, window_budget, window / (BENCH_WINDOWS - 1.0));
    return part;
}

static sb_bench_code compute(bench_trial *trial, sb_bench_problem problem, bool wide) {
    for (int i = 0; i < problem.output_count; i++) {
        sb_tensor *output = &problem.operands[problem.input_count + i];
        const sb_tensor old = *output;
        if (old.format == SB_STRIDED)
            sb_tensor_init(output, NULL, wide && sb_is_float(old.dtype) ? SB_F64 : old.dtype,
                           old.rank, old.shape);
    }
    sb_plan_info info;
    if (wide && bench_describe(&problem, &info) != SB_BENCH_OK)
        return SB_BENCH_OK; /* the operator fixes its outputs' dtypes */
    BENCH_TRY(bench_trial_make(trial, &problem));
    const bench_operand_list operands = bench_operands(&trial->problem);
    return sb_bench_code_of(sb_call_reference(problem.op, operands.list, operands.count,
                                              problem.attrs, problem.attr_count));
}

sb_bench_code bench_compute_reference(bench_reference *reference,
                                      const bench_operation *operation) {
    sb_bench_problem scratch = operation->problem;
    reference->operation = operation;
    reference->whole = operation->check_all || !bench_narrow(&scratch, whole_budget, 0);
    for (int window = 0; window < window_count(reference); window++) {
        const sb_bench_problem part = window_of(reference, &operation->problem, window);
        BENCH_TRY(compute(&reference->exact[window], part, false));
        BENCH_TRY(compute(&reference->wide[window], part, true));
    }
    return SB_BENCH_OK;
}

void bench_release_reference(bench_reference *reference) {
    for (int window = 0; window < BENCH_WINDOWS; window++) {
        bench_trial_release(&reference->exact[window]);
        bench_trial_release(&reference->wide[window]);
    }
}

static double distance(double a, double b) {
    if (a == b || (isnan(a) && isnan(b)))
        return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

static bool is_near(const bench_operation *operation, double value, double wanted, double slack) {
    const double error = distance(value, wanted);
    return error == 0 ||
           (isfinite(error) && error <= slack * (operation->atol + operation->rtol * fabs(wanted)));
}

static bool same_bits(const bench_cursor *a, const bench_cursor *b) {
    return !memcmp(a->at, b->at, (size_t)a->element_bytes);
}

static void check_tensor(const bench_operation *operation, const sb_tensor tensors[3],
                         bench_accuracy *accuracy) {
    bench_cursor got = bench_first(&tensors[0]), exact = bench_first(&tensors[1]),
                 wide = bench_first(&tensors[2]);
    const bool rounds = sb_is_float(tensors[0].dtype);
    for (int64_t left = sb_tensor_count(&tensors[0]); left > 0; left--) {
        const double value = bench_value(&got), truth = bench_value(&wide);
        const bool differs = !same_bits(&got, &exact);
        accuracy->elements++;
        accuracy->other_bits += differs;
        accuracy->wrong +=
            differs && !(rounds && (is_near(operation, value, truth, 1) ||
                                    is_near(operation, value, bench_value(&exact), 1)));
        accuracy->max_error = fmax(accuracy->max_error, distance(value, truth));
        accuracy->max_magnitude = fmax(accuracy->max_magnitude, isfinite(truth) ? fabs(truth) : 0);
        bench_advance(&got);
        bench_advance(&exact);
        bench_advance(&wide);
    }
}

bench_accuracy bench_check(const bench_reference *reference, const sb_bench_problem *computed) {
    bench_accuracy accuracy = {0};
    for (int window = 0; window < window_count(reference); window++) {
        const sb_bench_problem part = window_of(reference, computed, window);
        const bench_trial *exact = &reference->exact[window], *wide = &reference->wide[window];
        for (int i = 0; i < computed->output_count; i++) {
            const sb_tensor tensors[] = {
                bench_output(&part, i), bench_output(&exact->problem, i),
                bench_output(wide->memory[0] ? &wide->problem : &exact->problem, i)};
            check_tensor(reference->operation, tensors, &accuracy);
        }
    }
    return accuracy;
}

int64_t bench_count_disagreements(const bench_operation *operation, const sb_bench_problem *a,
                                  const sb_bench_problem *b) {
    int64_t count = 0;
    for (int i = 0; i < a->output_count; i++) {
        const sb_tensor first = bench_output(a, i), second = bench_output(b, i);
        bench_cursor x = bench_first(&first), y = bench_first(&second);
        for (int64_t left = sb_tensor_count(&first); left > 0; left--) {
            count += sb_is_float(first.dtype)
                         ? !is_near(operation, bench_value(&x), bench_value(&y), 2)
                         : !same_bits(&x, &y);
            bench_advance(&x);
            bench_advance(&y);
        }
    }
    return count;
}

json_t *bench_accuracy_json(const bench_accuracy *accuracy) {
    const double relative = accuracy->max_error ? accuracy->max_error / accuracy->max_magnitude : 0;
    return json_pack("{s:b,s:o,s:o,s:I,s:I,s:I}", "pass", !accuracy->wrong, "max_abs_error",
                     bench_json_number(accuracy->max_error), "max_rel_error",
                     bench_json_number(relative), "elements", (json_int_t)accuracy->elements,
                     "wrong", (json_int_t)accuracy->wrong, "other_bits",
                     (json_int_t)accuracy->other_bits);
}
