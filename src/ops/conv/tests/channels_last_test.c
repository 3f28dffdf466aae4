/* The framework's odd layouts seldom have the channels adjacent in two operands at once. */
#include "base/cpu.h"
#include "base/thresholds.h"
#include "framework/op_test.h"

#include <string.h>

enum { IMAGES = 2, WIDTH = 7, MOST_ELEMENTS = 1 << 14 };

typedef struct shape {
    sb_dtype dtype;
    int64_t channels, groups, height, kernel, stride;
} shape;

static sb_tensor channels_last(sb_tensor tensor, uint64_t seed) {
    const int64_t channels = tensor.shape[1];
    tensor.strides[1] = 1;
    for (int axis = 2; axis < tensor.rank; axis++)
        tensor.strides[axis] *= channels;
    check_fill(&tensor, seed, false);
    return tensor;
}

static void agrees(test_stats *stats, const char *op, shape of) {
    TEST_CASE_BEGIN("channels-last %s, %d channels in %d groups, kernel %d, stride %d",
                    sb_dtype_name(of.dtype), (int)of.channels, (int)of.groups, (int)of.kernel,
                    (int)of.stride);
    static double memory[4][MOST_ELEMENTS];
    sb_tensor x =
        channels_last(TEST_TENSOR(memory[0], of.dtype, IMAGES, of.channels, of.height, WIDTH), 1);
    sb_tensor y = channels_last(TEST_TENSOR(memory[1], of.dtype, IMAGES, of.channels,
                                            sb_divide_up(of.height, of.stride),
                                            sb_divide_up(WIDTH, of.stride)),
                                2);
    sb_tensor weight = channels_last(TEST_TENSOR(memory[2], of.dtype, of.channels,
                                                 of.channels / of.groups, of.kernel, of.kernel),
                                     3);

    const bool is_forward = !strcmp(op, "conv"), of_input = !strcmp(op, "conv_backward_input");
    sb_tensor *out = is_forward ? &y : of_input ? &x : &weight;
    const sb_tensor *operands[] = {is_forward ? &x : &y, out == &weight ? &x : &weight, out};
    const sb_attr attrs[] = {
        sb_attr_int("stride", of.stride), sb_attr_int("padding", of.kernel / 2),
        sb_attr_int("groups", of.groups),
        of_input ? sb_attr_ints("size", &x.shape[2], 2) : sb_attr_int("kernel", of.kernel)};
    const int attr_count = SB_COUNT(attrs) - is_forward;
    TEST_ASSERT_OK(sb_call_reference(op, operands, 3, attrs, attr_count));
    const void *wanted = out->data;
    const size_t bytes = (size_t)(sb_tensor_count(out) * sb_element_bytes(of.dtype));
    out->data = memory[3];
    sb_options options = SB_OPTIONS_INIT;
    for (options.isa = 0; options.isa < SB_ISA_COUNT; options.isa++) {
        for (options.threads = 1; options.threads <= 3 && sb_isa_available(options.isa);
             options.threads += 2) {
            memset(out->data, 0xff, bytes);
            TEST_ASSERT_OK(sb_call(op, operands, 3, attrs, attr_count, &options, NULL));
            TEST_ASSERT(!memcmp(out->data, wanted, bytes));
        }
    }
    TEST_CASE_PASS();
}

static void all_agree(test_stats *stats, const char *op) {
    static const shape shapes[] = {
        {SB_F32, 40, 1, 5, 1, 1},
        {SB_F32, 20, 1, 5, 3, 1},
        {SB_F32, 20, 2, 5, 3, 2},
        /* Depthwise: several parts of several leaves; several blocks of channels; a last vector
         * that is not whole; and a window with too many taps to be read in place. */
        {SB_F32, 9, 9, 85, 3, 1},
        {SB_F32, 275, 275, 3, 3, 1},
        {SB_BF16, 43, 43, 9, 5, 2},
        {SB_F16, 35, 35, 5, 3, 1},
        {SB_F64, 21, 21, 6, 3, 2},
        {SB_F32, 19, 19, 5, 7, 1}};
    /* The work is divided however small it is. */
    const double usual_cycles = sb_cycles_per_worker;
    sb_cycles_per_worker = 0.01;
    for (int i = 0; i < SB_COUNT(shapes); i++)
        agrees(stats, op, shapes[i]);
    sb_cycles_per_worker = usual_cycles;
}

#define TEST_CHANNELS_LAST(op)                                                                     \
    static void test_channels_last_##op(sb_stream *stream, test_stats *stats) {                    \
        (void)stream;                                                                              \
        all_agree(stats, #op);                                                                     \
    }                                                                                              \
    REGISTER_OP_TEST(op, test_channels_last_##op)

TEST_CHANNELS_LAST(conv)
TEST_CHANNELS_LAST(conv_backward_input)
TEST_CHANNELS_LAST(conv_backward_weight)
