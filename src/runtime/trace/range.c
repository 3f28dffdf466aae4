#include "runtime/trace/range.h"

#include <string.h>

_Thread_local sb_ranges sb_thread_ranges;

int sb_range_extend(const char *names) {
    sb_ranges *ranges = &sb_thread_ranges;
    const int outer_length = ranges->length;
    if (ranges->length > 0 && ranges->length < SB_MAX_RANGE_PATH)
        ranges->path[ranges->length++] = '/';
    const size_t bytes = strnlen(names, (size_t)(SB_MAX_RANGE_PATH - ranges->length));
    memcpy(ranges->path + ranges->length, names, bytes);
    ranges->length += (int)bytes;
    ranges->path[ranges->length] = '\0';
    ranges->version++;
    return outer_length;
}

void sb_range_cut(int length) {
    sb_ranges *ranges = &sb_thread_ranges;
    ranges->length = (int)sb_min(length, ranges->length);
    ranges->path[ranges->length] = '\0';
    ranges->version++;
}

void sb_range_adopt(const char *path) {
    sb_ranges *ranges = &sb_thread_ranges;
    ranges->depth = ranges->refused = 0;
    if (strcmp(ranges->path, path) != 0) {
        sb_range_cut(0);
        sb_range_extend(path);
    }
}
