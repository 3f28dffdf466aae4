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

sb_workspace *sb_workspace_borrow(size_t bytes) {
    sb_workspace *workspace = take_idle();
    if (workspace && workspace->bytes >= bytes)
        return workspace;
    sb_free(workspace);
    workspace = sb_allocate(sizeof(sb_workspace) + bytes);
    if (workspace)
        workspace->bytes = bytes;
    return workspace;
}

void sb_workspace_return(sb_workspace *workspace) {
    /* Room for every core's scratch; beyond that it held some chain's large intermediates. */
    if (workspace->bytes > ((size_t)sb_this_cpu()->cores + 8) * (8 << 20)) {
        sb_free(workspace);
        return;
    }
    lock_idle();
    workspace->next = idle;
    idle = workspace;
    unlock_idle();
}

void sb_workspace_free_idle(void) {
    for (sb_workspace *workspace; (workspace = take_idle());)
        sb_free(workspace);
}
