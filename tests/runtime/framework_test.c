/* The sweep has to catch each kind of mistake that it claims to. */
#include "core/reference.h"
#include "framework/op_test.h"
#include "runtime/table.h"

typedef enum flaw { NONE, BY_THREADS, BY_ISA, BY_STRIDES, BY_BATCH, FLAW_COUNT } flaw;

typedef struct flawed_plan {
    sb_tensor x, out;
    bool wrong;
} flawed_plan;

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    return sb_tensor_init(outputs, NULL, SB_F32, 2, problem->operands[0]->shape);
}

static void copy(const sb_tensor *x, const sb_tensor *out) {
    for (int64_t flat = 0, index[2]; flat < sb_tensor_count(x); flat++) {
        sb_unravel(flat, 2, x->shape, index);
        sb_element_write(out, index, sb_element_read(x, index, SB_WORK_F32));
    }
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *x = problem->operands[0];
    const bool triggered[FLAW_COUNT] = {false, planner->settings.threads == 7,
                                        planner->settings.isa == SB_ISA_SCALAR, x->strides[1] != 1,
                                        x->shape[0] == 1};
    flawed_plan *made = sb_plan_state(planner, sizeof *made);
    if (!made)
        return SB_ERROR_MEMORY;
    *made = (flawed_plan){*x, *sb_output(problem), triggered[problem->values[0].integers[0]]};
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    flawed_plan placed = *(const flawed_plan *)state;
    placed.x.data = launch->data[0];
    placed.out.data = launch->data[1];
    copy(&placed.x, &placed.out);
    *(uint32_t *)placed.out.data ^= placed.wrong; /* one unit in the last place */
    return SB_OK;
}

static sb_status reference(const sb_problem *problem) {
    copy(problem->operands[0], sb_output(problem));
    return SB_OK;
}

static bool row_axes(const sb_problem *problem, int axis, uint32_t *axes) {
    axes[0] = 1U << axis;
    return problem->input_count == 1;
}

static void test_framework(sb_stream *stream, test_stats *stats) {
    static const sb_attr_info flaw_attr = {"flaw", SB_ATTR_INT, true, 0, ""};
    static const sb_attr_info *const attrs[] = {&flaw_attr};
    static const sb_op flawed = {.info = {.name = "flawed",
                                          .min_inputs = 1,
                                          .max_inputs = 1,
                                          .output_count = 1,
                                          SB_ATTRS(attrs),
                                          .dtypes = SB_FLOAT_DTYPES,
                                          .level = SB_LEVEL_BATCH},
                                 .infer = infer,
                                 .kernels = {{plan, run}},
                                 .reference = reference,
                                 .row_axes = row_axes};
    TEST_ASSERT_OK(sb_op_register(&flawed));
    char arguments[] = "[3,5] flaw=0";
    for (int kind = NONE; kind < FLAW_COUNT; kind++) {
        TEST_CASE_BEGIN("a planted flaw of kind %d", kind);
        test_stats inner = {0};
        arguments[sizeof arguments - 2] = (char)('0' + kind);
        test_sweep(stream, &inner, "flawed", arguments);
        TEST_ASSERT(inner.failed == (kind != NONE) && inner.passed == (kind == NONE));
        TEST_CASE_PASS();
    }
}
REGISTER_TEST(framework, test_framework)
