#include "io/array.h"

#include "core/dtype.h"
#include "io/failure.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "files and digests take a tensor's memory to be little-endian");

sb_status io_array_allocate(io_array *array) {
    sb_tensor *tensor = &array->tensor;
    const size_t bytes = sb_tensor_bytes(tensor);
    /* An empty tensor gets an address too, so that memcpy and its kin may be given it. */
    if (sb_device_alloc(SB_CPU, bytes ? bytes : 1, &array->allocation) != SB_OK)
        return IO_FAIL(SB_ERROR_MEMORY, "out of memory: %s%s takes %zu bytes",
                       sb_dtype_name(tensor->dtype), io_shape_of(tensor).text, bytes);
    tensor->data = array->allocation;
    return SB_OK;
}

static void copy_swapped(unsigned char *to, const unsigned char *from, size_t bytes, size_t width) {
    /* Widths are powers of two, so flipping the low bits of an offset mirrors its element. */
    for (size_t offset = 0; offset < bytes; offset++)
        to[offset] = from[offset ^ (width - 1)];
}

sb_status io_array_attach(io_array *array, const unsigned char *bytes, bool big_endian) {
    sb_tensor *tensor = &array->tensor;
    const size_t width = sb_dtype_size(tensor->dtype) >> sb_is_complex(tensor->dtype);
    if (!big_endian && (uintptr_t)bytes % width == 0) {
        tensor->data = (void *)bytes;
        return SB_OK;
    }
    IO_TRY(io_array_allocate(array));
    if (big_endian)
        copy_swapped(tensor->data, bytes, sb_tensor_bytes(tensor), width);
    else
        memcpy(tensor->data, bytes, sb_tensor_bytes(tensor));
    return SB_OK;
}

void io_array_release(io_array *array) {
    if (array->allocation)
        sb_device_free(SB_CPU, array->allocation);
    io_unmap(&array->mapping);
    *array = (io_array){0};
}

sb_status io_check_row_major(const sb_tensor *tensor) {
    if (tensor->format != SB_STRIDED)
        return IO_INVALID("a packed tensor is never stored in a file or given a digest, as its "
                          "layout may change between releases");
    if (tensor->device != SB_CPU)
        return IO_INVALID("the tensor is on device %s: copy it to the CPU first",
                          sb_device_name(tensor->device));
    if (sb_tensor_count(tensor) == 0)
        return SB_OK;
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return IO_INVALID("the tensor is not row-major: permute it into one that is");
        stride *= tensor->shape[axis];
    }
    return SB_OK;
}

uint64_t io_little_endian(const unsigned char *bytes, int count) {
    uint64_t value = 0;
    memcpy(&value, bytes, (size_t)count);
    return value;
}

io_shape_text io_shape_of(const sb_tensor *tensor) {
    io_shape_text shape = {"["};
    size_t length = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        length += (size_t)snprintf(shape.text + length, sizeof shape.text - length, "%s%" PRId64,
                                   axis ? "," : "", tensor->shape[axis]);
    shape.text[length] = ']';
    return shape;
}
