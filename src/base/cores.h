/* The cores that this process may use. */
#ifndef SB_BASE_CORES_H
#define SB_BASE_CORES_H

#include <pthread.h>

/* Those that it may run on, or fewer if a container's quota could not keep them all busy. */
int sb_usable_cores(void);

/* A container's quota in cores, rounded up; 0 without one. `root` is "" but in tests. */
int sb_quota_of_cores(const char *root);

/* Under OMP_PROC_BIND, OpenMP binds the program's first thread to one core, and a new thread would
 * inherit that. This gives it the cores that the process started with. */
void sb_unbind_thread(pthread_t thread);

#endif
