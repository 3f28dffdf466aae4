/* Two dumps or two profiles side by side, as JSON. docs/dumps.md lists the fields. */
#ifndef SB_PROF_DIFF_H
#define SB_PROF_DIFF_H

#include "prof/dump.h"

#include <jansson.h>

sb_status prof_diff_dumps(const prof_dump dumps[2], json_t **result);

/* `paths` name two databases. */
sb_status prof_diff_profiles(const char *const paths[2], json_t **result);

/* Of two row-major tensors of one dtype and shape that differ: the first element that does, with
 * its values and their distance, then how many do and the greatest distance. */
json_t *prof_diff_elements(const sb_tensor *a, const sb_tensor *b);

#endif
