/* Under a launcher whose job it cannot join, Open MPI quietly makes each process a job of one rank.
 * Only the launcher's environment variables show that more ranks were meant. */
#ifndef SB_DIST_LAUNCHER_H
#define SB_DIST_LAUNCHER_H

#include "base/base.h"

/* Call it before MPI starts, which may change the environment or abort. */
sb_status dist_check_launcher(void);

/* Fails if MPI's world, of this size, is not the job that the launcher started. */
sb_status dist_check_world(int size);

#endif
