#include "gpu/cuda/api.h"
#include "gpu/declarations.h"

#include <cuda.h>

SB_CUDA_FUNCTIONS(SAME_FUNCTION)
SB_CUDA_CONSTANTS(SAME_CONSTANT)
