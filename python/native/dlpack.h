/* What the module uses of DLPack 1.x's ABI. tests/torch holds it to the header that PyTorch ships.
 */
#ifndef SB_PYTHON_DLPACK_H
#define SB_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum { DL_READ_ONLY = 1 };

typedef struct dl_type {
    uint8_t code, bits;
    uint16_t lanes;
} dl_type;

typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id, rank;
    dl_type type;
    int64_t *shape, *strides; /* in elements; NULL strides mean row-major */
    uint64_t byte_offset;
} dl_tensor;

/* In a capsule named "dltensor". */
typedef struct dl_managed {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_managed *self);
} dl_managed;

/* In a capsule named "dltensor_versioned". */
typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* In a type's __dlpack_c_exchange_api__, a capsule named "dlpack_exchange_api". */
typedef struct dl_exchange {
    uint32_t major, minor;
    void *earlier, *allocate, *export_managed, *import_managed;
    int (*describe)(void *object, dl_tensor *tensor); /* may be NULL */
} dl_exchange;

#endif
