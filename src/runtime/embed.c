/* Hands threads and memory over to an embedder, or takes them back. */
#include "base/host.h"
#include "base/sized.h"

sb_status sb_set_host(const sb_host *host) {
    sb_host all = {0};
    if (host)
        SB_TRY(SB_READ_SIZED(sb_host, release, &all, host));
    if (!all.allocate != !all.release)
        return SB_INVALID("sb_host needs both allocate and release, or neither");
    /* The old allocator's memory may be gone after this call, and the cache lives in it. */
    sb_cache_clear();
    sb_replace_host(&all);
    return SB_OK;
}
