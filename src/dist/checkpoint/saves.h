/* The numbered saves in a checkpoint's folder, of which the index names one. */
#ifndef SB_DIST_CHECKPOINT_SAVES_H
#define SB_DIST_CHECKPOINT_SAVES_H

#include "samebits.h"

/* Makes `text` the index, unless a later save has begun, and then removes the earlier saves. */
sb_status dist_publish_save(const char *directory, int64_t save, const char *text);

/* Passes on the status of a step of that save. If the step failed and a later save has begun, the
 * message names that as the cause. */
sb_status dist_explain_save(const char *directory, int64_t save, sb_status status);

#endif
