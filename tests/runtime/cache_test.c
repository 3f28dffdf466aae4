#include "framework/op_test.h"

static sb_cache_info counts(void) {
    sb_cache_info info = {.size = sizeof info};
    sb_cache_describe(&info);
    return info;
}

/* Each stride is another key. */
static sb_status add_with_stride(int64_t stride) {
    float x = 1, out;
    sb_tensor a = TEST_TENSOR(&x, SB_F32, 1);
    const sb_tensor sum = TEST_TENSOR(&out, SB_F32, 1);
    a.strides[0] = stride * stride;
    return sb_add(&a, &a, &sum, NULL);
}

static void test_cache(sb_stream *stream, test_stats *stats) {
    TEST_CASE_BEGIN("new addresses and scalars hit; a new attribute or layout misses");
    float x[2][4] = {{1, 2, 3, 4}, {-5, 6, -7, 8}}, y[4];
    sb_tensor a = TEST_TENSOR(x[0], SB_F32, 2, 2);
    const sb_tensor out = TEST_TENSOR(y, SB_F32, 2, 2), *operands[] = {&a, &a, &out};
    sb_attr attrs[] = {sb_attr_scalar("alpha", 2), sb_attr_text("f", "abs")};
    sb_cache_clear();
    const sb_cache_info start = counts();
    TEST_ASSERT_OK(sb_call("add", operands, 3, attrs, 1, NULL, NULL));
    a.data = x[1];
    TEST_ASSERT_OK(sb_add(&a, &a, &out, NULL));
    TEST_ASSERT_ARRAY_EQ(y, ((float[]){-10, 12, -14, 16}), 4);
    TEST_ASSERT(counts().hits == start.hits + 1 && counts().misses == start.misses + 1);
    TEST_ASSERT_OK(sb_call("add", operands, 3, attrs, 2, NULL, NULL));
    TEST_ASSERT_ARRAY_EQ(y, ((float[]){5, 18, 7, 24}), 4);
    a.strides[0] = 1;
    a.strides[1] = 2;
    TEST_ASSERT_OK(sb_add(&a, &a, &out, NULL));
    TEST_ASSERT_ARRAY_EQ(y, ((float[]){-10, -14, 12, 16}), 4);
    TEST_ASSERT(counts().misses == start.misses + 3 && counts().plans == 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("the least recently used plan goes first");
    sb_cache_clear();
    TEST_ASSERT_OK(sb_cache_set_capacity(2));
    const sb_cache_info before = counts();
    const int64_t strides[] = {1, 2, 1, 3, 1, 2};
    for (int i = 0; i < SB_COUNT(strides); i++)
        TEST_ASSERT_OK(add_with_stride(strides[i]));
    TEST_ASSERT(counts().hits == before.hits + 2 && counts().evictions == before.evictions + 2);
    TEST_ASSERT(counts().plans == 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("plans that share buckets survive the eviction of their neighbours");
    TEST_ASSERT_OK(sb_cache_set_capacity(1500));
    for (int64_t stride = 0; stride < 3000; stride++)
        TEST_ASSERT_OK(add_with_stride(stride));
    const int64_t hits = counts().hits;
    for (int64_t stride = 1500; stride < 3000; stride++)
        TEST_ASSERT_OK(add_with_stride(stride));
    TEST_ASSERT(counts().hits == hits + 1500 && counts().plans == 1500);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a queued call outlives its cache entry");
    TEST_ASSERT_OK(sb_cache_set_capacity(0));
    TEST_ASSERT_OK(sb_binary("mul", &a, &a, &out, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT_ARRAY_EQ(y, ((float[]){25, 49, 36, 64}), 4);
    TEST_ASSERT(counts().plans == 0);
    TEST_ASSERT_OK(sb_cache_set_capacity(start.capacity));
    TEST_CASE_PASS();
}
REGISTER_TEST(cache, test_cache)
