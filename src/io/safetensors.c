#include "io/safetensors.h"

#include "io/failure.h"
#include "io/json.h"
#include "io/near_names.h"
#include "io/output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, DATA_ALIGNMENT = 64 };

static const char *const dtype_names[] = {
    [SB_F32] = "F32", [SB_F64] = "F64", [SB_F16] = "F16", [SB_BF16] = "BF16",
    [SB_I8] = "I8",   [SB_I16] = "I16", [SB_I32] = "I32", [SB_I64] = "I64",
    [SB_U8] = "U8",   [SB_U16] = "U16", [SB_U32] = "U32", [SB_BOOL] = "BOOL",
};

enum { DTYPE_COUNT = sizeof dtype_names / sizeof dtype_names[0] };

typedef struct byte_range {
    uint64_t begin, end;
} byte_range;

bool io_safetensors_is_likely(const io_mapping *file) {
    return file->size > LENGTH_BYTES && file->bytes[LENGTH_BYTES] == '{';
}

static bool is_length(const json_t *value) {
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool read_range(const json_t *entry, byte_range *range) {
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const json_t *begin = json_array_get(offsets, 0), *end = json_array_get(offsets, 1);
    *range = (byte_range){(uint64_t)json_integer_value(begin), (uint64_t)json_integer_value(end)};
    return json_array_size(offsets) == 2 && is_length(begin) && is_length(end) &&
           range->begin <= range->end;
}

static sb_status check_entries(const io_safetensors *opened) {
    const char *name;
    json_t *entry;
    byte_range range;
    if (!json_is_object(opened->entries))
        return IO_INVALID("%s: malformed header: it is not a JSON object", opened->path);
    json_object_del(opened->entries, "__metadata__");
    json_object_foreach (opened->entries, name, entry) {
        if (read_range(entry, &range) && range.end > opened->data_size)
            return IO_INVALID("%s is truncated: tensor '%.100s' ends at byte %" PRIu64
                              " of the data, and there are %zu",
                              opened->path, name, range.end, opened->data_size);
    }
    return SB_OK;
}

sb_status io_safetensors_open(const char *path, const io_mapping *file, io_safetensors *opened) {
    *opened = (io_safetensors){.path = path};
    if (file->size < LENGTH_BYTES)
        return IO_INVALID("%s is truncated: it ends after %zu bytes, before its header", path,
                          file->size);
    const uint64_t length = io_little_endian(file->bytes, LENGTH_BYTES);
    if (length > IO_SAFETENSORS_HEADER_LIMIT)
        return IO_INVALID("%s claims a safetensors header of %" PRIu64 " bytes; the limit is %d",
                          path, length, IO_SAFETENSORS_HEADER_LIMIT);
    if (file->size - LENGTH_BYTES < length)
        return IO_INVALID("%s is truncated: it ends after %zu bytes, inside a header of %" PRIu64,
                          path, file->size, length);
    json_error_t error;
    opened->entries = json_loadb((const char *)file->bytes + LENGTH_BYTES, (size_t)length,
                                 JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!opened->entries)
        return IO_INVALID("%s: malformed header: %s, at byte %d of its JSON", path, error.text,
                          error.position);
    opened->data = file->bytes + LENGTH_BYTES + length;
    opened->data_size = file->size - LENGTH_BYTES - (size_t)length;
    const sb_status status = check_entries(opened);
    if (status != SB_OK)
        io_safetensors_close(opened);
    return status;
}

void io_safetensors_close(io_safetensors *opened) {
    json_decref(opened->entries);
    opened->entries = NULL;
}

static sb_status read_dtype(const json_t *entry, sb_dtype *dtype) {
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    if (!name)
        return IO_INVALID("it has no dtype");
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (!strcmp(name, dtype_names[i])) {
            *dtype = (sb_dtype)i;
            return SB_OK;
        }
    }
    return IO_FAIL(SB_ERROR_UNSUPPORTED, "its dtype %.20s is unsupported", name);
}

static sb_status describe(const json_t *entry, sb_tensor *tensor) {
    sb_dtype dtype;
    IO_TRY(read_dtype(entry, &dtype));
    const json_t *lengths = json_object_get(entry, "shape");
    if (!json_is_array(lengths))
        return IO_INVALID("it has no shape");
    const size_t rank = json_array_size(lengths);
    if (rank > SB_MAX_RANK)
        return IO_FAIL(SB_ERROR_UNSUPPORTED, "its rank is above the limit of %d", SB_MAX_RANK);
    int64_t shape[SB_MAX_RANK] = {0};
    for (size_t axis = 0; axis < rank; axis++) {
        if (!is_length(json_array_get(lengths, axis)))
            return IO_INVALID("its shape is not a list of integers of 0 or more");
        shape[axis] = json_integer_value(json_array_get(lengths, axis));
    }
    return sb_tensor_init(tensor, NULL, dtype, (int)rank, shape);
}

static sb_status read_entry(const io_safetensors *opened, const json_t *entry, sb_tensor *tensor) {
    IO_TRY(describe(entry, tensor));
    byte_range range;
    if (!read_range(entry, &range))
        return IO_INVALID("its data_offsets are not [begin, end] with 0 <= begin <= end");
    const uint64_t needed = (uint64_t)sb_tensor_count(tensor) * sb_dtype_size(tensor->dtype);
    if (range.end - range.begin != needed)
        return IO_INVALID("%s%s needs %" PRIu64 " bytes, and its data_offsets span %" PRIu64,
                          sb_dtype_name(tensor->dtype), io_shape_of(tensor).text, needed,
                          range.end - range.begin);
    tensor->data = (void *)(opened->data + range.begin);
    return SB_OK;
}

static sb_status no_such_tensor(const io_safetensors *opened, const char *name) {
    const size_t count = json_object_size(opened->entries);
    if (count == 0)
        return IO_INVALID("%s holds no tensors", opened->path);
    io_near_names near = {.wanted = name ? name : ""};
    for (void *at = json_object_iter(opened->entries); at;
         at = json_object_iter_next(opened->entries, at))
        io_near_names_offer(&near, json_object_iter_key(at));
    if (!name)
        return IO_INVALID("%s holds %zu tensors, so add :NAME to choose one, such as %s",
                          opened->path, count, io_near_names_text(&near));
    return IO_INVALID("%s has no tensor named '%.100s'; nearest of its %zu: %s", opened->path, name,
                      count, io_near_names_text(&near));
}

sb_status io_safetensors_find(const io_safetensors *opened, const char *name, sb_tensor *tensor) {
    if (!name && json_object_size(opened->entries) == 1)
        name = json_object_iter_key(json_object_iter(opened->entries));
    const json_t *entry = name ? json_object_get(opened->entries, name) : NULL;
    if (!entry)
        return no_such_tensor(opened, name);
    const sb_status status = read_entry(opened, entry, tensor);
    if (status != SB_OK)
        return IO_FAIL(status, "%s: tensor '%.100s': %s", opened->path, name, sb_last_error());
    return SB_OK;
}

sb_status io_safetensors_read(const io_safetensors *opened, const char *name, io_array *array) {
    IO_TRY(io_safetensors_find(opened, name, &array->tensor));
    return io_array_attach(array, array->tensor.data, false);
}

sb_status io_safetensors_write(const char *path, const char *name, const sb_tensor *tensor) {
    IO_TRY(io_check_row_major(tensor));
    const size_t data_size = sb_tensor_bytes(tensor);
    json_t *header =
        json_pack("{s:{s:s,s:o,s:[i,I]}}", name, "dtype", dtype_names[tensor->dtype], "shape",
                  io_json_shape(tensor), "data_offsets", 0, (json_int_t)data_size);
    char *text = header ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    if (!text)
        return IO_FAIL(SB_ERROR_MEMORY, "cannot write %s: out of memory", path);

    /* Spaces after the JSON align the data, so that readers can use it in place. */
    char spaces[DATA_ALIGNMENT];
    memset(spaces, ' ', sizeof spaces);
    const size_t text_size = strlen(text);
    const size_t padding = -(LENGTH_BYTES + text_size) % DATA_ALIGNMENT;
    const uint64_t length = text_size + padding;
    const io_piece pieces[] = {
        {&length, LENGTH_BYTES}, {text, text_size}, {spaces, padding}, {tensor->data, data_size}};
    const sb_status status = io_write_file(path, pieces, 4);
    free(text);
    return status;
}
