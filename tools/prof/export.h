/* From a folder's records to the files that people read. */
#ifndef SB_PROF_EXPORT_H
#define SB_PROF_EXPORT_H

#include "prof/ceilings.h"

/* Writes profile.db, the CSV files, timeline.json and profile.html into `directory`, each whole or
 * not at all, and gives the summary of prof/summary.h. Exports of one folder take turns. */
sb_status prof_export(const char *directory, prof_ceiling_meter *measure, json_t **summary);

/* Fails if an export would replace a file that no export wrote. */
sb_status prof_check_folder(const char *directory);

#endif
