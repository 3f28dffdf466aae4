/* Lays weights [N, K] out as core/packed.h describes. It only moves bits, so it has no kernel of
 * its own. */
#include "base/parallel.h"
#include "core/packed.h"
#include "gpu/steps.h"
#include "kernels/strided/strided.h"
#include "ops/pack/pack.h"

#include <inttypes.h>
#include <string.h>

typedef struct pack_plan {
    sb_tensor weight;
    const sb_mover *mover;
    int64_t panels;
    int workers;
} pack_plan;

typedef struct pack_job {
    const pack_plan *plan;
    const char *weight;
    char *packed;
} pack_job;

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    return sb_packed_init(outputs, problem->operands[0]);
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *weight = problem->operands[0];
    pack_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    made->weight = *weight;
    made->mover = sb_find_mover((sb_isa)planner->settings.isa, sb_element_bytes(weight->dtype));
    made->panels = planner->tasks = sb_divide_up(weight->shape[0], sb_panel_width(weight->dtype));
    made->workers = sb_useful_workers(planner->settings.threads, (double)sb_tensor_count(weight));
    planner->repacked = 1;
    sb_plan_note(planner, "%" PRId64 " panels", made->panels);
    return SB_OK;
}

/* Two rows of 16 become 16 pairs, the first row in the high halves. */
static void interleave_rows(uint16_t *panel, int64_t depth) {
    for (int64_t k = 0; k < depth; k += 2, panel += 32) {
        uint16_t rows[32];
        memcpy(rows, panel, sizeof rows);
        for (int j = 0; j < 16; j++) {
            panel[2 * j + 1] = rows[j];
            panel[2 * j] = rows[16 + j];
        }
    }
}

static void pack_panel(const void *context, int64_t index, int worker) {
    (void)worker;
    const pack_job *job = context;
    const sb_tensor *weight = &job->plan->weight;
    const int width = sb_panel_width(weight->dtype), bytes = sb_element_bytes(weight->dtype);
    const int64_t depth = weight->shape[1], panel_bytes = sb_panel_bytes(weight->dtype, depth);
    const int64_t outputs = sb_min(width, weight->shape[0] - index * width);
    char *panel = job->packed + index * panel_bytes;

    const int64_t filled = outputs == width ? depth * width * bytes : 0;
    memset(panel + filled, 0, (size_t)(panel_bytes - filled));
    sb_axes axes = {0};
    sb_axes_add(&axes, (sb_axis){outputs, {1, weight->strides[0]}});
    sb_axes_add(&axes, (sb_axis){depth, {width, weight->strides[1]}});
    job->plan->mover->move(panel, job->weight + index * width * weight->strides[0] * bytes, &axes,
                           bytes, false, &(sb_lookahead){0});
    if (weight->dtype == SB_BF16) {
        const int32_t least = sb_least_exponent((const uint16_t *)panel, depth * width);
        interleave_rows((uint16_t *)panel, depth);
        memcpy(panel + panel_bytes - SB_CACHE_LINE, &least, sizeof least);
    }
}

static sb_status run(const void *state, const sb_launch *launch) {
    const pack_job job = {state, launch->data[0], launch->data[1]};
    sb_parallel((int)sb_min(launch->threads, job.plan->workers), job.plan->panels, pack_panel,
                &job);
    return SB_OK;
}

static const char *const cases[] = {"[1,1]", "[0,5]", "[16,64]", "[37,71]", NULL};

const sb_op sb_op_pack = {
    .info = {.name = "pack",
             .summary = "weights [N, K] laid out once for linear, einsum and contract",
             .inputs = "weight",
             .min_inputs = 1,
             .max_inputs = 1,
             .output_count = 1,
             .dtypes = SB_FLOAT_DTYPES,
             .level = SB_LEVEL_BATCH,
             .cases = cases},
    .fixed_dtype = true,
    .infer = infer,
    .kernels = {[SB_CPU] = {plan, run}, SB_ON_GPUS(sb_pack_gpu_plan)},
    .reference = sb_pack_reference,
};
