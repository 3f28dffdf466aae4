/* A config's attributes: a list of {name, value}, or an object. */
#include "bench/config.h"
#include "bench/operator/operation.h"

#include <string.h>

/* InfiniMetrics' configs use PyTorch's names. */
static const char *our_name(const char *name) {
    static const char *const spellings[][2] = {
        {"dim", "axis"},         {"dims", "axes"},   {"keepdim", "keepdims"}, {"equation", "spec"},
        {"is_causal", "causal"}, {"epsilon", "eps"}, {"topk", "top_k"},       {"topp", "top_p"}};
    for (int i = 0; i < SB_COUNT(spellings); i++)
        if (!strcmp(name, spellings[i][0]))
            return spellings[i][1];
    return name;
}

static sb_bench_code add_attribute(bench_operation *operation, const char *name,
                                   const json_t *value) {
    const int slot = operation->problem.attr_count;
    if (json_is_null(value))
        return SB_BENCH_OK;
    if (slot == BENCH_MAX_ATTRS)
        return BENCH_INVALID("there are more than %d attributes", BENCH_MAX_ATTRS);
    sb_attr *attr = &operation->attrs[operation->problem.attr_count++];
    name = our_name(name);
    if (json_is_string(value)) {
        *attr = sb_attr_text(name, json_string_value(value));
    } else if (json_is_real(value)) {
        *attr = sb_attr_scalar(name, json_real_value(value));
    } else if (json_is_integer(value) || json_is_boolean(value)) {
        *attr = sb_attr_int(name, json_integer_value(value) + json_is_true(value));
    } else {
        const size_t count = json_array_size(value);
        bool sound = json_is_array(value) && count <= BENCH_MAX_INTEGERS;
        for (size_t i = 0; sound && i < count; i++)
            sound = bench_as_integer(json_array_get(value, i), &operation->integers[slot][i]);
        if (!sound)
            return bench_refuse(name, value, "a number, text or a short list of whole numbers");
        *attr = sb_attr_ints(name, operation->integers[slot], (int)count);
    }
    return SB_BENCH_OK;
}

static sb_bench_code add_attributes(const sb_bench_test *test, bench_operation *operation,
                                    const char *key, json_t **attributes) {
    const char *name;
    json_t *value;
    BENCH_TRY(bench_read_attribute_list(test->config, key, attributes));
    json_object_foreach (*attributes, name, value)
        BENCH_TRY(add_attribute(operation, name, value));
    return SB_BENCH_OK;
}

sb_bench_code bench_read_attributes(sb_bench_test *test, bench_operation *operation) {
    BENCH_TRY(add_attributes(test, operation, "attributes", &operation->attribute_lists[0]));
    return add_attributes(test, operation, "op_kwargs", &operation->attribute_lists[1]);
}
