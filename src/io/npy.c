#include "io/npy.h"

#include "core/dtype.h"
#include "io/failure.h"
#include "io/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_BYTES = sizeof magic - 1,
    LENGTH_OFFSET = MAGIC_BYTES + 2,
    WRITTEN_HEADER_OFFSET = LENGTH_OFFSET + 2,
    DATA_ALIGNMENT = 64
};

bool io_npy_has_magic(const io_mapping *file) {
    return file->size >= MAGIC_BYTES && !memcmp(file->bytes, magic, MAGIC_BYTES);
}

static sb_status truncated_header(const char *path, const io_mapping *file) {
    return IO_INVALID("%s is truncated: it ends after %zu bytes, inside its header", path,
                      file->size);
}

static sb_status read_header(const char *path, const io_mapping *file, io_npy_header *header,
                             size_t *data_offset) {
    if (file->size >= MAGIC_BYTES && !io_npy_has_magic(file))
        return IO_INVALID("%s is not a .npy file: it does not start with \\x93NUMPY", path);
    if (file->size < LENGTH_OFFSET)
        return truncated_header(path, file);
    const int major = file->bytes[MAGIC_BYTES], minor = file->bytes[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return IO_FAIL(SB_ERROR_UNSUPPORTED,
                       "%s is in .npy format %d.%d; only 1.0, 2.0 and 3.0 can be read", path, major,
                       minor);
    const int length_bytes = major == 1 ? 2 : 4;
    const size_t start = LENGTH_OFFSET + (size_t)length_bytes;
    if (file->size < start)
        return truncated_header(path, file);
    const size_t length = io_little_endian(file->bytes + LENGTH_OFFSET, length_bytes);
    if (length > IO_NPY_HEADER_LIMIT)
        return IO_INVALID("%s claims a header of %zu bytes; the limit is %d", path, length,
                          IO_NPY_HEADER_LIMIT);
    if (file->size - start < length)
        return truncated_header(path, file);
    *data_offset = start + length;
    const sb_status status = io_npy_header_parse((const char *)file->bytes + start, length, header);
    return status == SB_OK ? SB_OK : IO_FAIL(status, "%s: %s", path, sb_last_error());
}

static sb_status dtype_of(const char *path, const char *descr, sb_dtype *dtype) {
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    /* The code is a kind's letter and a size, as in "f4". */
    const size_t digits = *code ? strspn(code + 1, "0123456789") : 0;
    if (digits && digits <= 2 && !code[1 + digits] && sb_find_dtype(*code, atoi(code + 1), dtype))
        return SB_OK;
    /* ml_dtypes saves its bfloat16 as two opaque bytes, and nothing in the file says so. */
    return IO_FAIL(SB_ERROR_UNSUPPORTED, "%s has the unsupported dtype '%s': %s", path, descr,
                   strcmp(code, "V2")
                       ? "use float16, float32, float64, int8 to int64, uint8 to uint32, bool, "
                         "complex64 or complex128"
                       : "if that is bfloat16, store it in a .safetensors file");
}

static void use_fortran_strides(sb_tensor *tensor) {
    int64_t stride = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->strides[axis] = stride;
        stride *= tensor->shape[axis] ? tensor->shape[axis] : 1;
    }
}

/* The tensor's data is then its bytes in the mapping, which may be unaligned or big-endian. */
static sb_status find_array(const char *path, const io_mapping *file, sb_tensor *tensor,
                            bool *is_big_endian) {
    io_npy_header header;
    size_t data_offset;
    sb_dtype dtype;
    IO_TRY(read_header(path, file, &header, &data_offset));
    IO_TRY(dtype_of(path, header.descr, &dtype));
    if (sb_tensor_init(tensor, NULL, dtype, header.rank, header.shape) != SB_OK)
        return IO_INVALID("%s: %s", path, sb_last_error());
    if (header.fortran_order)
        use_fortran_strides(tensor);
    const uint64_t needed = (uint64_t)sb_tensor_count(tensor) * sb_dtype_size(dtype);
    if (file->size - data_offset < needed)
        return IO_INVALID("%s is truncated: %s%s needs %" PRIu64 " bytes of data, and it has %zu",
                          path, sb_dtype_name(dtype), io_shape_of(tensor).text, needed,
                          file->size - data_offset);
    tensor->data = (void *)(file->bytes + data_offset);
    *is_big_endian = header.descr[0] == '>';
    return SB_OK;
}

sb_status io_npy_read(const char *path, const io_mapping *file, io_array *array) {
    bool is_big_endian;
    IO_TRY(find_array(path, file, &array->tensor, &is_big_endian));
    return io_array_attach(array, array->tensor.data, is_big_endian);
}

bool io_npy_holds_several(const io_mapping *file) {
    sb_tensor first;
    if (find_array("", file, &first, &(bool){false}) != SB_OK)
        return false;
    const unsigned char *end = (const unsigned char *)first.data + sb_tensor_bytes(&first);
    return io_npy_has_magic(&(io_mapping){end, (size_t)(file->bytes + file->size - end)});
}

sb_status io_npy_check_dtype(const char *path, sb_dtype dtype) {
    sb_dtype read_back;
    if (sb_find_dtype(sb_facts_of(dtype)->kind, sb_element_bytes(dtype), &read_back) &&
        read_back == dtype)
        return SB_OK;
    return IO_FAIL(SB_ERROR_UNSUPPORTED,
                   "cannot write %s: .npy has no %s; write a .safetensors file, or choose another "
                   "dtype, as in --dtype f32",
                   path, sb_dtype_name(dtype));
}

sb_status io_npy_write(io_output *output, const sb_tensor *tensor) {
    IO_TRY(io_check_row_major(tensor));
    IO_TRY(io_npy_check_dtype(output->path, tensor->dtype));
    char head[sizeof(io_shape_text) + SB_MAX_RANK + 3 * (size_t)DATA_ALIGNMENT];
    size_t used = WRITTEN_HEADER_OFFSET;
    used += (size_t)snprintf(head + used, sizeof head - used,
                             "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                             sb_dtype_size(tensor->dtype) == 1 ? '|' : '<',
                             sb_facts_of(tensor->dtype)->kind, sb_element_bytes(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        used += (size_t)snprintf(head + used, sizeof head - used, "%s%" PRId64, axis ? ", " : "",
                                 tensor->shape[axis]);
    used +=
        (size_t)snprintf(head + used, sizeof head - used, "%s), }", tensor->rank == 1 ? "," : "");
    while ((used + 1) % DATA_ALIGNMENT)
        head[used++] = ' ';
    head[used++] = '\n';

    const uint16_t length = (uint16_t)(used - WRITTEN_HEADER_OFFSET);
    memcpy(head, magic, MAGIC_BYTES);
    head[MAGIC_BYTES] = 1;
    head[MAGIC_BYTES + 1] = 0;
    memcpy(head + LENGTH_OFFSET, &length, sizeof length);
    io_output_write(output, head, used);
    io_output_write(output, tensor->data, sb_tensor_bytes(tensor));
    return SB_OK;
}
