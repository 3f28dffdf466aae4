#include "gpu/steps.h"

#include "base/host.h"
#include "kernels/tree.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#define SAME(a, b) ((int)(a) == (int)(b))
_Static_assert(SAME(GPU_F64, SB_F64) && SAME(GPU_BF16, SB_BF16) && SAME(GPU_I64, SB_I64) &&
                   SAME(GPU_BOOL, SB_BOOL) && SAME(GPU_PROD, SB_FOLD_PROD) &&
                   SAME(GPU_MIN, SB_FOLD_MIN) && SAME(SB_GPU_LEAF, SB_LEAF) &&
                   SAME(SB_GPU_AXES, SB_MAX_AXES) && SB_MAX_SCALARS == 4 && SB_AXIS_OPERANDS == 4,
               "the kernels' constants are the host's");

/* So that a launch has fewer than 2^32 threads, which every runtime takes. */
enum { MOST_BLOCKS = 1 << 23 };

/* A plan's state is a list of these. The last has no kernel. */
typedef struct stored_step {
    sb_gpu_step step;
    const sb_gpu_driver *driver;
    void *kernel, *wide_kernel;
    size_t argument_bytes;
    int64_t arguments[];
} stored_step;

static const stored_step *next_of(const stored_step *stored) {
    return (const stored_step *)((const char *)stored->arguments + stored->argument_bytes);
}

static const sb_gpu_driver *driver_of(sb_device device) {
#ifdef SB_WITH_CUDA
    if (device == SB_CUDA)
        return &sb_cuda;
#endif
    (void)device;
    return &sb_opencl;
}

static sb_status find_kernel(sb_device device, const sb_gpu_step *step, const char *name,
                             void **kernel) {
    struct sb_gpu_module *module = &step->program->loaded[device][step->work];
    if (!module->handle)
        SB_TRY(driver_of(device)->build(step->program, step->work, &module->handle));
    for (int i = 0; i < SB_GPU_KERNELS_IN_PROGRAM; i++) {
        if (!module->names[i]) {
            SB_TRY(driver_of(device)->find(module->handle, name, &module->kernels[i]));
            module->names[i] = name;
        }
        *kernel = module->kernels[i];
        if (!strcmp(module->names[i], name))
            return SB_OK;
    }
    return SB_FAIL(SB_ERROR_UNSUPPORTED, "%s.cl has too many kernels", step->program->name);
}

sb_status sb_gpu_add(sb_planner *planner, const sb_gpu_step *step, const void *arguments,
                     size_t bytes) {
    static pthread_mutex_t locks[SB_DEVICE_COUNT] = {
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    const sb_device device = (sb_device)planner->settings.device;
    stored_step added = {*step, driver_of(device), .argument_bytes = bytes};
    if (!step->blocks)
        return SB_OK;
    if (bytes > SB_GPU_ARGUMENT_BYTES)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "the kernel %s has too many arguments", step->kernel);
    pthread_mutex_lock(&locks[device]);
    sb_status found = find_kernel(device, step, step->kernel, &added.kernel);
    if (found == SB_OK && step->wide_kernel)
        found = find_kernel(device, step, step->wide_kernel, &added.wide_kernel);
    pthread_mutex_unlock(&locks[device]);
    SB_TRY(found);

    const stored_step *end = planner->state;
    while (end && end->kernel)
        end = next_of(end);
    const size_t used = end ? (size_t)((const char *)end - (char *)planner->state) : 0;
    char *grown = sb_allocate(used + 2 * sizeof added + bytes);
    if (!grown)
        return SB_ERROR_MEMORY;
    if (used)
        memcpy(grown, planner->state, used);
    memcpy(grown + used, &added, sizeof added);
    memcpy(grown + used + sizeof added, arguments, bytes);
    memset(grown + used + sizeof added + bytes, 0, sizeof added);
    sb_free(planner->state);
    planner->state = grown;
    planner->block = SB_GPU_THREADS;
    if (!step->unless) { /* which only stands in for another */
        planner->tasks = sb_max(planner->tasks, step->blocks);
        sb_plan_note(planner, "%s on %" PRId64 " block%s",
                     step->wide_kernel ? step->wide_kernel : step->kernel, step->blocks,
                     step->blocks == 1 ? "" : "s");
    }
    return SB_OK;
}

static sb_status take_step(const stored_step *stored, const sb_launch *run) {
    const sb_gpu_step *step = &stored->step;
    sb_gpu_launch launch = {stored->kernel, .arguments = stored->arguments,
                            .argument_bytes = stored->argument_bytes};
    memcpy(launch.values.scalars, run->scalars, sizeof launch.values.scalars);
    if (step->unscaled)
        launch.values.scalars[0] = 1;
    uintptr_t address_bits = 0;
    for (int i = 0; i < SB_GPU_BUFFERS; i++) {
        const sb_gpu_place *place = &step->buffers[i];
        launch.buffers[i] = place->kind == SB_GPU_OPERAND     ? run->data[place->operand]
                            : place->kind == SB_GPU_WORKSPACE ? run->workspace
                                                              : NULL;
        launch.values.offsets[i] = place->offset;
        address_bits |= sb_gpu_address(&launch, i);
    }
    if (stored->wide_kernel && address_bits % 16 == 0)
        launch.kernel = stored->wide_kernel;
    if ((step->when && !step->when(&launch)) || (step->unless && step->unless(&launch)))
        return SB_OK;
    for (; launch.values.first_block < step->blocks; launch.values.first_block += MOST_BLOCKS) {
        launch.blocks = (unsigned)sb_min(step->blocks - launch.values.first_block, MOST_BLOCKS);
        SB_TRY(stored->driver->launch(&launch));
    }
    return SB_OK;
}

sb_status sb_gpu_run(const void *state, const sb_launch *launch) {
    for (const stored_step *stored = state; stored && stored->kernel; stored = next_of(stored))
        SB_TRY(take_step(stored, launch));
    return SB_OK;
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
