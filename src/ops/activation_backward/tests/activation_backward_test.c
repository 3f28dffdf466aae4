#include "framework/op_test.h"

#include <stdio.h>

static double silu(double x) { return x / (1 + exp(-x)); }
static double gelu(double x) { return x * (1 + erf(x / sqrt(2))) / 2; }
static double gelu_tanh(double x) {
    return x * (1 + tanh(sqrt(2 / acos(-1)) * (x + 0.044715 * x * x * x))) / 2;
}

static void test_activation_backward(sb_stream *stream, test_stats *stats) {
    static const struct {
        const char *name;
        double (*function)(double);
    } all[] = {{"silu", silu}, {"gelu", gelu}, {"gelu_tanh", gelu_tanh}};
    const double x[] = {-30, -2.5, 0, 0.7, 30}, step = 1e-6;
    double out[5], expected[5];
    for (int i = 0; i < 3; i++) {
        char arguments[64];
        TEST_CASE_BEGIN("%s against a difference quotient", all[i].name);
        snprintf(arguments, sizeof arguments, "f64[] f64[5] f=%s", all[i].name);
        test_run(stream, stats,
                 (test_config){"activation_backward", arguments, {(double[]){2}, x}, out});
        for (int at = 0; at < 5; at++)
            expected[at] = (all[i].function(x[at] + step) - all[i].function(x[at] - step)) / step;
        TEST_ASSERT_ARRAY_NEAR(out, expected, 5, 1e-8);
        TEST_CASE_PASS();
    }
    TEST_CASE_BEGIN("from the result");
    test_run(
        stream, stats,
        (test_config){
            "activation_backward", "f64[] f64[] f=tanh", {(double[]){2}, (double[]){0.5}}, out});
    test_run(stream, stats,
             (test_config){"activation_backward",
                           "f64[] f64[] f=sigmoid",
                           {(double[]){2}, (double[]){0.5}},
                           out + 1});
    TEST_ASSERT_ARRAY_EQ(out, ((double[]){1.5, 0.5}), 2);
    TEST_CASE_PASS();
    test_refused(stats, "activation_backward", "[2] [2] f=relu", "none of");
}
REGISTER_OP_TEST(activation_backward, test_activation_backward)
