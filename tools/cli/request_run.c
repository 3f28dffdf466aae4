/* Carries out a cli_request: load, plan, run, save, print. */
#include "base/base.h"
#include "cli/sharded.h"
#include "cli/timing.h"
#include "io/digest.h"
#include "io/resident.h"
#include "io/tensor_file.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS };

typedef struct job {
    const cli_request *request;
    io_array operands[MAX_OPERANDS]; /* the inputs, then the outputs */
    int operand_count;
    sb_plan *plan;
    io_resident resident;
    double *seconds; /* of each run */
    json_t *counts;  /* of the ranks */
} job;

static io_array *output_of(job *work, int i) {
    return &work->operands[work->request->file_count + i];
}

static sb_status load_inputs(job *work) {
    for (int i = 0; i < work->request->file_count; i++)
        SB_TRY(io_load(work->request->files[i], &work->operands[i]));
    return SB_OK;
}

/* The library's message speaks of operands by position, so this says which file each one is. */
static cli_exit check_operands(const job *work, sb_status status) {
    const cli_exit code = cli_check(status);
    for (int i = 0; status == SB_ERROR_INVALID && i < work->request->file_count; i++) {
        const sb_tensor *input = &work->operands[i].tensor;
        cli_complain("  %s is %s%s", work->request->files[i], sb_dtype_name(input->dtype),
                     io_shape_of(input).text);
    }
    return code;
}

static cli_exit make_plan(job *work) {
    const cli_request *request = work->request;
    const char *name = request->op->name;
    const sb_tensor *tensors[MAX_OPERANDS];
    for (int i = 0; i < work->operand_count; i++)
        tensors[i] = &work->operands[i].tensor;

    sb_tensor outputs[SB_MAX_OUTPUTS];
    CLI_TRY(check_operands(work, sb_infer(name, tensors, request->file_count, request->attrs,
                                          request->attr_count, outputs)));
    if (outputs[0].format == SB_PACKED)
        return CLI_FAIL(CLI_FAILURE,
                        "%s gives a packed tensor, which is never stored in a file because its "
                        "layout may change between releases; give linear the plain weights",
                        name);
    if (request->has_dtype)
        outputs[0].dtype = request->dtype;
    for (int i = 0; i < request->op->output_count; i++) {
        output_of(work, i)->tensor = outputs[i];
        if (request->outputs[i])
            CLI_TRY(cli_check(io_check_storable(request->outputs[i], &outputs[i])));
    }
    sb_tensor placed[MAX_OPERANDS];
    for (int i = 0; i < work->operand_count; i++) {
        placed[i] = *tensors[i];
        placed[i].device = work->resident.device;
        tensors[i] = &placed[i];
    }
    return check_operands(work,
                          sb_plan_op(&work->plan, name, tensors, work->operand_count,
                                     request->attrs, request->attr_count, &request->settings));
}

/* A mapped file is read on first use, which would otherwise count as the operator's time. */
static void read_pages(const sb_tensor *tensor) {
    enum { SMALLEST_PAGE = 4096 };
    const volatile unsigned char *bytes = tensor->data;
    const size_t size = sb_tensor_bytes(tensor);
    for (size_t offset = 0; offset < size; offset += SMALLEST_PAGE)
        (void)bytes[offset];
}

static sb_status run_plan(job *work) {
    const cli_request *request = work->request;
    for (int i = 0; i < request->op->output_count; i++)
        SB_TRY(io_array_allocate(output_of(work, i)));
    void *workspace;
    SB_TRY(io_resident_allocate(&work->resident, sb_plan_workspace(work->plan), &workspace));

    sb_tensor hosts[MAX_OPERANDS], copies[MAX_OPERANDS];
    void *data[MAX_OPERANDS];
    for (int i = 0; i < work->operand_count; i++)
        hosts[i] = work->operands[i].tensor;
    SB_TRY(io_resident_upload(&work->resident, hosts, work->operand_count, copies));
    for (int i = 0; i < work->operand_count; i++)
        data[i] = copies[i].data;
    for (int i = 0; request->timed && i < request->file_count; i++)
        read_pages(&work->operands[i].tensor);
    for (int run = 0; run < request->repeat; run++) {
        const double start = sb_clock();
        SB_TRY(sb_run(work->plan, data, workspace, NULL));
        work->seconds[run] = sb_clock() - start;
    }
    for (int i = request->file_count; i < work->operand_count; i++)
        SB_TRY(io_resident_download(&copies[i], &hosts[i]));
    return SB_OK;
}

static sb_status run_on_ranks(job *work) {
    const cli_request *request = work->request;
    sb_tensor inputs[SB_MAX_INPUTS];
    for (int i = 0; i < request->file_count; i++)
        inputs[i] = work->operands[i].tensor;
    if (cli_leads(request->mesh))
        SB_TRY(io_array_allocate(output_of(work, 0)));
    return cli_run_sharded(request, inputs, &output_of(work, 0)->tensor, work->seconds,
                           &work->counts);
}

static json_t *output_json(const sb_tensor *output, const io_digest *digest) {
    return json_pack("{s:s,s:o,s:s}", "digest", digest->hex, "shape", io_json_shape(output),
                     "dtype", sb_dtype_name(output->dtype));
}

static cli_exit print_json(job *work, const io_digest *digests, double seconds) {
    const int count = work->request->op->output_count;
    sb_plan_info plan = {.size = sizeof plan};
    CLI_TRY(cli_check(sb_plan_describe(work->plan, &plan)));
    json_t *result = output_json(&output_of(work, 0)->tensor, digests);
    json_t *outputs = count > 1 ? json_array() : NULL;
    for (int i = 0; outputs && i < count; i++)
        outputs = io_json_append(outputs, output_json(&output_of(work, i)->tensor, &digests[i]));
    json_t *rest =
        json_pack("{s:i,s:s,s:s,s:i,s:s,s:f,s:o*}", "level", plan.level, "arithmetic",
                  sb_arithmetic_name((sb_arithmetic)plan.arithmetic), "isa",
                  sb_isa_name((sb_isa)plan.isa), "threads", plan.threads, "device",
                  sb_device_name((sb_device)plan.device), "seconds", seconds, "outputs", outputs);
    json_object_update(result, rest);
    json_object_update(result, work->counts);
    json_decref(rest);
    return cli_print_json(result);
}

static cli_exit print_result(job *work) {
    const int count = work->request->op->output_count;
    const double seconds = cli_median(work->seconds, work->request->repeat);
    io_digest digests[SB_MAX_OUTPUTS];
    for (int i = 0; i < count; i++)
        CLI_TRY(cli_check(io_digest_of(&output_of(work, i)->tensor, &digests[i])));
    if (work->request->json)
        return print_json(work, digests, seconds);
    for (int i = 0; i < count; i++) {
        const sb_tensor *output = &output_of(work, i)->tensor;
        printf("shape %s  dtype %s  digest %s", io_shape_of(output).text,
               sb_dtype_name(output->dtype), digests[i].hex);
        if (work->request->timed && i == count - 1)
            printf("  seconds %.3g", seconds);
        putchar('\n');
    }
    return CLI_SUCCESS;
}

static sb_status save_outputs(job *work) {
    const cli_request *request = work->request;
    if (!request->outputs[0])
        return SB_OK;
    sb_tensor results[SB_MAX_OUTPUTS];
    for (int i = 0; i < request->op->output_count; i++)
        results[i] = output_of(work, i)->tensor;
    return io_save(request->outputs, results, request->op->output_count);
}

static cli_exit run_job(job *work) {
    CLI_TRY(cli_check(load_inputs(work)));
    CLI_TRY(make_plan(work));
    if (!(work->seconds = calloc((size_t)work->request->repeat, sizeof *work->seconds)))
        return CLI_FAIL(CLI_FAILURE, "out of memory");
    CLI_TRY(cli_check(work->request->mesh ? run_on_ranks(work) : run_plan(work)));
    if (!cli_leads(work->request->mesh))
        return CLI_SUCCESS;
    CLI_TRY(cli_check(save_outputs(work)));
    return print_result(work);
}

cli_exit cli_request_run(const cli_request *request) {
    job work = {.request = request,
                .operand_count = request->file_count + request->op->output_count,
                .resident = {.device = (sb_device)request->settings.device}};
    const cli_exit code = run_job(&work);
    free(work.seconds);
    json_decref(work.counts);
    io_resident_release(&work.resident);
    if (work.plan)
        sb_plan_release(work.plan);
    for (int i = 0; i < work.operand_count; i++)
        io_array_release(&work.operands[i]);
    return code;
}
