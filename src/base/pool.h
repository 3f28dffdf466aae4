/* The built-in threads. They survive fork, a failed thread creation and concurrent callers. */
#ifndef SB_BASE_POOL_H
#define SB_BASE_POOL_H

#include <pthread.h>

/* As sb_host.parallel_for. The caller works too, and does all of it if no worker comes. */
void sb_pool_run(int count, void (*task)(void *argument, int index), void *argument);

/* pthread_create with every signal blocked, since signals belong to the program's own threads. */
int sb_start_thread(pthread_t *thread, void *(*main)(void *), void *argument);

#endif
