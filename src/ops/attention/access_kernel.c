/* Finds a tile's rows, keys and masks in the operands. */
#include "ops/attention/plan.h"

#ifndef SB_IN_I64
#include "ops/attention/tile.h"

static const int64_t *strides_of(const tile *of, sb_role role) {
    return sb_last_strides(&of->plan->call.views[role]);
}

static void widen(real *to, const char *from, sb_dtype dtype, int64_t stride, int64_t count) {
    if (stride == 1)
        SB_KERNEL(sb_widen)(to, from, dtype, count);
    for (int64_t i = 0; stride != 1 && i < count; i++)
        to[i] = real_load_as(sb_offset(from, dtype, i * stride), dtype);
}

const real *SB_KERNEL(sb_query_row)(const tile *of, int64_t row, real *buffer) {
    const sb_dtype dtype = of->plan->call.views[SB_Q].dtype;
    const int64_t stride = strides_of(of, SB_Q)[2];
    if (dtype == REAL_DTYPE && stride == 1)
        return (const real *)sb_row_start(&of->rows, SB_Q, row);
    widen(buffer, sb_row_start(&of->rows, SB_Q, row), dtype, stride, of->plan->call.depth);
    return buffer;
}

real SB_KERNEL(sb_row_sink)(const tile *of, int64_t row) {
    if (!of->rows.data[SB_SINKS])
        return -INFINITY;
    return real_load_as(sb_sink_start(&of->rows, row), of->plan->call.views[SB_SINKS].dtype);
}

void SB_KERNEL(sb_write_row)(const tile *of, int64_t row, const real *values) {
    const sb_dtype dtype = of->plan->call.views[SB_ATTENDED].dtype;
    const int64_t stride = strides_of(of, SB_ATTENDED)[2], count = of->plan->call.value_depth;
    char *out = sb_row_start(&of->rows, SB_ATTENDED, row);
    if (!values)
        values = memset(scratch_at(of, of->plan->scratch.queries), 0, (size_t)count * sizeof(real));
    if (stride == 1)
        SB_KERNEL(sb_narrow)(out, dtype, values, count);
    for (int64_t i = 0; stride != 1 && i < count; i++)
        SB_KERNEL(sb_narrow)(out + i * stride * sb_element_bytes(dtype), dtype, values + i, 1);
}

key_list SB_KERNEL(sb_visible_keys)(const tile *of, int64_t row, int64_t *positions) {
    const sb_attention *call = &of->plan->call;
    const sb_key_range reach = sb_keys_in_reach(&of->rows, row);
    const int64_t first = reach.first, span = sb_max(reach.end - first, 0);
    if (!sb_has_role(call, SB_MASK) || span == 0)
        return (key_list){first, span, NULL, NULL};
    const sb_dtype dtype = call->views[SB_MASK].dtype;
    const int64_t stride = strides_of(of, SB_MASK)[2];
    const char *mask = sb_offset(sb_row_start(&of->rows, SB_MASK, row), dtype, first * stride);
    int64_t count = 0;
    if (dtype == SB_BOOL) {
        for (int64_t i = 0; i < span; i++) {
            positions[count] = first + i;
            count += mask[i * stride] != 0;
        }
        return (key_list){0, count, positions, NULL};
    }
    real *biases = scratch_at(of, of->plan->scratch.biases);
    const real lowest = (real)sb_lowest_finite(dtype);
    bool any = false;
    widen(biases, mask, dtype, stride, span);
    for (int64_t i = 0; i < span; i++) {
        const real bias = biases[count] = biases[i];
        const bool visible = !(bias <= lowest);
        positions[count] = first + i;
        any |= visible & (bias != 0);
        count += visible;
    }
    return (key_list){0, count, positions, any ? biases : NULL};
}

/* The stored rows of the leaf at `at`, which is within the list. */
static void locate(const tile *of, sb_role role, const key_list *keys, int64_t at,
                   const char **rows) {
    const sb_attention *call = &of->plan->call;
    const sb_tensor *table = &call->views[SB_BLOCK_TABLE];
    const int64_t bytes = sb_element_bytes(call->views[role].dtype),
                  pitch = strides_of(of, role)[1] * bytes;
    const int count = (int)sb_min(keys->count - at, SB_LEAF);
    const char *data = of->rows.data[role];
    int i = 0;
    while (call->layout == SB_PAGED && i < count) {
        const int64_t key = keys->first + at + i;
        const int64_t block = sb_read_integer(of->rows.data[SB_BLOCK_TABLE], table->dtype,
                                              key / call->block_size * table->strides[1]);
        for (int64_t slot = key % call->block_size; slot < call->block_size && i < count; slot++)
            rows[i++] = data + block * call->views[role].strides[0] * bytes + slot * pitch;
    }
    for (; keys->positions && i < count; i++)
        rows[i] = data + keys->positions[at + i] * pitch;
    for (const int64_t first = keys->first + at; i < count; i++)
        rows[i] = data + (first + i) * pitch;
    for (; i < SB_LEAF; i++)
        rows[i] = rows[count - 1];
}

void SB_KERNEL(sb_next_leaf)(const tile *of, sb_role role, const key_list *keys, int64_t at,
                             bool starts, leaf *held) {
    const sb_attention *call = &of->plan->call;
    const sb_dtype dtype = call->views[role].dtype;
    const int64_t stride = strides_of(of, role)[2],
                  width = role == SB_K ? call->depth : call->value_depth;
    if (starts)
        locate(of, role, keys, at, held->ahead);
    memcpy(held->rows, held->ahead, sizeof held->rows);
    held->count = (int)sb_min(keys->count - at, SB_LEAF);
    held->stored_bytes = sb_element_bytes(dtype);
    if (at + SB_LEAF < keys->count)
        locate(of, role, keys, at + SB_LEAF, held->ahead);
    /* The kernels read values in whole vectors and steps. */
    if (dtype == REAL_DTYPE && stride == 1 &&
        (role == SB_K || width % sb_max(LANES, TILE_STEP) == 0))
        return;
    real *buffer = scratch_at(of, of->plan->scratch.rows);
    for (int i = 0; i < SB_LEAF; i++) {
        real *row = buffer + sb_min(i, held->count - 1) * of->plan->row_pitch;
        if (i < held->count)
            widen(row, held->rows[i], dtype, stride, width);
        held->rows[i] = (const char *)row;
    }
}
#endif
