#include "ops/fft/plan.h"

#include <inttypes.h>

int sb_fft_radix(int64_t n) {
    if (n % 2 == 0)
        return __builtin_ctzll((uint64_t)n) % 2 ? 2 : 4;
    int radix = n == 1 ? 1 : 3;
    while (n % radix)
        radix += 2;
    return radix;
}

static int64_t core_length(int64_t points) {
    int64_t rest = points;
    for (int factor = 2; factor <= SB_FFT_LARGEST_RADIX; factor++)
        while (rest % factor == 0)
            rest /= factor;
    if (rest == 1)
        return points;
    const int64_t least = 2 * points - 1, eighth = sb_power_of_two_at_least(least) / 8;
    return eighth * (5 * eighth >= least ? 5 : 6 * eighth >= least ? 6 : 8);
}

static int64_t column_count(int64_t core) {
    int64_t rows = (int64_t)__builtin_sqrt((double)core);
    while (core % rows || rows > core / rows)
        rows--;
    return core / rows;
}

sb_status sb_fft_read_call(const sb_problem *problem, sb_fft_call *call) {
    const sb_tensor *x = problem->operands[0];
    const sb_fft_kind kind = (sb_fft_kind)problem->op->variant;
    const int rank = x->rank - (kind != SB_FFT_FROM_REAL);
    if (kind != SB_FFT_FROM_REAL && (rank < 1 || x->shape[rank] != 2))
        return SB_INVALID("x is %s, but needs an axis to transform, and a last axis of length 2 "
                          "for the real and imaginary parts",
                          sb_shape_of(x).text);
    if (rank == SB_MAX_RANK)
        return SB_INVALID("x has %d axes, which leaves none for the parts of the result", rank);
    *call = (sb_fft_call){.kind = kind, .is_inverse = kind == SB_FFT_TO_REAL};
    SB_TRY(sb_resolve_axes(sb_attr_value(problem, "axis")->integers, 1, rank, &call->axis));
    const int64_t given = call->length = x->shape[call->axis];
    if (kind == SB_FFT_COMPLEX)
        call->is_inverse = sb_attr_integer(problem, "inverse");
    if (kind == SB_FFT_TO_REAL) {
        const int64_t length = sb_attr_integer(problem, "length");
        call->length = length ? length : 2 * (given - 1);
    }
    if (call->length < 1)
        return SB_INVALID("the length must be at least 1, not %" PRId64, call->length);
    if (kind == SB_FFT_TO_REAL && given != call->length / 2 + 1)
        return SB_INVALID("a length of %" PRId64 " takes %" PRId64 " bins, but x has %" PRId64,
                          call->length, call->length / 2 + 1, given);
    if (call->length > SB_FFT_LONGEST)
        return SB_INVALID("the length must be at most 2^40, not %" PRId64, call->length);
    call->is_halved = kind != SB_FFT_COMPLEX && call->length % 2 == 0;
    call->points = call->is_halved ? call->length / 2 : call->length;
    call->core = core_length(call->points);
    call->columns = call->core > SB_FFT_LONGEST_SHORT ? column_count(call->core) : 0;
    return SB_OK;
}

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    sb_fft_call call;
    SB_TRY(sb_fft_read_call(problem, &call));
    sb_tensor out = *problem->operands[0];
    if (call.kind == SB_FFT_FROM_REAL) {
        out.shape[call.axis] = call.length / 2 + 1;
        out.shape[out.rank++] = 2;
    } else if (call.kind == SB_FFT_TO_REAL) {
        out.shape[call.axis] = call.length;
        out.rank--;
    }
    return sb_tensor_init(outputs, NULL, out.dtype, out.rank, out.shape);
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    sb_fft_call call;
    axes[0] = 1U << axis;
    return sb_fft_read_call(problem, &call) == SB_OK && axis != call.axis &&
           (call.kind == SB_FFT_TO_REAL || axis != sb_output(problem)->rank - 1);
}

static const sb_attr_info
    axis_attr = {"axis", SB_ATTR_INT, false, -1,
                 "the axis to transform, not counting that of the real and imaginary parts"},
    alpha_attr = {"alpha", SB_ATTR_SCALAR, false, 1, "scales the result"},
    inverse_attr = {"inverse", SB_ATTR_INT, false, 0,
                    "1 makes the exponent positive; nothing is divided by the length"},
    length_attr = {"length", SB_ATTR_INT, false, 0, "of the result; 0 means 2 * (bins - 1)"};
static const sb_attr_info *const fft_attrs[] = {&axis_attr, &alpha_attr, &inverse_attr};
static const sb_attr_info *const rfft_attrs[] = {&axis_attr, &alpha_attr};
static const sb_attr_info *const irfft_attrs[] = {&axis_attr, &alpha_attr, &length_attr};

static const char *const fft_cases[] = {"[1,2]",
                                        "[0,4,2]",
                                        "[3,32,2]",
                                        "[2,210,2] inverse=1 alpha=0.3",
                                        "[11,19,2] axis=0",
                                        "[2,67,2]",
                                        "f32[4160,2]",
                                        "f32[2053,2] inverse=1",
                                        NULL};
static const char *const rfft_cases[] = {
    "[1]", "[3,2]", "[9,40]", "[2,45] alpha=0.3", "[12,19] axis=0", "[2,134]", "f32[8200]", NULL};
static const char *const irfft_cases[] = {
    "[1,2] length=1",  "[3,2,2]",  "[9,21,2]",    "[2,23,2] length=45 alpha=0.3",
    "[7,19,2] axis=0", "[2,68,2]", "f32[4101,2]", NULL};

#define TRANSFORM(NAME, KIND, SUMMARY)                                                             \
    {                                                                                              \
        .info = {.name = #NAME,                                                                    \
                 .summary = (SUMMARY),                                                             \
                 .inputs = "x",                                                                    \
                 .min_inputs = 1,                                                                  \
                 .max_inputs = 1,                                                                  \
                 .output_count = 1,                                                                \
                 SB_ATTRS(NAME##_attrs),                                                           \
                 .dtypes = 1U << SB_F32 | 1U << SB_F64,                                            \
                 .level = SB_LEVEL_BATCH,                                                          \
                 .cases = NAME##_cases},                                                           \
        .variant = (KIND), .fixed_dtype = true, .infer = infer,                                    \
        .kernels = {[SB_CPU] = {sb_fft_make_plan, sb_fft_run}}, .reference = sb_fft_reference,     \
        .row_axes = row_axes                                                                       \
    }

const sb_op sb_op_fft = TRANSFORM(
    fft, SB_FFT_COMPLEX, "the Fourier transform of complex numbers, whose parts are the last axis");
const sb_op sb_op_rfft = TRANSFORM(rfft, SB_FFT_FROM_REAL,
                                   "bins 0 to length / 2 of the Fourier transform of real numbers");
const sb_op sb_op_irfft =
    TRANSFORM(irfft, SB_FFT_TO_REAL, "the real numbers whose rfft is x, times their count");
