/* What the simulated streams, events and graphs share.
 *
 * Work is put off for as long as CUDA's documentation allows: it runs only when the host waits for
 * it, or for something that depends on it. So a missing wait or dependency gives a wrong result. */
#ifndef SB_SIMULATOR_QUEUES_H
#define SB_SIMULATOR_QUEUES_H

#include "driver.h"

#include <memory>
#include <mutex>

struct CUgraphNode_st {
    std::function<void()> work;
    std::vector<size_t> after; /* the positions of the nodes that it depends on */

    /* A kernel's, from which its work is made again when an attribute changes. */
    CUfunction function = nullptr;
    CUlaunchConfig config = {};
    std::vector<std::vector<char>> parameters = {};
};

struct CUgraph_st {
    std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
    /* User objects and memory, which last until every copy of the graph has run and is gone. */
    std::vector<std::shared_ptr<void>> owned;
};

namespace sim {

/* One lock guards all the streams, events and graphs, and is held while work runs. */
std::unique_lock<std::recursive_mutex> lock_queues();

struct Task {
    std::function<void()> work; /* empty once it has run */
    std::vector<std::shared_ptr<Task>> after;
};

/* As enqueue, behind `after` too if that is not null. It gives the task, or null in a capture. */
CUresult enqueue_task(CUstream stream, std::function<void()> work, std::shared_ptr<Task> after,
                      std::shared_ptr<Task> *task);

/* Runs a task, and all that it depends on, and counts that as a wait of the host's. */
void wait_for(const std::shared_ptr<Task> &task);

/* The graph in which the stream is being captured, or null. */
CUgraph graph_of(CUstream stream);

/* For a call that the documentation says may wait for a stream. */
CUresult wait_for_stream(CUstream stream);

/* For a call that is "potentially unsafe" while a stream is being captured. If the thread's capture
 * mode forbids it, it fails and invalidates those captures. */
CUresult check_unsafe_call();

/* Counts one of the things in counts.h. */
void count(const char *name);

} // namespace sim

#endif
