/* Tells which kernels a case reaches on the device under test. */
#ifndef SB_TESTS_GPU_PLAN_NOTES_H
#define SB_TESTS_GPU_PLAN_NOTES_H

#include "framework/op_test.h"

#include <string.h>

static inline void expect_in_plan_note(test_stats *stats, const check_case *call,
                                       const sb_options *options, const char *kernel) {
    sb_tensor placed[SB_MAX_OPERANDS];
    sb_plan *plan;
    sb_plan_info info = {.size = sizeof info};
    for (int i = 0; i < call->operand_count; i++) {
        placed[i] = call->tensors[i];
        if (call->packed >> i & 1)
            TEST_ASSERT_OK(sb_packed_init(&placed[i], &call->tensors[i]));
        placed[i].device = test_device;
    }
    if (!TEST_ASSERT_OK(sb_plan_op(&plan, call->op, check_operands(placed).list,
                                   call->operand_count, call->attrs, call->attr_count, options)))
        return;
    if (sb_plan_describe(plan, &info) != SB_OK || !strstr(info.kernel, kernel))
        test_fail(stats, __FILE__, __LINE__, "it is planned as '%s'", info.kernel);
    sb_plan_release(plan);
}

#endif
