#include "framework/op_test.h"

static void test_solve_triangular(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("only the chosen triangle is read");
    const float lower[] = {2, NAN, 3, 4}, upper[] = {NAN, 3, NAN, NAN}, b[] = {4, 10};
    float x[2];
    test_run(stream, stats, (test_config){"solve_triangular", "[2,2] [2,1]", {lower, b}, x});
    TEST_ASSERT_ARRAY_EQ(x, ((float[]){2, 1}), 2);
    test_run(
        stream, stats,
        (test_config){"solve_triangular", "[2,2] [2,1] upper=1 unit_diagonal=1", {upper, b}, x});
    TEST_ASSERT_ARRAY_EQ(x, ((float[]){-26, 10}), 2);
    TEST_CASE_PASS();
    test_refused(stats, "solve_triangular", "[2,3] [2,1]", "its axis 1 must have 2 elements");
    test_refused(stats, "solve_triangular", "[4,2,2] [2,1]", "needs the batch axes of a");
    test_refused(stats, "solve_triangular", "[2,2] f64[2,1]", "b must have the dtype of a");
    test_refused(stats, "solve_triangular", "[2] [2]", "needs at least 2 axes");
}
REGISTER_OP_TEST(solve_triangular, test_solve_triangular)

static void test_cholesky(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a definite matrix, and one whose second minor is negative");
    const float a[] = {4, NAN, 2, 10, 4, NAN, 4, 1};
    struct {
        float factors[8];
        int32_t info[2];
    } out;
    test_run(stream, stats, (test_config){"cholesky", "[2,2,2]", {a}, &out});
    TEST_ASSERT_ARRAY_EQ(out.factors, ((float[]){2, 0, 1, 3, 2, 0, 2, -3}), 8);
    TEST_ASSERT_ARRAY_EQ(out.info, ((int32_t[]){0, 2}), 2);
    TEST_CASE_PASS();
    test_refused(stats, "cholesky", "[2,3]", "may not have more columns than rows");
}
REGISTER_OP_TEST(cholesky, test_cholesky)

static void test_lu_factor(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a singular matrix, whose rows change places");
    struct {
        float factors[4];
        int32_t pivots_rows_info[5];
    } out;
    test_run(stream, stats, (test_config){"lu_factor", "[2,2]", {(float[]){1, 2, -2, -4}}, &out});
    TEST_ASSERT_ARRAY_EQ(out.factors, ((float[]){-2, -4, -0.5F, 0}), 4);
    TEST_ASSERT_ARRAY_EQ(out.pivots_rows_info, ((int32_t[]){1, 1, 1, 0, 2}), 5);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(lu_factor, test_lu_factor)

static void test_qr_factor(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the column (3, 4), at scales whose squares overflow and underflow");
    const float a[] = {3, 4, 0x3p100F, 0x4p100F, 0x3p-140F, 0x4p-140F};
    float out[9];
    test_run(stream, stats, (test_config){"qr_factor", "[3,2,1]", {a}, out});
    TEST_ASSERT_ARRAY_EQ(
        out, ((float[]){-5, 0.5F, -0x5p100F, 0.5F, -0x5p-140F, 0.5F, 1.6F, 1.6F, 1.6F}), 9);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "qr_factor", "[4200,2]");
}
REGISTER_OP_TEST(qr_factor, test_qr_factor)

static void test_apply_reflectors(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the reflector along (1, 1) exchanges and negates");
    const float v[] = {NAN, 1}, tau[] = {1}, c[] = {2, 7};
    float out[2];
    test_run(stream, stats, (test_config){"apply_reflectors", "[2,1] [1] [2,1]", {v, tau, c}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-7, -2}), 2);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(apply_reflectors, test_apply_reflectors)

static void test_tridiagonalize(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the last two rows change places");
    const float a[] = {1, NAN, NAN, 0, 2, NAN, 4, 5, 3};
    float out[14];
    test_run(stream, stats, (test_config){"tridiagonalize", "[3,3]", {a}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 3, 2, -4, 5}), 14);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "tridiagonalize", "[70,70]");
}
REGISTER_OP_TEST(tridiagonalize, test_tridiagonalize)

static void test_bidiagonalize(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the two rows change places");
    float out[8];
    test_run(stream, stats, (test_config){"bidiagonalize", "[2,2]", {(float[]){0, 2, 4, 3}}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){1, 0, 1, 0, 0, -4, -2, -3}), 8);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "bidiagonalize", "[70,68]");
}
REGISTER_OP_TEST(bidiagonalize, test_bidiagonalize)

static void test_tridiagonal_eigh(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("known eigenpairs, and a NaN");
    const float diagonal[] = {9, 16, 1, NAN}, beside[] = {12, 1};
    struct {
        float values[4], vectors[8];
        int32_t info[2];
    } out;
    test_run(stream, stats,
             (test_config){"tridiagonal_eigh", "[2,2] [2,1]", {diagonal, beside}, &out});
    TEST_ASSERT_ARRAY_NEAR(out.values, ((float[]){0, 25}), 2, 1e-6);
    TEST_ASSERT_ARRAY_NEAR(out.vectors, ((float[]){0.8F, 0.6F, -0.6F, 0.8F}), 4, 1e-6);
    TEST_ASSERT(isnan(out.values[2]) && isnan(out.vectors[7]));
    TEST_ASSERT_ARRAY_EQ(out.info, ((int32_t[]){0, 1}), 2);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "tridiagonal_eigh", "[70] [69]");
}
REGISTER_OP_TEST(tridiagonal_eigh, test_tridiagonal_eigh)

static void test_bidiagonal_svd(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a matrix of rank 1, with a negative entry");
    const float diagonal[] = {-3, 0}, beside[] = {4};
    struct {
        float values[2], left[4], right[4];
        int32_t info;
    } out;
    test_run(stream, stats, (test_config){"bidiagonal_svd", "[2] [1]", {diagonal, beside}, &out});
    TEST_ASSERT_ARRAY_EQ(out.values, ((float[]){5, 0}), 2);
    TEST_ASSERT_ARRAY_NEAR(out.left, ((float[]){1, 0, 0, 1}), 4, 1e-6);
    TEST_ASSERT_ARRAY_NEAR(out.right, ((float[]){-0.6F, 0.8F, 0.8F, 0.6F}), 4, 1e-6);
    TEST_ASSERT(out.info == 0);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "bidiagonal_svd", "[50] [49]");
}
REGISTER_OP_TEST(bidiagonal_svd, test_bidiagonal_svd)

static void test_eig(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("a conjugate pair, whose vectors' largest entries are real");
    struct {
        float values[4], vectors[8];
        int32_t info;
    } out;
    test_run(stream, stats, (test_config){"eig", "[2,2]", {(float[]){1, -16, 9, 1}}, &out});
    TEST_ASSERT_ARRAY_EQ(out.values, ((float[]){1, 12, 1, -12}), 4);
    TEST_ASSERT_ARRAY_NEAR(out.vectors, ((float[]){0.8F, 0, 0.8F, 0, 0, -0.6F, 0, 0.6F}), 8, 1e-6);
    TEST_ASSERT(out.info == 0);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(eig, test_eig)

static void test_cdist(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("close points far from the origin");
    const float x[] = {1e6F, 1e6F}, y[] = {1e6F + 3, 1e6F - 4, 1e6F, 1e6F};
    float out[2];
    test_run(stream, stats, (test_config){"cdist", "[1,2] [2,2]", {x, y}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){5, 0}), 2);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "cdist", "[67,2] [3,2]");
}
REGISTER_OP_TEST(cdist, test_cdist)

static void test_cdist_backward(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("two weighted differences");
    const float weights[] = {2, -1}, y[] = {1, 2, 3, 5}, x[] = {10, 20};
    float out[2];
    test_run(stream, stats,
             (test_config){"cdist_backward", "[1,2] [2,2] [1,2]", {weights, y, x}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){11, 21}), 2);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(cdist_backward, test_cdist_backward)
