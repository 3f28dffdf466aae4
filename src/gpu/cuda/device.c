/* CUDA's table of functions. Each makes its GPU's context current around the work. */
#include "gpu/cuda/launch.h"
#include "gpu/cuda/queue.h"
#include "gpu/kernels/guard.h"

static const sb_gpu_facts *facts(int ordinal) { return &sb_cuda_gpu_at(ordinal)->facts; }

static const char *model(int ordinal) { return facts(ordinal)->name; }

static sb_status allocate(int ordinal, size_t bytes, void **memory) {
    return SB_CUDA_WITHIN(ordinal, sb_cuda_allocate(ordinal, bytes, memory));
}

static void release(int ordinal, void *memory) {
    (void)SB_CUDA_WITHIN(ordinal, sb_cuda_release(memory));
}

static int owner(int ordinal, const void *address, size_t bytes) {
    int found = -1;
    return SB_CUDA_WITHIN(ordinal, sb_cuda_find_owner(address, bytes, &found)) == SB_OK ? found
                                                                                        : -1;
}

static sb_status open_queue(sb_queue *queue) {
    return SB_CUDA_FOR(queue, sb_cuda_open_queue(queue));
}

static void close_queue(sb_queue *queue) { (void)SB_CUDA_FOR(queue, sb_cuda_close_queue(queue)); }

static sb_status finish(sb_queue *queue, sb_bad_index *found) {
    return SB_CUDA_FOR(queue, sb_cuda_finish(queue, found));
}

static sb_status copy(sb_queue *queue, sb_direction direction, void *to, const void *from,
                      size_t bytes) {
    return SB_CUDA_FOR(queue, sb_cuda_copy(queue, direction, to, from, bytes));
}

static sb_status upload(sb_queue *queue, void *to, const void *from, size_t bytes) {
    return SB_CUDA_FOR(queue, sb_cuda_upload(queue, to, from, bytes));
}

static sb_status allocate_in_order(sb_queue *queue, size_t bytes, void **memory) {
    return SB_CUDA_FOR(queue, sb_cuda_allocate_in_order(queue, bytes, memory));
}

static void release_in_order(sb_queue *queue, void *memory) {
    (void)SB_CUDA_FOR(queue, sb_cuda_release_in_order(queue, memory));
}

static sb_status start_timer(sb_queue *queue) {
    return SB_CUDA_FOR(queue, sb_cuda_start_timer(queue));
}

static sb_status stop_timer(sb_queue *queue, double *seconds) {
    return SB_CUDA_FOR(queue, sb_cuda_stop_timer(queue, seconds));
}

static sb_status observe(sb_queue *queue, bool *is_stopped) {
    return SB_CUDA_FOR(queue, sb_cuda_observe(queue, is_stopped));
}

static sb_status begin_graph(sb_queue *queue) {
    return SB_CUDA_FOR(queue, sb_cuda_begin_graph(queue));
}

static sb_status end_graph(sb_queue *queue, void **graph) {
    return SB_CUDA_FOR(queue, sb_cuda_end_graph(queue, graph));
}

static sb_status launch_graph(sb_queue *queue, void *graph) {
    return SB_CUDA_FOR(queue,
                       sb_cuda_check("launch a graph", sb_cu.cuGraphLaunch(graph, queue->handle)));
}

static void free_graph(int ordinal, void *graph) {
    if (sb_cuda_enter(ordinal) != SB_OK)
        return;
    sb_cu.cuGraphExecDestroy(graph);
    sb_cuda_leave(SB_OK);
}

static sb_status build(int ordinal, const sb_gpu_program *program, sb_work work, void **module) {
    return SB_CUDA_WITHIN(ordinal, sb_cuda_build(program, work, module));
}

static sb_status find(int ordinal, void *module, const char *name, void **kernel) {
    return SB_CUDA_WITHIN(ordinal, sb_cuda_find(facts(ordinal), module, name, kernel));
}

static sb_status launch(sb_queue *queue, const sb_gpu_launch *what) {
    return SB_CUDA_FOR(queue, sb_cuda_launch(queue, what));
}

const sb_gpu_driver sb_cuda = {{.open = sb_cuda_open,
                                .model = model,
                                .allocate = allocate,
                                .release = release,
                                .count = sb_cuda_count,
                                .owner = owner,
                                .plan_index_check = sb_gpu_plan_index_check,
                                .queue_bytes = sizeof(sb_cuda_queue),
                                .open_queue = open_queue,
                                .close_queue = close_queue,
                                .finish = finish,
                                .copy = copy,
                                .upload = upload,
                                .copy_unless_stopped = sb_gpu_copy_unless_stopped,
                                .allocate_in_order = allocate_in_order,
                                .release_in_order = release_in_order,
                                .start_timer = start_timer,
                                .stop_timer = stop_timer,
                                .observe = observe,
                                .begin_graph = begin_graph,
                                .end_graph = end_graph,
                                .launch_graph = launch_graph,
                                .free_graph = free_graph},
                               facts,
                               build,
                               find,
                               launch};
