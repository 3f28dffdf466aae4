/* The library's own CUDA graphs, each a chain of kernels.
 *
 * They are built node by node. Capturing a stream would be shorter, but while a capture lasts, no
 * other thread of the program may synchronise the device. */
#include "gpu/cuda/queue.h"

sb_status sb_cuda_begin_graph(sb_queue *queue) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    own->last_node = NULL;
    return sb_cuda_check("make a graph", sb_cu.cuGraphCreate(&own->recorded, 0));
}

sb_status sb_cuda_record_kernel(sb_queue *queue, const CUlaunchConfig *config, CUfunction kernel,
                                void **parameters) {
    sb_cuda_queue *own = sb_cuda_queue_of(queue);
    const CUDA_KERNEL_NODE_PARAMS launch = {.func = kernel,
                                            .gridDimX = config->gridDimX,
                                            .gridDimY = config->gridDimY,
                                            .gridDimZ = config->gridDimZ,
                                            .blockDimX = config->blockDimX,
                                            .blockDimY = config->blockDimY,
                                            .blockDimZ = config->blockDimZ,
                                            .sharedMemBytes = config->sharedMemBytes,
                                            .kernelParams = parameters};
    CUgraphNode before = own->last_node;
    SB_CUDA_TRY("add a kernel to a graph",
                sb_cu.cuGraphAddKernelNode(&own->last_node, own->recorded, before ? &before : NULL,
                                           before != NULL, &launch));
    for (unsigned i = 0; i < config->numAttrs; i++)
        SB_CUDA_TRY("add a kernel to a graph",
                    sb_cu.cuGraphKernelNodeSetAttribute(own->last_node, config->attrs[i].id,
                                                        &config->attrs[i].value));
    return SB_OK;
}

/* An update is much quicker than a new graph, and leaves the launches that are queued alone. It
 * fails if the new addresses have chosen other steps. */
static sb_status make_executable(CUgraph recorded, void **graph) {
    CUgraphExecUpdateResultInfo why;
    CUgraphExec made;
    if (*graph && sb_cu.cuGraphExecUpdate(*graph, recorded, &why) == CUDA_SUCCESS)
        return SB_OK;
    if (*graph)
        sb_cu.cuGraphExecDestroy(*graph);
    *graph = NULL;
    SB_CUDA_TRY("make a graph", sb_cu.cuGraphInstantiateWithFlags(&made, recorded, 0));
    *graph = made;
    return SB_OK;
}

sb_status sb_cuda_end_graph(sb_queue *queue, void **graph) {
    CUgraph recorded = sb_cuda_queue_of(queue)->recorded;
    const sb_status status = graph ? make_executable(recorded, graph) : SB_OK;
    sb_cu.cuGraphDestroy(recorded);
    return status;
}
