/* Memory, from the embedder's allocator if there is one. */
#ifndef SB_BASE_HOST_H
#define SB_BASE_HOST_H

#include "base/base.h"

/* The embedder's hooks; those not given are NULL. */
const sb_host *sb_current_host(void);
void sb_replace_host(const sb_host *host);

/* Aligned to a cache line and not cleared. On failure it sets the message and returns NULL. */
void *sb_allocate(size_t bytes);
void sb_free(void *memory);

#endif
