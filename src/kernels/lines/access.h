/* Parts of lines as arrays in the working type. Internal to kernel files. */
#ifndef SB_KERNELS_LINES_ACCESS_H
#define SB_KERNELS_LINES_ACCESS_H

#include "kernels/lines/lines.h"
#include "kernels/strided/convert.h"

void SB_KERNEL(sb_line_gather)(const sb_lines *lines, const sb_line *line, int operand,
                               int64_t first, int64_t count, real *to);
void SB_KERNEL(sb_line_scatter)(const sb_lines *lines, const sb_line *line, int operand,
                                int64_t first, int64_t count, const real *from);

SB_INLINE bool line_is_plain(const sb_lines *lines, int operand) {
    return lines->dense[operand] && lines->dtypes[operand] == REAL_DTYPE;
}

/* Where elements from `first` on lie, if they are such an array already; otherwise `buffer`. */
SB_INLINE real *line_array(const sb_lines *lines, const sb_line *line, int operand, int64_t first,
                           real *buffer) {
    return line_is_plain(lines, operand) ? (real *)line->data[operand] + first : buffer;
}

/* The buffer holds `count`, rounded up to a whole vector. */
SB_INLINE const real *line_read(const sb_lines *lines, const sb_line *line, int operand,
                                int64_t first, int64_t count, real *buffer) {
    if (!line_is_plain(lines, operand))
        SB_KERNEL(sb_line_gather)(lines, line, operand, first, count, buffer);
    return line_array(lines, line, operand, first, buffer);
}

/* `values` came from line_array, and its NaNs are canonical. */
SB_INLINE void line_write(const sb_lines *lines, const sb_line *line, int operand, int64_t first,
                          int64_t count, const real *values) {
    if (!line_is_plain(lines, operand))
        SB_KERNEL(sb_line_scatter)(lines, line, operand, first, count, values);
}

#endif
