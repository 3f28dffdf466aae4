#include "llm/model/memory.h"

#include "llm/list.h"

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* The first line of a file, or "" if it cannot be read. */
static void read_first_line(const char *path, char *line, int size) {
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file))
        *line = '\0';
    if (file)
        fclose(file);
}

/* A group without a limit has "max" in the file, or lacks the file. */
static int64_t limit_in(const char *mount, const char *group, const char *name) {
    char path[2 * PATH_MAX], text[32], *end;
    snprintf(path, sizeof path, "%s%s/%s", mount, group, name);
    read_first_line(path, text, sizeof text);
    const int64_t limit = strtoll(text, &end, 10);
    return end != text && limit > 0 ? limit : INT64_MAX;
}

static bool has_group(const char *mount, const char *group) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s", mount, group);
    return access(path, F_OK) == 0;
}

/* A container may be told the host's path of its group, while a group along that path is what is
 * mounted. So the group is the longest ending of the path that is there. */
static int64_t least_limit(const char *mount, const char *path, const char *name) {
    int64_t least = limit_in(mount, "", name);
    while (path && !has_group(mount, path))
        path = *path ? strchr(path + 1, '/') : NULL;
    char group[PATH_MAX];
    snprintf(group, sizeof group, "%s", path ? path : "");
    for (char *slash; (slash = strrchr(group, '/')); *slash = '\0')
        least = llm_least(least, limit_in(mount, group, name));
    return least;
}

/* A line is "ID:CONTROLLERS:PATH", and that of cgroup v2 names no controllers. */
int64_t llm_cgroup_memory_limit(void) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    int64_t least = INT64_MAX;
    for (char line[PATH_MAX]; groups && fgets(line, sizeof line, groups);) {
        char *controllers = strchr(line, ':'),
             *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        path[strcspn(path, "\n")] = '\0';
        if (!*controllers) {
            least = llm_least(least, least_limit("/sys/fs/cgroup", path, "memory.max"));
            least = llm_least(least, least_limit("/sys/fs/cgroup", path, "memory.high"));
        } else if (strstr(controllers, "memory")) {
            least = llm_least(least,
                              least_limit("/sys/fs/cgroup/memory", path, "memory.limit_in_bytes"));
        }
    }
    if (groups)
        fclose(groups);
    return least;
}

/* `field` is the place, in /proc/self/statm, of the pages that count against the limit. */
static int64_t left_under(int resource, int field) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= INT64_MAX)
        return INT64_MAX;
    char line[256], *next = line;
    int64_t pages = 0;
    read_first_line("/proc/self/statm", line, sizeof line);
    for (int i = 0; i <= field; i++)
        pages = strtoll(next, &next, 10);
    return llm_most((int64_t)limit.rlim_cur - pages * sysconf(_SC_PAGESIZE), 0);
}

int64_t llm_address_space_left(void) {
    enum { ALL_PAGES = 0, DATA_PAGES = 5 };
    return llm_least(left_under(RLIMIT_AS, ALL_PAGES), left_under(RLIMIT_DATA, DATA_PAGES));
}
