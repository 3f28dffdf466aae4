#include "kernels/lines/access.h"

enum { BLOCK = 256 };

void SB_KERNEL(sb_line_gather)(const sb_lines *lines, const sb_line *line, int operand,
                               int64_t first, int64_t count, real *to) {
    const sb_dtype dtype = lines->dtypes[operand];
    if (lines->dense[operand]) {
        SB_KERNEL(sb_widen)(to, sb_offset(line->data[operand], dtype, first), dtype, count);
        return;
    }
    sb_place places[BLOCK];
    for (int64_t at = 0; at < count; at += BLOCK)
        SB_KERNEL(sb_gather_run)
    (to + at, places, line->data[operand], dtype, &lines->along, operand, first + at,
     sb_min(BLOCK, count - at));
}

void SB_KERNEL(sb_line_scatter)(const sb_lines *lines, const sb_line *line, int operand,
                                int64_t first, int64_t count, const real *from) {
    const sb_dtype dtype = lines->dtypes[operand];
    if (lines->dense[operand]) {
        SB_KERNEL(sb_narrow)
        (line->data[operand] + first * sb_element_bytes(dtype), dtype, from, count);
        return;
    }
    sb_place places[BLOCK];
    for (int64_t at = 0; at < count; at += BLOCK) {
        const int64_t length = sb_min(BLOCK, count - at);
        sb_axes_places(&lines->along, operand, first + at, length, places);
        SB_KERNEL(sb_scatter)(line->data[operand], dtype, places, from + at, length);
    }
}
