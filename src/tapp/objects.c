/* Handles, executors, statuses and descriptions of tensors. A description is an sb_tensor. */
#include "tapp/tapp.h"

#include <stdlib.h>
#include <string.h>

enum { THE_ONLY_ONE = 1 };

TAPP_error tapp_create(intptr_t *handle, const void *object, size_t bytes) {
    if (!handle)
        return TAPP_REFUSE("the place for the result is NULL");
    void *copy = malloc(bytes);
    if (!copy)
        return tapp_code_of(sb_fail(SB_ERROR_MEMORY, "out of memory"));
    *handle = (intptr_t)memcpy(copy, object, bytes);
    return TAPP_OK;
}

static TAPP_error create_empty(intptr_t *handle) {
    if (!handle)
        return TAPP_REFUSE("the place for the result is NULL");
    *handle = THE_ONLY_ONE;
    return TAPP_OK;
}

TAPP_error TAPP_create_handle(TAPP_handle *handle) { return create_empty(handle); }
TAPP_error TAPP_create_executor(TAPP_executor *executor) { return create_empty(executor); }
TAPP_error TAPP_destroy_handle(TAPP_handle handle) { return (void)handle, TAPP_OK; }
TAPP_error TAPP_destroy_executor(TAPP_executor executor) { return (void)executor, TAPP_OK; }
TAPP_error TAPP_destroy_status(TAPP_status status) { return (void)status, TAPP_OK; }

TAPP_error TAPP_attr_clear(TAPP_attr attr, TAPP_key key) {
    (void)attr;
    return tapp_code_of(sb_fail(SB_ERROR_UNSUPPORTED, "there is no attribute %d", key));
}

TAPP_error TAPP_attr_set(TAPP_attr attr, TAPP_key key, void *value) {
    return (void)value, TAPP_attr_clear(attr, key);
}

TAPP_error TAPP_attr_get(TAPP_attr attr, TAPP_key key, void **value) {
    return (void)value, TAPP_attr_clear(attr, key);
}

TAPP_error TAPP_create_tensor_info(TAPP_tensor_info *info, TAPP_datatype type, int modes,
                                   const int64_t *extents, const int64_t *strides) {
    static const sb_dtype dtypes[] = {SB_F32, SB_F64, SB_C64, SB_C128, SB_F16, SB_BF16};
    if (type < 0 || type >= SB_COUNT(dtypes))
        return TAPP_REFUSE("there is no datatype %d", type);
    sb_tensor tensor = {.dtype = dtypes[type]};
    TAPP_TRY(TAPP_set_nmodes((intptr_t)&tensor, modes));
    TAPP_TRY(TAPP_set_extents((intptr_t)&tensor, extents));
    TAPP_TRY(TAPP_set_strides((intptr_t)&tensor, strides));
    return tapp_create(info, &tensor, sizeof tensor);
}

TAPP_error TAPP_destroy_tensor_info(TAPP_tensor_info info) {
    free(tapp_object(info));
    return TAPP_OK;
}

int TAPP_get_nmodes(TAPP_tensor_info info) {
    return info ? ((const sb_tensor *)tapp_object(info))->rank : 0;
}

TAPP_error TAPP_set_nmodes(TAPP_tensor_info info, int modes) {
    sb_tensor *tensor = tapp_object(info);
    if (!tensor)
        return TAPP_REFUSE("the tensor's description is 0");
    if (modes < 0)
        return TAPP_NEGATIVE_MODES;
    if (modes > SB_MAX_RANK)
        return tapp_code_of(
            sb_fail(SB_ERROR_UNSUPPORTED, "%d modes are more than %d", modes, SB_MAX_RANK));
    for (int mode = tensor->rank; mode < modes; mode++)
        tensor->shape[mode] = tensor->strides[mode] = 1;
    tensor->rank = modes;
    return TAPP_OK;
}

void TAPP_get_extents(TAPP_tensor_info info, int64_t *extents) {
    for (int mode = 0; mode < TAPP_get_nmodes(info); mode++)
        extents[mode] = ((const sb_tensor *)tapp_object(info))->shape[mode];
}

void TAPP_get_strides(TAPP_tensor_info info, int64_t *strides) {
    for (int mode = 0; mode < TAPP_get_nmodes(info); mode++)
        strides[mode] = ((const sb_tensor *)tapp_object(info))->strides[mode];
}

TAPP_error TAPP_set_extents(TAPP_tensor_info info, const int64_t *extents) {
    sb_tensor *tensor = tapp_object(info);
    if (!tensor || (tensor->rank && !extents))
        return TAPP_REFUSE("the tensor's description is 0, or the extents are NULL");
    for (int mode = 0; mode < tensor->rank; mode++)
        if (extents[mode] < 0)
            return TAPP_NEGATIVE_EXTENT;
    for (int mode = 0; mode < tensor->rank; mode++)
        tensor->shape[mode] = extents[mode];
    return TAPP_OK;
}

TAPP_error TAPP_set_strides(TAPP_tensor_info info, const int64_t *strides) {
    sb_tensor *tensor = tapp_object(info);
    if (!tensor || (tensor->rank && !strides))
        return TAPP_REFUSE("the tensor's description is 0, or the strides are NULL");
    for (int mode = 0; mode < tensor->rank; mode++)
        tensor->strides[mode] = strides[mode];
    return TAPP_OK;
}
