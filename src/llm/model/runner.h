/* Where a model runs: its settings, its device's memory, and calls to the operators.
 *
 * After a failure, the calls do nothing and `status` keeps it, so that a pass reads as its
 * formulas. */
#ifndef SB_LLM_MODEL_RUNNER_H
#define SB_LLM_MODEL_RUNNER_H

#include "llm/list.h"
#include "samebits_dist.h"

typedef struct llm_region {
    char *start;
    size_t bytes;
    sb_device device;
} llm_region;

/* Starts zeroed. Close it after a failure too. */
typedef struct llm_runner {
    sb_options settings;
    sb_device device;
    sb_stream *stream; /* NULL on the CPU */
    sb_mesh *mesh;     /* NULL in one process */
    sb_status status;
    bool has_failed_together; /* so the other ranks need not be told */
    LLM_LIST(llm_region) regions;
    llm_region spare; /* of the latest region for weights on the CPU */
} llm_runner;

sb_status llm_runner_open(llm_runner *runner, const sb_options *settings);
void llm_runner_close(llm_runner *runner);

/* On the CPU it holds zeros, and takes no memory until it is used. */
sb_status llm_region_open(llm_region *region, sb_device device, size_t bytes);
void llm_region_close(llm_region *region);

/* Memory that lasts as long as the runner. On the CPU, weights lie together on huge pages. */
sb_status llm_allocate(llm_runner *runner, sb_device device, size_t bytes, void **memory);
sb_status llm_allocate_weights(llm_runner *runner, size_t bytes, void **memory);

/* An array on both the host and the device, which on the CPU are one. */
typedef struct llm_mirror {
    void *host, *device;
} llm_mirror;

sb_status llm_allocate_mirror(llm_runner *runner, size_t bytes, llm_mirror *mirror);

/* A row-major view of the device's memory. */
#define LLM_TENSOR(runner, data, dtype, ...)                                                       \
    llm_tensor((runner), (data), (dtype), LLM_COUNT(((int64_t[]){__VA_ARGS__})),                   \
               (int64_t[]){__VA_ARGS__})

sb_tensor llm_tensor(const llm_runner *runner, void *data, sb_dtype dtype, int rank,
                     const int64_t *shape);

/* `count` slices along an axis, from `first` on. */
sb_tensor llm_slice(sb_tensor tensor, int axis, int64_t first, int64_t count);

/* One slice along the first axis, without that axis. */
sb_tensor llm_select(sb_tensor tensor, int64_t index);

/* Queues the copy of the host's array, which must then stay as it is until the next wait. */
#define LLM_SEND(runner, mirror, dtype, ...)                                                       \
    llm_send((runner), (mirror).host, LLM_TENSOR(runner, (mirror).device, dtype, __VA_ARGS__))

sb_tensor llm_send(llm_runner *runner, const void *host, sb_tensor tensor);

/* Each waits for all that is queued. */
sb_status llm_receive(llm_runner *runner, llm_mirror mirror, size_t bytes);
sb_status llm_wait(llm_runner *runner);

/* Joins the ranks' shares, as sb_all_gather does. In one process `own` must be `all`. */
void llm_gather(llm_runner *runner, sb_tensor own, int axis, const int64_t *lengths, sb_tensor all);

/* Gives every rank the first failure among them, or fails if their bytes differ. */
sb_status llm_agree(llm_runner *runner, sb_status status, const char *what, const void *bytes,
                    size_t size);

/* The operands are tensors. Those without data, such as a bias that a model lacks, are left out. */
#define LLM_OPERANDS(...)                                                                          \
    (const sb_tensor[]){__VA_ARGS__}, LLM_COUNT(((const sb_tensor[]){__VA_ARGS__}))
#define LLM_CALL(runner, op, ...) llm_call((runner), (op), LLM_OPERANDS(__VA_ARGS__), NULL, 0)
#define LLM_CALL_WITH(runner, op, attrs, ...)                                                      \
    llm_call((runner), (op), LLM_OPERANDS(__VA_ARGS__), (attrs), LLM_COUNT(attrs))

void llm_call(llm_runner *runner, const char *op, const sb_tensor *operands, int count,
              const sb_attr *attrs, int attr_count);

#endif
