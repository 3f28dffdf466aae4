/* Graphs, their executable forms, and the user objects that they own. */
#include "queues.h"

#include <algorithm>

struct CUgraphExec_st {
    std::shared_ptr<const CUgraph_st> graph; /* a copy, which each launch keeps as it was */
    std::shared_ptr<sim::Task> last_launch = nullptr;
};

/* The handle is valid while its maker holds a reference. */
struct CUuserObject_st {
    std::shared_ptr<void> object;
};

namespace {

CUresult prepare(CUgraphNode_st &node, const CUlaunchConfig &config) {
    std::vector<void *> parameters;
    for (std::vector<char> &parameter : node.parameters)
        parameters.push_back(parameter.data());
    return sim::prepare_launch(config, node.function, parameters.data(), &node.work);
}

std::shared_ptr<const CUgraph_st> copy_of(CUgraph graph) {
    const auto copy = std::make_shared<CUgraph_st>(*graph);
    for (auto &node : copy->nodes)
        node = std::make_shared<CUgraphNode_st>(*node);
    return copy;
}

/* Of the nodes that are free to run, the latest goes first, so that a missing edge shows. */
void run(const CUgraph_st &graph) {
    const size_t count = graph.nodes.size();
    std::vector<size_t> unmet(count), ready;
    std::vector<std::vector<size_t>> dependents(count);
    for (size_t i = 0; i < count; i++) {
        for (const size_t before : graph.nodes[i]->after)
            dependents[before].push_back(i);
        unmet[i] = graph.nodes[i]->after.size();
        if (!unmet[i])
            ready.push_back(i);
    }
    while (!ready.empty()) {
        const size_t next = ready.back();
        ready.pop_back();
        graph.nodes[next]->work();
        for (const size_t dependent : dependents[next])
            if (--unmet[dependent] == 0)
                ready.push_back(dependent);
    }
}

} // namespace

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    SIM_REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    *graph = new CUgraph_st;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    SIM_REQUIRE(graph, CUDA_ERROR_INVALID_VALUE);
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies,
                              size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS *given) {
    SIM_REQUIRE(given->func && given->kernelParams && !given->extra, CUDA_ERROR_INVALID_VALUE);
    const auto node = std::make_shared<CUgraphNode_st>();
    for (size_t i = 0; i < dependency_count; i++) {
        const auto found = std::find_if(graph->nodes.rbegin(), graph->nodes.rend(),
                                        [&](auto &each) { return each.get() == dependencies[i]; });
        SIM_REQUIRE(found != graph->nodes.rend(), CUDA_ERROR_INVALID_VALUE);
        node->after.push_back(graph->nodes.rend() - found - 1);
    }
    const sim::Kernel &kernel = *given->func->kernel;
    for (int i = 0; i < kernel.parameter_count; i++) {
        const char *bytes = (const char *)given->kernelParams[i];
        node->parameters.emplace_back(bytes, bytes + kernel.sizes[i]);
    }
    node->function = given->func;
    node->config = {given->gridDimX,
                    given->gridDimY,
                    given->gridDimZ,
                    given->blockDimX,
                    given->blockDimY,
                    given->blockDimZ,
                    given->sharedMemBytes,
                    nullptr,
                    nullptr,
                    0};
    SIM_TRY(prepare(*node, node->config));
    graph->nodes.push_back(node);
    *added = node.get();
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue *value) {
    SIM_REQUIRE(node && node->function, CUDA_ERROR_INVALID_VALUE);
    CUlaunchAttribute attribute = {id, {}, *value};
    CUlaunchConfig config = node->config;
    config.attrs = &attribute;
    config.numAttrs = 1;
    return prepare(*node, config);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
    SIM_TRY(sim::check_context());
    SIM_REQUIRE(graph && flags == 0, CUDA_ERROR_INVALID_VALUE);
    *made = new CUgraphExec_st{copy_of(graph)};
    sim::count("graphs made");
    return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph,
                           CUgraphExecUpdateResultInfo *info) {
    const auto &old = executable->graph->nodes;
    const bool is_alike =
        std::equal(old.begin(), old.end(), graph->nodes.begin(), graph->nodes.end(),
                   [](auto &a, auto &b) { return a->after == b->after; });
    *info = {is_alike ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED,
             nullptr, nullptr};
    if (!is_alike || sim::has_fault("no graph updates"))
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    executable->graph = copy_of(graph);
    sim::count("graph updates");
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    const auto lock = sim::lock_queues();
    SIM_REQUIRE(executable, CUDA_ERROR_INVALID_VALUE);
    SIM_REQUIRE(!sim::graph_of(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    sim::count("graph launches");
    return sim::enqueue_task(
        stream, [graph = executable->graph] { run(*graph); }, executable->last_launch,
        &executable->last_launch);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    const auto lock = sim::lock_queues();
    SIM_REQUIRE(executable, CUDA_ERROR_INVALID_VALUE);
    delete executable;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *made, void *pointer, CUhostFn destroy,
                            unsigned references, unsigned flags) {
    SIM_REQUIRE(destroy && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, CUDA_ERROR_INVALID_VALUE);
    SIM_REQUIRE(references == 1, CUDA_ERROR_NOT_SUPPORTED);
    *made = new CUuserObject_st{{pointer, destroy}};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    SIM_REQUIRE(object && count == 1, CUDA_ERROR_INVALID_VALUE);
    delete object;
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
    SIM_REQUIRE(graph && object && count > 0, CUDA_ERROR_INVALID_VALUE);
    SIM_REQUIRE(flags == 0, CUDA_ERROR_NOT_SUPPORTED);
    graph->owned.push_back(object->object);
    return CUDA_SUCCESS;
}
