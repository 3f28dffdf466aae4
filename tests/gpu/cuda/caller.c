#include "gpu/cuda/caller.h"

#include "gpu/loading.h"

#include <dlfcn.h>
#include <string.h>

callers_library cu;

#define QUOTED(name) #name
#define EXPORTED_NAME(name) QUOTED(name),

void enter_gpu(test_stats *stats, sb_device device) {
    static const char *const names[] = {CALLERS_FUNCTIONS(EXPORTED_NAME) NULL};
    CUcontext context = NULL;
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, device));
    TEST_ASSERT_OK(sb_gpu_load("libcuda.so.1", "run with --device=cuda", names, &cu));
    TEST_ASSERT_CUDA(sb_cu.cuDevicePrimaryCtxRetain(&context, sb_device_ordinal(device)));
    TEST_ASSERT_CUDA(sb_cu.cuCtxPushCurrent(context));
}

void leave_gpu(test_stats *stats) {
    TEST_ASSERT_CUDA(sb_cu.cuCtxPopCurrent(&(CUcontext){NULL}));
    TEST_ASSERT_OK(sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, SB_INHERIT));
}

long driver_count(const char *name) {
    const void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "simulated_count");
    long (*count)(const char *);
    memcpy(&count, &symbol, sizeof symbol);
    return count ? count(name) : -1;
}

job make_job(int seed) {
    job made = {.picks = {seed % 4, 3, 1}};
    for (int i = 0; i < SB_COUNT(made.x); i++)
        made.x[i] = (float)((i * 7 + seed) % 23) / 3;
    return made;
}

static sb_device device_in_force(void) {
    sb_options options = SB_OPTIONS_INIT;
    sb_options_resolve(&options);
    return (sb_device)options.device;
}

static sb_tensor in_force(sb_tensor tensor) {
    tensor.device = device_in_force();
    return tensor;
}

sb_tensor floats_at(void *data, int64_t count) {
    return in_force(TEST_TENSOR(data, SB_F32, count));
}

sb_tensor integers_at(void *data, int64_t count) {
    return in_force(TEST_TENSOR(data, SB_I32, count));
}

sb_status queue_job(job *on, int side, sb_stream *stream) {
    const sb_tensor x = in_force(TEST_TENSOR(on->x, SB_F32, side, side)),
                    cube = in_force(TEST_TENSOR(on->cube, SB_F32, side, side)),
                    all = floats_at(on->cube, (int64_t)side * side),
                    picks = integers_at(on->picks, PICKS), picked = floats_at(on->picked, PICKS);
    SB_TRY(sb_einsum("ij,jk,kl->il", (const sb_tensor *[]){&x, &x, &x}, 3, &cube, stream));
    SB_TRY(sb_binary("take", &all, &picks, &picked, stream));
    return sb_device_copy(x.device, SB_WITHIN_DEVICE, on->copied, on->picked, sizeof on->copied,
                          stream);
}

job expected_job(int seed, int side) {
    const sb_device device = device_in_force();
    job expected = make_job(seed);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, SB_CPU);
    queue_job(&expected, side, NULL);
    sb_set(SB_SCOPE_THREAD, SB_SETTING_DEVICE, device);
    return expected;
}

job *new_job(test_stats *stats, int seed) {
    const job start = make_job(seed);
    job *on = NULL;
    TEST_ASSERT_OK(sb_device_alloc(device_in_force(), sizeof *on, (void **)&on));
    TEST_ASSERT_OK(sb_device_copy(device_in_force(), SB_TO_DEVICE, on, &start, sizeof start, NULL));
    return on;
}

void expect_job(test_stats *stats, const job *on, job expected) {
    job got;
    TEST_ASSERT_OK(sb_device_copy(device_in_force(), SB_TO_HOST, &got, on, sizeof got, NULL));
    TEST_ASSERT(expected.cube[1] > 0);
    TEST_ASSERT_ARRAY_EQ((int32_t *)&got, (int32_t *)&expected, sizeof got / sizeof(int32_t));
}

void free_job(job *on) { sb_device_free(device_in_force(), on); }
