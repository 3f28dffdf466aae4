#include "framework/op_test.h"

#include <stdio.h>

enum { LONGEST = 8400, BINS_CHECKED = 24 };

/* Some bins of the sum that defines the transform. With `is_real`, x has no imaginary parts. */
static void check_bins(test_stats *stats, const double *x, bool is_real, int n, double sign,
                       const double *out) {
    const int bins = is_real ? n / 2 + 1 : n;
    for (int k = bins - 1; k >= 0; k -= bins / BINS_CHECKED + 1) {
        double sum[2] = {0, 0};
        for (int j = 0; j < n; j++) {
            const double angle = sign * 6.283185307179586 * (j * k % n) / n,
                         re = is_real ? x[j] : x[2 * j], im = is_real ? 0 : x[2 * j + 1];
            sum[0] += re * cos(angle) - im * sin(angle);
            sum[1] += re * sin(angle) + im * cos(angle);
        }
        TEST_ASSERT_ARRAY_NEAR(out + 2 * k, sum, 2, 1e-11);
    }
}

/* Each radix alone and in company, large primes, and long cores of each kind. */
static const int lengths[] = {1, 2, 3, 4, 5, 7, 8, 61, 67, 96, 143, 262, 2053, 4125, 8400};
static double signal[2 * LONGEST], spectrum[2 * LONGEST], restored[LONGEST];

static void run_on(sb_stream *stream, test_stats *stats, const char *op, const char *arguments,
                   const double *x, double *out) {
    test_run(stream, stats, (test_config){op, arguments, {x}, out});
}

static void fill_signal(void) {
    const sb_tensor all = TEST_TENSOR(signal, SB_F64, 2 * LONGEST);
    check_fill(&all, 3, false);
}

static void test_fft(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("known values, and no zero is negative");
    float out[8];
    const float x[] = {1, 0, 2, 0, 3, 0, 4, 0};
    test_run(stream, stats, (test_config){"fft", "[4,2] inverse=1 alpha=0.5", {x}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){5, 0, -1, -1, -1, 0, -1, 1}), 8);
    TEST_CASE_PASS();

    fill_signal();
    for (int i = 0; i < SB_COUNT(lengths) - 1; i++) {
        TEST_CASE_BEGIN("%d points give the defining sum", lengths[i]);
        char arguments[64];
        snprintf(arguments, sizeof arguments, "f64[%d,2] inverse=%d", lengths[i], i % 2);
        run_on(stream, stats, "fft", arguments, signal, spectrum);
        check_bins(stats, signal, false, lengths[i], i % 2 ? 1 : -1, spectrum);
        TEST_CASE_PASS();
    }
    test_sweep(stream, stats, "fft", "[3,12,37,2] axis=1");
    test_sweep(stream, stats, "fft", "[4100,3,2] axis=0");
    test_refused(stats, "fft", "[4,3]", "a last axis of length 2");
    test_refused(stats, "fft", "[0,2]", "the length must be at least 1");
    test_refused(stats, "fft", "[4,2] axis=1", "out of range for rank 1");
}
REGISTER_OP_TEST(fft, test_fft)

static void test_rfft(sb_stream *stream, test_stats *stats) {
    fill_signal();
    for (int i = 0; i < SB_COUNT(lengths); i++) {
        const int n = lengths[i];
        TEST_CASE_BEGIN("%d real numbers give the defining sum, and irfft restores them", n);
        char arguments[96];
        snprintf(arguments, sizeof arguments, "f64[%d]", n);
        run_on(stream, stats, "rfft", arguments, signal, spectrum);
        check_bins(stats, signal, true, n, -1, spectrum);
        snprintf(arguments, sizeof arguments, "f64[%d,2] length=%d alpha=%.17g", n / 2 + 1, n,
                 1.0 / n);
        run_on(stream, stats, "irfft", arguments, spectrum, restored);
        TEST_ASSERT_ARRAY_NEAR(restored, signal, n, 1e-13);
        TEST_CASE_PASS();
    }
    test_sweep(stream, stats, "rfft", "[19,45]");
    test_sweep(stream, stats, "rfft", "[4106]");
    test_refused(stats, "rfft", "[]", "out of range for rank 0");
}
REGISTER_OP_TEST(rfft, test_rfft)

static void test_irfft(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the imaginary parts of the first and last bins are not used");
    float out[4];
    const float bins[] = {10, NAN, -2, 2, -2, 7};
    test_run(stream, stats, (test_config){"irfft", "[3,2] alpha=0.25", {bins}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 2, 3, 4}), 4);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "irfft", "[23,19,2] axis=0 length=45");
    test_refused(stats, "irfft", "[3,2] length=7", "a length of 7 takes 4 bins, but x has 3");
    test_refused(stats, "irfft", "[1,2]", "the length must be at least 1");
}
REGISTER_OP_TEST(irfft, test_irfft)
