#include "bench/registry.h"

#include "adapter_list.h"
#include "io/near_names.h"

#include <string.h>
#include <strings.h>

#define DECLARE(file) extern const sb_bench_adapter *const bench_adapters_##file[];
#define ADDRESS(file) bench_adapters_##file,

BENCH_ADAPTER_FILES(DECLARE)
static const sb_bench_adapter *const *const built_in[] = {BENCH_ADAPTER_FILES(ADDRESS)};

enum { MAX_ADDED = 256 };
static const sb_bench_adapter *added[MAX_ADDED];
static int added_count;

const char *const bench_replaced_frameworks[] = {
    "InfiniCore", "InfiniOps", "cudaUnified", "NcclTest", "InfiniLM", "vLLM", "megatron", NULL};

const sb_bench_adapter *bench_adapter_at(int index) {
    for (int file = 0; file < SB_COUNT(built_in); file++)
        for (const sb_bench_adapter *const *each = built_in[file]; *each; each++)
            if (index-- == 0)
                return *each;
    return index < added_count ? added[index] : NULL;
}

bool bench_is_built_in(const sb_bench_adapter *adapter) {
    for (int i = 0; i < added_count; i++)
        if (added[i] == adapter)
            return false;
    return true;
}

static const sb_bench_adapter *search(const char *category, const char *framework) {
    const sb_bench_adapter *each;
    for (int i = 0; (each = bench_adapter_at(i)); i++)
        if (!strcasecmp(each->category, category) && !strcasecmp(each->framework, framework))
            break;
    return each;
}

static bool is_name(const char *text) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    return text && *text && !text[strspn(text, letters)] && strlen(text) <= 64;
}

sb_bench_code bench_register(const sb_bench_adapter *adapter) {
    const sb_bench_runner *runner = adapter->runner;
    if (!is_name(adapter->category) || !is_name(adapter->framework))
        return BENCH_INVALID(
            "an adapter's category and framework must each be 1 to 64 letters, digits, '_' or '-'");
    if (runner ? !runner->open || !runner->run : !adapter->process)
        return BENCH_INVALID("%s.%s needs `process`, or a runner with `open` and `run`",
                             adapter->category, adapter->framework);
    if (search(adapter->category, adapter->framework))
        return BENCH_INVALID("%s.%s is registered already", adapter->category, adapter->framework);
    if (added_count == MAX_ADDED)
        return BENCH_INVALID("at most %d adapters can be added", MAX_ADDED);
    added[added_count++] = adapter;
    return SB_BENCH_OK;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcasecmp(*names, name) != 0)
        names++;
    return *names;
}

bool bench_is_replaced(const char *framework) {
    return is_among(framework, bench_replaced_frameworks);
}

sb_bench_code bench_find_adapter(const char *category, const char *framework,
                                 const sb_bench_adapter **adapter) {
    *adapter = search(category, framework);
    if (!*adapter && bench_is_replaced(framework))
        *adapter = search(category, "samebits");
    if (*adapter)
        return SB_BENCH_OK;
    io_near_names near = {.wanted = framework};
    const sb_bench_adapter *each;
    for (int i = 0; (each = bench_adapter_at(i)); i++)
        if (!strcasecmp(each->category, category))
            io_near_names_offer(&near, each->framework);
    if (near.count)
        return BENCH_INVALID(
            "there is no adapter %s.%s; the nearest frameworks are %s, and --plugin adds others",
            category, framework, io_near_names_text(&near));
    return BENCH_INVALID("there is no category '%s'; 'samebits bench --list' shows the adapters",
                         category);
}
