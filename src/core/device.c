#include "core/device.h"

#include "samebits_op.h"

_Static_assert(SB_NO_DEVICE + 1 == SB_MAX_DEVICES * SB_MAX_ORDINALS, "a device fits in a byte");

#define TEN_GPUS(tens)                                                                             \
    "cuda:" tens "0", "cuda:" tens "1", "cuda:" tens "2", "cuda:" tens "3", "cuda:" tens "4",      \
        "cuda:" tens "5", "cuda:" tens "6", "cuda:" tens "7", "cuda:" tens "8", "cuda:" tens "9"

sb_device sb_device_kind(sb_device device) {
    return (sb_device)((unsigned)device % SB_MAX_DEVICES);
}

int sb_device_ordinal(sb_device device) { return (int)((unsigned)device / SB_MAX_DEVICES); }

sb_device sb_device_at(sb_device kind, int ordinal) {
    const int ordinals = kind == SB_CUDA ? SB_MAX_ORDINALS : 1;
    if ((unsigned)kind >= SB_DEVICE_COUNT || ordinal < 0 || ordinal >= ordinals)
        return SB_NO_DEVICE;
    return (sb_device)((int)kind + SB_MAX_DEVICES * ordinal);
}

const char *sb_device_name(sb_device device) {
    static const char *const kinds[SB_DEVICE_COUNT] = {"cpu", "cuda", "opencl"};
    static const char *const gpus[SB_MAX_ORDINALS] = {TEN_GPUS(""), TEN_GPUS("1"), TEN_GPUS("2"),
                                                      "cuda:30", "cuda:31"};
    const int ordinal = sb_device_ordinal(device);
    if (sb_device_at(sb_device_kind(device), ordinal) == SB_NO_DEVICE)
        return NULL;
    return ordinal ? gpus[ordinal] : kinds[device];
}
