/* Finds and applies the rescaling of a line, on a CPU. Few rows need it. Internal to kernel files.
 */
#ifndef SB_KERNELS_ROWS_RESCALE_LINE_H
#define SB_KERNELS_ROWS_RESCALE_LINE_H

#include "kernels/lines/access.h"
#include "kernels/rows/passes.h"
#include "kernels/rows/rescaling.h"

/* `to` may be x. */
SB_RARE void rescale(real *to, const real *x, int64_t count, rescaling by) {
    for (int64_t at = 0; at < count; at += LANES) {
        const vec shifted = vec_load_up_to(x + at, count - at) - vec_splat(by.origin);
        vec_store_up_to(to + at, shifted * vec_splat(by.scale), count - at);
    }
}

SB_RARE rescaling rescaling_of_line(const sb_lines *lines, const sb_line *line, int operand,
                                    real eps, bool centres) {
    enum { BLOCK = 1024 };
    _Alignas(SB_CACHE_LINE) real buffer[BLOCK];
    real lowest = INFINITY, highest = -INFINITY;
    for (int64_t first = 0; first < lines->length; first += BLOCK) {
        const int64_t count = sb_min(BLOCK, lines->length - first);
        const real *x = line_read(lines, line, operand, first, count, buffer);
        const real high = largest_of(x, count);
        rescale(buffer, x, count, (rescaling){0, -1});
        const real low = -largest_of(buffer, count);
        lowest = low < lowest ? low : lowest;
        highest = high > highest ? high : highest;
    }
    return rescaling_for(lowest, highest, eps, centres);
}

#endif
