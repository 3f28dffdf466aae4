#include "bench/shared_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *open_in(const char *folder, const char *file) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/" : "", file);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

sb_bench_code bench_open_library(const char *path, void **library) {
    *library = open_in(strchr(path, '/') ? "" : ".", path);
    return *library ? SB_BENCH_OK : BENCH_INVALID("%s", dlerror());
}

sb_bench_code bench_open_peer_library(const char *file, void **library) {
    const char *folder = getenv("SAMEBITS_PEER_LIBS");
    *library = open_in(folder ? folder : "", file);
    if (*library)
        return SB_BENCH_OK;
    return BENCH_FAIL(SB_BENCH_INCOMPATIBLE,
                      "%s; install it, or set SAMEBITS_PEER_LIBS to its folder", dlerror());
}

sb_bench_code bench_find_symbol(void *library, const char *name, void *pointer) {
    const void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol ? SB_BENCH_OK : BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "%s", dlerror());
}
