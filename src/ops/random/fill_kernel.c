/* out[i] = first + z(offset + i) * spread, where z is uniform, or normal by Box and Muller. */
#include "ops/random/random.h"

#ifdef SB_IN_I64
const sb_random_kernel sb_fill_kernels_scalar_i64 = {0};
#else
#include "kernels/elementary/elementary.h"
#include "kernels/lines/access.h"
#include "ops/random/philox.h"
#include "simd/elementary/basics.h"

enum { BATCH = 512, PAIRS = BATCH / 2, PER_BLOCK = sizeof(philox_block) / REAL_BYTES };

/* The uniform numbers from number `first`, a multiple of PER_BLOCK. */
static void draw(real *u, uint64_t seed, int64_t first, int64_t count, sb_drawing kind,
                 int digits) {
    const int shift = 8 * REAL_BYTES - digits;
    const real unit = 1 / (real)((int64_t)1 << digits);
    real_bits bits[BATCH];
    int64_t drawn = 0;
    for (int64_t i = 0; i < count / PER_BLOCK; i++, drawn += PER_BLOCK) {
        const philox_block x = philox(seed, (uint64_t)(first / PER_BLOCK + i), kind);
#ifdef SB_IN_F32
        bits[4 * i] = x.a, bits[4 * i + 1] = x.b, bits[4 * i + 2] = x.c, bits[4 * i + 3] = x.d;
#else
        bits[2 * i] = (uint64_t)x.a << 32 | x.b, bits[2 * i + 1] = (uint64_t)x.c << 32 | x.d;
#endif
    }
    for (int64_t i = 0; i < drawn; i++)
        u[i] = (real)(BY_TYPE(int32_t, int64_t))(bits[i] >> shift) * unit;
}

static void make_normal(real *z, int64_t pairs) {
    const sb_elementary_kernel *functions = &SB_KERNEL(sb_elementary_kernels);
    real radii[PAIRS], angles[PAIRS], cosines[PAIRS];
    for (int64_t i = 0; i < pairs; i++) {
        radii[i] = 1 - z[2 * i];
        angles[i] = z[2 * i + 1] * LITERAL(6.283185307179586);
    }
    functions->apply[SB_LOG](radii, radii, pairs);
    functions->apply[SB_COS](cosines, angles, pairs);
    functions->apply[SB_SIN](angles, angles, pairs);
    for (int64_t i = 0; i < pairs; i++) {
        const real radius = BY_TYPE(sqrtf, sqrt)(-2 * radii[i]);
        z[2 * i] = radius * cosines[i];
        z[2 * i + 1] = radius * angles[i];
    }
}

static void fill(const void *context, int64_t first, int64_t end, char *scratch) {
    const sb_random_job *job = context;
    const sb_random_plan *plan = job->plan;
    const bool normal = plan->kind == SB_NORMAL;
    const real base = (real)job->scalars[SB_FILL_FIRST];
    const real spread = (real)job->scalars[SB_FILL_SECOND] - (normal ? 0 : base);
    const sb_line line = {{job->data[0]}};
    _Alignas(SB_CACHE_LINE) real z[BATCH], buffer[BATCH];
    (void)scratch;
    for (int64_t count; first < end; first += count) {
        const int64_t number = (int64_t)job->scalars[SB_FILL_OFFSET] + first,
                      skip = number % PER_BLOCK;
        count = sb_min(BATCH - skip, end - first);
        const int64_t drawn = sb_round_up(skip + count, PER_BLOCK);
        draw(z, (uint64_t)job->scalars[SB_FILL_SEED], number - skip, drawn, plan->kind,
             sb_uniform_digits(normal ? REAL_DTYPE : plan->lines.dtypes[0]));
        if (normal)
            make_normal(z, drawn / 2);
        real *out = line_array(&plan->lines, &line, 0, first, buffer);
        for (int64_t i = 0; i < count; i += LANES) {
            const vec value =
                vec_splat(base) + vec_load_up_to(z + skip + i, count - i) * vec_splat(spread);
            vec_store_up_to(out + i, vec_canonical(value), count - i);
        }
        line_write(&plan->lines, &line, 0, first, count, out);
    }
}

const sb_random_kernel SB_KERNEL(sb_fill_kernels) = {fill};
#endif
