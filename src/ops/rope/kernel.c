/* (a, b) becomes (a cos - b sin, b cos + a sin) for each pair of a row. */
#include "ops/rope/rope.h"

#ifdef SB_IN_I64
const sb_rope_kernel sb_rope_kernels_scalar_i64 = {0};
#else
#include "kernels/elementary/elementary.h"
#include "kernels/lines/access.h"

static void find_angles(const sb_rope_job *job, const sb_line *line, real *cosines, real *sines) {
    const sb_lines *lines = &job->plan->lines;
    const int64_t pairs = job->plan->rotation.pairs;
    if (job->plan->rotation.source == SB_BY_TABLES) {
        SB_KERNEL(sb_line_gather)(lines, line, SB_ROPE_FIRST, 0, pairs, cosines);
        SB_KERNEL(sb_line_gather)(lines, line, SB_ROPE_SECOND, 0, pairs, sines);
        return;
    }
    const float position =
        (float)sb_read_integer(line->data[SB_ROPE_FIRST], lines->dtypes[SB_ROPE_FIRST], 0);
    for (int64_t i = 0; i < pairs; i++)
        sines[i] = position * job->frequencies[i];
    SB_KERNEL(sb_elementary_kernels).apply[SB_COS](cosines, sines, pairs);
    SB_KERNEL(sb_elementary_kernels).apply[SB_SIN](sines, sines, pairs);
}

static void rotate_halves(real *out, const real *x, const real *cosines, const real *sines,
                          int64_t pairs) {
    for (int64_t i = 0; i < pairs; i += LANES) {
        const int64_t n = pairs - i;
        const vec a = vec_load_up_to(x + i, n), b = vec_load_up_to(x + pairs + i, n);
        const vec c = vec_load_up_to(cosines + i, n), s = vec_load_up_to(sines + i, n);
        vec_store_up_to(out + i, vec_canonical(a * c - b * s), n);
        vec_store_up_to(out + pairs + i, vec_canonical(b * c + a * s), n);
    }
}

/* The arithmetic is apart from the shuffling, where a compiler might fuse it into an addsub. */
static void rotate_neighbours(real *out, const real *x, const real *cosines, const real *sines,
                              int64_t pairs, real *restrict halves) {
    for (int64_t i = 0; i < pairs; i++)
        halves[i] = x[2 * i], halves[pairs + i] = x[2 * i + 1];
    rotate_halves(halves, halves, cosines, sines, pairs);
    for (int64_t i = 0; i < pairs; i++)
        out[2 * i] = halves[i], out[2 * i + 1] = halves[pairs + i];
}

static void rotate_rows(const void *context, int64_t first, int64_t end, char *scratch) {
    const sb_rope_job *job = context;
    const sb_lines *lines = &job->plan->lines;
    const int64_t pairs = job->plan->rotation.pairs, pitch = job->plan->pitch;
    real *row = (real *)scratch, *cosines = row + pitch, *sines = cosines + pitch;
    sb_line previous = {0};
    for (int64_t number = first; number < end; number++) {
        const sb_line line = sb_line_at(lines, job->data, number);
        if (number == first || line.data[SB_ROPE_FIRST] != previous.data[SB_ROPE_FIRST] ||
            line.data[SB_ROPE_SECOND] != previous.data[SB_ROPE_SECOND])
            find_angles(job, &line, cosines, sines);
        previous = line;
        const real *x = line_read(lines, &line, SB_ROPE_X, 0, lines->length, row);
        real *out = line_array(lines, &line, SB_ROPE_OUT, 0, row);
        if (job->plan->rotation.interleaved)
            rotate_neighbours(out, x, cosines, sines, pairs, sines + pitch);
        else
            rotate_halves(out, x, cosines, sines, pairs);
        for (int64_t i = 2 * pairs; i < lines->length; i += LANES)
            vec_store_up_to(out + i, vec_canonical(vec_load_up_to(x + i, lines->length - i)),
                            lines->length - i);
        line_write(lines, &line, SB_ROPE_OUT, 0, lines->length, out);
    }
}

const sb_rope_kernel SB_KERNEL(sb_rope_kernels) = {rotate_rows};
#endif
