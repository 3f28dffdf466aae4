/* Tensors in JSON. */
#ifndef SB_IO_JSON_H
#define SB_IO_JSON_H

#include "samebits.h"

#include <jansson.h>

/* Appends `item` and returns the list. Either may be NULL, as Jansson gives when memory runs out;
 * the result is then NULL, and that carries through json_pack to one check at the end. */
json_t *io_json_append(json_t *list, json_t *item);

json_t *io_json_shape(const sb_tensor *tensor);

#endif
