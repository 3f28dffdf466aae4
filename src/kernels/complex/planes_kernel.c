#include "kernels/complex/planes.h"

void SB_KERNEL(sb_read_planes)(planes *to, const void *from, sb_dtype dtype, int64_t first,
                               int64_t count) {
    const int64_t whole = sb_round_up(count, LANES);
    from = sb_offset(from, dtype, first);
    if (sb_is_complex(dtype)) {
        real widened[2 * PLANE];
        const real *parts = from;
        if (sb_part_dtype(dtype) != REAL_DTYPE) {
            SB_KERNEL(sb_widen)(widened, from, sb_part_dtype(dtype), 2 * count);
            parts = widened;
        }
        for (int64_t i = 0; i < count; i++) {
            to->re[i] = parts[2 * i];
            to->im[i] = parts[2 * i + 1];
        }
    } else {
        SB_KERNEL(sb_widen)(to->re, from, dtype, count);
        for (int64_t i = 0; i < count; i++)
            to->im[i] = 0;
    }
    for (int64_t i = count; i < whole; i++)
        to->re[i] = to->im[i] = 0;
}

void SB_KERNEL(sb_write_planes)(void *to, sb_dtype dtype, int64_t first, planes *from,
                                int64_t count) {
    to = (char *)to + first * sb_element_bytes(dtype);
    for (int64_t i = 0; i < count; i += LANES) {
        const complex_vec x = complex_load(from, i);
        complex_store(from, i, (complex_vec){vec_canonical(x.re), vec_canonical(x.im)});
    }
    if (!sb_is_complex(dtype)) {
        SB_KERNEL(sb_narrow)(to, dtype, from->re, count);
        return;
    }
    real wide[2 * PLANE], *parts = sb_part_dtype(dtype) == REAL_DTYPE ? to : wide;
    for (int64_t i = 0; i < count; i++) {
        parts[2 * i] = from->re[i];
        parts[2 * i + 1] = from->im[i];
    }
    if (parts == wide)
        SB_KERNEL(sb_narrow)(to, sb_part_dtype(dtype), wide, 2 * count);
}
