/* The two cases that the tensor-core kernels of attention's gradients pass before their first use.
 * In each, one side has enough tokens for both groups of a block, and the other enough to wrap the
 * ring of stages. Both end within a tile. */
#include "ops/attention_backward/gpu.h"

#include <string.h>

extern const sb_op sb_op_attention_backward;

enum { FEW_TOKENS = 67, IDLE_QUERIES = 3 };

typedef struct test_case {
    sb_dtype dtype, output_dtype;
    int64_t width, queries, keys;
    bool has_mask; /* and otherwise it is causal */
} test_case;

/* Two runs of keys whose starts disagree on the steps, so that q's gradient takes two passes. */
static void fill_mask(uint8_t *mask, const test_case *test) {
    for (int64_t query = 0; query < test->queries; query++) {
        const int64_t first = query < test->queries / 2 ? test->keys - 21 : 2;
        memset(mask + query * test->keys + first, 1, (size_t)(test->keys - first));
    }
}

static void set_integer(sb_problem *problem, const char *name, int64_t value) {
    problem->values[sb_attr_value(problem, name) - problem->values] =
        (sb_value){.given = true, .count = 1, .integers = {value}};
}

static sb_status make_operand(sb_gpu_trial *trial, const test_case *test, int operand,
                              sb_tensor *tensor) {
    const int output = operand - (SB_BIAS + test->has_mask);
    const bool is_mask = test->has_mask && operand == SB_BIAS;
    const bool of_keys = output > 0 || operand == SB_KEYS || operand == SB_KEYS_VALUES;
    const sb_dtype dtype = is_mask ? SB_BOOL : output < 0 ? test->dtype : test->output_dtype;
    const int64_t rows = of_keys ? test->keys : test->queries,
                  columns = is_mask ? test->keys : test->width;
    const sb_gpu_filling filling = is_mask                   ? SB_GPU_ZEROS
                                   : operand == SB_OF_RESULT ? SB_GPU_HARD
                                                             : SB_GPU_MILD;
    void *data = output < 0 ? sb_gpu_trial_input(trial, operand, dtype, rows * columns, filling)
                            : sb_gpu_trial_output(trial, operand, dtype, rows * columns);
    if (!data)
        return SB_ERROR_MEMORY;
    if (is_mask)
        fill_mask(data, test);
    if (operand == SB_OF_RESULT)
        memset(data, 0, (size_t)(IDLE_QUERIES * columns) * sizeof(uint16_t));
    return sb_tensor_init(tensor, data, dtype, 4, (int64_t[]){1, 1, rows, columns});
}

static sb_status run_case(sb_gpu_trial *trial, const test_case *test) {
    sb_tensor tensors[SB_BACKWARD_TENSORS];
    const sb_tensor *operands[SB_BACKWARD_TENSORS];
    sb_problem problem = {&sb_op_attention_backward, SB_BIAS + test->has_mask, operands,
                          .scalars = {[SB_SCALAR_SCALE] = 0.11},
                          .settings = &trial->planner.settings};
    for (int operand = 0; operand < problem.input_count + 3; operand++) {
        SB_TRY(make_operand(trial, test, operand, &tensors[operand]));
        operands[operand] = &tensors[operand];
    }
    if (!test->has_mask) {
        set_integer(&problem, "causal", 1);
        set_integer(&problem, "offset", 0);
    }
    memcpy(trial->scalars, problem.scalars, sizeof trial->scalars);
    SB_TRY(sb_attention_backward_reference(&problem));
    SB_TRY(sb_plan_backward_chains(&problem, &trial->planner, false));
    return sb_gpu_trial_run(trial);
}

sb_status sb_backward_self_test(sb_gpu_trial *trial, int variant) {
    const sb_dtype dtype = variant % 2 ? SB_F16 : SB_BF16;
    const int width = variant - variant % 2;
    const bool wgmma = sb_gpu_facts_of(&trial->planner)->has_wgmma;
    const int many = GRADIENT_STAGES(width, wgmma) * GRADIENT_STREAMED_ROWS(width, wgmma) + 9;

    /* Results in f32 show every bit of the chains. The second case's heads need padding. */
    SB_TRY(run_case(trial, &(test_case){dtype, SB_F32, width, FEW_TOKENS, many, true}));
    return run_case(trial, &(test_case){dtype, dtype, width - 8, many, FEW_TOKENS, false});
}
