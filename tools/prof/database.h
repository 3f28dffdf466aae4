/* profile.db: its tables, and statements on them. docs/formats.md describes the columns. */
#ifndef SB_PROF_DATABASE_H
#define SB_PROF_DATABASE_H

#include "io/output.h"

#include <jansson.h>
#include <sqlite3.h>

typedef enum prof_table {
    PROF_TASK_INFO,
    PROF_TASK,
    PROF_KIND,
    PROF_RANGE_PATH,
    PROF_RANGE,
    PROF_HOST_CALL,
    PROF_CALL_TOTAL,
    PROF_STREAM,
    PROF_PROCESS,
    PROF_RANK,
    PROF_TABLE_COUNT
} prof_table;

/* Starts zeroed. */
typedef struct prof_database {
    sqlite3 *handle;
    sqlite3_stmt *inserts[PROF_TABLE_COUNT];
    sb_status status; /* of the first insert that failed, whose message stands */
    io_output output;
} prof_database;

/* The file appears at the commit. */
sb_status prof_database_create(prof_database *database, const char *path);
sb_status prof_database_commit(prof_database *database);

/* For queries only. */
sb_status prof_database_open(prof_database *database, const char *path);
void prof_database_close(prof_database *database);

/* Binds columns from number `first` (from 1) on, a letter for each: i int64_t, f double (NaN is
 * NULL), s text that outlives the insert (or NULL), and - for one that keeps its last value. */
void prof_bind(prof_database *database, prof_table table, int first, const char *letters, ...);

/* Inserts the values last bound. A row of Kind or RangePath adds to an earlier one with its id. */
void prof_insert(prof_database *database, prof_table table);

/* An object for each row, by column name. */
sb_status prof_query(prof_database *database, const char *sql, json_t **rows);

/* The rows as a CSV file under the column names. */
sb_status prof_query_to_csv(prof_database *database, const char *sql, const char *path);

#endif
