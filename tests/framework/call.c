/* Reads a case, and runs it through the device interface. */
#include "framework/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sb_status read_input(char *word, sb_dtype dtype, sb_tensor *tensor) {
    char *at = strchr(word, '[');
    *at++ = '\0';
    if (*word)
        SB_TRY(sb_dtype_parse(word, &dtype));
    int64_t shape[SB_MAX_RANK + 1];
    int rank = 0;
    for (; *at && *at != ']' && rank <= SB_MAX_RANK; at += *at == ',')
        shape[rank++] = strtoll(at, &at, 10);
    return sb_tensor_init(tensor, NULL, dtype, rank, shape);
}

sb_status test_call_open(test_call *call, const char *op, const char *arguments, sb_dtype dtype) {
    *call = (test_call){.op = op};
    snprintf(call->text, sizeof call->text, "%s", arguments);
    const sb_tensor *inputs[SB_MAX_INPUTS];
    const char *out_dtype = NULL;
    for (char *rest = call->text, *word; (word = strtok_r(rest, " ", &rest));) {
        char *equals = strchr(word, '=');
        if (equals) {
            *equals = '\0';
            call->attrs[call->attr_count++] = sb_attr_text(word, equals + 1);
        } else if (!strncmp(word, "->", 2)) {
            out_dtype = word + 2;
        } else if (!strcmp(word, "packed")) {
            call->packed |= 1U << call->input_count;
        } else if (strchr(word, '[')) {
            inputs[call->input_count] = &call->tensors[call->input_count];
            SB_TRY(read_input(word, dtype, &call->tensors[call->input_count++]));
        } else {
            return SB_INVALID("'%s' is neither a shape nor an attribute", word);
        }
    }
    sb_tensor *out = &call->tensors[call->input_count];
    SB_TRY(sb_infer(op, inputs, call->input_count, call->attrs, call->attr_count, out));
    if (out_dtype)
        SB_TRY(sb_dtype_parse(out_dtype, &out->dtype));
    for (int i = 0; i <= call->input_count; i++)
        call->tensors[i].data = test_allocate(sb_tensor_bytes(&call->tensors[i]));
    return SB_OK;
}

void test_call_close(test_call *call) {
    for (int i = 0; i <= call->input_count; i++)
        free(call->tensors[i].data);
}

void test_call_fill(const test_call *call, bool special) {
    for (int i = 0; i < call->input_count; i++)
        test_fill(&call->tensors[i], 2 * (uint64_t)i + special + 1, special);
}

/* Device copies of the operands, their packed forms, and the workspace. */
typedef struct device_run {
    sb_device device;
    void *blocks[2 * SB_MAX_INPUTS + 2];
    int block_count;
    sb_plan *plan;
} device_run;

static sb_status allocate(device_run *run, size_t bytes, char **memory) {
    SB_TRY(sb_device_alloc(run->device, bytes, &run->blocks[run->block_count]));
    *memory = run->blocks[run->block_count++];
    return SB_OK;
}

/* The copy ends where its block does, and is as badly aligned as the original. */
static sb_status upload(device_run *run, const sb_tensor *host, sb_tensor *copy,
                        sb_stream *stream) {
    const char *lowest = (const char *)host->data + sb_tensor_span(host).low;
    const size_t skew = (uintptr_t)lowest % SB_CACHE_LINE, bytes = sb_tensor_bytes(host);
    char *memory;
    SB_TRY(allocate(run, skew + bytes, &memory));
    *copy = *host;
    copy->device = run->device;
    copy->data = memory + skew - sb_tensor_span(host).low;
    return sb_device_copy(run->device, SB_TO_DEVICE, memory + skew, lowest, bytes, stream);
}

static sb_status pack(device_run *run, sb_tensor *weight, sb_stream *stream) {
    sb_tensor packed;
    char *memory;
    SB_TRY(sb_packed_init(&packed, weight));
    SB_TRY(allocate(run, sb_tensor_bytes(&packed), &memory));
    packed.data = memory;
    SB_TRY(sb_pack(weight, &packed, stream));
    *weight = packed;
    return SB_OK;
}

static sb_status enqueue(device_run *run, const test_call *call, const sb_tensor *tensors,
                         const sb_options *options, sb_stream *stream) {
    const int last = call->input_count;
    sb_tensor copies[SB_MAX_INPUTS + 1];
    const sb_tensor *operands[SB_MAX_INPUTS + 1];
    void *data[SB_MAX_INPUTS + 1] = {0};
    for (int i = 0; i <= last; i++) {
        SB_TRY(upload(run, &tensors[i], &copies[i], stream));
        if (call->packed >> i & 1)
            SB_TRY(pack(run, &copies[i], stream));
        operands[i] = &copies[i];
        data[i] = copies[i].data;
    }
    SB_TRY(sb_plan_op(&run->plan, call->op, operands, last + 1, call->attrs, call->attr_count,
                      options));
    char *workspace;
    SB_TRY(allocate(run, sb_plan_workspace(run->plan) + 1, &workspace));
    /* NaNs, so that a kernel that counts on clean scratch is found out. */
    memset(workspace, 0xff, sb_plan_workspace(run->plan) + 1);
    SB_TRY(sb_run(run->plan, data, workspace + 1, stream));
    const int64_t low = sb_tensor_span(&tensors[last]).low;
    return sb_device_copy(run->device, SB_TO_HOST, (char *)tensors[last].data + low,
                          (char *)data[last] + low, sb_tensor_bytes(&tensors[last]), stream);
}

sb_status test_call_run(const test_call *call, const sb_tensor *tensors, const sb_options *options,
                        sb_stream *stream) {
    device_run run = {.device = SB_CPU};
    const sb_status queued = enqueue(&run, call, tensors, options, stream);
    const sb_status finished = sb_stream_wait(stream);
    sb_plan_release(run.plan);
    for (int i = 0; i < run.block_count; i++)
        sb_device_free(run.device, run.blocks[i]);
    return queued != SB_OK ? queued : finished;
}

void test_run(sb_stream *stream, test_stats *stats, test_config config) {
    test_call call;
    if (TEST_ASSERT_OK(test_call_open(&call, config.op, config.arguments, SB_F32))) {
        test_call_fill(&call, false);
        for (int i = 0; i < call.input_count && i < SB_COUNT(config.inputs); i++)
            if (config.inputs[i])
                memcpy(call.tensors[i].data, config.inputs[i], sb_tensor_bytes(&call.tensors[i]));
        const sb_tensor *out = &call.tensors[call.input_count];
        if (config.out && TEST_ASSERT_OK(test_call_run(&call, call.tensors, NULL, stream)))
            memcpy(config.out, out->data, sb_tensor_bytes(out));
        test_call_sweep(&call, stream, stats);
    }
    test_call_close(&call);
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

void test_refused(test_stats *stats, const char *op, const char *arguments,
                  const char *message_part) {
    TEST_CASE_BEGIN("refuses %s", arguments);
    test_call call;
    sb_status status = test_call_open(&call, op, arguments, SB_F32);
    if (status == SB_OK)
        status = test_call_run(&call, call.tensors, NULL, NULL);
    TEST_ASSERT_FAILS(status, status == SB_OK ? SB_ERROR_INVALID : status, message_part);
    test_call_close(&call);
    TEST_CASE_PASS();
}
