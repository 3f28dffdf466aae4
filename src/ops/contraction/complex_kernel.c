#include "kernels/complex/planes.h"
#include "ops/contraction/complex.h"

#include <string.h>

#ifdef SB_IN_I64
const sb_complex_ends_kernel SB_KERNEL(sb_complex_ends_kernels) = {0};
#else

static void read_planes(planes *to, const sb_box *box, int operand, int64_t first, int64_t count) {
    SB_KERNEL(sb_read_planes)
    (to, sb_box_read_bits(box, operand), box->map->operands[operand].dtype, first, count);
}

static void split(const void *context, const sb_box *box) {
    const sb_split_job *job = context;
    real *out = sb_box_result(box);
    for (int64_t first = 0; first < box->count; first += PLANE) {
        const int64_t count = sb_min(PLANE, box->count - first);
        planes x;
        read_planes(&x, box, 1, first, count);
        for (int64_t i = 0; job->conjugates && i < count; i += LANES)
            complex_store(&x, i, complex_conjugate(complex_load(&x, i)));
        memcpy(out + first, job->imaginary ? x.im : x.re, (size_t)count * sizeof(real));
    }
    sb_box_write(box, out);
}

static void merge(const void *context, const sb_box *box) {
    const sb_merge_job *job = context;
    const real alpha[] = {(real)job->alpha[0], (real)job->alpha[1]},
               beta[] = {(real)job->beta[0], (real)job->beta[1]};
    const bool adds_c = beta[0] != 0 || beta[1] != 0;
    const real *re = sb_box_read(box, SB_MERGE_RE), *im = sb_box_read(box, SB_MERGE_IM);
    void *out = sb_box_result_bits(box);
    for (int64_t first = 0; first < box->count; first += PLANE) {
        const int64_t count = sb_min(PLANE, box->count - first);
        planes values;
        if (adds_c)
            read_planes(&values, box, SB_MERGE_C, first, count);
        for (int64_t i = 0; i < count; i += LANES) {
            complex_vec value = {vec_load_up_to(re + first + i, count - i),
                                 vec_load_up_to(im + first + i, count - i)};
            value = complex_scale(alpha[0], alpha[1], value);
            if (adds_c) {
                const complex_vec c = complex_load(&values, i);
                value =
                    complex_add(value, complex_scale(beta[0], beta[1],
                                                     job->conjugates_c ? complex_conjugate(c) : c));
            }
            complex_store(&values, i, value);
        }
        SB_KERNEL(sb_write_planes)
        (out, box->map->operands[SB_MAP_OUTPUT].dtype, first, &values, count);
    }
    sb_box_write_bits(box, out);
}

const sb_complex_ends_kernel SB_KERNEL(sb_complex_ends_kernels) = {split, merge};

#endif
