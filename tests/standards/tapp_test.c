#include "framework/op_test.h"
#include "samebits_tapp.h"

#include <string.h>

typedef struct described {
    const char *indices; /* a letter for each mode */
    int64_t extents[3], strides[3];
    TAPP_element_op op;
} described;

static TAPP_tensor_product make(TAPP_datatype type, const described all[4],
                                TAPP_prectype precision) {
    TAPP_tensor_info infos[4] = {0};
    int64_t indices[4][3];
    for (int i = 0; i < 4; i++) {
        const int modes = (int)strlen(all[i].indices);
        for (int mode = 0; mode < modes; mode++)
            indices[i][mode] = -1000 * all[i].indices[mode];
        TAPP_create_tensor_info(&infos[i], type, modes, all[i].extents, all[i].strides);
    }
    TAPP_tensor_product plan = 0;
    TAPP_create_tensor_product(&plan, 0, all[0].op, infos[0], indices[0], all[1].op, infos[1],
                               indices[1], all[2].op, infos[2], indices[2], all[3].op, infos[3],
                               indices[3], precision);
    for (int i = 0; i < 4; i++)
        TAPP_destroy_tensor_info(infos[i]);
    return plan;
}

static TAPP_error once(TAPP_tensor_product plan, const void *alpha, const void *a, const void *b,
                       const void *beta, const void *c, void *d) {
    const TAPP_error error = TAPP_execute_product(plan, 0, NULL, alpha, a, b, beta, c, d);
    TAPP_destroy_tensor_product(plan);
    return error;
}

static const described scalar = {.indices = ""}, vector = {"i", {2}, {1}, TAPP_IDENTITY};
static const float one = 1, zero = 0;

static void test_tapp_products(sb_stream *stream, test_stats *stats) {
    (void)stream;
    TEST_CASE_BEGIN("column-major, in place, and in a batch");
    const described matrix = {"ik", {2, 2}, {1, 2}, 0}, k = {"k", {2}, {1}, 0};
    const float a[] = {1, 2, 3, 4}, b[] = {10, 1};
    float d[] = {100, 200, 0, 0};
    const TAPP_tensor_product plan = make(TAPP_F32, (described[]){matrix, k, vector, vector}, -1);
    TEST_ASSERT(!TAPP_execute_batched_product(plan, 0, NULL, 2, &one, (const void *[]){a, a},
                                              (const void *[]){b, a}, &one,
                                              (const void *[]){d, d + 2}, (void *[]){d, d + 2}));
    TEST_ASSERT_ARRAY_EQ(d, ((float[]){113, 224, 7, 10}), 4);
    TEST_ASSERT(once(plan, &one, a, b, &one, NULL, d) == 12);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("a repeated index of D is its diagonal");
    const described diagonal = {"ii", {2, 2}, {1, 2}, 0};
    TEST_ASSERT(!once(make(TAPP_F32, (described[]){vector, vector, diagonal, diagonal}, -1), &one,
                      a, b, &zero, TAPP_IN_PLACE, d));
    TEST_ASSERT_ARRAY_EQ(d, ((float[]){10, 224, 7, 2}), 4);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("conj(i * conj(1 + 2i) * (3 + 4i) + 2 * (5 + 6i)) is 12 - 23i");
    const described conjugated = {"", .op = TAPP_CONJUGATE};
    double z[2];
    TEST_ASSERT(!once(make(TAPP_C64, (described[]){conjugated, scalar, scalar, conjugated}, -1),
                      (double[]){0, 1}, (double[]){1, 2}, (double[]){3, 4}, (double[]){2, 0},
                      (double[]){5, 6}, z));
    TEST_ASSERT_ARRAY_EQ(z, ((double[]){12, -23}), 2);
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("f64 arithmetic on f32 tensors, if asked for");
    const described three = {"i", {3}, {1}, 0}, dot[] = {three, three, scalar, scalar};
    const float terms[] = {1e9F, 1, -1e9F}, ones[] = {1, 1, 1};
    TEST_ASSERT(!once(make(TAPP_F32, dot, TAPP_DEFAULT_PREC), &one, terms, ones, &zero, NULL, d));
    TEST_ASSERT(
        !once(make(TAPP_F32, dot, TAPP_F64F64_ACCUM_F64), &one, terms, ones, &zero, NULL, d + 1));
    TEST_ASSERT_ARRAY_EQ(d, ((float[]){0, 1}), 2);
    TEST_CASE_PASS();
}
REGISTER_TEST(tapp_products, test_tapp_products)

/* The dot of (2^30, 1, -2^30, 2^-10) with ones, in bf16, into an f64. */
static double narrow_dot(TAPP_prectype precision) {
    static const uint16_t terms[] = {0x4e80, 0x3f80, 0xce80, 0x3a80},
                          ones[] = {0x3f80, 0x3f80, 0x3f80, 0x3f80};
    const int64_t index = 0;
    TAPP_tensor_info factor = 0, result = 0;
    TAPP_tensor_product plan = 0;
    double sum = -1;
    TAPP_create_tensor_info(&factor, TAPP_BF16, 1, (int64_t[]){4}, (int64_t[]){1});
    TAPP_create_tensor_info(&result, TAPP_F64, 0, NULL, NULL);
    TAPP_create_tensor_product(&plan, 0, TAPP_IDENTITY, factor, &index, TAPP_IDENTITY, factor,
                               &index, TAPP_IDENTITY, result, NULL, TAPP_IDENTITY, result, NULL,
                               precision);
    TAPP_destroy_tensor_info(factor);
    TAPP_destroy_tensor_info(result);
    once(plan, &(double){1}, terms, ones, &(double){0}, NULL, &sum);
    return sum;
}

static void test_tapp_arithmetic(sb_stream *stream, test_stats *stats) {
    (void)stream;
    TEST_CASE_BEGIN("16-bit factors follow the arithmetic, unless sums in f64 are asked for");
    const double under_ieee = narrow_dot(TAPP_DEFAULT_PREC);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_ARITHMETIC_HOPPER);
    const double under_hopper = narrow_dot(TAPP_DEFAULT_PREC),
                 in_f64 = narrow_dot(TAPP_F64F64_ACCUM_F64);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_ARITHMETIC, SB_INHERIT);
    TEST_ASSERT(under_ieee == 1 + 0x1p-10 && in_f64 == under_ieee);
    TEST_ASSERT(under_hopper == 0); /* a step cuts off what lies 25 bits below its largest term */
    TEST_CASE_PASS();
}
REGISTER_TEST(tapp_arithmetic, test_tapp_arithmetic)

static void test_tapp_errors(sb_stream *stream, test_stats *stats) {
    (void)stream;
    const described single = {"i", {1}, {1}, 0}, other = {"j", {2}, {1}, 0},
                    flat = {"i", {2}, {0}, 0};
    const struct {
        described all[4];
        TAPP_error code;
    } cases[] = {{{vector, single, vector, vector}, 1}, {{vector, scalar, single, single}, 2},
                 {{vector, vector, other, other}, 4},   {{vector, vector, scalar, vector}, 5},
                 {{vector, vector, other, vector}, 6},  {{vector, vector, single, vector}, 7},
                 {{vector, vector, vector, flat}, 8}};
    float x[2] = {0}, d[2];
    for (int i = 0; i < SB_COUNT(cases); i++) {
        TEST_CASE_BEGIN("error %d", cases[i].code);
        TEST_ASSERT(once(make(TAPP_F32, cases[i].all, -1), &one, x, x, &one, x, d) ==
                    cases[i].code);
        TEST_CASE_PASS();
    }
    TEST_CASE_BEGIN("explanations");
    char text[200];
    const TAPP_error overlap =
        once(make(TAPP_F32, (described[]){vector, vector, scalar, scalar}, -1), &one, x, x, &zero,
             NULL, x);
    TEST_ASSERT(!TAPP_check_success(overlap));
    TEST_ASSERT(TAPP_explain_error(overlap, sizeof text, text) == strlen(text) &&
                strstr(text, "overlaps"));
    TEST_ASSERT(TAPP_explain_error(8, 4, text) == 3 && TAPP_explain_error(8, 0, NULL) > 20);
    TEST_ASSERT(TAPP_explain_error(-5, sizeof text, text) && strstr(text, "unknown"));
    TAPP_tensor_info info;
    TEST_ASSERT(TAPP_create_tensor_info(&info, TAPP_F32, 1, (int64_t[]){-1}, (int64_t[]){1}) == 15);
    TEST_ASSERT(TAPP_create_tensor_info(&info, TAPP_F32, 17, NULL, NULL) != 0);
    TEST_CASE_PASS();
}
REGISTER_TEST(tapp_errors, test_tapp_errors)
