#include "gpu/loading.h"

#include "base/float_state.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static unsigned process = 1;

static void count_fork(void) { process++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

sb_status sb_gpu_open_once(sb_gpu_opening *opening, sb_status (*start)(int ordinal), int ordinal) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (!opening->began)
        opening->began = process;
    if (opening->began != process)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "it was opened before a fork, which its runtime does "
                                             "not survive; fork first, or start a new program");
    if (!opening->ended) {
        pthread_mutex_lock(&opening->lock);
        const sb_float_state state = sb_float_state_enter(); /* which its threads inherit */
        if (!opening->ended && (opening->status = start(ordinal)) != SB_OK)
            snprintf(opening->message, sizeof opening->message, "%s", sb_last_error());
        sb_float_state_leave(state);
        opening->ended = true;
        pthread_mutex_unlock(&opening->lock);
    }
    return opening->status == SB_OK ? SB_OK : SB_FAIL(opening->status, "%s", opening->message);
}

sb_status sb_gpu_load(const char *file, const char *advice, const char *const *names, void *table) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "%.250s; %s", dlerror(), advice);
    for (size_t i = 0; names[i]; i++) {
        const void *function = dlsym(library, names[i]);
        if (!function)
            return SB_FAIL(SB_ERROR_UNSUPPORTED, "%s is too old, since it lacks %s", file,
                           names[i]);
        memcpy((char *)table + i * sizeof function, (const void *)&function, sizeof function);
    }
    return SB_OK;
}
