#include "base/thresholds.h"

double sb_cycles_per_worker = 12000;
int64_t sb_bypass_cache_bytes = 16 << 20;
int64_t sb_gpu_blocks_wanted = 1024;
