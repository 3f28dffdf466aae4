/* The part of OpenCL 1.2 that is used. tests/gpu/opencl_api.c holds every line to Khronos's cl.h.
 */
#ifndef SB_GPU_OPENCL_API_H
#define SB_GPU_OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;

#define CL_EVENTS unsigned, const cl_event *, cl_event *
#define CL_ANSWER size_t, void *, size_t *

#define SB_OPENCL_FUNCTIONS(X)                                                                     \
    X(int, clGetPlatformIDs, (unsigned, cl_platform_id *, unsigned *))                             \
    X(int, clGetDeviceIDs, (cl_platform_id, uint64_t, unsigned, cl_device_id *, unsigned *))       \
    X(int, clGetDeviceInfo, (cl_device_id, unsigned, CL_ANSWER))                                   \
    X(cl_context, clCreateContext,                                                                 \
      (const intptr_t *, unsigned, const cl_device_id *,                                           \
       void (*)(const char *, const void *, size_t, void *), void *, int *))                       \
    X(cl_command_queue, clCreateCommandQueue, (cl_context, cl_device_id, uint64_t, int *))         \
    X(int, clReleaseCommandQueue, (cl_command_queue))                                              \
    X(cl_mem, clCreateBuffer, (cl_context, uint64_t, size_t, void *, int *))                       \
    X(int, clReleaseMemObject, (cl_mem))                                                           \
    X(int, clEnqueueWriteBuffer,                                                                   \
      (cl_command_queue, cl_mem, unsigned, size_t, size_t, const void *, CL_EVENTS))               \
    X(int, clEnqueueReadBuffer,                                                                    \
      (cl_command_queue, cl_mem, unsigned, size_t, size_t, void *, CL_EVENTS))                     \
    X(int, clEnqueueCopyBuffer,                                                                    \
      (cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, CL_EVENTS))                       \
    X(cl_program, clCreateProgramWithSource,                                                       \
      (cl_context, unsigned, const char **, const size_t *, int *))                                \
    X(int, clBuildProgram,                                                                         \
      (cl_program, unsigned, const cl_device_id *, const char *, void (*)(cl_program, void *),     \
       void *))                                                                                    \
    X(int, clGetProgramBuildInfo, (cl_program, cl_device_id, unsigned, CL_ANSWER))                 \
    X(int, clReleaseProgram, (cl_program))                                                         \
    X(cl_kernel, clCreateKernel, (cl_program, const char *, int *))                                \
    X(int, clSetKernelArg, (cl_kernel, unsigned, size_t, const void *))                            \
    X(int, clEnqueueNDRangeKernel,                                                                 \
      (cl_command_queue, cl_kernel, unsigned, const size_t *, const size_t *, const size_t *,      \
       CL_EVENTS))                                                                                 \
    X(int, clFlush, (cl_command_queue))                                                            \
    X(int, clFinish, (cl_command_queue))                                                           \
    X(int, clGetEventProfilingInfo, (cl_event, unsigned, CL_ANSWER))                               \
    X(int, clReleaseEvent, (cl_event))

/* Each is SB_ and then Khronos's name. */
#define SB_OPENCL_CONSTANTS(X)                                                                     \
    X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                        \
    X(CL_OUT_OF_RESOURCES, -5)                                                                     \
    X(CL_OUT_OF_HOST_MEMORY, -6)                                                                   \
    X(CL_INVALID_BUFFER_SIZE, -61)                                                                 \
    X(CL_DEVICE_TYPE_GPU, 1 << 2)                                                                  \
    X(CL_DEVICE_TYPE, 0x1000)                                                                      \
    X(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                       \
    X(CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)                                                          \
    X(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)                                                           \
    X(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                            \
    X(CL_DEVICE_ENDIAN_LITTLE, 0x1026)                                                             \
    X(CL_DEVICE_NAME, 0x102B)                                                                      \
    X(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032)                                                          \
    X(CL_FP_DENORM, 1 << 0)                                                                        \
    X(CL_FP_INF_NAN, 1 << 1)                                                                       \
    X(CL_FP_ROUND_TO_NEAREST, 1 << 2)                                                              \
    X(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 1 << 7)                                                 \
    X(CL_QUEUE_PROFILING_ENABLE, 1 << 1)                                                           \
    X(CL_MEM_READ_WRITE, 1 << 0)                                                                   \
    X(CL_MEM_READ_ONLY, 1 << 2)                                                                    \
    X(CL_MEM_COPY_HOST_PTR, 1 << 5)                                                                \
    X(CL_PROGRAM_BUILD_LOG, 0x1183)                                                                \
    X(CL_PROFILING_COMMAND_START, 0x1282)                                                          \
    X(CL_PROFILING_COMMAND_END, 0x1283)

#define SB_OPENCL_CONSTANT(name, value) SB_##name = (value),
enum { SB_OPENCL_CONSTANTS(SB_OPENCL_CONSTANT) };

#define SB_CL_DEVICE_TYPE_ALL 0xFFFFFFFF

#endif
