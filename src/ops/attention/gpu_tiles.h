/* Plans attention's tensor-core kernels. */
#ifndef SB_OPS_ATTENTION_GPU_TILES_H
#define SB_OPS_ATTENTION_GPU_TILES_H

#include "ops/attention/gpu.h"
#include "ops/attention/gpu_tile_arguments.h"

typedef enum sb_attention_method {
    SB_NO_METHOD,
    SB_PREFILL_MMA,
    SB_PREFILL_WGMMA,
    SB_DECODE,
    SB_DECODE_SPLIT,
    SB_METHOD_COUNT
} sb_attention_method;

/* How a call reaches the tensor cores. A mixed batch has both methods. */
typedef struct sb_attention_tiles {
    sb_attention_method prefill, decode;
    int instance; /* of the kernels, in the order of EACH_TILE_KERNEL */
    int multiprocessors;
    tile_arguments arguments;
    sb_gpu_map maps[2]; /* of k and of v, for wgmma */
} sb_attention_tiles;

enum { SB_TILE_WIDTHS = 3, SB_TILE_INSTANCES = 2 * SB_TILE_WIDTHS };

static inline int sb_width_of_instance(int instance) { return 64 << instance % SB_TILE_WIDTHS; }

static inline sb_dtype sb_dtype_of_instance(int instance) {
    return instance < SB_TILE_WIDTHS ? SB_BF16 : SB_F16;
}

/* False if the GPU's arithmetic is another one, or the kernels cannot take the layout. */
bool sb_attention_choose_tiles(const sb_planner *planner, const sb_attention *call,
                               sb_attention_tiles *tiles);

/* Whether a run's q, k, v and output are aligned to 16 bytes, and it has no soft cap. The steps are
 * taken only then. */
sb_gpu_test sb_attention_launch_fits;

/* `redo_place` is the workspace's offset of a byte for each row, which marks those that the plain
 * kernel must compute again. It may be -1 for decoding without a mask, which marks none. */
sb_status sb_attention_add_tiles(sb_planner *planner, const sb_attention *call,
                                 const sb_attention_buffers *buffers,
                                 const sb_attention_tiles *tiles, int64_t redo_place);

/* The variant is method * SB_TILE_INSTANCES + instance. */
sb_gpu_self_test sb_attention_self_test;

#endif
