/* operator.numpy, .torch, .onnxruntime, .tblis and .callable. Each gets a copy of the operands in
 * the Python process, and is timed there. samebits_peers.py is the other side. */
#include "bench/config.h"
#include "bench/elements.h"
#include "bench/measure/memory.h"
#include "bench/python/process.h"

#include <stdlib.h>

typedef struct call {
    const sb_bench_problem *problem;
    json_t *opened; /* its handle and version */
} call;

static json_t *attr_json(const sb_attr *attr) {
    if (attr->kind == SB_ATTR_INT)
        return json_integer(attr->value.integer);
    if (attr->kind != SB_ATTR_INTS)
        return attr->kind == SB_ATTR_TEXT ? json_string(attr->value.text)
                                          : json_real(attr->value.scalar);
    json_t *list = json_array();
    for (int i = 0; i < attr->count; i++)
        list = io_json_append(list, json_integer(attr->value.integers[i]));
    return list;
}

static json_t *layout_json(const sb_tensor *tensor, int under) {
    json_t *strides = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
        strides = io_json_append(strides, json_integer(tensor->strides[axis]));
    return json_pack(
        "{s:s,s:o,s:o,s:I,s:I,s:I,s:i}", "dtype", sb_dtype_name(tensor->dtype), "shape",
        io_json_shape(tensor), "strides", strides, "offset", (json_int_t)bench_data_offset(tensor),
        "bytes", (json_int_t)sb_tensor_bytes(tensor), "phase",
        (json_int_t)((uintptr_t)bench_lowest_byte(tensor) % BENCH_HUGE_PAGE), "under", under);
}

static sb_bench_code send_problem(const char *peer, const sb_bench_problem *problem,
                                  json_t **reply) {
    const sb_tensor *output = &problem->operands[problem->input_count];
    json_t *inputs = json_array(), *outputs = json_array(), *attrs = json_object();
    io_piece pieces[SB_MAX_INPUTS];
    for (int i = 0; i < problem->input_count; i++) {
        const sb_tensor *input = &problem->operands[i];
        int under = problem->output_count - 1; /* the output that replaces it, or -1 */
        while (under >= 0 && output[under].data != input->data)
            under--;
        inputs = io_json_append(inputs, layout_json(input, under));
        pieces[i] = (io_piece){bench_lowest_byte(input), sb_tensor_bytes(input)};
    }
    for (int i = 0; i < problem->output_count; i++)
        outputs = io_json_append(outputs, layout_json(output + i, -1));
    for (int i = 0; i < problem->attr_count; i++)
        json_object_set_new(attrs, problem->attrs[i].name, attr_json(&problem->attrs[i]));
    return bench_ask_python(json_pack("{s:s,s:s,s:s?,s:s,s:o,s:o,s:o,s:i}", "do", "open", "peer",
                                      peer, "source", problem->source, "op", problem->op,
                                      "attributes", attrs, "inputs", inputs, "outputs", outputs,
                                      "threads", problem->settings.threads),
                            pieces, problem->input_count, reply);
}

static sb_bench_code open_peer(const char *peer, const sb_bench_problem *problem, void **state) {
    if (problem->operands[problem->input_count].format != SB_STRIDED)
        return BENCH_FAIL(SB_BENCH_INCOMPATIBLE, "it cannot make packed weights");
    call *self = *state = calloc(1, sizeof *self);
    if (!self)
        return BENCH_NO_MEMORY;
    self->problem = problem;
    return send_problem(peer, problem, &self->opened);
}

static sb_bench_code ask(const call *self, const char *action, int64_t calls, json_t **reply) {
    return bench_ask_python(json_pack("{s:s,s:O,s:I}", "do", action, "handle",
                                      json_object_get(self->opened, "handle"), "calls",
                                      (json_int_t)calls),
                            NULL, 0, reply);
}

static sb_bench_code run_call(void *state, int64_t calls, double *seconds) {
    json_t *reply;
    BENCH_TRY(ask(state, "run", calls, &reply));
    *seconds = bench_number_at(reply, "seconds");
    json_decref(reply);
    return SB_BENCH_OK;
}

static sb_bench_code fetch(void *state) {
    const sb_bench_problem *problem = ((const call *)state)->problem;
    BENCH_TRY(ask(state, "fetch", 0, NULL));
    for (int i = 0; i < problem->output_count; i++) {
        const sb_tensor *output = &problem->operands[problem->input_count + i];
        BENCH_TRY(bench_read_from_python(bench_lowest_byte(output), sb_tensor_bytes(output)));
    }
    return SB_BENCH_OK;
}

static const char *version(void *state) {
    return io_text_at(((const call *)state)->opened, "version");
}

static void close_call(void *state) {
    call *self = state;
    if (self->opened && bench_python_is_idle())
        ask(self, "close", 0, NULL);
    json_decref(self->opened);
    free(self);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is part of a declaration
#define PYTHON_PEER(name, runner_flags, description)                                               \
    static sb_bench_code open_##name(const sb_bench_problem *problem, const char *way,             \
                                     void **state) {                                               \
        return (void)way, open_peer(#name, problem, state);                                        \
    }                                                                                              \
    static const sb_bench_runner name##_runner = {.size = sizeof(sb_bench_runner),                 \
                                                  .flags = (runner_flags),                         \
                                                  .open = open_##name,                             \
                                                  .run = run_call,                                 \
                                                  .fetch = fetch,                                  \
                                                  .version = version,                              \
                                                  .close = close_call};                            \
    static const sb_bench_adapter name = {.size = sizeof(sb_bench_adapter),                        \
                                          .category = "operator",                                  \
                                          .framework = #name,                                      \
                                          .summary = (description),                                \
                                          .runner = &name##_runner}
// NOLINTEND(bugprone-macro-parentheses)

PYTHON_PEER(numpy, 0, "NumPy's form of most operators");
PYTHON_PEER(torch, 0, "PyTorch's form of most operators");
PYTHON_PEER(onnxruntime, 0, "ONNX Runtime's softmax, norms, activations and attention");
PYTHON_PEER(tblis, 0, "einsum of two inputs (pytblis)");
PYTHON_PEER(callable, 0, "the Python function that the config names as `callable`");

SB_BENCH_REGISTER(&numpy, &torch, &onnxruntime, &tblis, &callable);
