/* The adapters, by category and framework: one list for each file in adapters/, and plug-ins. */
#ifndef SB_BENCH_REGISTRY_H
#define SB_BENCH_REGISTRY_H

#include "bench/test.h"

/* NULL past the last one. */
const sb_bench_adapter *bench_adapter_at(int index);

bool bench_is_built_in(const sb_bench_adapter *adapter);

/* The adapter must last as long as the process. */
sb_bench_code bench_register(const sb_bench_adapter *adapter);

/* One of InfiniMetrics' framework names finds samebits, unless a plug-in has taken it. */
sb_bench_code bench_find_adapter(const char *category, const char *framework,
                                 const sb_bench_adapter **adapter);

/* Those names, ending in NULL. */
extern const char *const bench_replaced_frameworks[];
bool bench_is_replaced(const char *framework);

/* Registers the adapters in a shared library, a C file or a Python file. */
sb_bench_code bench_load_plugin(const char *path);

#endif
