/* The limits on this process's memory, beside the size of the host's. Each is in bytes, and is
 * INT64_MAX where there is none. */
#ifndef SB_LLM_MODEL_MEMORY_H
#define SB_LLM_MODEL_MEMORY_H

#include <stdint.h>

/* The least limit of the process's control group and of those above it, in cgroup v1 or v2. */
int64_t llm_cgroup_memory_limit(void);

/* How much more the process may map under `ulimit -v` and `ulimit -d`, which count pages that are
 * never touched too. */
int64_t llm_address_space_left(void);

#endif
