/* A device is a kind and an ordinal in one number, which fits in a byte. */
#ifndef SB_CORE_DEVICE_H
#define SB_CORE_DEVICE_H

#include "base/base.h"

enum { SB_DEVICE_COUNT = SB_OPENCL + 1 }; /* of kinds */

#endif
