#include "llm/model/runner.h"

#include "llm/model/memory.h"

#include <sys/mman.h>

enum { ALIGNMENT = 64, WEIGHT_REGION_BYTES = 256 << 20 };

sb_status llm_runner_open(llm_runner *runner, const sb_options *settings) {
    runner->settings = settings ? *settings : (sb_options)SB_OPTIONS_INIT;
    IO_TRY(sb_options_resolve(&runner->settings));
    runner->settings.size = sizeof runner->settings;
    runner->device = (sb_device)runner->settings.device;
    return runner->device == SB_CPU ? SB_OK : sb_stream_create(&runner->stream, runner->device, 0);
}

void llm_runner_close(llm_runner *runner) {
    sb_stream_destroy(runner->stream);
    for (size_t i = 0; i < runner->regions.count; i++)
        llm_region_close(&runner->regions.at[i]);
    free(runner->regions.at);
}

sb_status llm_region_open(llm_region *region, sb_device device, size_t bytes) {
    void *start = NULL;
    bytes += !bytes; /* a rank may have no heads */
    if (device != SB_CPU)
        IO_TRY(sb_device_alloc(device, bytes, &start));
    else if ((start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) == MAP_FAILED)
        return IO_FAIL(SB_ERROR_MEMORY, "out of memory for %zu bytes%s", bytes,
                       (int64_t)bytes > llm_address_space_left()
                           ? ", which is more than ulimit -v or -d leaves"
                           : "");
    *region = (llm_region){start, bytes, device};
    return SB_OK;
}

void llm_region_close(llm_region *region) {
    if (region->device != SB_CPU)
        sb_device_free(region->device, region->start);
    else if (region->start)
        munmap(region->start, region->bytes);
    *region = (llm_region){0};
}

sb_status llm_allocate(llm_runner *runner, sb_device device, size_t bytes, void **memory) {
    IO_TRY(LLM_ROOM(&runner->regions, 1));
    IO_TRY(llm_region_open(&runner->regions.at[runner->regions.count], device, bytes));
    *memory = runner->regions.at[runner->regions.count++].start;
    return SB_OK;
}

sb_status llm_allocate_weights(llm_runner *runner, size_t bytes, void **memory) {
    llm_region *spare = &runner->spare;
    if (runner->device != SB_CPU)
        return llm_allocate(runner, runner->device, bytes, memory);
    bytes += -bytes % ALIGNMENT;
    if (bytes >= spare->bytes) {
        const size_t size =
            bytes + (size_t)llm_least(WEIGHT_REGION_BYTES, llm_address_space_left() / 16);
        IO_TRY(llm_allocate(runner, SB_CPU, size, memory));
        *spare = (llm_region){*memory, size, SB_CPU};
#ifdef MADV_HUGEPAGE
        madvise(spare->start, spare->bytes, MADV_HUGEPAGE);
#endif
    }
    *memory = spare->start;
    spare->start += bytes;
    spare->bytes -= bytes;
    return SB_OK;
}

sb_status llm_allocate_mirror(llm_runner *runner, size_t bytes, llm_mirror *mirror) {
    IO_TRY(llm_allocate(runner, SB_CPU, bytes, &mirror->host));
    mirror->device = mirror->host;
    return runner->device == SB_CPU ? SB_OK
                                    : llm_allocate(runner, runner->device, bytes, &mirror->device);
}

sb_tensor llm_tensor(const llm_runner *runner, void *data, sb_dtype dtype, int rank,
                     const int64_t *shape) {
    sb_tensor tensor = {.data = data, .rank = -1}; /* which every operator refuses */
    sb_tensor_init(&tensor, data, dtype, rank, shape);
    tensor.device = runner->device;
    return tensor;
}

sb_tensor llm_slice(sb_tensor tensor, int axis, int64_t first, int64_t count) {
    tensor.data =
        (char *)tensor.data + first * tensor.strides[axis] * (int64_t)sb_dtype_size(tensor.dtype);
    tensor.shape[axis] = count;
    return tensor;
}

sb_tensor llm_select(sb_tensor tensor, int64_t index) {
    tensor = llm_slice(tensor, 0, index, 1);
    tensor.rank--;
    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = tensor.shape[axis + 1];
        tensor.strides[axis] = tensor.strides[axis + 1];
    }
    return tensor;
}

sb_tensor llm_send(llm_runner *runner, const void *host, sb_tensor tensor) {
    if (runner->status == SB_OK && host != tensor.data)
        runner->status = sb_device_copy(runner->device, SB_TO_DEVICE, tensor.data, host,
                                        sb_tensor_bytes(&tensor), runner->stream);
    return tensor;
}

sb_status llm_wait(llm_runner *runner) {
    const sb_status queued = sb_stream_wait(runner->stream);
    return runner->status = queued != SB_OK ? queued : runner->status;
}

sb_status llm_receive(llm_runner *runner, llm_mirror mirror, size_t bytes) {
    if (runner->status == SB_OK && mirror.host != mirror.device)
        runner->status = sb_device_copy(runner->device, SB_TO_HOST, mirror.host, mirror.device,
                                        bytes, runner->stream);
    return llm_wait(runner);
}

sb_status llm_agree(llm_runner *runner, sb_status status, const char *what, const void *bytes,
                    size_t size) {
    if (runner->mesh && !runner->has_failed_together) {
        status = sb_mesh_agree(runner->mesh, status, what, bytes, size);
        runner->has_failed_together = status != SB_OK;
    }
    return status;
}

void llm_gather(llm_runner *runner, sb_tensor own, int axis, const int64_t *lengths,
                sb_tensor all) {
    if (runner->mesh && runner->status == SB_OK) {
        runner->status = sb_all_gather(runner->mesh, &own, axis, lengths, &all, NULL);
        runner->has_failed_together = runner->status != SB_OK;
    }
}

void llm_call(llm_runner *runner, const char *op, const sb_tensor *operands, int count,
              const sb_attr *attrs, int attr_count) {
    const sb_tensor *present[SB_MAX_INPUTS];
    int present_count = 0;
    for (int i = 0; i < count; i++)
        if (operands[i].data)
            present[present_count++] = &operands[i];
    if (runner->status == SB_OK)
        runner->status = sb_call(op, present, present_count, attrs, attr_count, &runner->settings,
                                 runner->stream);
}
