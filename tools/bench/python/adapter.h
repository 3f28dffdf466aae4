/* Adapters that are Python classes. samebits_plugins.py is the other side. */
#ifndef SB_BENCH_PYTHON_ADAPTER_H
#define SB_BENCH_PYTHON_ADAPTER_H

#include "bench/test.h"

/* Registers each class in the file that has a category and a framework. */
sb_bench_code bench_load_python_plugin(const char *path);

#endif
