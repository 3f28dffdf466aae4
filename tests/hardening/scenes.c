#include "hardening/scenes.h"

#include <stdio.h>

enum { ROWS = 24, DEPTH = 700, COLUMNS = 40 };

/* Does the call unless one has failed. */
#define THEN(call) (status = status == SB_OK ? (call) : status)

typedef struct layer {
    sb_tensor x, weight, y, z, whole;
    float *memory;
} layer;

static sb_status open_layer(layer *made) {
    const int64_t count = (ROWS + COLUMNS) * DEPTH + 2 * ROWS * COLUMNS;
    *made = (layer){0};
    SB_TRY(sb_device_alloc(SB_CPU, (size_t)count * sizeof(float), (void **)&made->memory));
    for (int64_t i = 0; i < count; i++)
        made->memory[i] = (float)(i * 7919 % 1009 - 504) / 997;
    float *weight = made->memory + ROWS * DEPTH, *y = weight + COLUMNS * DEPTH;
    SB_TRY(sb_tensor_init(&made->x, made->memory, SB_F32, 2, (int64_t[]){ROWS, DEPTH}));
    SB_TRY(sb_tensor_init(&made->weight, weight, SB_F32, 2, (int64_t[]){COLUMNS, DEPTH}));
    SB_TRY(sb_tensor_init(&made->y, y, SB_F32, 2, (int64_t[]){ROWS, COLUMNS}));
    SB_TRY(sb_tensor_init(&made->z, y + ROWS * COLUMNS, SB_F32, 2, made->y.shape));
    return sb_tensor_init(&made->whole, y, SB_F32, 1, (int64_t[]){2 * ROWS * COLUMNS});
}

static sb_status close_layer(layer *made, sb_status status, char digest[33]) {
    THEN(sb_tensor_digest(&made->whole, digest));
    sb_device_free(SB_CPU, made->memory);
    return status;
}

static sb_tensor as_complex(sb_tensor x) {
    x.dtype = SB_C64;
    x.shape[1] = x.strides[0] = x.shape[1] / 2;
    return x;
}

static sb_status play_plans(char digest[33]) {
    layer l;
    sb_plan *plan = NULL;
    void *workspace = NULL;
    sb_status status = open_layer(&l);
    THEN(sb_plan_einsum(&plan, "mk,nk->mn", &l.x, &l.weight, &l.y, NULL));
    THEN(sb_device_alloc(SB_CPU, sb_plan_workspace(plan), &workspace));
    THEN(sb_run(plan, (void *[]){l.x.data, l.weight.data, l.y.data}, workspace, NULL));
    const sb_tensor y = as_complex(l.y), z = as_complex(l.z);
    THEN(sb_einsum("mk,nk,nj->mj", (const sb_tensor *[]){&y, &y, &y}, 3, &z, NULL));
    const sb_attr scale = sb_attr_text("alpha", "0.5");
    THEN(sb_call("tanh", (const sb_tensor *[]){&l.y, &l.y}, 2, &scale, 1, NULL, NULL));
    THEN(sb_call_reference("softmax", (const sb_tensor *[]){&l.y, &l.y}, 2, NULL, 0));
    sb_plan_release(plan);
    sb_device_free(SB_CPU, workspace);
    return close_layer(&l, status, digest);
}

static sb_status add_in_host_task(void *context) {
    const layer *l = context;
    return sb_add(&l->y, &l->z, &l->z, NULL);
}

static sb_status end_stream(sb_stream *stream, sb_status status) {
    char message[SB_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", sb_last_error());
    const sb_status ended = sb_stream_destroy(stream);
    return status == SB_OK ? ended : sb_fail(status, "%s", message);
}

static sb_status play_streams(char digest[33]) {
    layer l;
    sb_stream *first = NULL, *second = NULL;
    sb_event *event = NULL;
    sb_status status = open_layer(&l);
    THEN(sb_stream_create(&first, SB_CPU, 0));
    THEN(sb_stream_create(&second, SB_CPU, 2));
    THEN(sb_event_create(&event));
    THEN(sb_linear(&l.x, &l.weight, NULL, &l.y, first));
    THEN(sb_event_record(event, first));
    THEN(sb_event_wait(event, second));
    THEN(sb_unary("softmax", &l.y, &l.z, second));
    THEN(sb_stream_host_task(second, add_in_host_task, &l));
    sb_event_destroy(event);
    status = end_stream(second, end_stream(first, status));
    return close_layer(&l, status, digest);
}

static sb_status capture(sb_stream *stream, layer *l, sb_graph *inner, void *workspace,
                         sb_graph **graph) {
    SB_TRY(sb_capture_begin(stream, &(sb_buffer){l->y.data, sb_tensor_bytes(&l->whole)}, 1));
    sb_status status = sb_linear(&l->x, &l->weight, &l->z, &l->y, stream);
    for (int i = 0; i < 20; i++)
        THEN(sb_unary("sin", &l->y, &l->z, stream));
    THEN(sb_capture_scalar(stream, "alpha", 0));
    THEN(sb_stream_host_task(stream, add_in_host_task, l));
    if (inner)
        THEN(sb_graph_run(inner, NULL, 0, NULL, 0, workspace, stream));
    const sb_status ended = sb_capture_end(stream, status == SB_OK ? graph : NULL);
    return status == SB_OK ? ended : status;
}

static sb_status play_graphs(char digest[33]) {
    layer l;
    sb_stream *stream = NULL;
    sb_graph *inner = NULL, *outer = NULL;
    void *workspace = NULL, *inner_workspace = NULL;
    sb_status status = open_layer(&l);
    THEN(sb_stream_create(&stream, SB_CPU, 0));
    THEN(capture(stream, &l, NULL, NULL, &inner));
    THEN(sb_device_alloc(SB_CPU, sb_graph_workspace(inner), &inner_workspace));
    THEN(capture(stream, &l, inner, inner_workspace, &outer));
    THEN(sb_device_alloc(SB_CPU, sb_graph_workspace(outer), &workspace));
    THEN(sb_graph_run(outer, NULL, 0, (double[]){3}, 1, workspace, NULL));
    THEN(sb_graph_run(outer, NULL, 0, NULL, 0, workspace, stream));
    sb_graph_release(inner);
    sb_graph_release(outer);
    status = end_stream(stream, status);
    sb_device_free(SB_CPU, inner_workspace);
    sb_device_free(SB_CPU, workspace);
    return close_layer(&l, status, digest);
}

const scene scenes[SCENE_COUNT] = {
    {"plans", play_plans}, {"streams", play_streams}, {"graphs", play_graphs}};
