/* out = alpha * (value + 0) + beta * c, a vector at a time along whichever of the rows and the
 * columns is adjacent in the output. */
#include "kernels/gemm/task.h"

/* A line is one row or one column, and the lanes are the other index. */
typedef struct finisher {
    vec alpha, beta;
    char *out;
    const char *c; /* NULL if it is not read */
    sb_dtype c_dtype;
    bool one_lane_axis;
    const sb_place *out_lines, *out_lanes, *c_lines, *c_lanes;
} finisher;

SB_INLINE finisher make_finisher(const gemm_task *task, bool along_rows) {
    const sb_place *const *lines = along_rows ? task->column_places : task->row_places;
    const sb_place *const *lanes = along_rows ? task->row_places : task->column_places;
    const sb_gemm_problem *problem = &task->gemm->problem;
    return (finisher){.out = task->data[OUT],
                      .c = task->beta != 0 ? task->data[C] : NULL,
                      .c_dtype = problem->dtypes[C],
                      .one_lane_axis = (along_rows ? problem->rows : problem->columns).rank == 1,
                      .alpha = vec_splat(task->alpha),
                      .beta = vec_splat(task->beta),
                      .out_lines = lines[OUT],
                      .out_lanes = lanes[OUT],
                      .c_lines = lines[C],
                      .c_lanes = lanes[C]};
}

static vec load_c(const finisher *f, int64_t line, int64_t lane, int64_t count) {
    const sb_dtype dtype = f->c_dtype;
    const char *from = sb_offset(f->c, dtype, f->c_lines[line].offset);
    const sb_place *places = f->c_lanes + lane;
    if (places[0].run >= count)
        return vec_load_as(sb_offset(from, dtype, places[0].offset), dtype, count);
    if (places[count - 1].offset == places[0].offset && f->one_lane_axis)
        return vec_splat(real_load_as(sb_offset(from, dtype, places[0].offset), dtype));
    real lanes[LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i] = real_load_as(sb_offset(from, dtype, places[i].offset), dtype);
    return vec_load(lanes);
}

SB_INLINE void finish_vector(const finisher *f, sb_dtype dtype, vec value, int64_t line,
                             int64_t lane, int64_t count) {
    value = vec_multiply(f->alpha, vec_add(value, vec_zero()));
    if (f->c)
        value = vec_add(value, vec_multiply(f->beta, load_c(f, line, lane, count)));
    char *to = f->out + f->out_lines[line].offset * sb_element_bytes(dtype);
    const sb_place *places = f->out_lanes + lane;
    if (places[0].run >= count) {
        vec_store_as(to + places[0].offset * sb_element_bytes(dtype), dtype, value, count);
        return;
    }
    real values[LANES];
    vec_store(values, vec_canonical(value));
    if (dtype == REAL_DTYPE)
        for (int64_t i = 0; i < count; i++)
            ((real *)to)[places[i].offset] = values[i];
    else
        SB_KERNEL(sb_scatter)(to, dtype, places, values, count);
}

/* Whole vectors that are adjacent in the output and in c, as with the bias of `linear`. */
SB_INLINE void finish_adjacent(const finisher *f, sb_dtype dtype, const real *values, int64_t line,
                               int64_t lane, int64_t count) {
    const int64_t bytes = sb_element_bytes(dtype);
    char *to = f->out + (f->out_lines[line].offset + f->out_lanes[lane].offset) * bytes;
    const char *c =
        f->c ? sb_offset(f->c, dtype, f->c_lines[line].offset + f->c_lanes[lane].offset) : NULL;
    for (int64_t j = 0; j < count; j += LANES) {
        vec value = vec_multiply(f->alpha, vec_add(vec_load(values + j), vec_zero()));
        if (c)
            value = vec_add(value, vec_multiply(f->beta, vec_load_as(c + j * bytes, dtype, LANES)));
        vec_store_as(to + j * bytes, dtype, value, LANES);
    }
}

SB_INLINE void finish_rows(const gemm_task *task, sb_dtype dtype, const real *values, int64_t pitch,
                           gemm_patch at) {
    const finisher f = make_finisher(task, false);
    const bool adjacent = f.out_lanes[at.column].run >= at.columns &&
                          (!f.c || (f.c_dtype == dtype && f.c_lanes[at.column].run >= at.columns));
    const int64_t quick = adjacent ? at.columns / LANES * LANES : 0;
    for (int64_t r = 0; r < at.rows; r++) {
        if (quick)
            finish_adjacent(&f, dtype, values + r * pitch, at.row + r, at.column, quick);
        for (int64_t j = quick; j < at.columns; j += LANES)
            finish_vector(&f, dtype, vec_load(values + r * pitch + j), at.row + r, at.column + j,
                          sb_min(LANES, at.columns - j));
    }
}

SB_INLINE void finish_columns(const gemm_task *task, sb_dtype dtype, const real *values,
                              int64_t pitch, gemm_patch at) {
    const finisher f = make_finisher(task, true);
    for (int64_t j = 0; j < at.columns; j += LANES) {
        for (int64_t r = 0; r < at.rows; r += LANES) {
            const int64_t count = sb_min(LANES, at.rows - r);
            vec square[LANES];
            SB_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = vec_load(values + (r + sb_min(i, count - 1)) * pitch + j);
            vec_transpose(square);
            for (int64_t i = 0; i < sb_min(LANES, at.columns - j); i++)
                finish_vector(&f, dtype, square[i], at.column + j + i, at.row + r, count);
        }
    }
}

SB_INLINE void finish_as(const gemm_task *task, sb_dtype dtype, const real *values, int64_t pitch,
                         gemm_patch at) {
    if (task->gemm->stores_along_rows)
        finish_columns(task, dtype, values, pitch, at);
    else
        finish_rows(task, dtype, values, pitch, at);
}

void SB_KERNEL(sb_gemm_finish)(const gemm_task *task, const real *values, int64_t pitch,
                               gemm_patch at) {
    const sb_dtype dtype = task->gemm->problem.dtypes[OUT];
    if (task->partials)
        for (int64_t r = 0; r < at.rows; r++)
            memcpy(task->partials + (at.row + r) * sb_gemm_partial_pitch(task->gemm) + at.column,
                   values + r * pitch, (size_t)at.columns * sizeof(real));
    else if (dtype == REAL_DTYPE)
        finish_as(task, REAL_DTYPE, values, pitch, at);
    else if (WORKS_IN_F32 && dtype == SB_BF16)
        finish_as(task, SB_BF16, values, pitch, at);
    else
        finish_as(task, dtype, values, pitch, at);
}
