/* The files that the command carries for plug-ins and peers: its headers and its Python side.
 * They live in a temporary folder while a run lasts. */
#ifndef SB_BENCH_SUPPORT_H
#define SB_BENCH_SUPPORT_H

#include "bench/test.h"

#include <limits.h>

typedef struct bench_path {
    char text[PATH_MAX];
} bench_path;

sb_bench_code bench_unpack_support(void);
void bench_remove_support(void);

bench_path bench_support_path(const char *name);

/* For a folder that a test made at such a path. */
void bench_remove_tree(const char *path);

#endif
