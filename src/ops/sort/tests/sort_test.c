#include "framework/op_test.h"

static const float x[] = {0, -NAN, 3, -0.0F, -INFINITY, 3};

static void test_sort(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("the zeros tie, NaN is last, and values keep their bits");
    float out[6];
    test_run(stream, stats, (test_config){"sort", "[6]", {x}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){-INFINITY, 0, -0.0F, 3, 3, -NAN}), 6);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(sort, test_sort)

static void test_argsort(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("descending too, a tie goes to the lowest index");
    int64_t out[6];
    test_run(stream, stats, (test_config){"argsort", "[6] descending=1", {x}, out});
    TEST_ASSERT_ARRAY_EQ(out, ((int64_t[]){1, 2, 5, 0, 3, 4}), 6);
    TEST_CASE_PASS();
}
REGISTER_OP_TEST(argsort, test_argsort)

static void test_topk(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("values and indices");
    struct {
        float values[2];
        int64_t indices[2];
    } out;
    test_run(stream, stats, (test_config){"topk", "[6] k=2", {x}, &out});
    TEST_ASSERT_ARRAY_EQ(out.values, ((float[]){-NAN, 3}), 2);
    TEST_ASSERT_ARRAY_EQ(out.indices, ((int64_t[]){1, 2}), 2);
    TEST_CASE_PASS();
    test_sweep(stream, stats, "topk", "bf16[5003] k=50");
    test_refused(stats, "topk", "[6] k=7", "k is 7, but axis 0 has 6 elements");
}
REGISTER_OP_TEST(topk, test_topk)
