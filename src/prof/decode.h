/* One pass over a profile's events, which fills the database, op_summary.csv and the timeline. */
#ifndef SB_PROF_DECODE_H
#define SB_PROF_DECODE_H

#include "prof/ceilings.h"
#include "prof/database.h"
#include "prof/files.h"

sb_status prof_decode(const prof_folder *folder, const prof_ceilings *ceilings,
                      prof_database *database, const char *directory);

#endif
