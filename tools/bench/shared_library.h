/* Libraries that are loaded at run time, and stay until the process ends. */
#ifndef SB_BENCH_SHARED_LIBRARY_H
#define SB_BENCH_SHARED_LIBRARY_H

#include "bench/test.h"

/* A file that the user named. Without a slash, it is still one in the current folder. */
sb_bench_code bench_open_library(const char *path, void **library);

/* From the folder SAMEBITS_PEER_LIBS if that is set, else from the system's. One that is absent is
 * SB_BENCH_INCOMPATIBLE. */
sb_bench_code bench_open_peer_library(const char *file, void **library);

/* `pointer` is the address of a pointer of the symbol's type. */
sb_bench_code bench_find_symbol(void *library, const char *name, void *pointer);

#endif
