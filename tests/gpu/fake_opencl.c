/* A libOpenCL.so.1 with one device, which has everything but answers FAKE_QUESTION with
 * FAKE_ANSWER. It gets no further than being chosen. Link it with a second build, under -DREST. */
#include "gpu/opencl/api.h"

#include <stdlib.h>
#include <string.h>

#define ABSENT(result, name, parameters) void name(void) __attribute__((weak, alias("never")));
#ifdef REST
static void never(void) { abort(); }
SB_OPENCL_FUNCTIONS(ABSENT)
#else

int clGetPlatformIDs(unsigned room, cl_platform_id *platforms, unsigned *count) {
    *platforms = NULL;
    *count = room > 0;
    return 0;
}

int clGetDeviceIDs(cl_platform_id platform, uint64_t type, unsigned room, cl_device_id *devices,
                   unsigned *count) {
    (void)platform, (void)type;
    *devices = NULL;
    *count = room > 0;
    return 0;
}

int clGetDeviceInfo(cl_device_id device, unsigned question, size_t room, void *answer,
                    size_t *size) {
    const char *denied = getenv("FAKE_QUESTION"), *given = getenv("FAKE_ANSWER");
    const uint64_t value = denied && given && question == strtoul(denied, NULL, 0)
                               ? strtoul(given, NULL, 0)
                               : UINT32_MAX;
    (void)device, (void)room, (void)size;
    memcpy(answer, question == SB_CL_DEVICE_NAME ? "Mock GPU" : (const void *)&value,
           question == SB_CL_DEVICE_NAME ? sizeof "Mock GPU" : sizeof value);
    return 0;
}

#endif
