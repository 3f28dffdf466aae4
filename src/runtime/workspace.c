#include "runtime/workspace.h"

#include "base/cpu.h"
#include "base/host.h"
#include "core/device.h"

#include <pthread.h>

/* There are never more of them than there have been calls in progress at once. */
static sb_workspace *idle[SB_DEVICE_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_idle(void) { pthread_mutex_lock(&lock); }
static void unlock_idle(void) { pthread_mutex_unlock(&lock); }
static void watch_forks(void) { pthread_atfork(lock_idle, unlock_idle, unlock_idle); }

static sb_workspace *take_idle(sb_device device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_idle();
    sb_workspace *workspace = idle[device];
    if (workspace)
        idle[device] = workspace->next;
    unlock_idle();
    return workspace;
}

static void free_workspace(sb_workspace *workspace) {
    if (workspace)
        sb_device_free(workspace->device, workspace->memory);
    sb_free(workspace);
}

sb_status sb_workspace_borrow(sb_device device, size_t bytes, sb_workspace **workspace) {
    sb_workspace *found = *workspace = take_idle(device);
    if (found && found->bytes >= bytes)
        return SB_OK;
    free_workspace(found);
    *workspace = NULL;
    if (!(found = sb_allocate(sizeof *found)))
        return SB_ERROR_MEMORY;
    *found = (sb_workspace){.device = device, .bytes = bytes};
    const sb_status status = sb_device_alloc(device, bytes, &found->memory);
    if (status == SB_OK)
        *workspace = found;
    else
        sb_free(found);
    return status;
}

void sb_workspace_return(sb_workspace *workspace) {
    /* Room for every core's scratch; beyond that it held some chain's large intermediates. */
    const size_t cores = workspace->device == SB_CPU ? (size_t)sb_this_cpu()->cores : 32;
    if (workspace->bytes > (cores + 8) * (8 << 20)) {
        free_workspace(workspace);
        return;
    }
    lock_idle();
    workspace->next = idle[workspace->device];
    idle[workspace->device] = workspace;
    unlock_idle();
}

void sb_workspace_free_idle(void) {
    for (int device = 0; device < SB_DEVICE_COUNT; device++)
        for (sb_workspace *workspace; (workspace = take_idle((sb_device)device));)
            free_workspace(workspace);
}
