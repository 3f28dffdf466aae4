/* Shapes that reach each of the GPU's kernels and ways of cutting up work. They are too large for
 * the reference, so the CPU's kernels, which are held to it, stand in. */
#include "base/thresholds.h"
#include "framework/op_test.h"
#include "gpu/plan_notes.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *op, *arguments, *kernel; /* a part of the plan's note, with the usual threshold */
} cases[] = {
    {"matmul", "[1028,200] [200,1100]", "wide_tiles_nn"},
    {"linear", "[900,580] [1030,580] [1030]", "wide_tiles_nt"},
    {"linear", "bf16[900,132] f16[1030,132] ->bf16", "converting_wide_tiles"},
    {"contract", "[3,70,500] [3,170,70,4] [500,1,1] spec=bkm,bnkj->bmnj beta=2", "wide_tiles"},
    {"contract", "[67,1024] [67,1100] [1100] spec=km,kn->mn alpha=3 beta=-2", "wide_tiles_tn"},
    {"einsum", "[9,300,64] [9,64,400] spec=bmk,bkn->bnm", "wide_tiles"},
    {"matmul", "[72,17000] [17000,68]", "join_parts"},
    {"matmul", "[131,1027] [1027,259]", "tiles on"},
    {"matmul", "f64[131,1027] f64[1027,70]", "tiles on"},
    {"matmul", "i8[70,300] i32[300,90]", "tiles on"},
    {"linear", "[900,200] packed [1040,200]", "wide_tiles"},
    {"linear", "[70,333] packed bf16[99,333]", "tiles on"},
    {"linear", "[1,4096] bf16[1000,4096]", "wide_thin"},
    {"einsum", "f16[3,5,704] [3,50,704] spec=bmk,bnk->bmn", "wide_thin"},
    {"linear", "bf16[8,1000] [77,1000] [77]", "thin"},
    {"matmul", "[7,5000] [5000,333]", "join_parts"},
    {"matmul", "[1000,700] [700,3]", "thin"},
    {"matmul", "[1000001] [1000001]", "join_parts"},
    {"matmul", "[65537,2,2] [65537,2,2]", "thin"},
    {"sum", "[3000001]", "fold_sum on 733 blocks; fold_sum on 1 block"},
    {"sum", "[3000000]", "wide_fold_sum on 733 blocks; fold_sum on 1 block"},
    {"prod", "[70,44] axis=1", "wide_fold_prod"},
    {"max", "f16[9,5000] axis=1", "wide_fold_max"},
    {"min", "bf16[300,68] axis=1", "wide_fold_min"},
    {"mean", "[5001,300] axis=0", "fold"},
    {"sum", "bf16[70,33,500] axis=0,2", "fold"},
    {"prod", "f64[3,70000] axis=1", "fold"},
    {"argmax", "i8[2,900000] axis=1", "find"},
    {"argmin", "f16[3000,70] axis=0", "find"},
    {"permute", "[3,200,130] axes=0,2,1", "transpose"},
    {"permute", "u8[70,5,129]", "transpose"},
    {"permute", "f64[70,129]", "move"},
    {"where", "bool[300,1] f16[300,1030] f16[1030]", "formula"},
    {"gelu", "bf16[100,4099]", "formula"},
    {"swiglu", "bf16[33,4100] f16[4100] ->f32", "wide_formula"},
    {"softmax", "[3,50257]", "softmax"},
    {"softmax", "f16[3,32004]", "wide_long_softmax"},
    {"log_softmax", "bf16[70,4096]", "wide_softmax"},
    {"causal_softmax", "[2,30,5000]", "softmax"},
    {"layer_norm", "[5,9001] [9001] [9001]", "standardize"},
    {"layer_norm", "[5,9004] f16[9004] [9004]", "wide_long_standardize"},
    {"rms_norm", "bf16[300,768] bf16[768]", "wide_standardize"},
    {"rope", "bf16[50,20,128] i32[50,1]", "rotation"},
    {"embedding", "i32[300] packed bf16[1000,333]", "unpack_rows"},
    {"paged_append", "[600,2,64] [600,2,64] [20,2,16,64] [20,2,16,64] i32[600]", "append"},
    {"sample", "[3,50257] top_k=50 top_p=0.9", "sample"},
    {"sample", "bf16[2,32000] top_p=0.95 temperature=0.1", "sample"},
    {"attention", "[2,4,150,64] [2,2,700,64] [2,2,700,64] causal=1", "attend_together"},
    {"attention", "[1,1,192] [1,20000,192] [1,20000,300]", "attend_alone"},
    {"attention", "[2,20,32] [2,1100,32] [2,1100,32] bool[20,1100]", "attend_alone"},
    {"ragged_attention", "[500,4,32] [500,2,32] [500,2,32] i32[6] causal=1", "attend_together"},
    {"paged_attention", "[5,8,64] bf16[90,2,16,64] bf16[90,2,16,64] i32[5,80] i32[5]",
     "attend_together"},
};

/* The case holds the CPU's outputs. Skewed inputs rule out the wide loads. */
static void compare(sb_stream *stream, test_stats *stats, const check_case *call,
                    const sb_options *options, size_t skew) {
    sb_tensor tensors[SB_MAX_OPERANDS];
    char *blocks[SB_MAX_OPERANDS];
    for (int i = 0; i < call->operand_count; i++) {
        const size_t bytes = sb_tensor_bytes(&call->tensors[i]),
                     offset = skew * sb_dtype_size(call->tensors[i].dtype);
        tensors[i] = call->tensors[i];
        tensors[i].data = (blocks[i] = check_allocate(bytes + offset)) + offset;
        if (i < call->input_count)
            memcpy(tensors[i].data, call->tensors[i].data, bytes);
    }
    const bool ran = TEST_ASSERT_OK(check_case_run(call, tensors, options, stream));
    for (int i = 0; i < call->operand_count; i++) {
        if (ran && i >= call->input_count)
            test_arrays_equal(stats, __FILE__, __LINE__, tensors[i].data, call->tensors[i].data,
                              sb_dtype_size(tensors[i].dtype), sb_tensor_count(&tensors[i]));
        free(blocks[i]);
    }
}

static void test_kernels(sb_stream *stream, test_stats *stats) {
    const int64_t usual_blocks = sb_gpu_blocks_wanted;
    sb_options on_device = SB_OPTIONS_INIT;
    on_device.device = test_device;
    for (int i = 0; i < SB_COUNT(cases); i++) {
        TEST_CASE_BEGIN("%s %s", cases[i].op, cases[i].arguments);
        check_case call;
        if (TEST_ASSERT_OK(check_case_open(&call, cases[i].op, cases[i].arguments, SB_F32))) {
            check_case_fill(&call, false);
            TEST_ASSERT_OK(check_case_run(&call, call.tensors, NULL, NULL));
            expect_in_plan_note(stats, &call, &on_device, cases[i].kernel);
            compare(stream, stats, &call, &on_device, 0);
            compare(stream, stats, &call, &on_device, 1);
            sb_gpu_blocks_wanted = 1;
            compare(stream, stats, &call, &on_device, 0);
            sb_gpu_blocks_wanted = usual_blocks;
        }
        check_case_close(&call);
        TEST_CASE_PASS();
    }
}

REGISTER_TEST(gpu_kernels, test_kernels)
