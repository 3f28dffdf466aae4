/* Pushing and popping named ranges, which a profile also times. */
#include "runtime/trace/profile.h"
#include "runtime/trace/range.h"

#include <string.h>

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
