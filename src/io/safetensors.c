#include "io/safetensors.h"

#include "core/dtype.h"
#include "io/failure.h"
#include "io/json.h"
#include "io/near_names.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, DATA_ALIGNMENT = 64 };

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

static sb_status check_entries(io_safetensors *opened) {
    const char *name;
    json_t *entry;
    byte_range range;
    if (!json_is_object(opened->entries))
        return IO_INVALID("%s: malformed header: it is not a JSON object", opened->path);
    opened->metadata = json_incref(json_object_get(opened->entries, "__metadata__"));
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
    errno = 0;
    opened->entries = json_loadb((const char *)file->bytes + LENGTH_BYTES, (size_t)length,
                                 JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!opened->entries && errno == ENOMEM) /* Jansson then blames the text */
        return IO_FAIL(SB_ERROR_MEMORY, "out of memory while reading %s", path);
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
    json_decref(opened->metadata);
    opened->entries = opened->metadata = NULL;
}

/* The format lacks C128. Only dumps use that name, so it is read but not written. */
static sb_status read_dtype(const json_t *entry, sb_dtype *dtype) {
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    if (!name)
        return IO_INVALID("it has no dtype");
    for (int i = 0; i < SB_DTYPE_COUNT; i++) {
        if (!strcmp(name, sb_facts_of((sb_dtype)i)->safetensors_name)) {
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

static size_t dense_bytes(const sb_tensor *tensor) {
    return (size_t)sb_tensor_count(tensor) * sb_dtype_size(tensor->dtype);
}

/* The format allows no gaps, so the widest elements go first, which keeps all aligned. */
static int by_width(const void *first, const void *second) {
    const io_named_tensor *a = first, *b = second;
    const int wider = (int)sb_dtype_size(b->tensor->dtype) - (int)sb_dtype_size(a->tensor->dtype);
    return wider ? wider : strcmp(a->name, b->name);
}

/* Its entry in a header, but for the offsets. */
static json_t *entry_of(const sb_tensor *tensor) {
    return json_pack("{s:s,s:o}", "dtype", sb_facts_of(tensor->dtype)->safetensors_name, "shape",
                     io_json_shape(tensor));
}

/* Takes over the entry, and places its data at `*end`. Returns the header, or NULL. */
static json_t *add_entry(json_t *header, const char *name, json_t *entry, size_t size,
                         json_int_t *end) {
    const json_int_t begin = *end;
    *end += (json_int_t)size;
    const int failed = json_object_set_new(entry, "data_offsets", json_pack("[I,I]", begin, *end));
    if (json_object_set_new(header, name, entry) == 0 && !failed)
        return header;
    json_decref(header);
    return NULL;
}

static sb_status no_memory_for(const io_output *output) {
    return IO_FAIL(SB_ERROR_MEMORY, "cannot write %.400s: out of memory", output->path);
}

/* Takes over the header, which is NULL if memory ran out. */
static sb_status write_header(io_output *output, json_t *header) {
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    if (!text)
        return no_memory_for(output);
    /* Spaces after the JSON align the data, so that readers can use it in place. */
    char spaces[DATA_ALIGNMENT];
    memset(spaces, ' ', sizeof spaces);
    const size_t size = strlen(text), padding = -(LENGTH_BYTES + size) % DATA_ALIGNMENT;
    const uint64_t length = size + padding;
    io_output_write(output, &length, LENGTH_BYTES);
    io_output_write(output, text, size);
    io_output_write(output, spaces, padding);
    free(text);
    if (length > IO_SAFETENSORS_HEADER_LIMIT)
        return IO_INVALID("cannot write %.400s: its header would be over %d bytes", output->path,
                          IO_SAFETENSORS_HEADER_LIMIT);
    return SB_OK;
}

static sb_status write_elements(io_output *output, const sb_tensor *tensor) {
    if (io_check_row_major(tensor) == SB_OK) {
        io_output_write(output, tensor->data, dense_bytes(tensor));
        return SB_OK;
    }
    io_array dense = {0};
    sb_options on_cpu = SB_OPTIONS_INIT;
    on_cpu.device = SB_CPU;
    IO_TRY(sb_tensor_init(&dense.tensor, NULL, tensor->dtype, tensor->rank, tensor->shape));
    IO_TRY(io_array_allocate(&dense));
    const sb_status status =
        sb_call("cast", (const sb_tensor *[]){tensor, &dense.tensor}, 2, NULL, 0, &on_cpu, NULL);
    if (status == SB_OK)
        io_output_write(output, dense.tensor.data, dense_bytes(tensor));
    io_array_release(&dense);
    return status;
}

static sb_status write_file(io_output *output, const io_named_tensor *tensors, int count,
                            json_t *metadata) {
    json_t *header = json_pack("{s:O*}", "__metadata__", metadata);
    json_int_t end = 0;
    for (int i = 0; i < count; i++)
        header = add_entry(header, tensors[i].name, entry_of(tensors[i].tensor),
                           dense_bytes(tensors[i].tensor), &end);
    IO_TRY(write_header(output, header));
    for (int i = 0; i < count; i++)
        IO_TRY(write_elements(output, tensors[i].tensor));
    return io_output_finish(output, true);
}

sb_status io_safetensors_check_dtype(const char *path, sb_dtype dtype) {
    if (dtype != SB_C128)
        return SB_OK;
    return IO_FAIL(SB_ERROR_UNSUPPORTED,
                   "cannot write %s: safetensors has no c128; write a .npy file", path);
}

sb_status io_safetensors_write_all(const char *path, io_named_tensor *tensors, int count,
                                   json_t *metadata) {
    for (int i = 0; i < count; i++)
        IO_TRY(io_safetensors_check_dtype(path, tensors[i].tensor->dtype));
    qsort(tensors, (size_t)count, sizeof *tensors, by_width);
    io_output output;
    IO_TRY(io_output_open(&output, path));
    const sb_status status = write_file(&output, tensors, count, metadata);
    io_output_discard(&output);
    return status;
}

/* A tensor as its bytes, so that its dtype need not be one that the library knows. */
typedef struct raw_tensor {
    const char *name;
    json_t *entry;
    const void *bytes;
    size_t size;
} raw_tensor;

/* A size is a multiple of its elements' width, so this is at least that width. */
static int alignment_of(const raw_tensor *tensor) {
    return 1 << __builtin_ctzll(tensor->size | sizeof(double));
}

static int by_alignment(const void *first, const void *second) {
    const raw_tensor *a = first, *b = second;
    const int stricter = alignment_of(b) - alignment_of(a);
    return stricter ? stricter : strcmp(a->name, b->name);
}

static sb_status list_others(const io_safetensors *old, const char *replaced, raw_tensor *list,
                             size_t *count) {
    const char *name;
    json_t *entry;
    size_t total = 0;
    json_object_foreach (old->entries, name, entry) {
        byte_range range;
        if (!strcmp(name, replaced))
            continue;
        if (!read_range(entry, &range) || (total += range.end - range.begin) > old->data_size)
            return IO_INVALID("cannot write %s and keep its tensor '%.100s', whose data_offsets "
                              "are damaged; choose another file",
                              old->path, name);
        list[(*count)++] =
            (raw_tensor){name, entry, old->data + range.begin, range.end - range.begin};
    }
    return SB_OK;
}

static sb_status write_raw(io_output *output, raw_tensor *tensors, size_t count, json_t *metadata) {
    qsort(tensors, count, sizeof *tensors, by_alignment);
    json_t *header = json_pack("{s:O*}", "__metadata__", metadata);
    json_int_t end = 0;
    for (size_t i = 0; i < count; i++)
        header =
            add_entry(header, tensors[i].name, json_copy(tensors[i].entry), tensors[i].size, &end);
    IO_TRY(write_header(output, header));
    for (size_t i = 0; i < count; i++)
        io_output_write(output, tensors[i].bytes, tensors[i].size);
    return SB_OK;
}

sb_status io_safetensors_write(io_output *output, const char *name, const sb_tensor *tensor,
                               const io_safetensors *old) {
    IO_TRY(io_check_row_major(tensor));
    IO_TRY(io_safetensors_check_dtype(output->path, tensor->dtype));
    raw_tensor *tensors = calloc(json_object_size(old->entries) + 1, sizeof *tensors);
    if (!tensors)
        return no_memory_for(output);
    json_t *entry = entry_of(tensor);
    size_t count = 0;
    tensors[count++] = (raw_tensor){name, entry, tensor->data, dense_bytes(tensor)};
    sb_status status = list_others(old, name, tensors, &count);
    if (status == SB_OK)
        status = write_raw(output, tensors, count, old->metadata);
    json_decref(entry);
    free(tensors);
    return status;
}
