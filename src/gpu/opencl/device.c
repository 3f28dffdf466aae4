/* Chooses an OpenCL device that can give the contract's bits, and opens it. */
#include "gpu/arguments.h"
#include "gpu/opencl/opencl.h"

#include <stdlib.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64, LOCAL_BYTES = 32 << 10 };

sb_opencl_device sb_cl;

sb_status sb_opencl_check(const char *doing, int code) {
    if (code == SB_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == SB_CL_OUT_OF_HOST_MEMORY)
        return SB_FAIL(SB_ERROR_MEMORY, "OpenCL cannot %s: it is out of memory", doing);
    return code ? SB_FAIL(SB_ERROR_SYSTEM, "OpenCL cannot %s: error %d", doing, code) : SB_OK;
}

/* Answers are 4 or 8 bytes wide, and hosts little-endian. One that is refused reads as 0. */
static uint64_t ask(cl_device_id device, unsigned question) {
    uint64_t answer = 0;
    sb_cl.clGetDeviceInfo(device, question, sizeof answer, &answer, NULL);
    return answer;
}

static const char *what_it_lacks(cl_device_id device) {
    const uint64_t floats = ask(device, SB_CL_DEVICE_SINGLE_FP_CONFIG);
    if (!(floats & SB_CL_FP_DENORM))
        return "subnormal numbers";
    if (!(floats & SB_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT))
        return "correctly rounded division and square roots";
    if (!(floats & SB_CL_FP_INF_NAN) || !(floats & SB_CL_FP_ROUND_TO_NEAREST))
        return "infinities, or rounding to nearest";
    if (!ask(device, SB_CL_DEVICE_DOUBLE_FP_CONFIG))
        return "double precision";
    if (!ask(device, SB_CL_DEVICE_ENDIAN_LITTLE))
        return "little-endian memory";
    if (ask(device, SB_CL_DEVICE_MAX_WORK_GROUP_SIZE) < SB_GPU_THREADS ||
        ask(device, SB_CL_DEVICE_LOCAL_MEM_SIZE) < LOCAL_BYTES)
        return "work-groups of 256 threads with 32 KB of local memory";
    return NULL;
}

static unsigned list_devices(cl_device_id devices[MOST_DEVICES]) {
    cl_platform_id platforms[MOST_PLATFORMS];
    unsigned platform_count = 0, count = 0;
    if (sb_cl.clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count))
        return 0;
    for (unsigned i = 0; i < platform_count && i < MOST_PLATFORMS && count < MOST_DEVICES; i++) {
        unsigned found = 0;
        if (!sb_cl.clGetDeviceIDs(platforms[i], SB_CL_DEVICE_TYPE_ALL, MOST_DEVICES - count,
                                  devices + count, &found))
            count = (unsigned)sb_min(count + found, MOST_DEVICES);
    }
    return count;
}

static int merit(cl_device_id device) {
    return 2 * !what_it_lacks(device) + !!(ask(device, SB_CL_DEVICE_TYPE) & SB_CL_DEVICE_TYPE_GPU);
}

static sb_status choose_device(void) {
    cl_device_id devices[MOST_DEVICES];
    const unsigned count = list_devices(devices);
    if (!count)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "OpenCL finds no device; install the GPU's driver, or "
                                             "pocl-opencl-icd to run the kernels on the CPU");
    const char *wanted = getenv("SAMEBITS_OPENCL_DEVICE");
    unsigned long best = 0;
    if (wanted && *wanted) {
        char *end;
        if ((best = strtoul(wanted, &end, 10)) >= count || *end)
            return SB_INVALID("SAMEBITS_OPENCL_DEVICE is '%.64s', but the devices are 0 to %u",
                              wanted, count - 1);
    } else {
        for (unsigned i = 1; i < count; i++)
            best = merit(devices[i]) > merit(devices[best]) ? i : best;
    }
    sb_cl.device = devices[best];
    SB_TRY(sb_opencl_check("name its device",
                           sb_cl.clGetDeviceInfo(sb_cl.device, SB_CL_DEVICE_NAME, sizeof sb_cl.name,
                                                 sb_cl.name, NULL)));
    const char *lacked = what_it_lacks(sb_cl.device);
    return lacked ? SB_FAIL(SB_ERROR_UNSUPPORTED, "%.200s lacks %s", sb_cl.name, lacked) : SB_OK;
}

static sb_status start(int ordinal) {
    static const char *const names[] = {SB_OPENCL_FUNCTIONS(SB_GPU_NAME) NULL};
    int code = 0;
    (void)ordinal;
    SB_TRY(sb_gpu_load("libOpenCL.so.1",
                       "install ocl-icd-libopencl1, and the GPU's OpenCL driver or pocl-opencl-icd",
                       names, &sb_cl));
    SB_TRY(choose_device());
    sb_cl.memory_bytes = ask(sb_cl.device, SB_CL_DEVICE_GLOBAL_MEM_SIZE);
    sb_cl.context = sb_cl.clCreateContext(NULL, 1, &sb_cl.device, NULL, NULL, &code);
    SB_TRY(sb_opencl_check("make a context", code));
    sb_cl.side_queue = sb_cl.clCreateCommandQueue(sb_cl.context, sb_cl.device, 0, &code);
    return sb_opencl_check("make a queue", code);
}

sb_status sb_opencl_open(int ordinal) {
    static sb_gpu_opening opening = SB_GPU_OPENING_INIT;
    return sb_gpu_open_once(&opening, start, ordinal);
}
