/* Chooses a tensor-core kernel for a product, and gives it its grid and its tensor maps. */
#include "gpu/kernels/mma.h"

#include <string.h>

extern sb_gpu_program sb_program_mma, sb_program_wgmma_sm90;

#define MMA_ROW(rows, columns, depth, stages, warps_down, warps_across, cost)                      \
    {"mma_" #rows "x" #columns,                                                                    \
     false,                                                                                        \
     rows,                                                                                         \
     columns,                                                                                      \
     depth,                                                                                        \
     stages,                                                                                       \
     32 * (warps_down) * (warps_across),                                                           \
     MMA_STAGE_BYTES(rows, columns, depth) * (stages),                                             \
     cost},
#define WGMMA_ROW(rows, columns, depth, stages, cost)                                              \
    {"wgmma_" #rows "x" #columns,                                                                  \
     true,                                                                                         \
     rows,                                                                                         \
     columns,                                                                                      \
     depth,                                                                                        \
     stages,                                                                                       \
     WGMMA_THREADS(rows),                                                                          \
     WGMMA_SHARED_BYTES(rows, columns, depth, stages),                                             \
     cost},

static const sb_mma_kernel kernels[] = {MMA_KERNEL_LIST(MMA_ROW) WGMMA_KERNEL_LIST(WGMMA_ROW)};

enum {
    LONGEST_AXIS = 1 << 30, /* the kernels count in 32 bits, and reach a little past the end */
    BAND_ROWS = 2048,       /* about the side of the square that one wave of blocks covers */
    FEWEST_TERMS_FOR_MULTICAST = 128,
    FEWEST_LINES_FOR_MULTICAST = 17
};

const sb_mma_kernel *sb_mma_kernel_of(int variant) { return &kernels[variant / SB_MMA_LOOPS]; }

/* ---- The problem as one matrix and up to three axes of batch ---- */

static mma_axis narrowed(const sb_axis *axis) {
    mma_axis made = {.length = (int32_t)sb_max(axis->length, 1)};
    memcpy(made.strides, axis->strides, sizeof made.strides);
    return made;
}

/* Further axes of rows or of columns count as batch, along which the other input stays put. */
static bool describe_axes(const sb_gemm_problem *problem, mma_arguments *p) {
    const sb_axes *const groups[] = {&problem->rows, &problem->columns, &problem->batch};
    int used = 0;
    for (int group = 0; group < SB_COUNT(groups); group++) {
        for (int i = groups[group] == &problem->batch ? 0 : 1; i < groups[group]->rank; i++) {
            if (used == MMA_BATCH_AXES)
                return false;
            p->batch[used++] = narrowed(&groups[group]->axis[i]);
        }
    }
    while (used < MMA_BATCH_AXES)
        p->batch[used++].length = 1;
    p->rows = narrowed(problem->rows.axis);
    p->columns = narrowed(problem->columns.axis);
    p->depth = narrowed(problem->depth.axis);
    return true;
}

static bool describe_problem(const sb_gemm_problem *problem, const sb_gpu_step *step,
                             mma_arguments *p) {
    const int64_t matrices = sb_axes_count(&problem->batch), rows = sb_axes_count(&problem->rows),
                  columns = sb_axes_count(&problem->columns);
    if (sb_max(sb_max(matrices, sb_axes_count(&problem->depth)), sb_max(rows, columns)) >
        LONGEST_AXIS)
        return false;
    *p = (mma_arguments){.part_stride = matrices * rows * columns, .multicast = MMA_NO_MULTICAST};
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        p->dtypes[operand] =
            step->buffers[operand].kind == SB_GPU_NOWHERE ? -1 : (int)problem->dtypes[operand];
    p->is_mn_major[GEMM_A] =
        !sb_mma_has_aligned_rows(problem->depth.axis, problem->rows.axis, GEMM_A);
    p->is_mn_major[GEMM_B] =
        !sb_mma_has_aligned_rows(problem->depth.axis, problem->columns.axis, GEMM_B);
    return describe_axes(problem, p);
}

/* ---- Tensor maps ---- */

/* A box has `height` rows, which run along `inner`. */
static sb_gpu_map map_of(const mma_arguments *p, int operand, const mma_axis *inner,
                         const mma_axis *outer, int height) {
    sb_gpu_map map = {.buffer = operand,
                      .element_bytes = sizeof(uint16_t),
                      .rank = 2 + MMA_BATCH_AXES,
                      .shape = {inner->length, outer->length},
                      .strides = {inner->strides[operand], outer->strides[operand]},
                      .box = {MMA_BOX_WIDTH, height, 1, 1, 1},
                      .swizzle = MMA_BOX_WIDTH * sizeof(uint16_t)};
    for (int i = 0; i < MMA_BATCH_AXES; i++) {
        const int64_t stride = p->batch[i].strides[operand];
        map.shape[2 + i] = stride || operand == GEMM_OUT ? p->batch[i].length : 1;
        map.strides[2 + i] = stride;
    }
    return map;
}

/* A box of few rows is cut to whole periods of the swizzle, to spare TMA from filling in zeros. */
static int count_loaded_rows(const sb_mma_kernel *kernel, const mma_arguments *p) {
    return p->is_mn_major[GEMM_A] ? kernel->rows
                                  : (int)sb_min(kernel->rows, sb_round_up(p->rows.length, 8));
}

static sb_gpu_map input_map(const sb_mma_kernel *kernel, const mma_arguments *p, int input) {
    const mma_axis *lines = input == GEMM_A ? &p->rows : &p->columns;
    if (p->is_mn_major[input])
        return map_of(p, input, lines, &p->depth, kernel->depth);
    return map_of(p, input, &p->depth, lines,
                  input == GEMM_A ? count_loaded_rows(kernel, p) : kernel->columns);
}

static bool can_store_boxes(const sb_mma_kernel *kernel, const mma_arguments *p,
                            const sb_gpu_map *out) {
    return kernel->is_wgmma && kernel->columns >= MMA_BOX_WIDTH && p->dtypes[GEMM_OUT] != SB_F32 &&
           p->columns.length % SB_MMA_ALIGNMENT == 0 && sb_gpu_map_fits(out) &&
           (p->dtypes[GEMM_C] < 0 || !p->rows.strides[GEMM_C]);
}

/* ---- The choice of a kernel ---- */

/* Tests lower the threshold, so that small products take the tiles of large ones. */
static int64_t count_multiprocessors(const sb_planner *planner) {
    return sb_max(sb_min(sb_gpu_facts_of(planner)->multiprocessors, sb_gpu_blocks_wanted), 2);
}

/* A cluster counts as one tile, on one multiprocessor. */
typedef struct tiling {
    int64_t down, across, tiles, waves;
    int cluster;
} tiling;

static tiling tile_with(const sb_planner *planner, const sb_mma_kernel *kernel,
                        const mma_arguments *p, int multicast) {
    tiling made = {.down = sb_divide_up(p->rows.length, kernel->rows << (multicast == GEMM_B)),
                   .across =
                       sb_divide_up(p->columns.length, kernel->columns << (multicast == GEMM_A)),
                   .cluster = multicast == MMA_NO_MULTICAST ? 1 : 2};
    made.tiles = made.down * made.across * sb_divide_up(p->depth.length, SB_LONGEST_CHAIN);
    for (int i = 0; i < MMA_BATCH_AXES; i++)
        made.tiles *= p->batch[i].length;
    made.waves = sb_divide_up(made.tiles, count_multiprocessors(planner) / made.cluster);
    return made;
}

static bool can_serve(const sb_planner *planner, const sb_mma_kernel *kernel,
                      const mma_arguments *p) {
    const sb_gpu_facts *gpu = sb_gpu_facts_of(planner);
    const sb_gpu_map a = input_map(kernel, p, GEMM_A), b = input_map(kernel, p, GEMM_B);
    const bool wants_wgmma = gpu->has_wgmma && sb_gpu_map_fits(&a) && sb_gpu_map_fits(&b);
    return kernel->is_wgmma == wants_wgmma && kernel->shared_bytes <= gpu->shared_bytes &&
           !(kernel->is_wgmma && kernel->columns < MMA_BOX_WIDTH && p->is_mn_major[GEMM_B]) &&
           tile_with(planner, kernel, p, MMA_NO_MULTICAST).tiles <= LONGEST_AXIS;
}

/* The kernel whose waves of tiles end first, or NULL. */
static const sb_mma_kernel *choose_kernel(const sb_planner *planner, const mma_arguments *p) {
    const sb_mma_kernel *best = NULL;
    int64_t least_cost = INT64_MAX;
    for (const sb_mma_kernel *kernel = kernels; kernel < kernels + SB_COUNT(kernels); kernel++) {
        if (!can_serve(planner, kernel, p))
            continue;
        const int64_t cost =
            tile_with(planner, kernel, p, MMA_NO_MULTICAST).waves * kernel->step_cost;
        if (cost < least_cost) {
            best = kernel;
            least_cost = cost;
        }
    }
    return best;
}

/* Multicast spares the L2 cache most on the input with more lines in a tile. It does not pay where
 * pairing the tiles takes another wave. */
static int choose_multicast(const sb_planner *planner, const sb_mma_kernel *kernel,
                            const mma_arguments *p) {
    if (!kernel->is_wgmma || p->depth.length < FEWEST_TERMS_FOR_MULTICAST)
        return MMA_NO_MULTICAST;
    const tiling alone = tile_with(planner, kernel, p, MMA_NO_MULTICAST);
    const int larger = kernel->rows > kernel->columns ? GEMM_A : GEMM_B;
    const int inputs[] = {larger, larger == GEMM_A ? GEMM_B : GEMM_A};
    for (int i = 0; i < SB_COUNT(inputs); i++) {
        const tiling paired = tile_with(planner, kernel, p, inputs[i]);
        const int lines = inputs[i] == GEMM_A ? p->rows.length : p->columns.length;
        if (lines >= FEWEST_LINES_FOR_MULTICAST && paired.tiles < alone.tiles &&
            paired.waves <= alone.waves)
            return inputs[i];
    }
    return MMA_NO_MULTICAST;
}

/* ---- The step ---- */

static bool inputs_and_out_are_aligned(const sb_gpu_launch *launch) {
    return sb_gpu_gemm_inputs_are_aligned(launch) && sb_gpu_address(launch, GEMM_OUT) % 16 == 0;
}

sb_status sb_mma_add(sb_planner *planner, int variant, mma_arguments *p, sb_gpu_step *step) {
    const sb_mma_kernel *kernel = sb_mma_kernel_of(variant);
    const sb_gpu_map maps[] = {[GEMM_A] = input_map(kernel, p, GEMM_A),
                               [GEMM_B] = input_map(kernel, p, GEMM_B),
                               [GEMM_OUT] =
                                   map_of(p, GEMM_OUT, &p->columns, &p->rows, MMA_WARP_ROWS)};
    const tiling grid = tile_with(planner, kernel, p, p->multicast);
    p->tiles_down = (int32_t)grid.down;
    p->tiles_across = (int32_t)grid.across;
    p->tiles = (int32_t)grid.tiles;
    p->band_height =
        (int32_t)sb_min(BAND_ROWS / (kernel->rows << (p->multicast == GEMM_B)), grid.down);
    p->loaded_rows = count_loaded_rows(kernel, p);
    p->stores_boxes = can_store_boxes(kernel, p, &maps[GEMM_OUT]);
    step->when = p->stores_boxes ? inputs_and_out_are_aligned : sb_gpu_gemm_inputs_are_aligned;

    sb_gpu_step added = *step;
    added.program = kernel->is_wgmma ? &sb_program_wgmma_sm90 : &sb_program_mma;
    added.kernel = kernel->name;
    added.blocks = grid.tiles;
    added.threads = kernel->threads;
    added.shared_bytes = kernel->shared_bytes;
    added.self_test = sb_mma_self_test;
    added.variant = variant;
    added.form = variant % SB_MMA_LOOPS;
    if (kernel->is_wgmma) {
        added.blocks =
            sb_min(grid.tiles, count_multiprocessors(planner) / grid.cluster) * grid.cluster;
        added.cluster = grid.cluster > 1 ? grid.cluster : 0;
        added.maps = maps;
        added.map_count = p->stores_boxes ? GEMM_OUT + 1 : GEMM_OUT;
    }
    return sb_gpu_add(planner, &added, p, sizeof *p);
}

sb_status sb_mma_plan(sb_planner *planner, const sb_gemm_problem *problem, sb_gpu_step step,
                      sb_gpu_test **when) {
    mma_arguments p;
    const sb_mma_kernel *kernel =
        describe_problem(problem, &step, &p) ? choose_kernel(planner, &p) : NULL;
    if (!kernel)
        return SB_OK;
    p.multicast = choose_multicast(planner, kernel, &p);
    const int variant = (int)(kernel - kernels) * SB_MMA_LOOPS +
                        (p.is_mn_major[GEMM_A] ? SB_MMA_A_IS_MN_MAJOR : 0) +
                        (p.is_mn_major[GEMM_B] ? SB_MMA_B_IS_MN_MAJOR : 0) +
                        (p.dtypes[GEMM_A] == SB_F16 ? SB_MMA_IS_F16 : 0);
    SB_TRY(sb_mma_add(planner, variant, &p, &step));
    *when = step.when;
    sb_plan_note(planner, "%s-major a, %s-major b%s%s", p.is_mn_major[GEMM_A] ? "M" : "K",
                 p.is_mn_major[GEMM_B] ? "N" : "K",
                 p.multicast == GEMM_A   ? ", multicast of a"
                 : p.multicast == GEMM_B ? ", multicast of b"
                                         : "",
                 p.stores_boxes ? ", TMA stores" : "");
    return SB_OK;
}
