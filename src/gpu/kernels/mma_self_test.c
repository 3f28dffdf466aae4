/* The cases that a product kernel must pass, with each main loop, before that loop's first use. */
#include "base/host.h"
#include "core/reference_chain.h"
#include "gpu/kernels/mma.h"
#include "simd/half.h"

/* Lines repeat with these periods, so that the CPU has few dots to compute. They are primes, so
 * that a line in the wrong place shows. */
enum { A_PERIOD = 7, B_PERIOD = 11, LONGEST_DEPTH = 1100 };

typedef struct test_case {
    sb_gpu_filling filling;
    bool cancels;   /* the second half of each dot undoes the first, leaving only its rounding */
    bool is_narrow; /* the output has the factors' dtype, and a bias. Otherwise it is f32 */
    bool has_few_rows;
    bool is_long; /* the depth takes the pipeline around */
} test_case;

static const test_case cases[] = {
    {SB_GPU_HARD, .cancels = true, .is_narrow = true, .is_long = true},
    {SB_GPU_HARD, .has_few_rows = false},
    {SB_GPU_TINY, .has_few_rows = true}};

static float widened(sb_dtype dtype, uint16_t bits) {
    return dtype == SB_F16 ? sb_from_f16(bits) : sb_from_bf16(bits);
}

/* Every edge is ragged. The long case has two tiles, which a kernel with multicast pairs. */
static mma_arguments describe_case(const test_case *test, int variant) {
    const sb_mma_kernel *kernel = sb_mma_kernel_of(variant);
    const sb_dtype dtype = variant & SB_MMA_IS_F16 ? SB_F16 : SB_BF16;
    mma_arguments p = {
        .rows.length = test->is_long        ? kernel->rows + 3
                       : test->has_few_rows ? A_PERIOD
                                            : kernel->rows - 3,
        .columns.length = kernel->columns - SB_MMA_ALIGNMENT,
        .depth.length = (test->is_long ? kernel->stages * kernel->depth : 0) + 42,
        .batch = {{.length = 1}, {.length = 1}, {.length = 1}},
        .dtypes = {dtype, dtype, test->is_narrow ? dtype : SB_F32, test->is_narrow ? SB_F32 : -1},
        .is_mn_major = {!!(variant & SB_MMA_A_IS_MN_MAJOR), !!(variant & SB_MMA_B_IS_MN_MAJOR)},
        .multicast = test->is_long && kernel->is_wgmma ? GEMM_B : MMA_NO_MULTICAST};
    for (int input = GEMM_A; input <= GEMM_B; input++) {
        mma_axis *lines = input == GEMM_A ? &p.rows : &p.columns;
        mma_axis *inner = p.is_mn_major[input] ? lines : &p.depth,
                 *outer = p.is_mn_major[input] ? &p.depth : lines;
        inner->strides[input] = 1;
        outer->strides[input] = sb_round_up(inner->length, SB_MMA_ALIGNMENT);
    }
    p.rows.strides[GEMM_OUT] = p.columns.length + SB_MMA_ALIGNMENT;
    p.columns.strides[GEMM_OUT] = p.columns.strides[GEMM_C] = 1;
    return p;
}

/* Makes an input, and gives the values of the lines of its first period. */
static sb_status make_input(sb_gpu_trial *trial, const test_case *test, const mma_arguments *p,
                            int input, float values[][LONGEST_DEPTH]) {
    const mma_axis *lines = input == GEMM_A ? &p->rows : &p->columns;
    const int64_t line_stride = lines->strides[input], term_stride = p->depth.strides[input];
    const int period = input == GEMM_A ? A_PERIOD : B_PERIOD, half = p->depth.length / 2;
    const sb_dtype dtype = (sb_dtype)p->dtypes[input];
    uint16_t *data = sb_gpu_trial_input(
        trial, input, dtype, sb_max(lines->length * line_stride, p->depth.length * term_stride),
        test->filling);
    if (!data)
        return SB_ERROR_MEMORY;
    for (int line = 0; line < lines->length; line++) {
        for (int k = 0; k < p->depth.length; k++) {
            const bool repeats = test->cancels && k >= half;
            const uint16_t sign = repeats && input == GEMM_B ? 0x8000 : 0;
            const uint16_t bits =
                data[line % period * line_stride + (repeats ? k - half : k) * term_stride] ^ sign;
            data[line * line_stride + k * term_stride] = bits;
            values[line % period][k] = widened(dtype, bits);
        }
    }
    return SB_OK;
}

/* The bias is scaled far down, so that it does not hide the rounding that the dots are left with.
 */
static sb_status make_output(sb_gpu_trial *trial, const mma_arguments *p,
                             float dots[A_PERIOD][B_PERIOD]) {
    const float alpha = 3, beta = 0x1p-16f;
    const sb_dtype dtype = (sb_dtype)p->dtypes[GEMM_OUT];
    const int64_t pitch = p->rows.strides[GEMM_OUT];
    const float *bias = sb_gpu_trial_input(trial, GEMM_C, SB_F32, p->columns.length, SB_GPU_MILD);
    void *expected = sb_gpu_trial_output(trial, GEMM_OUT, dtype, p->rows.length * pitch);
    if (!bias || !expected)
        return SB_ERROR_MEMORY;
    trial->scalars[0] = dtype == SB_F32 ? 1 : alpha;
    trial->scalars[1] = beta;
    for (int row = 0; row < p->rows.length; row++) {
        for (int column = 0; column < p->columns.length; column++) {
            const float dot = dots[row % A_PERIOD][column % B_PERIOD];
            const float biased = alpha * dot + beta * bias[column];
            if (dtype == SB_F32)
                ((float *)expected)[row * pitch + column] = dot;
            else
                ((uint16_t *)expected)[row * pitch + column] =
                    dtype == SB_F16 ? sb_to_f16(biased) : sb_to_bf16(biased);
        }
    }
    return SB_OK;
}

typedef struct periods {
    float a[A_PERIOD][LONGEST_DEPTH], b[B_PERIOD][LONGEST_DEPTH];
} periods;

static sb_status run_case(sb_gpu_trial *trial, const test_case *test, int variant, periods *lines) {
    mma_arguments p = describe_case(test, variant);
    if (p.depth.length > LONGEST_DEPTH)
        return SB_INVALID("the pipeline of %s is too deep for its self-test",
                          sb_mma_kernel_of(variant)->name);
    SB_TRY(make_input(trial, test, &p, GEMM_A, lines->a));
    SB_TRY(make_input(trial, test, &p, GEMM_B, lines->b));
    const sb_chain_rule rule = {(sb_arithmetic)trial->planner.settings.arithmetic,
                                (sb_dtype)p.dtypes[GEMM_A]};
    float dots[A_PERIOD][B_PERIOD];
    for (int i = 0; i < A_PERIOD; i++)
        for (int j = 0; j < B_PERIOD; j++)
            dots[i][j] = sb_reference_chain(rule, lines->a[i], lines->b[j], p.depth.length, 0);
    SB_TRY(make_output(trial, &p, dots));
    sb_gpu_step step = {.work = SB_WORK_F32};
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        step.buffers[operand] = sb_gpu_operand(operand);
    SB_TRY(sb_mma_add(&trial->planner, variant, &p, &step));
    return sb_gpu_trial_run(trial);
}

sb_status sb_mma_self_test(sb_gpu_trial *trial, int variant) {
    periods *lines = sb_allocate(sizeof *lines);
    sb_status status = lines ? SB_OK : SB_ERROR_MEMORY;
    for (int i = 0; status == SB_OK && i < SB_COUNT(cases); i++)
        status = run_case(trial, &cases[i], variant, lines);
    sb_free(lines);
    return status;
}
