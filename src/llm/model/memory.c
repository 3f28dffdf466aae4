#include "llm/model/memory.h"

#include "base/cgroup.h"
#include "base/float_state.h"
#include "llm/list.h"

#include <sys/resource.h>
#include <unistd.h>

static double memory_limit_in(const char *folder, bool is_version_2) {
    return is_version_2 ? fmin(sb_cgroup_number(folder, "memory.max", 0),
                               sb_cgroup_number(folder, "memory.high", 0))
                        : sb_cgroup_number(folder, "memory.limit_in_bytes", 0);
}

int64_t llm_cgroup_memory_limit(void) {
    /* The arithmetic must not raise the caller's flags, nor trap. */
    const sb_float_state state = sb_float_state_enter();
    const double limit = sb_cgroup_limit("", "memory", memory_limit_in);
    const volatile int64_t bytes = limit < 0x1p62 ? (int64_t)limit : INT64_MAX;
    sb_float_state_leave(state);
    return bytes;
}

/* `field` is the place, in /proc/self/statm, of the pages that count against the limit. */
static int64_t left_under(int resource, int field) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= INT64_MAX)
        return INT64_MAX;
    char line[256] = "", *next = line;
    FILE *usage = fopen("/proc/self/statm", "re");
    if (usage && !fgets(line, sizeof line, usage))
        *line = '\0';
    if (usage)
        fclose(usage);
    int64_t pages = 0;
    for (int i = 0; i <= field; i++)
        pages = strtoll(next, &next, 10);
    return llm_most((int64_t)limit.rlim_cur - pages * sysconf(_SC_PAGESIZE), 0);
}

int64_t llm_address_space_left(void) {
    enum { ALL_PAGES = 0, DATA_PAGES = 5 };
    return llm_least(left_under(RLIMIT_AS, ALL_PAGES), left_under(RLIMIT_DATA, DATA_PAGES));
}
