/* The helpers that run a case. */
#include "framework/op_test.h"

#include <stdio.h>
#include <string.h>

sb_device test_device = SB_CPU;

void test_use_device_for(const char *op) {
    const sb_op_info *info;
    if (test_device == SB_CPU)
        return;
    const bool runs_there = op && sb_op_find(op, &info) == SB_OK &&
                            sb_op_devices(info) >> sb_device_kind(test_device) & 1;
    sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, runs_there ? (int)test_device : SB_CPU);
}

sb_tensor test_tensor(void *data, sb_dtype dtype, int rank, const int64_t *shape) {
    sb_tensor tensor = {.rank = -1}; /* which every call refuses */
    sb_tensor_init(&tensor, data, dtype, rank, shape);
    return tensor;
}

static sb_status open_config(check_case *call, const test_config *config) {
    SB_TRY(check_case_open(call, config->op, config->arguments, SB_F32));
    check_case_fill(call, false);
    for (int i = 0; i < call->input_count && i < SB_COUNT(config->inputs); i++)
        if (config->inputs[i])
            memcpy(call->tensors[i].data, config->inputs[i], sb_tensor_bytes(&call->tensors[i]));
    return SB_OK;
}

void test_run(sb_stream *stream, test_stats *stats, test_config config) {
    check_case call;
    test_use_device_for(config.op);
    const bool opened = TEST_ASSERT_OK(open_config(&call, &config));
    if (opened && sb_any_complex(check_operands(call.tensors).list, call.operand_count))
        test_use_device_for(NULL);
    if (opened && TEST_ASSERT_OK(check_case_run(&call, call.tensors, NULL, stream))) {
        char *to = config.out;
        for (int i = call.input_count; to && i < call.operand_count; i++) {
            memcpy(to, call.tensors[i].data, sb_tensor_bytes(&call.tensors[i]));
            to += sb_tensor_bytes(&call.tensors[i]);
        }
        if (TEST_ASSERT_OK(check_case_define(&call)))
            TEST_ASSERT_OK(check_case_sweep(&call, stream, &(int64_t){0}));
    }
    check_case_close(&call);
    test_use_device_for(NULL);
}

void test_binary(sb_stream *stream, test_stats *stats, test_binary_config config) {
    char arguments[64];
    const char *dtype = sb_dtype_name(config.dtype);
    snprintf(arguments, sizeof arguments, "%s[%d] %s[%d]", dtype, config.count, dtype,
             config.count);
    test_run(stream, stats, (test_config){config.op, arguments, {config.a, config.b}, config.out});
}

void test_sweep(sb_stream *stream, test_stats *stats, const char *op, const char *arguments) {
    TEST_CASE_BEGIN("%s", arguments);
    test_run(stream, stats, (test_config){.op = op, .arguments = arguments});
    TEST_CASE_PASS();
}

void test_on_tensor_cores(sb_stream *stream, test_stats *stats, const char *about,
                          test_config config) {
    for (int arithmetic = SB_ARITHMETIC_IEEE + 1; sb_arithmetic_name((sb_arithmetic)arithmetic);
         arithmetic++) {
        TEST_CASE_BEGIN("%s%s under %s", about, config.arguments,
                        sb_arithmetic_name((sb_arithmetic)arithmetic));
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, arithmetic));
        test_run(stream, stats, config);
        TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_INHERIT));
        TEST_CASE_PASS();
    }
}

void test_refused_with(test_stats *stats, test_config config, const char *message_part) {
    TEST_CASE_BEGIN("refuses %s", config.arguments);
    check_case call;
    test_use_device_for(config.op);
    sb_status status = open_config(&call, &config);
    if (status == SB_OK) {
        status = check_case_run(&call, call.tensors, NULL, NULL);
        TEST_ASSERT(call.packed || check_case_define(&call) == status);
    }
    TEST_ASSERT_FAILS(status, status == SB_OK ? SB_ERROR_INVALID : status, message_part);
    check_case_close(&call);
    test_use_device_for(NULL);
    TEST_CASE_PASS();
}

void test_refused(test_stats *stats, const char *op, const char *arguments,
                  const char *message_part) {
    test_refused_with(stats, (test_config){.op = op, .arguments = arguments}, message_part);
}
