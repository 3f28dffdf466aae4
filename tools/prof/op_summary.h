/* op_summary.csv: a line for each task. */
#ifndef SB_PROF_OP_SUMMARY_H
#define SB_PROF_OP_SUMMARY_H

#include "prof/rows.h"
#include "prof/writer.h"

sb_status prof_op_summary_open(prof_writer *csv, const char *path);
sb_status prof_op_summary_add(prof_writer *csv, const prof_row *row);

#endif
