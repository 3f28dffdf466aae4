#include "bench/measure/memory.h"

#include "bench/elements.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALLEST_ON_HUGE_PAGES = 128 << 10, STAGGER = 21 << 12 };

/* On small pages, the cache sets that a buffer falls in change from process to process, and its
 * speed with them. */
sb_bench_code bench_allocate(size_t bytes, void **memory) {
    const size_t unit = bytes >= SMALLEST_ON_HUGE_PAGES ? BENCH_HUGE_PAGE : SB_CACHE_LINE;
    const size_t size = (bytes / unit + 1) * unit;
    *memory = size > bytes ? aligned_alloc(unit, size) : NULL;
    if (!*memory)
        return BENCH_FAIL(SB_BENCH_SYSTEM, "out of memory: could not allocate %zu bytes", bytes);
#ifdef MADV_HUGEPAGE
    if (unit == BENCH_HUGE_PAGE)
        (void)madvise(*memory, size, MADV_HUGEPAGE);
#endif
    return SB_BENCH_OK;
}

sb_bench_code bench_allocate_operand(sb_tensor *operand, int index, void **memory) {
    const size_t bytes = sb_tensor_bytes(operand);
    const size_t stagger = bytes >= SMALLEST_ON_HUGE_PAGES ? (size_t)index * STAGGER : 0;
    BENCH_TRY(bench_allocate(bytes + stagger, memory));
    operand->data = (char *)*memory + stagger + bench_data_offset(operand);
    return SB_BENCH_OK;
}

double bench_memory_bytes(void) {
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

sb_bench_code bench_check_memory(double bytes) {
    if (bytes <= bench_memory_bytes())
        return SB_BENCH_OK;
    return BENCH_FAIL(SB_BENCH_SYSTEM,
                      "the test needs %.1f GiB of memory, and this machine has %.1f",
                      bytes / 0x1p30, bench_memory_bytes() / 0x1p30);
}

double bench_resident_bytes(const struct rusage *usage) {
#ifdef __APPLE__
    return (double)usage->ru_maxrss;
#else
    return (double)usage->ru_maxrss * 1024;
#endif
}
