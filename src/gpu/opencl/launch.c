/* Builds the kernels for the OpenCL device, and queues and times them. */
#include "base/host.h"
#include "gpu/driver.h"
#include "gpu/kernels/guard.h"
#include "gpu/opencl/opencl.h"

static const char *model(int ordinal) {
    (void)ordinal;
    return sb_cl.name;
}

static const sb_gpu_facts *describe(int ordinal) {
    (void)ordinal;

    static const sb_gpu_facts facts = {
        .name = sb_cl.name, .multiprocessors = 1, .shared_bytes = 32 << 10};
    return &facts;
}

static sb_status start_timer(sb_queue *queue) {
    ((sb_opencl_queue *)queue)->is_timing = true;
    return SB_OK;
}

static sb_status read_time(cl_event event, unsigned moment, uint64_t *ns) {
    return sb_opencl_check("time a task",
                           sb_cl.clGetEventProfilingInfo(event, moment, sizeof *ns, ns, NULL));
}

static sb_status stop_timer(sb_queue *queue, double *seconds) {
    sb_opencl_queue *own = (sb_opencl_queue *)queue;
    uint64_t start = 0, end = 0;
    sb_status status = sb_opencl_check("finish its work", sb_cl.clFinish(queue->handle));
    if (status == SB_OK && own->first &&
        (status = read_time(own->first, SB_CL_PROFILING_COMMAND_START, &start)) == SB_OK)
        status = read_time(own->last ? own->last : own->first, SB_CL_PROFILING_COMMAND_END, &end);
    if (own->first)
        sb_cl.clReleaseEvent(own->first);
    if (own->last)
        sb_cl.clReleaseEvent(own->last);
    own->is_timing = false;
    own->first = own->last = NULL;
    *seconds = end > start ? (double)(end - start) / 1e9 : 0;
    return status;
}

static sb_status report_build(const sb_gpu_program *program, cl_program built, int code) {
    size_t size = 0;
    sb_cl.clGetProgramBuildInfo(built, sb_cl.device, SB_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = size ? sb_allocate(size) : NULL;
    const bool has_log = log && !sb_cl.clGetProgramBuildInfo(
                                    built, sb_cl.device, SB_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    sb_fail(SB_ERROR_SYSTEM, "OpenCL cannot build %s.cl (error %d): %.400s", program->name, code,
            has_log ? log : "");
    sb_free(log);
    sb_cl.clReleaseProgram(built);
    return SB_ERROR_SYSTEM;
}

static sb_status build(int ordinal, const sb_gpu_program *program, sb_work work, void **module) {
    (void)ordinal;
    const char *source = (const char *)program->sources[work];
    int code = 0;
    cl_program built = sb_cl.clCreateProgramWithSource(sb_cl.context, 1, &source, NULL, &code);
    SB_TRY(sb_opencl_check("take a program", code));
    code =
        sb_cl.clBuildProgram(built, 1, &sb_cl.device,
                             "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt -w", NULL, NULL);
    if (code)
        return report_build(program, built, code);
    *module = built;
    return SB_OK;
}

static sb_status find(int ordinal, void *module, const char *name, void **kernel) {
    (void)ordinal;
    int code = 0;
    *kernel = sb_cl.clCreateKernel(module, name, &code);
    return sb_opencl_check("find a kernel", code);
}

/* A kernel holds its arguments until it is queued, so one thread at a time sets them. */
static int queue_kernel(const sb_queue *queue, const sb_gpu_launch *what, cl_mem arguments,
                        cl_event *event) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const size_t block = SB_GPU_THREADS, grid = block * what->blocks;
    sb_gpu_values values = what->values;
    int code = 0;
    pthread_mutex_lock(&lock);
    for (unsigned i = 0; i < SB_GPU_BUFFERS && !code; i++) {
        size_t offset = 0;
        cl_mem buffer = what->buffers[i] ? sb_opencl_buffer(what->buffers[i], &offset) : NULL;
        values.offsets[i] += (int64_t)offset;
        code = sb_cl.clSetKernelArg(what->kernel, i, sizeof(cl_mem), (const void *)&buffer);
    }
    code = code ? code : sb_cl.clSetKernelArg(what->kernel, SB_GPU_BUFFERS, sizeof values, &values);
    code = code ? code
                : sb_cl.clSetKernelArg(what->kernel, SB_GPU_BUFFERS + 1, sizeof(cl_mem),
                                       (const void *)&arguments);
    code = code ? code
                : sb_cl.clEnqueueNDRangeKernel(queue->handle, what->kernel, 1, NULL, &grid, &block,
                                               0, NULL, event);
    pthread_mutex_unlock(&lock);
    return code ? code : sb_cl.clFlush(queue->handle);
}

/* OpenCL's kernels do not look at the stop flag, for the reason in dialect.h. So after a kernel
 * that may have set it, the host waits and reads it. */
static sb_status read_stop_flag(sb_opencl_queue *own) {
    sb_stop_flags flags;
    if (!own->is_flag_unread)
        return SB_OK;
    SB_TRY(sb_opencl_copy(&own->queue, SB_TO_HOST, &flags, own->queue.flags, sizeof flags));
    own->is_flag_unread = false;
    own->is_stopped = flags.is_stopped;
    return SB_OK;
}

static bool is_given_flags(const sb_queue *queue, const sb_gpu_launch *what) {
    for (int i = 0; i < SB_GPU_BUFFERS; i++)
        if (what->buffers[i] == queue->flags)
            return true;
    return false;
}

/* The arguments are larger than the 1024 bytes that OpenCL promises, so they go in a buffer. */
static sb_status launch(sb_queue *queue, const sb_gpu_launch *what) {
    sb_opencl_queue *own = (sb_opencl_queue *)queue;
    cl_event event = NULL;
    int code = 0;
    SB_TRY(read_stop_flag(own));
    if (own->is_stopped)
        return SB_OK;
    own->is_flag_unread = is_given_flags(queue, what);
    cl_mem arguments =
        sb_cl.clCreateBuffer(sb_cl.context, SB_CL_MEM_READ_ONLY | SB_CL_MEM_COPY_HOST_PTR,
                             what->argument_bytes, (void *)what->arguments, &code);
    SB_TRY(sb_opencl_check("take a kernel's arguments", code));
    code = queue_kernel(queue, what, arguments, own->is_timing ? &event : NULL);
    sb_cl.clReleaseMemObject(arguments);
    if (event && own->last)
        sb_cl.clReleaseEvent(own->last);
    if (event)
        *(own->first ? &own->last : &own->first) = event;
    return sb_opencl_check("launch a kernel", code);
}

const sb_gpu_driver sb_opencl = {{.open = sb_opencl_open,
                                  .model = model,
                                  .allocate = sb_opencl_allocate,
                                  .release = sb_opencl_release,
                                  .owner = sb_opencl_owner,
                                  .plan_index_check = sb_gpu_plan_index_check,
                                  .queue_bytes = sizeof(sb_opencl_queue),
                                  .open_queue = sb_opencl_open_queue,
                                  .close_queue = sb_opencl_close_queue,
                                  .finish = sb_opencl_finish,
                                  .copy = sb_opencl_copy,
                                  .upload = sb_opencl_upload,
                                  .copy_unless_stopped = sb_gpu_copy_unless_stopped,
                                  .allocate_in_order = sb_opencl_allocate_in_order,
                                  .release_in_order = sb_opencl_release_in_order,
                                  .start_timer = start_timer,
                                  .stop_timer = stop_timer},
                                 describe,
                                 build,
                                 find,
                                 launch};
