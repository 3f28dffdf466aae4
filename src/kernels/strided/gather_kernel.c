/* Packing straight from a strided tensor (see sb_gather). Whichever index is adjacent in memory,
 * the lane, the step or a slower part of the lane, is read with vector loads. */
#include "kernels/strided/convert.h"

SB_INLINE real *destination(const sb_gather *gather, int64_t lane, int64_t step) {
    return gather->to + lane / LINE * gather->panel_pitch + lane % LINE + step * gather->step_pitch;
}

/* The address of each lane of a vector. Lanes past `count` repeat the last one. */
SB_INLINE void lane_addresses(const sb_gather *gather, sb_dtype dtype, int64_t lane, int64_t count,
                              const char *addresses[LANES]) {
    for (int i = 0; i < LANES; i++)
        addresses[i] =
            sb_offset(gather->from, dtype, gather->lanes[lane + sb_min(i, count - 1)].offset);
}

SB_INLINE void load_transposed(vec block[LANES], const char *const addresses[LANES], sb_dtype dtype,
                               int64_t offset, int64_t count) {
    if (dtype == REAL_DTYPE && count == LANES) {
        SB_UNROLL
        for (int i = 0; i < LANES; i += SLICE)
            vec_load_slice(block + i, addresses, offset + i);
        return;
    }
    SB_UNROLL
    for (int i = 0; i < LANES; i++)
        block[i] = vec_load_as(sb_offset(addresses[i], dtype, offset), dtype, count);
    vec_transpose(block);
}

/* One vector of lanes that lie apart, for steps `step` to `end` - 1. */
SB_INLINE void gather_apart(const sb_gather *gather, sb_dtype dtype, int64_t lane, int64_t step,
                            int64_t end) {
    const char *addresses[LANES];
    lane_addresses(gather, dtype, lane, gather->lane_count - lane, addresses);
    const sb_place *steps = gather->steps;
    const int64_t pitch = gather->step_pitch;
    real *to = destination(gather, lane, 0);
    vec block[LANES];
    while (step < end) {
        const int64_t run = sb_min(steps[step].run, end - step);
        if (run >= LANES) {
            const int64_t shift = steps[step].offset - step;
            for (const int64_t last = step + run - LANES; step <= last; step += LANES) {
                load_transposed(block, addresses, dtype, shift + step, LANES);
                SB_UNROLL
                for (int i = 0; i < LANES; i++)
                    vec_store(to + (step + i) * pitch, block[i]);
            }
        } else if (run >= 3) {
            load_transposed(block, addresses, dtype, steps[step].offset, run);
            for (int i = 0; i < run; i++)
                vec_store(to + step++ * pitch, block[i]);
        } else {
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                to[step * pitch + i] =
                    real_load_as(sb_offset(addresses[i], dtype, steps[step].offset), dtype);
            step++;
        }
    }
}

/* A few steps at a time, so that the source is read as a few long streams. */
SB_INLINE void gather_along_lanes(const sb_gather *gather, sb_dtype dtype) {
    enum { STREAMS = 8 };
    const sb_place *steps = gather->steps;
    const int64_t pitch = gather->step_pitch;
    for (int64_t first = 0; first < gather->step_count; first += STREAMS) {
        const int64_t end = sb_min(first + STREAMS, gather->step_count);
        for (int64_t lane = 0; lane < gather->lane_count; lane += LANES) {
            const int64_t count = sb_min(LANES, gather->lane_count - lane);
            const int64_t run = gather->lanes[lane].run;
            const char *from = sb_offset(gather->from, dtype, gather->lanes[lane].offset);
            real *to = destination(gather, lane, 0);
            if (run < count)
                gather_apart(gather, dtype, lane, first, end);
            else if (count == LANES)
                for (int64_t step = first; step < end; step++)
                    vec_store(
                        to + step * pitch,
                        vec_load_as(sb_offset(from, dtype, steps[step].offset), dtype, LANES));
            else
                for (int64_t step = first; step < end; step++)
                    vec_store(
                        to + step * pitch,
                        vec_load_as(sb_offset(from, dtype, steps[step].offset), dtype, count));
        }
    }
}

/* How many of the vectors at `lane`, `lane + neighbour`, ... each follow the last in memory. */
static int64_t count_neighbours(const sb_gather *gather, int64_t lane, int64_t width,
                                int64_t limit) {
    const sb_place *lanes = gather->lanes;
    for (int64_t found = 1; found < limit; found++) {
        const int64_t next = lane + found * gather->neighbour;
        if (next + width > gather->lane_count)
            return found;
        for (int64_t i = 0; i < width; i++)
            if (lanes[next + i].offset != lanes[lane + i].offset + found)
                return found;
    }
    return limit;
}

/* `count` vectors of `width` lanes, `neighbour` apart, by one transposition for each step. */
SB_INLINE void gather_neighbours(const sb_gather *gather, sb_dtype dtype, int64_t lane,
                                 int64_t width, int64_t count) {
    const char *addresses[LANES];
    lane_addresses(gather, dtype, lane, width, addresses);
    real *to[LANES];
    for (int i = 0; i < LANES; i++)
        to[i] = destination(gather, lane + sb_min(i, count - 1) * gather->neighbour, 0);
    const bool last_in_row = lane + width == gather->lane_count;
    for (int64_t step = 0; step < gather->step_count; step++) {
        vec block[LANES];
        const int64_t shift = step * gather->step_pitch;
        if (count == LANES && width == LANES) {
            load_transposed(block, addresses, dtype, gather->steps[step].offset, LANES);
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                vec_store(to[i] + shift, block[i]);
        } else {
            load_transposed(block, addresses, dtype, gather->steps[step].offset, count);
            for (int i = 0; i < count; i++)
                vec_store_up_to(to[i] + shift, block[i],
                                last_in_row && lane % LANES == 0 ? LANES : width);
        }
    }
}

SB_INLINE void gather_across_neighbours(const sb_gather *gather, sb_dtype dtype) {
    const int64_t period = gather->neighbour, lanes = gather->lane_count;
    for (int64_t start = 0; start < period; start += LANES) {
        for (int64_t lane = start, count; lane < lanes; lane += count * period) {
            const int64_t width = sb_min(sb_min(LANES, period - start), lanes - lane);
            count = count_neighbours(gather, lane, width, LANES);
            gather_neighbours(gather, dtype, lane, width, count);
        }
    }
}

/* Then each lane is best read as one stream, though it has gaps: the weights of a convolution's
 * gradient are so. */
SB_INLINE bool only_steps_are_near(const sb_gather *gather) {
    return gather->lanes[0].run == 1 && gather->step_count > 1 &&
           sb_abs(gather->steps[1].offset - gather->steps[0].offset) <= LINE;
}

SB_INLINE void gather_as(const sb_gather *gather, sb_dtype dtype) {
    const int64_t period = gather->neighbour;
    /* A vector that straddled two panels could not be stored in one piece. */
    if (period >= LANES && LANES > 1 && 2 * period <= gather->lane_count &&
        (period % LANES == 0 || gather->panel_pitch == LINE)) {
        gather_across_neighbours(gather, dtype);
    } else if (gather->steps[0].run > 1 || gather->steps[gather->step_count / 2].run > 1 ||
               only_steps_are_near(gather)) {
        for (int64_t lane = 0; lane < gather->lane_count; lane += LANES)
            gather_apart(gather, dtype, lane, 0, gather->step_count);
    } else {
        gather_along_lanes(gather, dtype);
    }
}

void SB_KERNEL(sb_gather_block)(const sb_gather *gather) {
    const sb_gather local = *gather; /* which no store can alias */
    if (local.dtype == REAL_DTYPE)
        gather_as(&local, REAL_DTYPE);
#ifdef SB_IN_F32
    else if (local.dtype == SB_BF16)
        gather_as(&local, SB_BF16);
    else if (local.dtype == SB_F16)
        gather_as(&local, SB_F16);
#endif
    else
        gather_as(&local, local.dtype);
}

const real *SB_KERNEL(sb_gather_run)(real *buffer, sb_place *places, const void *from,
                                     sb_dtype dtype, const sb_axes *axes, int operand,
                                     int64_t first, int64_t count) {
    if (sb_axes_dense(axes, operand)) {
        if (dtype == REAL_DTYPE)
            return (const real *)from + first;
        SB_KERNEL(sb_widen)(buffer, sb_offset(from, dtype, first), dtype, count);
        return buffer;
    }
    sb_axes_places(axes, operand, first, count, places);
    const sb_gather gather = {.to = buffer,
                              .panel_pitch = LINE,
                              .from = from,
                              .dtype = dtype,
                              .lanes = places,
                              .lane_count = count,
                              .neighbour = sb_axes_neighbour(axes, operand),
                              .steps = &(sb_place){0, 1},
                              .step_count = 1};
    SB_KERNEL(sb_gather_block)(&gather);
    return buffer;
}
