#ifndef SB_TAPP_TAPP_H
#define SB_TAPP_TAPP_H

#include "base/base.h"
#include "samebits_tapp.h"

/* Up to 15, the numbers are those that the reference implementation returns. */
typedef enum tapp_code {
    TAPP_OK,
    TAPP_EXTENTS_AB,
    TAPP_EXTENTS_AD,
    TAPP_EXTENTS_BD,
    TAPP_INDEX_ONLY_IN_D,
    TAPP_MODES_CD,
    TAPP_INDICES_CD,
    TAPP_EXTENTS_CD,
    TAPP_ALIASING_IN_D,
    TAPP_EXTENTS_AA,
    TAPP_EXTENTS_BB,
    TAPP_EXTENTS_DD,
    TAPP_NO_C,
    TAPP_NEGATIVE_MODES = 14,
    TAPP_NEGATIVE_EXTENT,
    TAPP_BAD_ARGUMENT = 100,
    TAPP_UNSUPPORTED,
    TAPP_NO_MEMORY,
    TAPP_FAILED
} tapp_code;

/* Keeps sb_last_error() as the detail of the code that it returns. */
tapp_code tapp_code_of(sb_status status);

#define TAPP_REFUSE(...) (tapp_code_of(SB_INVALID(__VA_ARGS__)), TAPP_BAD_ARGUMENT)

#define TAPP_TRY(call)                                                                             \
    do {                                                                                           \
        const TAPP_error tried = (call);                                                           \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

/* TAPP's objects are integers. */
static inline void *tapp_object(intptr_t handle) {
    return (void *)handle; // NOLINT(performance-no-int-to-ptr)
}

/* A copy on the heap, as such an integer. */
TAPP_error tapp_create(intptr_t *handle, const void *object, size_t bytes);

#endif
