/* Packs u[(image, position)][(channel, tap)] = x[image, channel, position * stride - padding +
 * tap * dilation], or +0 in the padding, straight from x.
 *
 * Under one tap, a vector of positions reads a few pieces of rows of x. Those are found once and
 * serve every channel. In a dense image the pieces are whole loads and a mask; anything else goes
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

/* All bits set in lanes `lane` to `end` - 1. */
SB_INLINE words mask_of(int64_t lane, int64_t end) {
    static const int64_t ones_then_zeros[2 * SB_CACHE_LINE / 8] = {-1, -1, -1, -1, -1, -1, -1, -1};
    const real *zeros = (const real *)ones_then_zeros + LINE;
    return bits_of(vec_load(zeros - end)) & ~bits_of(vec_load(zeros - lane));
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
        mask |= mask_of(part->lane, part->end);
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

/* One vector of positions, for all the steps of a block. */
typedef struct column {
    real *to;
    segment segments[LANES];
    int segment_count;
} column;

static void gather_column(const sb_unfolding *from, const sb_gemm_block *block, const column *of,
                          term at) {
    const int64_t taps = sb_window_taps(&from->window), whole = block->steps / taps;
    for (int64_t k = 0; k < sb_min(taps, block->steps); k++, next_term(&from->window, &at)) {
        const strip lines = {of->to + k * block->step_pitch, (whole ? taps : 1) * block->step_pitch,
                             at.channel, whole + (k < block->steps % taps)};
        piece pieces[LANES];
        const int count = find_pieces(from, from->window.axis[LAST].stride, of->segments,
                                      of->segment_count, at.shift, pieces);
        if (count == 0)
            zero_strip(lines);
        else
            gather_strip(from, block->from, pieces, count, lines);
    }
}

/* ---- Dense images, with a stride of 1 or 2 ---- */

enum { TABLE_TAPS = 64, RUN_VECTORS = 16, RUN_MASKS = 4 * TABLE_TAPS };

/* Some consecutive steps of a block, no two with the same tap. They recur for each channel. */
typedef struct tap_table {
    int64_t first, count; /* within the block */
    term terms[TABLE_TAPS];
    int64_t offsets[TABLE_TAPS], lowest, highest; /* from a window's corner in channel 0 */
} tap_table;

/* The loads that make up a vector. Segments that follow each other in x share one. */
typedef struct loads {
    words masks[LANES];
    int64_t starts[LANES]; /* in x, for the windows' corners */
    int count;
    real *to;
    /* A load also reads what lies around its lanes. With a tap's offset in this range, all of that
     * is in the image. */
    int64_t least_offset, greatest_offset;
} loads;

SB_INLINE int64_t offset_in_plane(const sb_unfolding *from, const int64_t *position) {
    return position[0] * from->strides[0] + position[1] * from->strides[1] + position[LAST];
}

static void fill_table(const sb_unfolding *from, term *at, tap_table *table) {
    table->lowest = INT64_MAX;
    table->highest = INT64_MIN;
    for (int64_t i = 0; i < table->count; i++, next_term(&from->window, at)) {
        table->terms[i] = *at;
        table->offsets[i] = at->channel * from->channel_stride + offset_in_plane(from, at->shift);
        table->lowest = sb_min(table->lowest, table->offsets[i]);
        table->highest = sb_max(table->highest, table->offsets[i]);
    }
}

SB_INLINE void find_loads(const sb_unfolding *from, int64_t stride, const column *of,
                          loads *found) {
    const int64_t last_start = from->channels * from->channel_stride - stride * LANES;
    found->to = of->to;
    found->count = 0;
    found->starts[0] = 0;
    found->least_offset = INT64_MIN;
    found->greatest_offset = INT64_MAX;
    for (const segment *row = of->segments; row < of->segments + of->segment_count; row++) {
        const int64_t start = offset_in_plane(from, row->corner) - row->lane * stride;
        found->least_offset = sb_max(found->least_offset, -start);
        found->greatest_offset = sb_min(found->greatest_offset, last_start - start);
        if (found->count && found->starts[found->count - 1] == row->image + start) {
            found->masks[found->count - 1] |= mask_of(row->lane, row->end);
        } else {
            found->starts[found->count] = row->image + start;
            found->masks[found->count++] = mask_of(row->lane, row->end);
        }
    }
}

SB_INLINE bool meets_padding(const sb_window *window, const segment *row) {
    bool meets = false;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        const sb_window_axis *axis = &window->axis[i];
        const int64_t along = i == LAST ? (row->end - row->lane - 1) * axis->stride : 0;
        meets |= row->corner[i] < 0 || row->corner[i] + along + sb_window_span(axis) > axis->length;
    }
    return meets;
}

/* For each tap of the table, the lanes that are real elements. */
SB_INLINE void find_masks(const sb_unfolding *from, int64_t stride, const column *of,
                          const tap_table *table, words *masks) {
    const bool inside = of->segment_count == 1 && !meets_padding(&from->window, of->segments);
    for (int64_t i = 0; i < table->count; i++) {
        masks[i] = mask_of(0, inside ? of->segments->end : 0);
        piece pieces[LANES];
        const int count = inside ? 0
                                 : find_pieces(from, stride, of->segments, of->segment_count,
                                               table->terms[i].shift, pieces);
        for (const piece *part = pieces; part < pieces + count; part++)
            masks[i] |= mask_of(part->lane, part->end);
    }
}

SB_INLINE vec load_lanes(const void *x, sb_dtype dtype, int64_t stride, const loads *each,
                         int64_t offset, words mask) {
    words bits = bits_of(vec_zero());
    for (int i = 0; i < each->count; i++)
        bits |= load_row(x, dtype, each->starts[i] + offset, stride) & each->masks[i];
    return from_bits(bits & mask);
}

/* The same, without touching any other element. */
static vec load_lanes_singly(const void *x, sb_dtype dtype, int64_t stride, const loads *each,
                             int64_t offset, words mask) {
    real values[LANES] = {0};
    for (int i = 0; i < each->count; i++) {
        const words wanted = mask & each->masks[i];
        real_bits lanes[LANES];
        memcpy(lanes, &wanted, sizeof lanes);
        for (int lane = 0; lane < LANES; lane++)
            if (lanes[lane])
                values[lane] = real_load_as(
                    sb_offset(x, dtype, each->starts[i] + offset + lane * stride), dtype);
    }
    return vec_load(values);
}

/* Consecutive vectors. They are copied a channel at a time, so that x is read in order. */
typedef struct run {
    loads vectors[RUN_VECTORS];
    words masks[RUN_MASKS]; /* for each vector, for each tap of the table */
    int count;
} run;

/* One vector of the channel that lies `shift` elements after the table's, for `count` taps. */
SB_INLINE void copy_taps(const void *x, sb_dtype dtype, int64_t stride, const tap_table *table,
                         const loads *each, const words *masks, int64_t shift, int64_t count,
                         real *to, int64_t pitch) {
    const int64_t *offsets = table->offsets;
    if (shift + table->lowest < each->least_offset ||
        shift + table->highest > each->greatest_offset) {
        for (int64_t i = 0; i < count; i++) {
            const int64_t offset = shift + offsets[i];
            vec_store(to + i * pitch,
                      offset < each->least_offset || offset > each->greatest_offset
                          ? load_lanes_singly(x, dtype, stride, each, offset, masks[i])
                          : load_lanes(x, dtype, stride, each, offset, masks[i]));
        }
    } else if (each->count == 1) {
        const int64_t start = each->starts[0] + shift;
        for (int64_t i = 0; i < count; i++)
            vec_store(to + i * pitch,
                      from_bits(load_row(x, dtype, start + offsets[i], stride) & masks[i]));
    } else {
        for (int64_t i = 0; i < count; i++)
            vec_store(to + i * pitch,
                      load_lanes(x, dtype, stride, each, shift + offsets[i], masks[i]));
    }
}

SB_INLINE void copy_run_as(const sb_unfolding *from, const sb_gemm_block *block, sb_dtype dtype,
                           int64_t stride, const tap_table *table, const run *of) {
    enum { CHANNELS_AHEAD = 2 };
    const int64_t taps = sb_window_taps(&from->window), plane = from->channel_stride;
    const uintptr_t bytes = (uintptr_t)sb_element_bytes(dtype);
    for (int64_t k = table->first, shift = 0; k < block->steps; k += taps, shift += plane) {
        const int64_t count = sb_min(table->count, block->steps - k);
        for (int v = 0; v < of->count; v++) {
            const loads *each = &of->vectors[v];
            /* A processor's own prefetcher does not follow the jump to the next channel. */
            const uintptr_t ahead =
                (uintptr_t)block->from +
                (uintptr_t)(each->starts[0] + shift + CHANNELS_AHEAD * plane) * bytes;
            prefetch(ahead + (uintptr_t)table->lowest * bytes);
            prefetch(ahead + (uintptr_t)(table->highest + LANES) * bytes);
            copy_taps(block->from, dtype, stride, table, each, of->masks + v * table->count, shift,
                      count, each->to + k * block->step_pitch, block->step_pitch);
        }
    }
}

SB_INLINE void copy_run_of(const sb_unfolding *from, const sb_gemm_block *block, sb_dtype dtype,
                           const tap_table *table, const run *of) {
    if (from->window.axis[LAST].stride == 1)
        copy_run_as(from, block, dtype, 1, table, of);
    else
        copy_run_as(from, block, dtype, 2, table, of);
}

/* Inlined, its loops would run out of registers. */
__attribute__((noinline)) static void copy_run(const sb_unfolding *from, const sb_gemm_block *block,
                                               const tap_table *table, const run *of) {
    if (from->dtype == REAL_DTYPE)
        copy_run_of(from, block, REAL_DTYPE, table, of);
    else if (WORKS_IN_F32 && from->dtype == SB_BF16)
        copy_run_of(from, block, SB_BF16, table, of);
    else
        copy_run_of(from, block, from->dtype, table, of);
}

SB_INLINE void take_column(const sb_unfolding *from, const sb_gemm_block *block, cursor *position,
                           int64_t lane, column *next) {
    next->to = (real *)block->to + lane / LINE * block->panel_pitch + lane % LINE;
    next->segment_count =
        take_segments(from, position, sb_min(LANES, block->lanes - lane), next->segments);
}

SB_INLINE void pack_dense(const sb_unfolding *from, const sb_gemm_block *block, int64_t stride,
                          cursor first, term next) {
    const int64_t taps = sb_min(sb_window_taps(&from->window), block->steps);
    tap_table table;
    run vectors;
    for (table.first = 0; table.first < taps; table.first += table.count) {
        table.count = sb_min(TABLE_TAPS, taps - table.first);
        fill_table(from, &next, &table);
        const int64_t most = sb_min(RUN_VECTORS, RUN_MASKS / table.count);
        cursor position = first;
        for (int64_t lane = 0; lane < block->lanes;) {
            for (vectors.count = 0; vectors.count < most && lane < block->lanes;
                 vectors.count++, lane += LANES) {
                column each;
                take_column(from, block, &position, lane, &each);
                find_loads(from, stride, &each, &vectors.vectors[vectors.count]);
                find_masks(from, stride, &each, &table,
                           vectors.masks + vectors.count * table.count);
            }
            copy_run(from, block, &table, &vectors);
        }
    }
}

static void pack(const void *unfolding, const sb_gemm_block *block) {
    const sb_unfolding *from = unfolding;
    const sb_window_axis *axes = from->window.axis;
    cursor position = {block->first_lane, {0}};
    term first = {block->first_step, {0}};
    for (int i = LAST; i >= 0; i--) {
        position.output[i] = position.image % axes[i].outputs;
        position.image /= axes[i].outputs;
        first.shift[i] = first.channel % axes[i].kernel * axes[i].dilation;
        first.channel /= axes[i].kernel;
    }
    if (from->dense && axes[LAST].stride == 1) {
        pack_dense(from, block, 1, position, first);
    } else if (from->dense && axes[LAST].stride == 2) {
        pack_dense(from, block, 2, position, first);
    } else {
        for (int64_t lane = 0; lane < block->lanes; lane += LANES) {
            column each;
            take_column(from, block, &position, lane, &each);
            gather_column(from, block, &each, first);
        }
    }
}

const sb_unfold_kernel SB_KERNEL(sb_unfold_kernels) = {pack};
