/* out[i] = x[i], or x[i + index[i] * index_stride], bit for bit. */
#include "gpu/kernels/move_arguments.h"
#include "gpu/places.h"

#ifdef SB_IN_I64

/* A thread's share of some boxes: `count` elements, which may be none, from `first` in its line. */
typedef struct share {
    offsets at;
    int64_t line, first, count;
} share;

SB_INLINE share share_of(FIXED move_boxes *boxes, int64_t block) {
    const int lanes = (int)boxes->lanes;
    const int64_t band = quotient(block, boxes->blocks_in_line);
    share mine;
    mine.line = band * shifted(SB_GPU_THREADS, lanes) + shifted(THREAD, lanes);
    mine.first = 4 * ((block - band * boxes->blocks_in_line) * lanes + (THREAD & (lanes - 1)));
    mine.count = mine.line < boxes->lines.count ? least(boxes->length - mine.first, 4) : 0;
    mine.at = offsets_at(&boxes->lines, mine.line);
    EACH_OF_FOUR(i) mine.at.of[i] += mine.first * boxes->strides[i];
    return mine;
}

KERNEL_FOR(6, move, move_arguments) {
    FIXED move_arguments *p = ARGUMENTS;
    FIXED int64_t *strides = p->boxes.strides;
    const share mine = share_of(&p->boxes, BLOCK);
    const int size = (int)p->size, index_dtype = (int)p->index_dtype;
    GLOBAL char *out = BUFFER(0), *x = BUFFER(1), *indices = BUFFER(2);
    const int64_t to = mine.at.of[MOVE_OUT];
    int64_t from = mine.at.of[MOVE_X];
    if (mine.count <= 0)
        return;
    const bool has_own_indices = index_dtype >= 0 && strides[MOVE_INDICES];
    if (index_dtype >= 0 && !has_own_indices)
        from += load_integer(indices, index_dtype, mine.at.of[MOVE_INDICES]) * p->index_stride;

    if (mine.count == 4 && !has_own_indices && strides[MOVE_OUT] == 1 && strides[MOVE_X] == 1 &&
        size <= 4 && is_aligned(out, size, to) && is_aligned(x, size, from)) {
        if (size == 4)
            *(GLOBAL uint4 *)(out + 4 * to) = *(GLOBAL const uint4 *)(x + 4 * from);
        else
            store_bits(out + size * to, 4 * size, 0, load_bits(x + size * from, 4 * size, 0));
        return;
    }
    uint64_t bits[4] = {0, 0, 0, 0};
    EACH_OF_FOUR(i) {
        if (i >= mine.count)
            continue;
        const int64_t index =
            has_own_indices ? load_integer(indices, index_dtype,
                                           mine.at.of[MOVE_INDICES] + i * strides[MOVE_INDICES])
                            : 0;
        bits[i] = load_bits(x, size, from + i * strides[MOVE_X] + index * p->index_stride);
    }
    EACH_OF_FOUR(i) if (i < mine.count) store_bits(out, size, to + i * strides[MOVE_OUT], bits[i]);
}

/* Elements of up to four bytes go through a shared tile, so that a warp reads and writes whole
 * lines. The tile's odd pitch keeps both directions free of bank conflicts. */
KERNEL_FOR(4, transpose, transpose_arguments) {
    enum { PITCH = MOVE_TILE + 1, STEP = SB_GPU_THREADS / MOVE_TILE, TURNS = MOVE_TILE / STEP };
    SHARED uint32_t tile[MOVE_TILE * PITCH];
    FIXED transpose_arguments *p = ARGUMENTS;
    const int size = (int)p->size, lane = THREAD % MOVE_TILE, first = THREAD / MOVE_TILE;
    const int64_t matrix = quotient(BLOCK, p->tiles), within = BLOCK - matrix * p->tiles;
    const int64_t band = quotient(within, p->across);
    const int64_t left = (within - band * p->across) * MOVE_TILE, top = band * MOVE_TILE;
    const int width = (int)least(p->width - left, MOVE_TILE),
              height = (int)least(p->height - top, MOVE_TILE);
    const offsets at = offsets_at(&p->matrices, matrix);
    GLOBAL const char *x =
        BUFFER(1) + size * (at.of[MOVE_X] + (left + first) * p->x_pitch + top + lane);
    GLOBAL char *out =
        BUFFER(0) + size * (at.of[MOVE_OUT] + (top + first) * p->out_pitch + left + lane);

    uint32_t held[TURNS];
    SB_UNROLL
    for (int turn = 0; turn < TURNS; turn++)
        held[turn] = lane < height && first + turn * STEP < width
                         ? (uint32_t)load_bits(x, size, turn * STEP * p->x_pitch)
                         : 0;
    SB_UNROLL
    for (int turn = 0; turn < TURNS; turn++)
        tile[(first + turn * STEP) * PITCH + lane] = held[turn];
    BARRIER();
    SB_UNROLL
    for (int turn = 0; turn < TURNS; turn++)
        if (lane < width && first + turn * STEP < height)
            store_bits(out, size, turn * STEP * p->out_pitch,
                       tile[lane * PITCH + first + turn * STEP]);
}

#endif
