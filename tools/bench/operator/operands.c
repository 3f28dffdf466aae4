/* A config's inputs and outputs. */
#include "bench/config.h"
#include "bench/elements.h"
#include "bench/operator/operation.h"
#include "bench/operator/trial.h"
#include "core/dtype.h"
#include "io/tensor_file.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* `*count` stays as it is if the key is absent. */
static sb_bench_code read_axes(const json_t *entry, const char *key, int64_t *values, int *count) {
    const json_t *list = io_get(entry, key);
    if (!list)
        return SB_BENCH_OK;
    bool sound = json_is_array(list) && json_array_size(list) <= SB_MAX_RANK;
    for (*count = 0; sound && *count < (int)json_array_size(list); ++*count)
        sound = bench_as_integer(json_array_get(list, (size_t)*count), &values[*count]);
    return sound ? SB_BENCH_OK : bench_refuse(key, list, "a list of at most 16 whole numbers");
}

static sb_bench_code require_real(sb_dtype dtype) {
    return sb_is_complex(dtype) ? BENCH_INVALID("the harness takes no complex operands")
                                : SB_BENCH_OK;
}

static sb_bench_code read_dtype(const json_t *entry, sb_dtype *dtype) {
    const char *name = NULL;
    BENCH_TRY(bench_read_text(entry, "dtype", &name));
    BENCH_TRY(sb_bench_code_of(name ? sb_dtype_parse(name, dtype) : SB_OK));
    return require_real(*dtype);
}

static sb_bench_code read_strides(const json_t *entry, sb_tensor *tensor) {
    int count = tensor->rank;
    BENCH_TRY(read_axes(entry, "strides", tensor->strides, &count));
    if (count != tensor->rank)
        return BENCH_INVALID("there are %d strides for shape %s", count, io_shape_of(tensor).text);
    return SB_BENCH_OK;
}

static bool has_shape(const sb_tensor *tensor, int rank, const int64_t *shape) {
    return rank == tensor->rank && !memcmp(shape, tensor->shape, (size_t)rank * sizeof *shape);
}

static sb_bench_code open_file(const sb_bench_test *test, const json_t *entry, bench_input *input) {
    const char *file = NULL, *base = "";
    BENCH_TRY(bench_read_text(entry, "file_path", &file));
    BENCH_TRY(sb_bench_text(test, "data_base_dir", &base));
    if (!file)
        return SB_BENCH_OK;
    char path[PATH_MAX];
    const bool joins = *base && file[0] != '/';
    if (snprintf(path, sizeof path, "%s%s%s", joins ? base : "", joins ? "/" : "", file) >=
        PATH_MAX)
        return BENCH_INVALID("its file_path is too long");
    input->from_file = true;
    return io_load(path, &input->file) == SB_OK ? require_real(input->file.tensor.dtype)
                                                : SB_BENCH_CONFIG;
}

static sb_bench_code read_range(const json_t *entry, sb_dtype dtype, bench_input *input) {
    enum { RANDOM, RANDOM_INTEGERS, ZEROS, ONES };
    int mode = RANDOM;
    BENCH_TRY(bench_read_choice(entry, "init_mode",
                                BENCH_NAMES("random", "randint", "zeros", "ones"), &mode));
    input->low = sb_is_float(dtype) ? -1 : 0;
    input->high = sb_is_float(dtype) ? 1 : dtype == SB_BOOL ? 2 : 100;
    if (mode >= ZEROS)
        input->low = input->high = mode == ONES;
    const json_t *range = io_get(entry, "range");
    input->has_range = range || mode >= ZEROS;
    if (range &&
        (json_array_size(range) != 2 || !bench_as_number(json_array_get(range, 0), &input->low) ||
         !bench_as_number(json_array_get(range, 1), &input->high) || input->low > input->high))
        return bench_refuse("range", range, "[low, high]");
    return SB_BENCH_OK;
}

static sb_bench_code read_input(sb_bench_test *test, json_t *entry, int index,
                                bench_operation *operation) {
    bench_input *input = &operation->inputs[index];
    sb_tensor *tensor = &operation->problem.operands[index];
    if (!json_is_object(entry))
        return bench_refuse("it", entry, "an object with a shape and a dtype");
    BENCH_TRY(bench_check_keys("inputs", entry,
                               BENCH_NAMES("name", "shape", "dtype", "strides", "file_path",
                                           "init_mode", "range", "packed"),
                               NULL));
    BENCH_TRY(open_file(test, entry, input));
    if (input->from_file)
        BENCH_TRY(bench_forbid_keys(entry, "a file_path", BENCH_NAMES("range")));
    const sb_tensor *file = &input->file.tensor;
    sb_tensor wanted = *file;
    if (!input->from_file && !io_get(entry, "shape"))
        return BENCH_INVALID("it needs a shape or a file_path");
    BENCH_TRY(read_axes(entry, "shape", wanted.shape, &wanted.rank));
    BENCH_TRY(read_dtype(entry, &wanted.dtype));
    if (input->from_file && !has_shape(file, wanted.rank, wanted.shape))
        return BENCH_INVALID("its shape is %s, but %s holds %s", io_shape_of(&wanted).text,
                             io_text_at(entry, "file_path"), io_shape_of(file).text);
    if (input->from_file && wanted.dtype != file->dtype)
        sb_bench_warn(test, "%s holds %s, which is converted to %s", io_text_at(entry, "file_path"),
                      sb_dtype_name(file->dtype), sb_dtype_name(wanted.dtype));
    BENCH_TRY(
        sb_bench_code_of(sb_tensor_init(tensor, NULL, wanted.dtype, wanted.rank, wanted.shape)));
    BENCH_TRY(read_strides(entry, tensor));
    bool packed = false;
    BENCH_TRY(bench_read_switch(entry, "packed", &packed));
    operation->problem.packed |= (uint32_t)packed << index;
    return read_range(entry, tensor->dtype, input);
}

static sb_bench_code read_in_place(const sb_bench_test *test, const json_t *entry, int position,
                                   bench_operation *operation) {
    const json_t *inputs = io_get(test->config, "inputs"), *choice = io_get(entry, "inplace");
    if (json_is_false(choice))
        operation->in_place[position] = -1;
    if (!choice || json_is_false(choice))
        return SB_BENCH_OK;
    sb_bench_problem *problem = &operation->problem;
    int64_t index = json_is_true(choice) ? 0 : -1;
    for (int i = 0; !bench_as_integer(choice, &index) && i < problem->input_count; i++)
        if (json_equal(choice, json_object_get(json_array_get(inputs, (size_t)i), "name")))
            index = i;
    if (index < 0 || index >= problem->input_count)
        return bench_refuse("inplace", choice, "the position or the name of an input");
    const sb_tensor *input = &problem->operands[index];
    const sb_tensor *output = &problem->operands[problem->input_count + position];
    if (!has_shape(output, input->rank, input->shape))
        return BENCH_INVALID("its shape is %s, so it cannot replace an input of %s",
                             io_shape_of(output).text, io_shape_of(input).text);
    operation->in_place[position] = (int)index;
    return SB_BENCH_OK;
}

static sb_bench_code read_output(sb_bench_test *test, json_t *entry, int index,
                                 bench_operation *operation) {
    sb_tensor *tensor = &operation->problem.operands[operation->problem.input_count + index];
    if (!json_is_object(entry))
        return bench_refuse("it", entry, "an object");
    BENCH_TRY(bench_check_keys(
        "outputs", entry, BENCH_NAMES("name", "shape", "dtype", "strides", "inplace", "arg_name"),
        NULL));
    sb_tensor stated = *tensor;
    BENCH_TRY(read_axes(entry, "shape", stated.shape, &stated.rank));
    /* InfiniMetrics' generator copies the first input's description where it knows no better. */
    if (!has_shape(tensor, stated.rank, stated.shape)) {
        sb_bench_warn(test, "outputs[%d] is ignored: its shape is %s, but the inputs give %s",
                      index, io_shape_of(&stated).text, io_shape_of(tensor).text);
        return SB_BENCH_OK;
    }
    BENCH_TRY(read_dtype(entry, &tensor->dtype));
    BENCH_TRY(read_strides(entry, tensor));
    return read_in_place(test, entry, index, operation);
}

typedef sb_bench_code entry_reader(sb_bench_test *test, json_t *entry, int index,
                                   bench_operation *operation);

static sb_bench_code read_entries(sb_bench_test *test, const char *key, int limit,
                                  entry_reader *read, bench_operation *operation) {
    json_t *entries;
    BENCH_TRY(bench_read_list(test->config, key, &entries));
    if (json_array_size(entries) > (size_t)limit)
        return BENCH_INVALID("there are %zu %s, and the limit is %d", json_array_size(entries), key,
                             limit);
    for (int i = 0; i < (int)json_array_size(entries); i++) {
        char place[32];
        snprintf(place, sizeof place, "%s[%d]", key, i);
        BENCH_TRY(bench_blame(place, read(test, json_array_get(entries, (size_t)i), i, operation)));
    }
    return SB_BENCH_OK;
}

sb_bench_code bench_read_operands(sb_bench_test *test, bench_operation *operation) {
    sb_bench_problem *problem = &operation->problem;
    /* Nobody copies a cache to append to it. */
    const bool appends = !strcmp(problem->op, "paged_append");
    for (int i = 0; i < SB_MAX_OUTPUTS; i++)
        operation->in_place[i] = appends && i < 2 ? 2 + i : -1;
    BENCH_TRY(read_entries(test, "inputs", SB_MAX_INPUTS, read_input, operation));
    problem->input_count = (int)json_array_size(io_get(test->config, "inputs"));
    BENCH_TRY(sb_bench_code_of(sb_infer(problem->op, bench_operands(problem).list,
                                        problem->input_count, problem->attrs, problem->attr_count,
                                        &problem->operands[problem->input_count])));
    BENCH_TRY(read_entries(test, "outputs", problem->output_count, read_output, operation));
    for (int i = 0; i < problem->output_count; i++)
        if (operation->in_place[i] >= 0)
            problem->operands[problem->input_count + i] = problem->operands[operation->in_place[i]];
    sb_plan_info info;
    return bench_describe(problem, &info);
}
