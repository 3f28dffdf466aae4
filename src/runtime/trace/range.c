#include "runtime/trace/range.h"

#include "runtime/trace/profile.h"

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

static sb_status check_push(const sb_ranges *ranges, const char *name) {
    if (!name || !*name)
        return SB_INVALID("a range needs a name");
    if (ranges->refused)
        return SB_INVALID("the range around '%.64s' was refused", name);
    if (ranges->depth == SB_MAX_RANGE_DEPTH)
        return SB_INVALID("range '%.64s' would be nested more than %d deep", name,
                          SB_MAX_RANGE_DEPTH);
    if (ranges->length + (ranges->length > 0) + (int)strnlen(name, SB_MAX_RANGE_PATH + 1) >
        SB_MAX_RANGE_PATH)
        return SB_INVALID("range '%.64s' would make a path of more than %d bytes", name,
                          SB_MAX_RANGE_PATH);
    return SB_OK;
}

sb_status sb_range_push(const char *name) {
    sb_ranges *ranges = &sb_thread_ranges;
    const sb_status status = check_push(ranges, name);
    if (status != SB_OK) {
        ranges->refused++;
        return status;
    }
    ranges->open[ranges->depth].outer_length = sb_range_extend(name);
    ranges->open[ranges->depth++].start = sb_prof_enter(SB_CALLED_EARLIER).ticks;
    return SB_OK;
}

sb_status sb_range_pop(void) {
    sb_ranges *ranges = &sb_thread_ranges;
    if (ranges->refused) {
        ranges->refused--;
        return SB_OK;
    }
    if (!ranges->depth)
        return SB_INVALID("this thread has no range to pop");
    const int outer_length = ranges->open[--ranges->depth].outer_length;
    if (ranges->open[ranges->depth].start)
        sb_prof_range(ranges->open[ranges->depth].start,
                      ranges->path + sb_min(outer_length + (outer_length > 0), ranges->length));
    sb_range_cut(outer_length);
    return SB_OK;
}
