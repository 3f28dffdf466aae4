/* TAPP, the standard C interface for tensor contraction, as libsamebits_tapp implements it:
 *
 *     D = op_D(alpha * op_A(A) * op_B(B) + beta * op_C(C))
 *
 * It is binary compatible with the headers of TAPPorg/reference-implementation at 408bcab, so a
 * program may include those instead. docs/standards.md says what is settled here where they are
 * silent. */
#ifndef SAMEBITS_TAPP_H
#define SAMEBITS_TAPP_H

#include "samebits.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int TAPP_error, TAPP_datatype, TAPP_prectype, TAPP_element_op, TAPP_key;
typedef intptr_t TAPP_handle, TAPP_executor, TAPP_status, TAPP_tensor_info, TAPP_tensor_product,
    TAPP_attr;

/* A complex type is named after the width of its parts. */
enum { TAPP_F32 = 0, TAPP_F64 = 1, TAPP_C32 = 2, TAPP_C64 = 3, TAPP_F16 = 4, TAPP_BF16 = 5 };
enum { TAPP_FLOAT = 0, TAPP_DOUBLE = 1, TAPP_SCOMPLEX = 2, TAPP_DCOMPLEX = 3 };

/* The least precision of the arithmetic. */
enum {
    TAPP_DEFAULT_PREC = -1,
    TAPP_F32F32_ACCUM_F32 = 0,
    TAPP_F64F64_ACCUM_F64 = 1,
    TAPP_F16F16_ACCUM_F16 = 4,
    TAPP_F16F16_ACCUM_F32 = 5,
    TAPP_BF16BF16_ACCUM_F32 = 6
};

enum { TAPP_IDENTITY = 0, TAPP_CONJUGATE = 1 };

/* As C, which is then not read: beta must be 0. To add to D, pass D as C. */
#define TAPP_IN_PLACE NULL

SB_API bool TAPP_check_success(TAPP_error error);

/* Writes at most `room` bytes, the final zero included, and returns the text's length. With no
 * room, that is the length of the whole. The thread's latest failure is told in detail. */
SB_API size_t TAPP_explain_error(TAPP_error error, size_t room, char *message);

/* These hold nothing: the settings are those of samebits.h, and a product is done on return. */
SB_API TAPP_error TAPP_create_handle(TAPP_handle *handle);
SB_API TAPP_error TAPP_destroy_handle(TAPP_handle handle);
SB_API TAPP_error TAPP_create_executor(TAPP_executor *executor);
SB_API TAPP_error TAPP_destroy_executor(TAPP_executor executor);
SB_API TAPP_error TAPP_destroy_status(TAPP_status status);

/* The standard defines no key yet, so each is refused. */
SB_API TAPP_error TAPP_attr_set(TAPP_attr attr, TAPP_key key, void *value);
SB_API TAPP_error TAPP_attr_get(TAPP_attr attr, TAPP_key key, void **value);
SB_API TAPP_error TAPP_attr_clear(TAPP_attr attr, TAPP_key key);

/* Strides count elements. A mode that TAPP_set_nmodes adds has the extent 1. */
SB_API TAPP_error TAPP_create_tensor_info(TAPP_tensor_info *info, TAPP_datatype type, int modes,
                                          const int64_t *extents, const int64_t *strides);
SB_API TAPP_error TAPP_destroy_tensor_info(TAPP_tensor_info info);
SB_API int TAPP_get_nmodes(TAPP_tensor_info info);
SB_API TAPP_error TAPP_set_nmodes(TAPP_tensor_info info, int modes);
SB_API void TAPP_get_extents(TAPP_tensor_info info, int64_t *extents);
SB_API TAPP_error TAPP_set_extents(TAPP_tensor_info info, const int64_t *extents);
SB_API void TAPP_get_strides(TAPP_tensor_info info, int64_t *strides);
SB_API TAPP_error TAPP_set_strides(TAPP_tensor_info info, const int64_t *strides);

/* It copies the descriptions and the indices. Whether they fit is told by each execution. */
SB_API TAPP_error TAPP_create_tensor_product(
    TAPP_tensor_product *result, TAPP_handle handle, TAPP_element_op op_a, TAPP_tensor_info a,
    const int64_t *indices_a, TAPP_element_op op_b, TAPP_tensor_info b, const int64_t *indices_b,
    TAPP_element_op op_c, TAPP_tensor_info c, const int64_t *indices_c, TAPP_element_op op_d,
    TAPP_tensor_info d, const int64_t *indices_d, TAPP_prectype precision);
SB_API TAPP_error TAPP_destroy_tensor_product(TAPP_tensor_product plan);

/* alpha and beta have D's type. `status` may be NULL. */
SB_API TAPP_error TAPP_execute_product(TAPP_tensor_product plan, TAPP_executor executor,
                                       TAPP_status *status, const void *alpha, const void *a,
                                       const void *b, const void *beta, const void *c, void *d);

/* The same for each entry of the lists in turn, up to the first failure. */
SB_API TAPP_error TAPP_execute_batched_product(TAPP_tensor_product plan, TAPP_executor executor,
                                               TAPP_status *status, int count, const void *alpha,
                                               const void **a, const void **b, const void *beta,
                                               const void **c, void **d);

#ifdef __cplusplus
}
#endif

#endif
