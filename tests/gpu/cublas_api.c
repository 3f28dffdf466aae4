#include "bench/operator/cublas_api.h"
#include "gpu/declarations.h"

#include <cublas_v2.h>

BENCH_CUBLAS_FUNCTIONS(SAME_FUNCTION)
BENCH_CUBLAS_CONSTANTS(SAME_CONSTANT)
