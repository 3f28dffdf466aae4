#include "runtime/workspace.h"

#include "base/cpu.h"
#include "base/host.h"

#include <pthread.h>

/* There are never more of them than there have been calls in progress at once. */
static sb_workspace *idle;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_idle(void) { pthread_mutex_lock(&lock); }
static void unlock_idle(void) { pthread_mutex_unlock(&lock); }
static void watch_forks(void) { pthread_atfork(lock_idle, unlock_idle, unlock_idle); }

static sb_workspace *take_idle(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_idle();
    sb_workspace *workspace = idle;
    if (workspace)
        idle = workspace->next;
    unlock_idle();
    return workspace;
}

static void free_workspace(sb_workspace *workspace) {
    if (workspace)
        sb_free(workspace->memory);
    sb_free(workspace);
}

sb_status sb_workspace_borrow(size_t bytes, sb_workspace **workspace) {
    sb_workspace *found = *workspace = take_idle();
    if (found && found->bytes >= bytes)
        return SB_OK;
    free_workspace(found);
    *workspace = NULL;
    if (!(found = sb_allocate(sizeof *found)))
        return SB_ERROR_MEMORY;
    *found = (sb_workspace){.bytes = bytes, .memory = sb_allocate(bytes)};
    if (!found->memory) {
        sb_free(found);
        return SB_ERROR_MEMORY;
    }
    *workspace = found;
    return SB_OK;
}

void sb_workspace_return(sb_workspace *workspace) {
    /* Room for every core's scratch; beyond that it held some chain's large intermediates. */
    const size_t cores = (size_t)sb_this_cpu()->cores;
    if (workspace->bytes > (cores + 8) * (8 << 20)) {
        free_workspace(workspace);
        return;
    }
    lock_idle();
    workspace->next = idle;
    idle = workspace;
    unlock_idle();
}

void sb_workspace_free_idle(void) {
    for (sb_workspace *workspace; (workspace = take_idle());)
        free_workspace(workspace);
}
