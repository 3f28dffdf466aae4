/* profile.html. */
#ifndef SB_PROF_PAGE_H
#define SB_PROF_PAGE_H

#include "prof/ceilings.h"

sb_status prof_write_page(const json_t *summary, const prof_ceilings *ceilings, const char *path);

#endif
