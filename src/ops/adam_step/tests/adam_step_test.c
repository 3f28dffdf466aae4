#include "framework/op_test.h"

#include <stdio.h>

static void test_adam_step(sb_stream *stream, test_stats *stats) {
    float out[3];
    TEST_CASE_BEGIN("decoupled decay");
    /* m = 2 + (6 - 2) / 4; v = 14 / 2 + 36 / 4; p = 8 / 2 - 3 * 3 / (4 / 0.5 + 1) */
    test_run(stream, stats,
             (test_config){"adam_step",
                           "[] [] [] [] f64[8]",
                           {(float[]){8}, (float[]){6}, (float[]){2}, (float[]){14},
                            (double[]){0.5, 0, 0.25, 0.5, 0.25, 0.5, 1, -3}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){3, 3, 16}), 3);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("decay in the negated gradient");
    /* g = 2 + 8 / 2; m = 6 - (6 - 2) / 4; p = 8 - 9 * 5 / 9 */
    test_run(stream, stats,
             (test_config){"adam_step",
                           "[] [] [] [] f64[8] maximize=1",
                           {(float[]){8}, (float[]){-2}, (float[]){2}, (float[]){14},
                            (double[]){1, 0.5, 0.75, 0.5, 0.25, 0.5, 1, -9}},
                           out});
    TEST_ASSERT_ARRAY_EQ(out, ((float[]){3, 5, 16}), 3);
    TEST_CASE_PASS();

    static const char *const dtypes[] = {"f32", "f64", "bf16", "f16"};
    const double usual[] = {0.9999, 0, 0.1, 0.001, 0.999, 0.3, 1e-8, -0.01};
    for (int i = 0; i < 4; i++) {
        char arguments[80];
        const char *dtype = dtypes[i];
        TEST_CASE_BEGIN("usual coefficients in %s", dtype);
        snprintf(arguments, sizeof arguments, "%s[9,70] %s[9,70] %s[9,70] %s[9,70] f64[8]", dtype,
                 dtype, dtype, dtype);
        test_run(stream, stats, (test_config){"adam_step", arguments, {[4] = usual}, NULL});
        TEST_CASE_PASS();
    }
    test_refused(stats, "adam_step", "[2] [3] [2] [2] f64[8]", "as param is");
    test_refused(stats, "adam_step", "[2] [2] bf16[2] [2] f64[8]", "as param is");
    test_refused(stats, "adam_step", "[2] [2] [2] [2] [8]", "coefficients must be");
}
REGISTER_OP_TEST(adam_step, test_adam_step)
