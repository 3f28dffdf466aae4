#include "runtime/trace/counters.h"

#include <string.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

static int open_counter(int which, int leader) {
    static const uint64_t events[SB_COUNTER_COUNT] = {
        PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CACHE_MISSES};
    struct perf_event_attr event = {.type = PERF_TYPE_HARDWARE,
                                    .size = sizeof event,
                                    .config = events[which],
                                    .read_format = PERF_FORMAT_GROUP,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
    return (int)syscall(SYS_perf_event_open, &event, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

static uint64_t id_of(int file) {
    uint64_t id = 0;
    return ioctl(file, PERF_EVENT_IOC_ID, &id) == 0 ? id : 0;
}
#else
static int open_counter(int which, int leader) {
    (void)which, (void)leader;
    return -1;
}

static uint64_t id_of(int file) {
    (void)file;
    return 0;
}
#endif

static bool is_ours(const sb_counters *counters, int which) {
    return id_of(counters->files[which]) == counters->ids[which];
}

void sb_counters_open(sb_counters *counters) {
    int opened = 0;
    for (; opened < SB_COUNTER_COUNT; opened++) {
        if ((counters->files[opened] = open_counter(opened, opened ? counters->files[0] : -1)) < 0)
            break;
        counters->ids[opened] = id_of(counters->files[opened]);
    }
    counters->open = opened == SB_COUNTER_COUNT;
    while (!counters->open && opened)
        close(counters->files[--opened]);
}

void sb_counters_close(sb_counters *counters) {
    for (int i = 0; counters->open && i < SB_COUNTER_COUNT; i++)
        if (is_ours(counters, i))
            close(counters->files[i]);
    counters->open = false;
}

void sb_counters_read(sb_counters *counters, uint64_t values[SB_COUNTER_COUNT]) {
    uint64_t group[1 + SB_COUNTER_COUNT] = {0}; /* their number comes first */
    if (!is_ours(counters, 0) || read(counters->files[0], group, sizeof group) != sizeof group)
        sb_counters_close(counters);
    memcpy(values, group + 1, SB_COUNTER_COUNT * sizeof *values);
}
