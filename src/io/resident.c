#include "io/resident.h"

#include "io/failure.h"

/* Negative strides put the lowest address before `data`. */
static size_t bytes_before(const sb_tensor *tensor) {
    int64_t elements = 0;
    for (int axis = 0; axis < tensor->rank && tensor->format == SB_STRIDED; axis++)
        if (tensor->strides[axis] < 0)
            elements -= tensor->strides[axis] * (tensor->shape[axis] - 1);
    return sb_tensor_bytes(tensor) ? (size_t)elements * sb_dtype_size(tensor->dtype) : 0;
}

sb_status io_resident_allocate(io_resident *resident, size_t bytes, void **memory) {
    *memory = NULL;
    if (!bytes)
        return SB_OK;
    IO_TRY(sb_device_alloc(resident->device, bytes, memory));
    resident->blocks[resident->block_count++] = *memory;
    return SB_OK;
}

static sb_status upload(io_resident *resident, const sb_tensor *host, sb_tensor *copy) {
    const size_t before = bytes_before(host), bytes = sb_tensor_bytes(host);
    IO_TRY(io_resident_allocate(resident, bytes, &copy->data));
    if (!bytes)
        return SB_OK;
    IO_TRY(sb_device_copy(resident->device, SB_TO_DEVICE, copy->data, (char *)host->data - before,
                          bytes, NULL));
    copy->data = (char *)copy->data + before;
    return SB_OK;
}

sb_status io_resident_upload(io_resident *resident, const sb_tensor *hosts, int count,
                             sb_tensor *copies) {
    for (int i = 0; i < count; i++) {
        int first = 0;
        while (hosts[first].data != hosts[i].data ||
               sb_tensor_bytes(&hosts[first]) != sb_tensor_bytes(&hosts[i]) ||
               bytes_before(&hosts[first]) != bytes_before(&hosts[i]))
            first++;
        copies[i] = hosts[i];
        copies[i].device = resident->device;
        copies[i].data = copies[first].data;
        if (first == i && resident->device != SB_CPU)
            IO_TRY(upload(resident, &hosts[i], &copies[i]));
    }
    return SB_OK;
}

sb_status io_resident_download(const sb_tensor *copy, const sb_tensor *host) {
    const size_t before = bytes_before(host), bytes = sb_tensor_bytes(host);
    if (copy->device == SB_CPU || !bytes)
        return SB_OK;
    return sb_device_copy(copy->device, SB_TO_HOST, (char *)host->data - before,
                          (char *)copy->data - before, bytes, NULL);
}

void io_resident_release(io_resident *resident) {
    while (resident->block_count)
        sb_device_free(resident->device, resident->blocks[--resident->block_count]);
}
