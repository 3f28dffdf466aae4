#include "io/json.h"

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
