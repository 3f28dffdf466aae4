/* The pass over a profile's rows that fills the database. */
#ifndef SB_PROF_TABLES_H
#define SB_PROF_TABLES_H

#include "prof/rows.h"

sb_status prof_fill_tables(const prof_source *source, prof_database *database);

#endif
