#ifndef SB_DIST_CHECKPOINT_READ_H
#define SB_DIST_CHECKPOINT_READ_H

#include "samebits_dist.h"

/* The dtype and shape of a tensor. A failure names the nearest that there are. */
sb_status dist_find_stored(const sb_checkpoint *checkpoint, const char *name, sb_tensor *whole);

#endif
