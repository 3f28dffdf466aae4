/* Windows over planes that do not mix, as in pooling and depthwise convolution. A plane is one
 * channel of one image. Lanes run across planes, so all have the same window, even at an edge.
 *
 * The outputs are cut into tiles. An item of work is one tile of one vector of planes: it copies
 * the box of x under the tile into scratch, computes there, and stores the results. */
#ifndef SB_KERNELS_WINDOWS_PLANES_H
#define SB_KERNELS_WINDOWS_PLANES_H

#include "kernels/lines/lines.h"
#include "kernels/windows/window.h"

/* The operands of the planes' axes. The last two are the operator's own. */
enum { SB_PLANES_X, SB_PLANES_OUT, SB_PLANES_WEIGHT, SB_PLANES_BIAS };

/* The most positions in a box, and in a tile. A power of two, so a boxful of terms is a subtree. */
enum { SB_BOX_POSITIONS = 2048 };

typedef struct sb_planes {
    /* Set by the operator: */
    sb_window window;
    sb_axes axes;
    bool pads;     /* a box includes the padding, as +0; otherwise it ends where x does */
    bool in_order; /* tile after tile, the outputs come in row-major order */
    int lanes;

    /* Set by sb_planes_plan: */
    sb_dtype x_dtype, out_dtype;
    int64_t x_strides[SB_WINDOW_AXES], out_strides[SB_WINDOW_AXES];
    bool fits; /* a box can hold a window; if not, a tile is one output, and nothing is copied */
    int64_t count, tile[SB_WINDOW_AXES];
    struct {
        int64_t box, results, x_places, out_places, own;
    } scratch;
    sb_shares shares;
} sb_planes;

/* What `fits` will be. */
bool sb_planes_fit(const sb_planes *planes);

/* Sets the planner's tasks, workspace, FLOPs and description. The output is not empty. Each worker
 * gets `own_bytes` of scratch for the operator. */
void sb_planes_plan(sb_planes *planes, const sb_problem *problem, int64_t own_bytes,
                    sb_planner *planner);

#endif
