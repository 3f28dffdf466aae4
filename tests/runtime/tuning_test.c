#include "base/tuning.h"
#include "framework/op_test.h"

#include <stdio.h>
#include <string.h>

static void describe_packed_product(test_stats *stats, int family, char *kernel, size_t room) {
    const sb_tensor x = TEST_TENSOR(NULL, SB_F32, 40, 1024),
                    out = TEST_TENSOR(NULL, SB_F32, 40, 1024),
                    weight = TEST_TENSOR(NULL, SB_F32, 1024, 1024);
    sb_tensor packed;
    sb_plan *plan;
    sb_plan_info info = {.size = sizeof info, .kernel = ""};
    sb_override_tuning(family);
    TEST_ASSERT_OK(sb_packed_init(&packed, &weight));
    TEST_ASSERT_OK(
        sb_plan_op(&plan, "linear", (const sb_tensor *[]){&x, &packed, &out}, 3, NULL, 0, NULL));
    TEST_ASSERT_OK(sb_plan_describe(plan, &info));
    snprintf(kernel, room, "%s", info.kernel);
    sb_plan_release(plan);
}

static void test_tuning(sb_stream *stream, test_stats *stats) {
    (void)stream;
    TEST_CASE_BEGIN("another family's tuning changes the plan, until it is restored");
    char own[256], intel[256], zen5[256], restored[256];
    describe_packed_product(stats, -1, own, sizeof own);
    describe_packed_product(stats, SB_FAMILY_INTEL, intel, sizeof intel);
    describe_packed_product(stats, SB_FAMILY_ZEN5, zen5, sizeof zen5);
    describe_packed_product(stats, -1, restored, sizeof restored);
    TEST_ASSERT(strcmp(intel, zen5) != 0 && !strcmp(own, restored));
    TEST_CASE_PASS();
}
REGISTER_TEST(tuning, test_tuning)
