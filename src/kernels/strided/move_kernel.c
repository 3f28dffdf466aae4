/* to[index . to_strides] = from[index . from_strides] over a box, bit for bit.
 * Two axes form a plane that is copied by rows or transposed in registers; the rest count planes.
 */
#include "kernels/strided/strided.h"
#include "simd/simd.h"

enum { TO = SB_MOVE_TO, FROM = SB_MOVE_FROM, VECTOR_BYTES = sizeof(vec) };

SB_INLINE void prefetch_share(sb_lookahead *ahead, int lines_copied) {
    for (ahead->credit += ahead->rate * lines_copied; ahead->credit >= 16; ahead->credit -= 16) {
        if (ahead->rest.start >= ahead->rest.end) {
            if (ahead->run_count == 0) {
                ahead->rate = ahead->credit = 0;
                return;
            }
            ahead->rest = *ahead->runs++;
            ahead->run_count--;
        }
        prefetch(ahead->rest.start);
        ahead->rest.start += SB_CACHE_LINE;
    }
}

SB_INLINE void copy_bytes(char *to, const char *from, int64_t bytes) {
    if (bytes < VECTOR_BYTES || LANES == 1) {
        memcpy(to, from, (size_t)bytes);
        return;
    }
    const int64_t last = bytes - VECTOR_BYTES;
    for (int64_t at = 0; at < last; at += VECTOR_BYTES)
        vec_store((real *)(to + at), vec_load((const real *)(from + at)));
    vec_store((real *)(to + last), vec_load((const real *)(from + last)));
}

/* Part of a cache line. A plain store would stall to read the rest of it. */
SB_INLINE void stream_part(char *to, const char *from, int64_t bytes) {
    if (((uintptr_t)to | (uintptr_t)bytes) % 4) {
        copy_bytes(to, from, bytes);
        return;
    }
    for (int64_t at = 0; at < bytes; at += 4)
        stream_word(to + at, from + at);
}

/* Whole cache lines are written without being read first. */
SB_INLINE void stream_bytes(char *to, const char *from, int64_t bytes, sb_lookahead *ahead) {
    int64_t at = sb_min((int64_t)(-(uintptr_t)to % SB_CACHE_LINE), bytes);
    if (at)
        stream_part(to, from, at);
    for (; at + SB_CACHE_LINE <= bytes; at += SB_CACHE_LINE) {
        prefetch_share(ahead, 1);
        for (int part = 0; part < SB_CACHE_LINE; part += VECTOR_BYTES)
            vec_stream((real *)(to + at + part), vec_load((const real *)(from + at + part)));
    }
    if (at < bytes)
        stream_part(to + at, from + at, bytes - at);
}

SB_INLINE void copy_rows(char *to, const char *from, sb_axis row, sb_axis rows, int bytes,
                         bool bypass_cache, sb_lookahead *ahead) {
    const bool adjacent =
        row.strides[TO] == 1 && row.strides[FROM] == 1 && row.length * bytes >= 16;
    for (int64_t j = 0; j < rows.length; j++) {
        char *target = to + j * rows.strides[TO] * bytes;
        const char *source = from + j * rows.strides[FROM] * bytes;
        if (adjacent && bypass_cache && LANES > 1) {
            stream_bytes(target, source, row.length * bytes, ahead);
        } else if (adjacent) {
            prefetch_share(ahead,
                           (int)sb_min(sb_divide_up(row.length * bytes, SB_CACHE_LINE), 4096));
            copy_bytes(target, source, row.length * bytes);
        } else if (row.strides[TO] == 1 && row.strides[FROM] == 0) {
            char element[16];
            memcpy(element, source, (size_t)bytes);
            for (int64_t i = 0; i < row.length; i++)
                memcpy(target + i * bytes, element, (size_t)bytes);
        } else {
            for (int64_t i = 0; i < row.length; i++)
                memcpy(target + i * row.strides[TO] * bytes, source + i * row.strides[FROM] * bytes,
                       (size_t)bytes);
        }
    }
}

SB_INLINE void transpose_tile(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                              int bytes) {
    vec tile[LANES];
    SB_UNROLL
    for (int i = 0; i < LANES; i++) {
#ifdef SB_IN_F32
        if (bytes == 2) {
            tile[i] = vec_load_bf16((const uint16_t *)(from + i * from_pitch));
            continue;
        }
#endif
        tile[i] = vec_load((const real *)(from + i * from_pitch));
    }
    vec_transpose(tile);
    SB_UNROLL
    for (int i = 0; i < LANES; i++) {
#ifdef SB_IN_F32
        if (bytes == 2) {
            vec_store_high_halves((uint16_t *)(to + i * to_pitch), tile[i]);
            continue;
        }
#endif
        vec_store((real *)(to + i * to_pitch), tile[i]);
    }
    (void)bytes;
}

/* `written` is adjacent in the target and `read` in the source. The last tile of a row or column
 * steps back to overlap the one before it. */
SB_INLINE void transpose_plane(char *to, const char *from, sb_axis written, sb_axis read, int bytes,
                               sb_lookahead *ahead) {
    const int64_t to_pitch = read.strides[TO] * bytes, from_pitch = written.strides[FROM] * bytes;
    /* A band is a cache line wide in the target, so that each line is visited once. */
    const int64_t band = sb_max(SB_CACHE_LINE / bytes, LANES);
    for (int64_t first = 0; first < written.length; first += band) {
        const int64_t end = sb_min(first + band, written.length);
        for (int64_t next_j = 0; next_j < read.length; next_j += LANES) {
            const int64_t j = sb_min(next_j, read.length - LANES);
            for (int64_t next_i = first; next_i < end; next_i += LANES) {
                const int64_t i = sb_min(next_i, written.length - LANES);
                prefetch_share(ahead, (LANES * LANES * bytes + SB_CACHE_LINE - 1) / SB_CACHE_LINE);
                transpose_tile(to + j * to_pitch + i * bytes, to_pitch,
                               from + i * from_pitch + j * bytes, from_pitch, bytes);
            }
        }
    }
}

SB_INLINE void move_as(char *to, const char *from, const sb_axes *axes, int bytes,
                       bool bypass_cache, sb_lookahead *lookahead) {
    sb_lookahead ahead = *lookahead; /* in registers */
    const sb_axis first = axes->axis[0], second = axes->axis[1];
    const bool tiles = LANES > 1 && bytes > 1 && bytes <= REAL_BYTES && first.strides[TO] == 1 &&
                       second.strides[FROM] == 1 && first.length >= LANES && second.length >= LANES;
    int64_t position[SB_MAX_AXES] = {0}, to_offset = 0, from_offset = 0;
    for (int i = 0; i < axes->rank;) {
        if (tiles)
            transpose_plane(to + to_offset * bytes, from + from_offset * bytes, first, second,
                            bytes, &ahead);
        else
            copy_rows(to + to_offset * bytes, from + from_offset * bytes, first, second, bytes,
                      bypass_cache, &ahead);
        for (i = 2; i < axes->rank; i++) {
            const sb_axis *axis = &axes->axis[i];
            const int64_t step = ++position[i] < axis->length ? 1 : 1 - axis->length;
            to_offset += step * axis->strides[TO];
            from_offset += step * axis->strides[FROM];
            if (position[i] < axis->length)
                break;
            position[i] = 0;
        }
    }
    *lookahead = ahead;
}

static void move(void *to, const void *from, sb_axes *axes, int element_bytes, bool bypass_cache,
                 sb_lookahead *ahead) {
    sb_axes_sort(axes, TO);
    sb_axes_merge(axes);
    while (axes->rank < 2)
        axes->axis[axes->rank++] = (sb_axis){.length = 1};

    /* After the target's fastest axis, follow the source, whose reads are the ones that stall. */
    if (!bypass_cache) {
        const sb_axis written = axes->axis[0];
        axes->axis[0].strides[FROM] = 0;
        sb_axes_sort(axes, FROM);
        int at = 0;
        while (axes->axis[at].strides[TO] != written.strides[TO])
            at++;
        memmove(axes->axis + 1, axes->axis, (size_t)at * sizeof(sb_axis));
        axes->axis[0] = written;
    }
    /* Element by element, the longer axis makes the better inner loop. */
    if (axes->axis[0].length < 4 && axes->axis[1].length > axes->axis[0].length) {
        const sb_axis shorter = axes->axis[0];
        axes->axis[0] = axes->axis[1];
        axes->axis[1] = shorter;
    }

    if (element_bytes == REAL_BYTES)
        move_as(to, from, axes, REAL_BYTES, bypass_cache, ahead);
#ifdef SB_IN_F32
    else if (element_bytes == 2)
        move_as(to, from, axes, 2, bypass_cache, ahead);
    else
        move_as(to, from, axes, 1, bypass_cache, ahead);
#else
    else
        move_as(to, from, axes, 16, bypass_cache, ahead);
#endif
}

static void fence(void) { stream_fence(); }

const sb_mover SB_KERNEL(sb_movers) = {move, fence};
