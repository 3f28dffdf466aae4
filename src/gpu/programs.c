#include "gpu/programs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

const sb_gpu_driver *sb_gpu_driver_of(sb_device device) {
#ifdef SB_WITH_CUDA
    if (sb_device_kind(device) == SB_CUDA)
        return &sb_cuda;
#endif
    (void)device;
    return &sb_opencl;
}

static sb_status find_or_load(sb_device device, sb_gpu_program *program, sb_work work,
                              const char *name, int form, sb_gpu_kernel **kernel) {
    const sb_gpu_driver *driver = sb_gpu_driver_of(device);
    const sb_device kind = sb_device_kind(device);
    const int ordinal = sb_device_ordinal(device);
    const sb_gpu_facts *gpu = driver->facts(ordinal);
    void *module = NULL, *handle = NULL;
    for (*kernel = program->loaded[kind]; *kernel; *kernel = (*kernel)->next) {
        if ((*kernel)->gpu != gpu || (*kernel)->work != work)
            continue;
        if ((*kernel)->form == form && !strcmp((*kernel)->name, name))
            return SB_OK;
        module = (*kernel)->module;
    }
    if (!(kind == SB_CUDA ? program->images : program->sources)[work])
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "the kernel %s is not built for %s", name, gpu->name);
    if (!module)
        SB_TRY(driver->build(ordinal, program, work, &module));
    SB_TRY(driver->find(ordinal, module, name, &handle));

    /* It outlives any allocator of the embedder's, so it comes from the C library's. */
    const size_t name_bytes = strlen(name) + 1;
    if (!(*kernel = malloc(sizeof **kernel + name_bytes)))
        return SB_FAIL(SB_ERROR_MEMORY, "out of memory for the kernel %s", name);
    **kernel =
        (sb_gpu_kernel){program->loaded[kind], gpu, work, form, module, handle, SB_GPU_UNTESTED};
    memcpy((*kernel)->name, name, name_bytes);
    program->loaded[kind] = *kernel;
    return SB_OK;
}

sb_status sb_gpu_find_kernel(sb_device device, sb_gpu_program *program, sb_work work,
                             const char *name, int form, sb_gpu_kernel **kernel) {
    static pthread_mutex_t locks[SB_DEVICE_COUNT] = {
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&locks[sb_device_kind(device)]);
    const sb_status status = find_or_load(device, program, work, name, form, kernel);
    pthread_mutex_unlock(&locks[sb_device_kind(device)]);
    return status;
}
