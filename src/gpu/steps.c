#include "gpu/steps.h"

#include "base/host.h"
#include "gpu/programs.h"
#include "kernels/tree.h"

#include <inttypes.h>
#include <string.h>

#define SAME(a, b) ((int)(a) == (int)(b))
_Static_assert(SAME(GPU_F64, SB_F64) && SAME(GPU_BF16, SB_BF16) && SAME(GPU_I64, SB_I64) &&
                   SAME(GPU_BOOL, SB_BOOL) && SAME(GPU_PROD, SB_FOLD_PROD) &&
                   SAME(GPU_MIN, SB_FOLD_MIN) && SAME(SB_GPU_AXES, SB_MAX_AXES) &&
                   SB_MAX_SCALARS == 4 && SB_AXIS_OPERANDS == 4,
               "the kernels' constants are the host's");

/* So that a launch has fewer than 2^32 threads, which every runtime takes. */
enum { MOST_BLOCKS = 1 << 23 };

/* CUDA's limits on a grid. */
enum { LONGEST_GRID_X = INT32_MAX, LONGEST_GRID_Y_OR_Z = 65535 };

/* A plan's state is a list of these. The last has no kernel. */
typedef struct stored_step {
    sb_gpu_step step;
    const sb_gpu_driver *driver;
    sb_gpu_kernel *kernel, *wide_kernel;
    size_t argument_bytes;
    int64_t arguments[]; /* which the step's tensor maps follow */
} stored_step;

static const sb_gpu_map *maps_of(const stored_step *stored) {
    return (const sb_gpu_map *)((const char *)stored->arguments + stored->argument_bytes);
}

static const stored_step *next_of(const stored_step *stored) {
    return (const stored_step *)(maps_of(stored) + stored->step.map_count);
}

static bool is_portable(const sb_gpu_step *step) { return step->program->sources[step->work]; }

const sb_gpu_facts *sb_gpu_facts_of(const sb_planner *planner) {
    const sb_device device = (sb_device)planner->settings.device;
    return sb_gpu_driver_of(device)->facts(sb_device_ordinal(device));
}

static sb_status check_limits(const sb_gpu_step *step, size_t argument_bytes) {
    if (argument_bytes > SB_GPU_ARGUMENT_BYTES || step->map_count > SB_GPU_MAPS)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "the kernel %s has too many arguments", step->kernel);
    if (argument_bytes % sizeof(int64_t))
        return SB_INVALID("the arguments of the kernel %s are not whole words", step->kernel);
    if ((!is_portable(step) && step->blocks > LONGEST_GRID_X) ||
        sb_max(step->grid_y, step->grid_z) > LONGEST_GRID_Y_OR_Z)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "the kernel %s has too many blocks", step->kernel);
    for (int i = 0; i < step->map_count; i++)
        if (!sb_gpu_map_fits(&step->maps[i]))
            return SB_FAIL(SB_ERROR_UNSUPPORTED, "tensor map %d of the kernel %s is beyond TMA", i,
                           step->kernel);
    return SB_OK;
}

static sb_status append(sb_planner *planner, const stored_step *added, const void *arguments) {
    const size_t map_bytes = (size_t)added->step.map_count * sizeof(sb_gpu_map);
    const stored_step *end = planner->state;
    while (end && end->kernel)
        end = next_of(end);
    const size_t used = end ? (size_t)((const char *)end - (char *)planner->state) : 0;
    char *grown = sb_allocate(used + 2 * sizeof *added + added->argument_bytes + map_bytes);
    if (!grown)
        return SB_ERROR_MEMORY;
    if (used)
        memcpy(grown, planner->state, used);
    stored_step *stored = memcpy(grown + used, added, sizeof *added);
    memcpy(stored->arguments, arguments, added->argument_bytes);
    if (map_bytes)
        memcpy((void *)maps_of(stored), added->step.maps, map_bytes);
    memset((void *)next_of(stored), 0, sizeof *added);
    sb_free(planner->state);
    planner->state = grown;
    return SB_OK;
}

static int threads_of(const sb_gpu_step *step) {
    return step->threads ? step->threads : SB_GPU_THREADS;
}

static void describe(sb_planner *planner, const sb_gpu_step *step) {
    const int64_t blocks = step->blocks * sb_max(step->grid_y, 1) * sb_max(step->grid_z, 1);
    if (blocks > planner->tasks) {
        planner->tasks = blocks;
        planner->block = threads_of(step);
    }
    sb_plan_note(planner, "%s on %" PRId64 " block%s",
                 step->wide_kernel ? step->wide_kernel : step->kernel, blocks,
                 blocks == 1 ? "" : "s");
}

static sb_status prepare_kernel(const sb_planner *planner, const sb_gpu_step *step,
                                const char *name, sb_gpu_kernel **kernel) {
    SB_TRY(sb_gpu_find_kernel((sb_device)planner->settings.device, step->program, step->work, name,
                              step->form, kernel));
    if (!step->self_test)
        return SB_OK;
    return sb_gpu_test_once(&planner->settings, *kernel, step->self_test, step->variant);
}

sb_status sb_gpu_add(sb_planner *planner, const sb_gpu_step *step, const void *arguments,
                     size_t bytes) {
    stored_step added = {*step, sb_gpu_driver_of((sb_device)planner->settings.device),
                         .argument_bytes = bytes};
    if (!step->blocks)
        return SB_OK;
    SB_TRY(check_limits(step, bytes));
    SB_TRY(prepare_kernel(planner, step, step->kernel, &added.kernel));
    if (step->wide_kernel)
        SB_TRY(prepare_kernel(planner, step, step->wide_kernel, &added.wide_kernel));
    SB_TRY(append(planner, &added, arguments));
    if (!step->is_unlisted && !step->unless) /* a step with `unless` only stands in for another */
        describe(planner, step);
    return SB_OK;
}

bool sb_gpu_is_aligned(const sb_gpu_launch *launch) {
    uintptr_t address_bits = 0;
    for (int i = 0; i < SB_GPU_BUFFERS; i++)
        address_bits |= sb_gpu_address(launch, i);
    return address_bits % 16 == 0;
}

static void *address_of(const sb_gpu_place *place, const sb_launch *run) {
    switch (place->kind) {
    case SB_GPU_OPERAND: return run->data[place->operand];
    case SB_GPU_WORKSPACE: return run->workspace;
    case SB_GPU_FLAGS: return run->queue->flags;
    case SB_GPU_REPORT: return run->queue->report;
    default: return NULL;
    }
}

static sb_status take_step(const stored_step *stored, const void *arguments, const sb_launch *run) {
    const sb_gpu_step *step = &stored->step;
    sb_gpu_launch launch = {
        .values = {.stop_flags = (uintptr_t)run->queue->flags, .node = run->queue->node},
        .arguments = arguments,
        .argument_bytes = stored->argument_bytes,
        .grid_y = (unsigned)sb_max(step->grid_y, 1),
        .grid_z = (unsigned)sb_max(step->grid_z, 1),
        .cluster = (unsigned)step->cluster,
        .threads = (unsigned)threads_of(step),
        .shared_bytes = (unsigned)step->shared_bytes,
        .maps = step->map_count ? maps_of(stored) : NULL,
        .map_count = step->map_count};
    memcpy(launch.values.scalars, run->scalars, sizeof launch.values.scalars);
    if (step->unscaled)
        launch.values.scalars[0] = 1;
    for (int i = 0; i < SB_GPU_BUFFERS; i++) {
        launch.buffers[i] = address_of(&step->buffers[i], run);
        launch.values.offsets[i] = step->buffers[i].offset;
    }
    if ((step->when && !step->when(&launch)) || (step->unless && step->unless(&launch)))
        return SB_OK;
    sb_gpu_kernel *kernel =
        stored->wide_kernel && sb_gpu_is_aligned(&launch) ? stored->wide_kernel : stored->kernel;
    launch.kernel = kernel->handle;
    if (step->self_test)
        sb_gpu_note_launch(kernel, step->self_test);
    const int64_t at_once = is_portable(step) ? MOST_BLOCKS : LONGEST_GRID_X;
    for (; launch.values.first_block < step->blocks; launch.values.first_block += at_once) {
        launch.blocks = (unsigned)sb_min(step->blocks - launch.values.first_block, at_once);
        SB_TRY(stored->driver->launch(run->queue, &launch));
    }
    return SB_OK;
}

sb_status sb_gpu_run(const void *state, const sb_launch *launch) {
    for (const stored_step *stored = state; stored && stored->kernel; stored = next_of(stored))
        SB_TRY(take_step(stored, stored->arguments, launch));
    return SB_OK;
}

sb_status sb_gpu_launch_step(const sb_gpu_step *step, const void *arguments, size_t bytes,
                             const sb_launch *run) {
    const sb_device device = run->queue->device;
    stored_step alone = {*step, sb_gpu_driver_of(device), .argument_bytes = bytes};
    SB_TRY(sb_gpu_find_kernel(device, step->program, step->work, step->kernel, step->form,
                              &alone.kernel));
    return take_step(&alone, arguments, run);
}

/* Empty axes are left out, since a kernel divides by the lengths. */
sb_gpu_axes sb_gpu_axes_of(const sb_axes *axes) {
    sb_gpu_axes made = {.count = sb_axes_count(axes)};
    made.rank = made.count ? axes->rank : 0;
    _Static_assert(sizeof made.axis == sizeof axes->axis, "an axis is five words in both");
    memcpy(made.axis, axes->axis, (size_t)made.rank * sizeof(sb_axis));
    return made;
}

bool sb_gpu_steps_by_quads(const sb_gpu_axes *axes, int first_axis, int operand) {
    for (int i = first_axis; i < axes->rank; i++)
        if (axes->axis[i].strides[operand] % 4)
            return false;
    return true;
}

bool sb_gpu_is_wide(sb_work work, int64_t dtype, const sb_gpu_axes *lines, const sb_gpu_axes *along,
                    int operand) {
    return work == SB_WORK_F32 && (dtype == SB_F32 || dtype == SB_F16 || dtype == SB_BF16) &&
           along->rank == 1 && along->axis[0].strides[operand] == 1 && along->count % 4 == 0 &&
           sb_gpu_steps_by_quads(lines, 0, operand);
}

sb_axis sb_gpu_lines_of(sb_gpu_axes *lines, const sb_axes *axes) {
    sb_axes sorted = *axes, others = {0};
    sb_axes_sort(&sorted, 0);
    sb_axes_merge(&sorted);
    for (int i = 1; i < sorted.rank; i++)
        sb_axes_add(&others, sorted.axis[i]);
    *lines = sb_gpu_axes_of(&others);
    return sorted.rank ? sorted.axis[0] : (sb_axis){.length = 1};
}
