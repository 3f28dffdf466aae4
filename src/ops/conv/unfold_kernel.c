/* Packs u[(image, position)][(channel, tap)] = x[image, channel, position * stride - padding +
 * tap * dilation], or +0 in the padding, straight from x.
 *
 * Under one tap, a vector of positions reads a few pieces of rows of x. Those are found once and
 * serve every channel. In a dense image a piece is a whole load and a mask; anything else goes
 * through the shared gather. */
#include "kernels/strided/convert.h"
#include "ops/conv/unfold.h"

enum { LAST = SB_WINDOW_AXES - 1 };

/* The lanes of a vector that lie in one row of the output. */
typedef struct segment {
    int64_t lane, end;
    int64_t image;                  /* its offset in x */
    int64_t corner[SB_WINDOW_AXES]; /* of the first lane's window */
} segment;

/* Those of them that are real elements under one tap. */
typedef struct piece {
    int64_t lane, end;
    int64_t image, offset; /* of the first, within a channel of that image */
} piece;

/* One tap of one vector, for some channels. */
typedef struct strip {
    real *to;
    int64_t pitch; /* from one channel to the next */
    int64_t channel, channels;
} strip;

typedef struct cursor {
    int64_t image, output[SB_WINDOW_AXES];
} cursor;

/* Cuts the next `lanes` positions into segments, and returns their number. */
SB_INLINE int take_segments(const sb_unfolding *from, cursor *at, int64_t lanes,
                            segment *segments) {
    const sb_window_axis *axes = from->window.axis;
    int count = 0;
    for (int64_t lane = 0, taken; lane < lanes; lane += taken) {
        taken = sb_min(lanes - lane, axes[LAST].outputs - at->output[LAST]);
        segment *next = &segments[count++];
        *next = (segment){lane, lane + taken, at->image * from->image_stride, {0}};
        for (int i = 0; i < SB_WINDOW_AXES; i++)
            next->corner[i] = at->output[i] * axes[i].stride - axes[i].padding;
        at->output[LAST] += taken;
        for (int i = LAST; i >= 0 && at->output[i] == axes[i].outputs; i--) {
            at->output[i] = 0;
            ++*(i ? &at->output[i - 1] : &at->image);
        }
    }
    return count;
}

/* `shift` is the tap's distance from a window's corner. */
SB_INLINE int find_pieces(const sb_unfolding *from, int64_t stride, const segment *segments,
                          int segment_count, const int64_t *shift, piece *pieces) {
    const sb_window_axis *axes = from->window.axis;
    int count = 0;
    for (const segment *row = segments; row < segments + segment_count; row++) {
        const int64_t d = row->corner[0] + shift[0], h = row->corner[1] + shift[1];
        const int64_t w = row->corner[LAST] + shift[LAST], room = axes[LAST].length - w;
        if (d < 0 || d >= axes[0].length || h < 0 || h >= axes[1].length || room <= 0)
            continue;
        const int64_t lanes = row->end - row->lane;
        const int64_t skipped = w < 0 ? sb_divide_up(-w, stride) : 0;
        const int64_t end = (lanes - 1) * stride < room ? lanes : sb_divide_up(room, stride);
        if (skipped < end)
            pieces[count++] = (piece){row->lane + skipped, row->lane + end, row->image,
                                      d * from->strides[0] + h * from->strides[1] +
                                          (w + skipped * stride) * from->strides[LAST]};
    }
    return count;
}

/* All bits set in the piece's lanes. */
SB_INLINE words mask_of(const piece *part) {
    static const int64_t ones_then_zeros[2 * SB_CACHE_LINE / 8] = {-1, -1, -1, -1, -1, -1, -1, -1};
    const real *zeros = (const real *)ones_then_zeros + LINE;
    return bits_of(vec_load(zeros - part->end)) & ~bits_of(vec_load(zeros - part->lane));
}

static void zero_strip(strip at) {
    for (int64_t i = 0; i < at.channels; i++)
        vec_store(at.to + i * at.pitch, vec_zero());
}

/* For any layout. Lanes in the padding read a real element too, and are cleared afterwards. */
static void gather_strip(const sb_unfolding *from, const void *x, const piece *pieces, int count,
                         strip at) {
    enum { STEPS = 128 };
    sb_place lanes[LANES], steps[STEPS];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (sb_place){pieces->image + pieces->offset, 1};
    words mask = bits_of(vec_zero());
    int64_t real_lanes = 0;
    for (const piece *part = pieces; part < pieces + count; part++) {
        const int64_t length = part->end - part->lane;
        const int64_t step = length > 1 ? from->window.axis[LAST].stride * from->strides[LAST] : 0;
        for (int64_t i = 0; i < length; i++)
            lanes[part->lane + i] =
                (sb_place){part->image + part->offset + i * step, step == 1 ? length - i : 1};
        mask |= mask_of(part);
        real_lanes += length;
    }
    for (int64_t done = 0; done < at.channels; done += STEPS) {
        const int64_t channels = sb_min(STEPS, at.channels - done);
        for (int64_t i = 0; i < channels; i++)
            steps[i] = (sb_place){(at.channel + done + i) * from->channel_stride,
                                  from->channel_stride == 1 ? channels - i : 1};
        const sb_gather gather = {.to = at.to + done * at.pitch,
                                  .step_pitch = at.pitch,
                                  .from = x,
                                  .dtype = from->dtype,
                                  .lanes = lanes,
                                  .lane_count = LANES,
                                  .steps = steps,
                                  .step_count = channels};
        SB_KERNEL(sb_gather_block)(&gather);
    }
    for (int64_t i = 0; i < at.channels && real_lanes < LANES; i++)
        vec_store(at.to + i * at.pitch, from_bits(bits_of(vec_load(at.to + i * at.pitch)) & mask));
}

SB_INLINE words load_row(const void *x, sb_dtype dtype, int64_t offset, int64_t stride) {
    const vec first = vec_load_as(sb_offset(x, dtype, offset), dtype, LANES);
    return bits_of(stride == 1
                       ? first
                       : vec_every_other(first, vec_load_as(sb_offset(x, dtype, offset + LANES),
                                                            dtype, LANES)));
}

/* For a dense image and a stride of 1 or 2. Pieces that one load covers share it. A load also reads
 * what lies around its piece, so channels in which it would leave the image are gathered. */
SB_INLINE void load_strip(const sb_unfolding *from, const void *x, sb_dtype dtype, int64_t stride,
                          const piece *pieces, int count, strip at) {
    const int64_t plane = from->channel_stride;
    int64_t starts[LANES], lowest = INT64_MAX, highest = INT64_MIN;
    words masks[LANES];
    int loads = 1;
    starts[0] = pieces->image + pieces->offset - pieces->lane * stride;
    masks[0] = bits_of(vec_zero());
    for (const piece *part = pieces; part < pieces + count; part++) {
        const int64_t start = part->offset - part->lane * stride;
        lowest = sb_min(lowest, start);
        highest = sb_max(highest, start + stride * LANES);
        if (starts[loads - 1] == part->image + start) {
            masks[loads - 1] |= mask_of(part);
        } else {
            starts[loads] = part->image + start;
            masks[loads++] = mask_of(part);
        }
    }
    int64_t first = at.channel, end = at.channel + at.channels;
    while (first < end && first * plane + lowest < 0)
        first++;
    while (first < end && (end - 1) * plane + highest > from->channels * plane)
        end--;
    if (first > at.channel)
        gather_strip(from, x, pieces, count,
                     (strip){at.to, at.pitch, at.channel, first - at.channel});
    real *to = at.to + (first - at.channel) * at.pitch;
    for (int64_t channel = first; channel < end; channel++, to += at.pitch) {
        words bits = load_row(x, dtype, channel * plane + starts[0], stride) & masks[0];
        for (int i = 1; i < loads; i++)
            bits |= load_row(x, dtype, channel * plane + starts[i], stride) & masks[i];
        vec_store(to, from_bits(bits));
    }
    if (end < at.channel + at.channels)
        gather_strip(from, x, pieces, count,
                     (strip){to, at.pitch, end, at.channel + at.channels - end});
}

/* A term of the depth: its channel, and its tap's distance from the window's corner. */
typedef struct term {
    int64_t channel, shift[SB_WINDOW_AXES];
} term;

SB_INLINE void next_term(const sb_window *window, term *at) {
    for (int i = LAST; i >= 0; i--) {
        at->shift[i] += window->axis[i].dilation;
        if (at->shift[i] < sb_window_span(&window->axis[i]))
            return;
        at->shift[i] = 0;
    }
    at->channel++;
}

/* With `dense_stride` 0, everything is gathered. */
SB_INLINE void pack_as(const sb_unfolding *from, const sb_gemm_block *block, sb_dtype dtype,
                       int64_t dense_stride) {
    const sb_window *window = &from->window;
    cursor position = {block->first_lane, {0}};
    term first = {block->first_step, {0}};
    for (int i = LAST; i >= 0; i--) {
        position.output[i] = position.image % window->axis[i].outputs;
        position.image /= window->axis[i].outputs;
        first.shift[i] = first.channel % window->axis[i].kernel * window->axis[i].dilation;
        first.channel /= window->axis[i].kernel;
    }
    const int64_t taps = sb_window_taps(window), whole = block->steps / taps,
                  rest = block->steps % taps;
    const int64_t stride = dense_stride ? dense_stride : window->axis[LAST].stride;
    for (int64_t column = 0; column < block->lanes; column += LANES) {
        segment segments[LANES];
        const int segment_count =
            take_segments(from, &position, sb_min(LANES, block->lanes - column), segments);
        real *panel = (real *)block->to + column / LINE * block->panel_pitch + column % LINE;
        term at = first;
        for (int64_t k = 0; k < sb_min(taps, block->steps); k++, next_term(window, &at)) {
            const strip lines = {panel + k * block->step_pitch,
                                 (whole ? taps : 1) * block->step_pitch, at.channel,
                                 whole + (k < rest)};
            piece pieces[LANES];
            const int count = find_pieces(from, stride, segments, segment_count, at.shift, pieces);
            if (count == 0)
                zero_strip(lines);
            else if (dense_stride)
                load_strip(from, block->from, dtype, dense_stride, pieces, count, lines);
            else
                gather_strip(from, block->from, pieces, count, lines);
        }
    }
}

SB_INLINE void pack_dense(const sb_unfolding *from, const sb_gemm_block *block, sb_dtype dtype) {
    if (from->window.axis[LAST].stride == 1)
        pack_as(from, block, dtype, 1);
    else
        pack_as(from, block, dtype, 2);
}

static void pack(const void *unfolding, const sb_gemm_block *given) {
    /* Copies, which no store can alias. */
    const sb_unfolding from = *(const sb_unfolding *)unfolding;
    const sb_gemm_block block = *given;
    if (!from.dense || from.window.axis[LAST].stride > 2)
        pack_as(&from, &block, from.dtype, 0);
    else if (from.dtype == REAL_DTYPE)
        pack_dense(&from, &block, REAL_DTYPE);
    else
        pack_dense(&from, &block, from.dtype);
}

const sb_unfold_kernel SB_KERNEL(sb_unfold_kernels) = {pack};
