/* What a *.cu file starts with. Such a file is C++17 for CUDA alone, and is compiled once, with
 * SB_IN_F32. Its kernels have the parameters of dialect.h, and only dynamic shared memory. */
#ifndef SB_GPU_CUDA_KERNEL_CUH
#define SB_GPU_CUDA_KERNEL_CUH

#include "gpu/dialect.h"
#include "gpu/ptx.cuh"

using namespace ptx;

/* A kernel leaves registers for `blocks_at_once` blocks of `threads` on a multiprocessor. Its body
 * is skipped after a bad index. */
#define CUDA_KERNEL(name, type, threads, blocks_at_once)                                           \
    GUARDED_KERNEL(name, type, threads, blocks_at_once)

typedef struct tensor_maps {
    sb_gpu_tensor_map of[SB_GPU_MAPS];
} tensor_maps;

/* The same for a kernel whose step has tensor maps, which are MAPS[0] and on. */
#define TMA_KERNEL(name, type, threads, blocks_at_once)                                            \
    GUARDED_TMA_KERNEL(name, type, threads, blocks_at_once)
#define GUARDED_TMA_KERNEL(name, type, threads, blocks_at_once)                                    \
    SB_INLINE void name##_body(BUFFER_PARAMETERS, const type &arguments, const tensor_maps &maps); \
    ENTRY(name, threads, blocks_at_once, BUFFER_PARAMETERS, GRID_CONSTANT(type) arguments,         \
          GRID_CONSTANT(tensor_maps) maps) {                                                       \
        RETURN_IF_STOPPED();                                                                       \
        name##_body(BUFFER_NAMES, arguments, maps);                                                \
    }                                                                                              \
    SB_INLINE void name##_body(BUFFER_PARAMETERS, const type &arguments, const tensor_maps &maps)
#define MAPS (maps.of)

template <int DTYPE> SB_INLINE float unpack_low(uint32_t pair) {
    return DTYPE == GPU_F16 ? widen_f16((uint16_t)pair) : as_float(pair << 16);
}
template <int DTYPE> SB_INLINE float unpack_high(uint32_t pair) {
    return DTYPE == GPU_F16 ? widen_f16((uint16_t)(pair >> 16)) : as_float(pair & 0xffff0000);
}

template <class T> SB_INLINE T load_shared(uint32_t at) { return *shared_pointer<T>(at); }
template <class T> SB_INLINE void store_shared(uint32_t at, T x) { *shared_pointer<T>(at) = x; }

/* Tells wgmma where an operand lies, as in the PTX manual's "Matrix Descriptor Format". The swizzle
 * is 0, 32, 64 or 128 bytes, and its pattern starts at a multiple of 8 times that. */
SB_INLINE uint64_t matrix_descriptor(uint32_t at, int leading_bytes, int stride_bytes,
                                     int swizzle) {
    const uint32_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
    const uint32_t low = (at & 0x3ffff) >> 4 | (uint32_t)leading_bytes >> 4 << 16;
    return (uint64_t)((uint32_t)stride_bytes >> 4 | mode << 30) << 32 | low;
}

/* The usual box has 64 rows of 64 elements, with the 128-byte swizzle, at a multiple of 1024. */
enum { BOX_ROW_BYTES = 128, BOX_BYTES = 64 * BOX_ROW_BYTES };

/* The offset of one of a row's eight pieces of 16 bytes, in such a box of any height. */
SB_INLINE uint32_t swizzled(int row, int piece) {
    return (uint32_t)(row * BOX_ROW_BYTES + (piece ^ (row & 7)) * 16);
}

/* The 16 depths from 16 * step on. The box's rows run along the depth, so there are four steps. If
 * it is TRANSPOSED, each row is one depth, and the next 64 columns lie `box_bytes` further on. */
template <int TRANSPOSED>
SB_INLINE uint64_t describe_step(uint32_t box, int step, int box_bytes = BOX_BYTES) {
    const uint64_t first =
        matrix_descriptor(box, TRANSPOSED ? box_bytes : 16, 8 * BOX_ROW_BYTES, BOX_ROW_BYTES);
    const uint32_t step_bytes = TRANSPOSED ? 16 * BOX_ROW_BYTES : 16 * sizeof(uint16_t);
    return first >> 32 << 32 | ((uint32_t)first + step * (step_bytes >> 4));
}

#endif
