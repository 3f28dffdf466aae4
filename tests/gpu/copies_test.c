/* Copies to a GPU do not wait for its kernels, and must still act in their stream's order. */
#include "framework/op_test.h"

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 4, LONG_BYTES = (17 << 20) + 5 };

static sb_status add_one(void *value) {
    ++*(float *)value;
    return SB_OK;
}

static sb_tensor one_on_device(void *data, sb_dtype dtype) {
    sb_tensor tensor = TEST_TENSOR(data, dtype, 1);
    tensor.device = test_device;
    return tensor;
}

static void test_sources(sb_stream *stream, test_stats *stats, float *on) {
    TEST_CASE_BEGIN("a copy reads what earlier tasks wrote, and not what later ones write");
    const sb_tensor x = one_on_device(on, SB_F32);
    float value = 1, got[ROUNDS + 1];
    for (int round = 1; round <= ROUNDS; round++) {
        TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on, &value, 4, stream));
        TEST_ASSERT_OK(sb_add(&x, &x, &x, stream));
        TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_HOST, &value, on, 4, stream));
        TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on + round, &value, 4, stream));
        TEST_ASSERT_OK(sb_stream_host_task(stream, add_one, &value));
    }
    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_HOST, got, on, sizeof got, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    TEST_ASSERT_ARRAY_EQ(got, ((float[]){30, 2, 6, 14, 30}), ROUNDS + 1);
    TEST_CASE_PASS();
}

/* After a check of indices, a kernel does the copying. The first eight bytes serve that lookup. */
static void test_after_check(sb_stream *stream, test_stats *stats, char *on, char *sent,
                             char *got) {
    TEST_CASE_BEGIN("copies that follow a check of indices take any length and alignment");
    enum { START = 16, ODD_BYTES = 40001, TOTAL = START + LONG_BYTES };
    const sb_tensor index = one_on_device(on, SB_I32), taken = one_on_device(on + 4, SB_I32);
    for (int i = 0; i < TOTAL; i++)
        sent[i] = (char)(i < START ? 0 : i % 251);
    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_DEVICE, on, sent, START, stream));
    TEST_ASSERT_OK(sb_binary("take", &index, &index, &taken, stream));
    TEST_ASSERT_OK(
        sb_device_copy(test_device, SB_TO_DEVICE, on + START, sent + START, LONG_BYTES, stream));
    TEST_ASSERT_OK(
        sb_device_copy(test_device, SB_WITHIN_DEVICE, on + 19, on + 50000, ODD_BYTES, stream));
    TEST_ASSERT_OK(sb_device_copy(test_device, SB_TO_HOST, got, on, TOTAL, stream));
    TEST_ASSERT_OK(sb_stream_wait(stream));
    memcpy(sent + 19, sent + 50000, ODD_BYTES);
    TEST_ASSERT(!memcmp(got, sent, TOTAL));
    TEST_CASE_PASS();
}

static void test_copies(sb_stream *stream, test_stats *stats) {
    enum { ROOM = LONG_BYTES + 64 };
    void *on = NULL;
    char *host = malloc((size_t)2 * ROOM);
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, test_device));
    if (TEST_ASSERT(host && sb_device_alloc(test_device, ROOM, &on) == SB_OK)) {
        test_sources(stream, stats, on);
        test_after_check(stream, stats, on, host, host + ROOM);
    }
    sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, SB_INHERIT);
    sb_device_free(test_device, on);
    free(host);
}

REGISTER_TEST(gpu_copies, test_copies)
