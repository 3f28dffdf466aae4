#include "io/json.h"

#include "io/failure.h"
#include "io/mapping.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

json_t *io_json_parse(const char *text, size_t size, json_error_t *error) {
    const size_t mark = size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
    json_t *value =
        json_loadb(size ? text + mark : "", size - mark, JSON_ALLOW_NUL | JSON_DECODE_ANY, error);
    if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2)))
        snprintf(error->text, sizeof error->text, "it is UTF-16; save it as UTF-8");
    return value;
}

sb_status io_json_read(const char *path, const char *text, size_t size, json_t **value) {
    json_error_t error;
    errno = 0;
    if ((*value = io_json_parse(text, size, &error)))
        return SB_OK;
    if (errno == ENOMEM) /* Jansson then blames the text. */
        return IO_FAIL(SB_ERROR_MEMORY, "out of memory while reading %.300s", path);
    return IO_INVALID("%.300s, line %d: %s", path, error.line, error.text);
}

sb_status io_json_load(const char *path, size_t most_bytes, json_t **value) {
    io_mapping file;
    *value = NULL;
    IO_TRY(io_map(path, &file));
    const sb_status status = file.size <= most_bytes
                                 ? io_json_read(path, (const char *)file.bytes, file.size, value)
                                 : IO_INVALID("%.300s is larger than %zu bytes", path, most_bytes);
    io_unmap(&file);
    return status;
}

json_t *io_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *io_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_t *io_json_append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

json_t *io_json_shape(const sb_tensor *tensor) {
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
        shape = io_json_append(shape, json_integer(tensor->shape[axis]));
    return shape;
}
