/* All that differs between CUDA C and OpenCL C in a kernel, beside simd/gpu.h. The build compiles
 * each *.cl file once for each working type, with SB_IN_F32, SB_IN_F64 or SB_IN_I64 defined.
 *
 *     KERNEL(name, type) { ... ARGUMENTS->field ... BUFFER(0) ... SCALAR(0) ... }
 *
 * Every thread of a block must reach every BARRIER, so none returns before the last. Not even all
 * of them together may: after such a return, PoCL 3 miscompiles what single threads do.
 *
 * After a bad index, a kernel's body does not run. On CUDA the kernel tests its queue's stop flag,
 * which never changes while it runs. On OpenCL it could not return, so the host does not launch it.
 */
#ifndef SB_GPU_DIALECT_H
#define SB_GPU_DIALECT_H

#include "gpu/arguments.h"
#ifdef __CUDACC__
#include "gpu/ptx.cuh"
#endif

#define BUFFER_PARAMETERS                                                                          \
    GLOBAL char *buffer0, GLOBAL char *buffer1, GLOBAL char *buffer2, GLOBAL char *buffer3,        \
        GLOBAL char *buffer4, GLOBAL char *buffer5, GLOBAL char *buffer6, GLOBAL char *buffer7,    \
        const sb_gpu_values values

#ifdef __CUDACC__
#ifdef SB_IN_F64 /* whose values take two registers each */
#define REGISTERS_IN_VALUE 2
#else
#define REGISTERS_IN_VALUE 1
#endif
#define GLOBAL
#define LOCAL
#define FIXED const
#define SHARED __shared__ __align__(16)
#define SHARED_BYTES (48 << 10)
#define THREAD ((int)threadIdx.x)
#define BLOCK (values.first_block + blockIdx.x)
#define BARRIER() ptx::sync_block()
#define STOP_FLAGS ((const sb_stop_flags *)values.stop_flags)
#define RETURN_IF_STOPPED()                                                                        \
    if (STOP_FLAGS->is_stopped)                                                                    \
    return
#define BUFFER_NAMES buffer0, buffer1, buffer2, buffer3, buffer4, buffer5, buffer6, buffer7, values
#define GUARDED_KERNEL(name, type, threads, blocks_at_once)                                        \
    SB_INLINE void name##_body(BUFFER_PARAMETERS, const type &arguments);                          \
    ENTRY(name, threads, blocks_at_once, BUFFER_PARAMETERS, GRID_CONSTANT(type) arguments) {       \
        RETURN_IF_STOPPED();                                                                       \
        name##_body(BUFFER_NAMES, arguments);                                                      \
    }                                                                                              \
    SB_INLINE void name##_body(BUFFER_PARAMETERS, const type &arguments)
#define KERNEL_FOR(blocks_at_once, name, type)                                                     \
    GUARDED_KERNEL(name, type, SB_GPU_THREADS,                                                     \
                   ((blocks_at_once) + REGISTERS_IN_VALUE - 1) / REGISTERS_IN_VALUE)
#define ARGUMENTS (&arguments)
#define FENCE_FOR_HOST() __threadfence_system()
#define mul_hi __umul64hi
#define clz __clz
#else
#define GLOBAL __global
#define LOCAL __local
#define FIXED __constant
#define SHARED __local __attribute__((aligned(16)))
#define SHARED_BYTES (32 << 10)
#define THREAD ((int)get_local_id(0))
#define BLOCK (values.first_block + (int64_t)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define KERNEL_FOR(blocks_at_once, name, type)                                                     \
    __kernel __attribute__((reqd_work_group_size(SB_GPU_THREADS, 1, 1))) void name(                \
        BUFFER_PARAMETERS, __constant type *arguments)
#define ARGUMENTS arguments
#define FENCE_FOR_HOST() /* which reads only after a wait */
#endif

/* A kernel leaves registers for at least this many blocks on a multiprocessor. */
#define KERNEL(name, type) KERNEL_FOR(2, name, type)

#define BUFFER(i) (buffer##i + values.offsets[i])
#define SCALAR(i) ((real)values.scalars[i])
#define ROLLED _Pragma("unroll 1")

/* A loop that holds a barrier, and whose count is at least 1. If the compiler does not know that,
 * PoCL copies all the code after the loop, so each such loop doubles the time to build. */
#define EACH_ROUND(i, count) ROLLED for (int64_t i = 0, is_due = 1; is_due; is_due = ++i < (count))

/* Threads that can trade values without a barrier. OpenCL 1.2 has none. */
#ifdef __CUDACC__
enum { WARP = 32 };
#define SHUFFLE(value, distance) ptx::shuffle_xor(value, distance)
#else
enum { WARP = 1 };
#define SHUFFLE(value, distance) (value)
#endif

/* Single instructions for what values.h and simd/half.h spell out. They agree but for which NaN
 * they give, and that never reaches memory. */
#if defined(__CUDACC__) && defined(SB_IN_F32)
#define HAS_F32_INSTRUCTIONS
SB_INLINE float maximum(float a, float b) { return ptx::max_nan(a, b); }
SB_INLINE float minimum(float a, float b) { return ptx::min_nan(a, b); }
SB_INLINE float from_f16(uint16_t bits) { return ptx::widen_f16(bits); }
SB_INLINE uint16_t to_f16(float x) { return x != x ? 0x7e00 : (uint16_t)ptx::pack<GPU_F16>(x, 0); }
#else
#define from_f16 sb_from_f16
#define to_f16 sb_to_f16
#endif

/* The value of the thread whose number differs from this one's in the bit `distance`. */
#define DEFINE_EXCHANGE(name, type)                                                                \
    SB_INLINE type name(LOCAL type *scratch, type value, int distance) {                           \
        if (WARP > 1 && distance < WARP)                                                           \
            return SHUFFLE(value, distance);                                                       \
        BARRIER();                                                                                 \
        scratch[THREAD] = value;                                                                   \
        BARRIER();                                                                                 \
        return scratch[THREAD ^ distance];                                                         \
    }

DEFINE_EXCHANGE(exchange, real)
DEFINE_EXCHANGE(exchange_word, uint64_t)

#endif
