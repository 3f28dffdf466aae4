/* The numbers and names of devices, none of which need be present. */
#include "framework/op_test.h"

#include <stdio.h>
#include <string.h>

static void test_devices(sb_stream *stream, test_stats *stats) {
    int parsed = -1;
    (void)stream;
    TEST_CASE_BEGIN("each of CUDA's ordinals has a number and a name that parses back to it");
    for (int ordinal = 0; ordinal < SB_MAX_ORDINALS; ordinal++) {
        const sb_device device = sb_device_at(SB_CUDA, ordinal);
        char name[32];
        snprintf(name, sizeof name, "cuda:%d", ordinal);
        TEST_ASSERT(sb_device_kind(device) == SB_CUDA && sb_device_ordinal(device) == ordinal);
        TEST_ASSERT(!strcmp(sb_device_name(device), ordinal ? name : "cuda"));
        TEST_ASSERT(sb_setting_parse(SB_SETTING_DEVICE, name, &parsed) == SB_OK &&
                    parsed == (int)device);
    }
    TEST_ASSERT(sb_device_at(SB_CUDA, 0) == SB_CUDA && !sb_device_name((sb_device)(SB_OPENCL + 1)));
    TEST_CASE_PASS();

    TEST_CASE_BEGIN("other ordinals are refused");
    static const char *const names[] = {"cuda:",   "cuda:-1", "cuda:32",
                                        "cuda:1x", "cpu:1",   "opencl:1"};
    for (int i = 0; i < SB_COUNT(names); i++)
        TEST_ASSERT_FAILS(sb_setting_parse(SB_SETTING_DEVICE, names[i], &parsed), SB_ERROR_INVALID,
                          "must be cpu, cuda, cuda:N or opencl");
    TEST_ASSERT(sb_device_at(SB_CUDA, SB_MAX_ORDINALS) == SB_NO_DEVICE &&
                sb_device_at(SB_CUDA, -1) == SB_NO_DEVICE &&
                sb_device_at(SB_CPU, 1) == SB_NO_DEVICE);
    TEST_ASSERT_FAILS(sb_device_alloc(SB_NO_DEVICE, 1, &(void *){NULL}), SB_ERROR_INVALID,
                      "unknown");
    TEST_ASSERT(sb_device_count(SB_CPU) == 1 && sb_device_count(SB_NO_DEVICE) == 0);
    TEST_CASE_PASS();
}

REGISTER_TEST(devices, test_devices)
