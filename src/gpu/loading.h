/* Loading a GPU's runtime when it is first asked for, so that the library needs none to start. */
#ifndef SB_GPU_LOADING_H
#define SB_GPU_LOADING_H

#include "base/base.h"

#include <pthread.h>
#include <stdatomic.h>

/* Starts as SB_GPU_OPENING_INIT. */
typedef struct sb_gpu_opening {
    pthread_mutex_t lock;
    atomic_uint began; /* in which process of a line of forks, from 1 */
    atomic_bool ended;
    sb_status status;
    char message[SB_MESSAGE_BYTES];
} sb_gpu_opening;

#define SB_GPU_OPENING_INIT                                                                        \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

/* Calls `start` once, and gives its answer ever after; but no runtime survives a fork. */
sb_status sb_gpu_open_once(sb_gpu_opening *opening, sb_status (*start)(int ordinal), int ordinal);

/* A runtime's functions are a list of X(result, name, parameters). `table` is a struct of pointers
 * to them, and `names` ends in NULL. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define SB_GPU_POINTER(result, name, parameters) result(*name) parameters;
#define SB_GPU_NAME(result, name, parameters) #name,

sb_status sb_gpu_load(const char *file, const char *advice, const char *const *names, void *table);

#endif
