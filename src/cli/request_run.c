/* Carries out a cli_request: load, plan, run, save, print. */
#include "base/base.h"
#include "cli/request.h"
#include "cli/timing.h"
#include "io/digest.h"
#include "io/tensor_file.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct job {
    const cli_request *request;
    io_array operands[SB_MAX_INPUTS + 1]; /* the inputs, then the output */
    sb_plan *plan;
    void *workspace;
    double *seconds; /* of each run */
} job;

static io_array *output_of(job *work) { return &work->operands[work->request->file_count]; }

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
    const sb_tensor *tensors[SB_MAX_INPUTS + 1];
    for (int i = 0; i <= request->file_count; i++)
        tensors[i] = &work->operands[i].tensor;

    sb_tensor *output = &output_of(work)->tensor;
    if (request->op->output_count != 1)
        return CLI_FAIL(CLI_FAILURE, "%s has %d outputs, and the command line takes only one", name,
                        request->op->output_count);
    CLI_TRY(check_operands(work, sb_infer(name, tensors, request->file_count, request->attrs,
                                          request->attr_count, output)));
    if (output->format == SB_PACKED)
        return CLI_FAIL(CLI_FAILURE,
                        "%s gives a packed tensor, which is never stored in a file because its "
                        "layout may change between releases; give linear the plain weights",
                        name);
    if (request->has_dtype)
        output->dtype = request->dtype;
    if (request->output)
        CLI_TRY(cli_check(io_check_storable(request->output, output)));
    return check_operands(work,
                          sb_plan_op(&work->plan, name, tensors, request->file_count + 1,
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
    SB_TRY(io_array_allocate(output_of(work)));
    if (sb_plan_workspace(work->plan))
        SB_TRY(sb_device_alloc(SB_CPU, sb_plan_workspace(work->plan), &work->workspace));
    work->seconds = calloc((size_t)request->repeat, sizeof *work->seconds);
    if (!work->seconds)
        return SB_FAIL(SB_ERROR_MEMORY, "out of memory");

    void *data[SB_MAX_INPUTS + 1];
    for (int i = 0; i <= request->file_count; i++)
        data[i] = work->operands[i].tensor.data;
    for (int i = 0; request->timed && i < request->file_count; i++)
        read_pages(&work->operands[i].tensor);
    for (int run = 0; run < request->repeat; run++) {
        const double start = sb_clock();
        SB_TRY(sb_run(work->plan, data, work->workspace, NULL));
        work->seconds[run] = sb_clock() - start;
    }
    return SB_OK;
}

static cli_exit print_result(job *work) {
    const sb_tensor *output = &output_of(work)->tensor;
    const char *dtype = sb_dtype_name(output->dtype);
    const double seconds = cli_median(work->seconds, work->request->repeat);
    io_digest digest;
    CLI_TRY(cli_check(io_digest_of(output, &digest)));
    if (!work->request->json) {
        printf("shape %s  dtype %s  digest %s", io_shape_of(output).text, dtype, digest.hex);
        if (work->request->timed)
            printf("  seconds %.3g", seconds);
        putchar('\n');
        return CLI_SUCCESS;
    }
    sb_plan_info plan = {.size = sizeof plan};
    CLI_TRY(cli_check(sb_plan_describe(work->plan, &plan)));
    return cli_print_json(json_pack("{s:s,s:o,s:s,s:i,s:s,s:i,s:f}", "digest", digest.hex, "shape",
                                    io_json_shape(output), "dtype", dtype, "level", plan.level,
                                    "isa", sb_isa_name((sb_isa)plan.isa), "threads", plan.threads,
                                    "seconds", seconds));
}

static cli_exit run_job(job *work) {
    CLI_TRY(cli_check(load_inputs(work)));
    CLI_TRY(make_plan(work));
    CLI_TRY(cli_check(run_plan(work)));
    if (work->request->output)
        CLI_TRY(cli_check(io_save(work->request->output, &output_of(work)->tensor)));
    return print_result(work);
}

cli_exit cli_request_run(const cli_request *request) {
    job work = {.request = request};
    const cli_exit code = run_job(&work);
    free(work.seconds);
    if (work.workspace)
        sb_device_free(SB_CPU, work.workspace);
    if (work.plan)
        sb_plan_release(work.plan);
    for (int i = 0; i <= request->file_count; i++)
        io_array_release(&work.operands[i]);
    return code;
}
