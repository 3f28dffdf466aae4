/* The steps of attention's gradients that run on tensor cores. */
#include "ops/attention/gpu.h"
#include "ops/attention_backward/gpu.h"

extern sb_gpu_program sb_program_attention_gradient_terms, sb_program_attention_gradients_mma,
    sb_program_attention_gradients_sm90;

enum {
    MOST_TOKENS = 1 << 24, /* below which a mask has runs */
    WIDEST_HEAD = 256,
    GROUP_ROWS = 64,
    BOX_COLUMNS = 64,
    STREAMED_BYTES_TOGETHER = 16 << 20 /* a third of an H100's L2 cache */
};

static bool is_fit_width(int64_t width) {
    return width > 0 && width <= WIDEST_HEAD && width % 8 == 0;
}

/* The kernel's width. It pads narrower heads with zeros, which change no chain. */
static int padded_width(const gradient_arguments *p) {
    return (int)sb_power_of_two_at_least(sb_max(sb_max(p->width, p->value_width), BOX_COLUMNS));
}

bool sb_backward_suits_tensor_cores(const sb_backward_call *call, const sb_planner *planner) {
    const gradient_arguments *p = &call->arguments;
    for (int at = SB_GRADIENT_OF_Q; at <= SB_GRADIENT_OF_V; at++)
        if (call->tensors[at].dtype != SB_F32 &&
            call->tensors[at].dtype != call->tensors[SB_QUERIES].dtype)
            return false;
    const int64_t longest = sb_max(p->queries, p->keys);
    return sb_gpu_facts_of(planner)->arithmetic == p->arithmetic && !p->sinks.are_given &&
           is_fit_width(p->width) && is_fit_width(p->value_width) &&
           p->batches * p->heads * p->queries > 0 && p->keys > 0 && longest < MOST_TOKENS &&
           p->batches * p->heads <= INT32_MAX / sb_divide_up(longest, GROUP_ROWS);
}

/* A batch or a head that broadcasts has length 1 in the map. */
static sb_gpu_map map_of(const sb_tensor *tensor, int buffer) {
    const int64_t *shape = tensor->shape, *strides = tensor->strides;
    return (sb_gpu_map){
        .buffer = buffer,
        .element_bytes = 2,
        .rank = 4,
        .shape = {shape[3], shape[2], strides[1] ? shape[1] : 1, strides[0] ? shape[0] : 1},
        .strides = {1, strides[2], strides[1], strides[0]},
        .box = {BOX_COLUMNS, GROUP_ROWS, 1, 1},
        .swizzle = 2 * BOX_COLUMNS};
}

/* What suits TMA suits cp.async and the epilogue's stores too. */
bool sb_backward_layout_fits(const sb_tensor *tensor) {
    const sb_gpu_map map = map_of(tensor, 0);
    return tensor->strides[3] == 1 && sb_gpu_map_fits(&map);
}

bool sb_backward_launch_fits(const sb_gpu_launch *launch) {
    for (int buffer = 0; buffer < SB_GPU_BUFFERS; buffer++)
        if (buffer != IN_MASK && sb_gpu_address(launch, buffer) % 16)
            return false;
    return !sb_launch_has_softcap(launch);
}

/* The self-tests of the kernels that follow it run this one too. */
static sb_status add_terms(sb_planner *planner, const sb_backward_call *call) {
    const gradient_arguments *p = &call->arguments;
    sb_backward_step made = sb_backward_terms_step_of(call);
    made.step.program = &sb_program_attention_gradient_terms;
    made.step.kernel =
        call->tensors[SB_QUERIES].dtype == SB_F16 ? "query_terms_f16" : "query_terms_bf16";
    made.step.blocks = p->batches * p->heads * (p->query_pitch / SUMMARY_QUERIES);
    made.step.threads = TERMS_THREADS;
    made.step.shared_bytes = 4 * sizeof(query_summary);
    made.step.when = sb_backward_launch_fits;
    return sb_add_backward_step(planner, &made);
}

#define NAMES_OF(method, dtype, width)                                                             \
    { method "_dq_" dtype "_" width, method "_dkv_" dtype "_" width }
#define NAMES_IN(method, dtype)                                                                    \
    {                                                                                              \
        NAMES_OF(method, dtype, "64"), NAMES_OF(method, dtype, "128"),                             \
            NAMES_OF(method, dtype, "256")                                                         \
    }

static const char *const kernel_names[2][2][3][2] = {
    {NAMES_IN("mma", "bf16"), NAMES_IN("mma", "f16")},
    {NAMES_IN("wgmma", "bf16"), NAMES_IN("wgmma", "f16")}};

static sb_status add_gradients(sb_planner *planner, const sb_backward_call *call, bool of_keys) {
    const bool wgmma = sb_gpu_facts_of(planner)->has_wgmma,
               is_f16 = call->tensors[SB_QUERIES].dtype == SB_F16;
    sb_backward_step made = sb_backward_step_of(call, of_keys);
    gradient_arguments *p = &made.arguments;
    const int width = padded_width(p);
    const int64_t heads = p->batches * p->heads, streamed_bytes = 2 * (p->width + p->value_width) *
                                                                  (of_keys ? p->queries : p->keys);
    p->tiles = sb_divide_up(of_keys ? p->keys : p->queries,
                            GRADIENT_ROW_GROUPS(width) * (int64_t)GROUP_ROWS);
    p->heads_together = sb_min(
        sb_max(STREAMED_BYTES_TOGETHER / streamed_bytes, 1) * (of_keys ? 1 : p->group), heads);

    sb_gpu_map maps[IN_MASK];
    for (int input = 0; input < IN_MASK; input++)
        maps[input] = map_of(&call->tensors[input], input);
    made.step.program =
        wgmma ? &sb_program_attention_gradients_sm90 : &sb_program_attention_gradients_mma;
    made.step.kernel = kernel_names[wgmma][is_f16][width / 128][of_keys];
    made.step.blocks = heads * p->tiles;
    made.step.threads = GRADIENT_THREADS(width, of_keys, wgmma);
    made.step.shared_bytes = GRADIENT_SHARED_BYTES(width, wgmma);
    made.step.maps = wgmma ? maps : NULL;
    made.step.map_count = wgmma ? IN_MASK : 0;
    made.step.when = sb_backward_launch_fits;
    made.step.self_test = sb_backward_self_test;
    made.step.variant = width + is_f16;
    return sb_add_backward_step(planner, &made);
}

sb_status sb_add_backward_tensor_cores(sb_planner *planner, const sb_backward_call *call) {
    SB_TRY(add_terms(planner, call));
    SB_TRY(add_gradients(planner, call, false));
    return add_gradients(planner, call, true);
}
