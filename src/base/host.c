#include "base/host.h"

#include <stdlib.h>

static sb_host current;

/* Kept just below each block, so that it outlives a change of allocator. */
typedef struct block_origin {
    void *start;
    void (*release)(void *context, void *memory);
    void *context;
} block_origin;

const sb_host *sb_current_host(void) { return &current; }

void sb_replace_host(const sb_host *host) { current = *host; }

void *sb_allocate(size_t bytes) {
    size_t total;
    char *start = NULL;
    if (!__builtin_add_overflow(bytes, sizeof(block_origin) + SB_CACHE_LINE, &total))
        start = current.allocate ? current.allocate(current.context, total) : malloc(total);
    if (!start) {
        sb_fail(SB_ERROR_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
        return NULL;
    }
    char *memory = start + sizeof(block_origin);
    memory += -(uintptr_t)memory % SB_CACHE_LINE;
    ((block_origin *)memory)[-1] = (block_origin){start, current.release, current.context};
    return memory;
}

void sb_free(void *memory) {
    if (!memory)
        return;
    const block_origin origin = ((block_origin *)memory)[-1];
    if (origin.release)
        origin.release(origin.context, origin.start);
    else
        free(origin.start);
}
