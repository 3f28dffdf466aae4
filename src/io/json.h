/* JSON files, and tensors in JSON. */
#ifndef SB_IO_JSON_H
#define SB_IO_JSON_H

#include "samebits.h"

#include <jansson.h>

/* Appends `item` and returns the list. Either may be NULL, as Jansson gives when memory runs out;
 * the result is then NULL, and that carries through json_pack to one check at the end. */
json_t *io_json_append(json_t *list, json_t *item);

/* Parses UTF-8 text, after any byte order mark. Strings may hold zeros. */
json_t *io_json_parse(const char *text, size_t size, json_error_t *error);

/* A failure names the file, and the line. The first takes the text that the file holds. */
sb_status io_json_read(const char *path, const char *text, size_t size, json_t **value);
sb_status io_json_load(const char *path, size_t most_bytes, json_t **value);

/* NULL for a key that is absent or null. */
json_t *io_get(const json_t *object, const char *key);

/* "" for a key that holds no text. */
const char *io_text_at(const json_t *object, const char *key);

json_t *io_json_shape(const sb_tensor *tensor);

#endif
