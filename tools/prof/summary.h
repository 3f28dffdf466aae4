/* What a profile comes to, as JSON for the terminal, the page and `--json`:
 *
 *     tasks, task_ns, span_ns, processes, dropped    counts and times over the whole profile
 *     programs, task_time, hosts, notes              what ran, and what a reader should know
 *     operators, shapes, ranges, calls               the heaviest of each, with their totals
 *     ranks, slowest_rank                            each one's split of its time, slowest first
 *     advice                                         a topic and a sentence for each finding
 *     ceilings */
#ifndef SB_PROF_SUMMARY_H
#define SB_PROF_SUMMARY_H

#include "prof/ceilings.h"
#include "prof/database.h"
#include "prof/spelling.h"

sb_status prof_summarise(prof_database *database, const prof_ceilings *ceilings, json_t **summary);

sb_status prof_advise(prof_database *database, json_t **advice);

/* A row's fields: NaN and "" for those that are null. */
double prof_number(const json_t *row, const char *key);
const char *prof_text(const json_t *row, const char *key);

#endif
