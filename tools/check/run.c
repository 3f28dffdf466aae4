/* Runs a case through the device interface. */
#include "check/case.h"

#include <stdlib.h>
#include <string.h>

/* Device copies of the operands, their packed forms, and the workspace. */
typedef struct device_run {
    sb_device device;
    void *blocks[2 * SB_MAX_OPERANDS];
    int block_count;
    sb_plan *plan;
    void *nans; /* on the host */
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

static sb_status pack(device_run *run, sb_tensor *weight, const sb_options *options,
                      sb_stream *stream) {
    sb_tensor packed;
    char *memory;
    SB_TRY(sb_packed_init(&packed, weight));
    SB_TRY(allocate(run, sb_tensor_bytes(&packed), &memory));
    packed.data = memory;
    SB_TRY(sb_call("pack", (const sb_tensor *[]){weight, &packed}, 2, NULL, 0, options, stream));
    *weight = packed;
    return SB_OK;
}

static sb_status enqueue(device_run *run, const check_case *call, const sb_tensor *tensors,
                         const sb_options *options, sb_stream *stream) {
    sb_tensor copies[SB_MAX_OPERANDS];
    void *data[SB_MAX_OPERANDS] = {0};
    for (int i = 0; i < call->operand_count; i++) {
        SB_TRY(upload(run, &tensors[i], &copies[i], stream));
        if (call->packed >> i & 1)
            SB_TRY(pack(run, &copies[i], options, stream));
        data[i] = copies[i].data;
    }
    SB_TRY(sb_plan_op(&run->plan, call->op, check_operands(copies).list, call->operand_count,
                      call->attrs, call->attr_count, options));
    char *workspace;
    const size_t bytes = sb_plan_workspace(run->plan) + 1;
    SB_TRY(allocate(run, bytes, &workspace));
    /* So that a kernel that counts on clean scratch is found out. */
    if (run->device == SB_CPU) {
        memset(workspace, 0xff, bytes);
    } else {
        run->nans = memset(check_allocate(bytes), 0xff, bytes);
        SB_TRY(sb_device_copy(run->device, SB_TO_DEVICE, workspace, run->nans, bytes, stream));
    }
    SB_TRY(sb_run(run->plan, data, workspace + 1, stream));
    for (int i = call->input_count; i < call->operand_count; i++) {
        const int64_t low = sb_tensor_span(&tensors[i]).low;
        SB_TRY(sb_device_copy(run->device, SB_TO_HOST, (char *)tensors[i].data + low,
                              (char *)data[i] + low, sb_tensor_bytes(&tensors[i]), stream));
    }
    return SB_OK;
}

sb_status check_case_run(const check_case *call, const sb_tensor *tensors,
                         const sb_options *options, sb_stream *stream) {
    sb_options settings = options ? *options : (sb_options)SB_OPTIONS_INIT;
    const sb_op_info *info;
    SB_TRY(sb_op_find(call->op, &info));
    SB_TRY(sb_options_resolve(&settings));
    settings.level = (int)sb_min(settings.level, info->level);
    device_run run = {.device = (sb_device)settings.device};
    const sb_status queued = enqueue(&run, call, tensors, &settings, stream);
    const sb_status finished = sb_stream_wait(stream);
    sb_plan_release(run.plan);
    free(run.nans);
    for (int i = 0; i < run.block_count; i++)
        sb_device_free(run.device, run.blocks[i]);
    return queued != SB_OK ? queued : finished;
}
