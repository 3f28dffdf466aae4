#include "core/device.h"

const char *sb_device_name(sb_device device) {
    static const char *const names[SB_DEVICE_COUNT] = {"cpu", "cuda", "opencl"};
    return (unsigned)device < SB_DEVICE_COUNT ? names[device] : NULL;
}
