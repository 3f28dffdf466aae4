#include "bench/operator/operation.h"

#include "bench/config.h"
#include "bench/elements.h"
#include "bench/measure/memory.h"
#include "bench/operator/trial.h"
#include "bench/random.h"
#include "io/near_names.h"

#include <stdlib.h>
#include <string.h>

/* NULL if there is none. */
static const sb_op_info *operator_named(const char *name) {
    static const char *const spellings[][2] = {{"paged_caching", "paged_append"},
                                               {"random_sample", "sample"}};
    for (int i = 0; i < SB_COUNT(spellings); i++)
        name = bench_spells(name, spellings[i][0]) ? spellings[i][1] : name;
    const sb_op_info *op;
    for (int i = 0; (op = sb_op_at(i)) && !bench_spells(name, op->name); i++)
        continue;
    return op;
}

/* The testcase's name may be any label, but not that of another operator. */
static sb_bench_code find_operator(const sb_bench_test *test, sb_bench_problem *problem) {
    const char *name = NULL;
    BENCH_TRY(sb_bench_text(test, "operator", &name));
    if (!name)
        return BENCH_INVALID("the config names no operator; 'samebits ops' lists them");
    const sb_op_info *op = strchr(name, '.') ? NULL : operator_named(name);
    if (!op) {
        io_near_names near = {.wanted = name};
        for (int i = 0; sb_op_at(i); i++)
            io_near_names_offer(&near, sb_op_at(i)->name);
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                          "this build has no operator '%s'; the nearest are %s", name,
                          io_near_names_text(&near));
    }
    problem->op = op->name;
    problem->output_count = op->output_count;
    const sb_op_info *labelled = operator_named(test->name);
    return labelled && labelled != op ? bench_refuse_contradiction(test, "operator") : SB_BENCH_OK;
}

static sb_bench_code read_tolerance(const sb_bench_test *test, bench_operation *operation) {
    const sb_bench_problem *problem = &operation->problem;
    json_t *tolerance;
    operation->atol = 1e-3;
    /* Rounding to bf16 alone moves a value by more than the usual default. */
    operation->rtol = problem->operands[problem->input_count].dtype == SB_BF16 ? 1e-2 : 1e-3;
    BENCH_TRY(bench_read_object(test->config, "tolerance", &tolerance));
    BENCH_TRY(bench_check_keys("tolerance", tolerance, BENCH_NAMES("atol", "rtol"), NULL));
    BENCH_TRY(bench_read_number(tolerance, "atol", 0, 1e300, &operation->atol));
    return bench_read_number(tolerance, "rtol", 0, 1e300, &operation->rtol);
}

sb_bench_code bench_read_operation(sb_bench_test *test, bench_operation *operation) {
    sb_bench_problem *problem = &operation->problem;
    problem->settings = test->settings;
    problem->attrs = operation->attrs;
    BENCH_TRY(find_operator(test, problem));
    BENCH_TRY(bench_read_attributes(test, operation));
    BENCH_TRY(bench_read_operands(test, operation));
    BENCH_TRY(read_tolerance(test, operation));
    BENCH_TRY(sb_bench_integer(test, "seed", 0, INT64_MAX, &operation->seed));
    BENCH_TRY(bench_read_switch(test->config, "check_all", &operation->check_all));
    bench_call_form form = BENCH_PLANNED;
    BENCH_TRY(bench_read_call_form(test->config, &form));
    problem->cached = form == BENCH_CACHED;
    problem->replayed = form == BENCH_REPLAYED;
    double bytes = 0; /* the checks hold up to four copies of an output */
    for (int i = 0; i < problem->input_count + problem->output_count; i++)
        bytes +=
            (double)sb_tensor_bytes(&problem->operands[i]) * (i < problem->input_count ? 1 : 4);
    return bench_check_memory(bytes);
}

/* By an element's row-major position, so that the values do not depend on the strides. */
static void fill_randomly(const sb_tensor *tensor, const bench_input *input, uint64_t stream) {
    bench_cursor cursor = bench_first(tensor);
    const int64_t count = sb_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++, bench_advance(&cursor)) {
        const double unit = (double)(int64_t)(bench_random(stream, (uint64_t)i) >> 11) * 0x1p-53;
        bench_set_value(&cursor, input->low + unit * (input->high - input->low));
    }
}

/* Indices are random within their range, lengths are full, and starts share out the rows evenly. */
static sb_bench_code make_up_input(const bench_operation *operation, int index) {
    const sb_bench_problem *problem = &operation->problem;
    const sb_tensor *tensor = &problem->operands[index];
    bench_input input = operation->inputs[index];
    sb_index_kind kind = SB_NOT_INDICES;
    int64_t limit = 0;
    if (!input.has_range)
        BENCH_TRY(sb_bench_code_of(sb_infer_indices(problem->op, bench_operands(problem).list,
                                                    problem->input_count, problem->attrs,
                                                    problem->attr_count, index, &kind, &limit)));
    if (kind != SB_NOT_INDICES) {
        input.low = kind == SB_LENGTHS ? (double)limit : 0;
        input.high = (double)limit;
    }
    fill_randomly(tensor, &input, (uint64_t)operation->seed * SB_MAX_INPUTS + (uint64_t)index);
    bench_cursor cursor = bench_first(tensor);
    const int64_t count = kind == SB_STARTS ? sb_tensor_count(tensor) : 0;
    for (int64_t i = 0; i < count; i++, bench_advance(&cursor))
        bench_set_value(&cursor, (double)i * (double)limit / (double)sb_max(count - 1, 1));
    return SB_BENCH_OK;
}

sb_bench_code bench_fill_inputs(bench_operation *operation) {
    for (int i = 0; i < operation->problem.input_count; i++) {
        sb_tensor *tensor = &operation->problem.operands[i];
        bench_input *input = &operation->inputs[i];
        BENCH_TRY(bench_allocate_operand(tensor, i, &input->memory));
        if (input->from_file)
            bench_copy_elements(tensor, &input->file.tensor);
        else
            BENCH_TRY(make_up_input(operation, i));
        io_array_release(&input->file);
    }
    return SB_BENCH_OK;
}

void bench_release_operation(bench_operation *operation) {
    json_decref(operation->attribute_lists[0]);
    json_decref(operation->attribute_lists[1]);
    for (int i = 0; i < SB_MAX_INPUTS; i++) {
        io_array_release(&operation->inputs[i].file);
        free(operation->inputs[i].memory);
    }
}
