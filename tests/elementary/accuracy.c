/* accuracy [--samples=N] [NAME...]   holds the elementary functions to MPFR, in f32 and f64
 * accuracy --all [NAME...]           runs the unary ones on every f32
 *
 * --all compares with libm in f64, and then measures its worst input again with MPFR. */
#include "base/parallel.h"
#include "elementary/oracle.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct worst {
    double ulps, x, y;
} worst;

static void call(const char *name, sb_dtype dtype, int inputs, void *const *data, int64_t count,
                 int isa) {
    sb_tensor tensors[3];
    sb_options options = SB_OPTIONS_INIT;
    options.isa = isa;
    options.threads = 1;
    for (int i = 0; i <= inputs; i++)
        sb_tensor_init(&tensors[i], data[i], dtype, 1, &count);
    if (sb_call(name, (const sb_tensor *[]){&tensors[0], &tensors[1], &tensors[2]}, inputs + 1,
                NULL, 0, &options, NULL) != SB_OK) {
        puts(sb_last_error());
        exit(1);
    }
}

static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (double)(*state >> 11) * 0x1p-53;
}

static const double edges[] = {0, 1, 2, 3, 0.5, 0.625, INFINITY, NAN, FLT_MAX, FLT_MIN,
                               FLT_TRUE_MIN, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, 0x1p17, 0x1p30,
                               0x1p24 - 1, 0x1p53 - 1, 1 - 0x1p-24, 1 + 0x1p-52, 88.7228, 89.4159,
                               709.782, 710.475,
                               /* The f32 and the f64 that come nearest to a multiple of pi / 2. */
                               16367173 * 0x1p72, 6381956970095103 * 0x1p797};
enum { EDGES = 2 * SB_COUNT(edges) };

static double edge(int64_t i) { return i % 2 ? -edges[i / 2] : edges[i / 2]; }

/* Of every size, and thick where functions change their method, underflow or overflow. */
static double draw(uint64_t *state, sb_dtype dtype) {
    const double choice = uniform(state), sign = uniform(state) < 0.5 ? -1 : 1, u = uniform(state);
    const int exponents = dtype == SB_F32 ? 150 : 1075;
    if (choice < 0.2)
        return sign * ldexp(1 + u, (int)((2 * uniform(state) - 1) * exponents));
    if (choice < 0.3)
        return sign * (1 + ldexp(u - 0.5, (int)(-53 * uniform(state))));
    if (choice < 0.4)
        return sign * M_PI_2 * floor(exp2(34 * u));
    return sign * u *
           (choice < 0.6   ? 1.2
            : choice < 0.8 ? 6
            : choice < 0.9 ? 40
                           : 0.75 * exponents);
}

/* An exponent that takes the power anywhere from underflow to overflow, and is often whole. */
static double draw_exponent(uint64_t *state, sb_dtype dtype, double x) {
    const double y = (2 * uniform(state) - 1) * (dtype == SB_F32 ? 155 : 1080) / log2(fabs(x));
    return uniform(state) < 0.1 ? draw(state, dtype) : x < 0 ? round(y) : y;
}

enum { BATCH = 4096 };

typedef union numbers {
    float f32[BATCH];
    double f64[BATCH];
} numbers;

static double get(const numbers *from, sb_dtype dtype, int i) {
    return dtype == SB_F32 ? from->f32[i] : from->f64[i];
}

static void put(numbers *to, sb_dtype dtype, int i, double value) {
    if (dtype == SB_F32)
        to->f32[i] = (float)value;
    else
        to->f64[i] = value;
}

static worst sample(const oracle *function, sb_dtype dtype, int64_t samples) {
    static numbers x, y, out, other;
    const int inputs = function->exact ? 1 : 2, fixed = inputs == 1 ? EDGES : EDGES * EDGES;
    uint64_t state = 1;
    worst found = {0};
    for (int64_t first = 0; first < samples; first += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            const bool is_edge = first + i < fixed;
            put(&x, dtype, i, is_edge ? edge(i % EDGES) : draw(&state, dtype));
            put(&y, dtype, i,
                is_edge ? edge(i / EDGES) : draw_exponent(&state, dtype, get(&x, dtype, i)));
        }
        call(function->name, dtype, inputs, (void *[]){&x, inputs == 1 ? &out : &y, &out}, BATCH,
             SB_ISA_SCALAR);
        for (int isa = 1; sb_isa_name((sb_isa)isa); isa++) {
            if (!sb_isa_available((sb_isa)isa))
                continue;
            call(function->name, dtype, inputs, (void *[]){&x, inputs == 1 ? &other : &y, &other},
                 BATCH, isa);
            if (memcmp((char *)&out, (char *)&other, BATCH * sb_dtype_size(dtype)) != 0) {
                printf("%s on %s differs from the scalar build\n", function->name,
                       sb_isa_name((sb_isa)isa));
                found.ulps = INFINITY;
            }
        }
        for (int i = 0; i < BATCH; i++) {
            worst at = {0, get(&x, dtype, i), get(&y, dtype, i)};
            at.ulps = oracle_error(function, dtype, at.x, at.y, get(&out, dtype, i));
            found = at.ulps > found.ulps ? at : found;
        }
    }
    return found;
}

typedef struct search {
    const oracle *function;
    worst *by_worker;
} search;

static void search_batch(const void *context, int64_t batch, int worker) {
    const search *job = context;
    numbers x, out;
    worst found = job->by_worker[worker];
    for (int i = 0; i < BATCH; i++)
        memcpy(&x.f32[i], &(uint32_t){(uint32_t)(batch * BATCH + i)}, sizeof(float));
    call(job->function->name, SB_F32, 1, (void *[]){&x, &out}, BATCH, SB_INHERIT);
    for (int i = 0; i < BATCH; i++) {
        const double truth = job->function->quick(x.f32[i]);
        /* A correctly rounded result is within half an ULP, and never the worst. */
        if ((float)truth == out.f32[i] && !signbit(truth) == !signbit(out.f32[i]))
            continue;
        const double ulps = oracle_ulps(job->function, SB_F32, out.f32[i], truth, 0);
        if (ulps > found.ulps)
            found = (worst){ulps, x.f32[i], out.f32[i]};
    }
    job->by_worker[worker] = found;
}

static worst search_all(const oracle *function) {
    worst by_worker[SB_MAX_THREADS] = {{0}}, found = {0};
    sb_options settings = SB_OPTIONS_INIT;
    sb_options_resolve(&settings);
    sb_parallel(settings.threads, ((int64_t)1 << 32) / BATCH, search_batch,
                &(search){function, by_worker});
    for (int i = 0; i < settings.threads; i++)
        found = by_worker[i].ulps > found.ulps ? by_worker[i] : found;
    found.ulps = fmax(found.ulps, oracle_error(function, SB_F32, found.x, 0, found.y));
    return found;
}

static bool report(const oracle *function, sb_dtype dtype, worst found) {
    const bool passes = found.ulps <= function->bound;
    printf("%-4s %-9s %s %5.3f ULP of %g allowed, at %a", passes ? "ok" : "FAIL", function->name,
           sb_dtype_name(dtype), found.ulps, function->bound, found.x);
    if (!function->exact)
        printf(", %a", found.y);
    putchar('\n');
    return passes;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const bool all = argc > 1 && !strcmp(argv[1], "--all");
    const bool counted = argc > 1 && !strncmp(argv[1], "--samples=", 10);
    const int64_t samples = counted ? strtoll(argv[1] + 10, NULL, 10) : 4 * BATCH;
    const int first_name = 1 + (all || counted);
    int counts[2] = {0};
    for (int index = 0; oracle_at(index); index++) {
        const oracle *function = oracle_at(index);
        bool wanted = first_name == argc;
        for (int i = first_name; i < argc; i++)
            wanted |= !strcmp(argv[i], function->name);
        if (wanted && all && function->quick)
            counts[report(function, SB_F32, search_all(function))]++;
        for (sb_dtype dtype = SB_F32; wanted && !all && dtype <= SB_F64; dtype++)
            counts[report(function, dtype, sample(function, dtype, samples))]++;
    }
    mpfr_free_cache();
    printf("%d passed, %d failed\n", counts[1], counts[0]);
    return counts[0] || !counts[1] || samples < 1;
}
