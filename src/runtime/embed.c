/* Hands threads and memory over to an embedder, or takes them back. */
#include "base/host.h"

sb_status sb_set_host(const sb_host *host) {
    if (host && host->size < sizeof(sb_host))
        return SB_INVALID("sb_host.size is %zu; set it to sizeof(sb_host)", host->size);
    if (host && !host->allocate != !host->release)
        return SB_INVALID("sb_host needs both allocate and release, or neither");
    /* The old allocator's memory may be gone after this call, and the cache lives in it. */
    sb_cache_clear();
    sb_replace_host(host ? host : &(sb_host){0});
    return SB_OK;
}
