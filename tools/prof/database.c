#include "prof/database.h"

#include "io/json.h"
#include "io/text.h"
#include "prof/files.h"
#include "prof/writer.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define VERSION 2
#define APPLICATION_ID 1396854854 /* "SBPF" */
#define SPELL(number) #number
#define SPELLED(number) SPELL(number)

#define TOTALS "count INTEGER, total_ns INTEGER, min_ns INTEGER, max_ns INTEGER"
#define SPAN                                                                                       \
    "process_id INTEGER, thread_id INTEGER, name TEXT, start_ns INTEGER, duration_ns INTEGER"
#define ADD(column) #column " = " #column " + excluded." #column
#define ADD_TOTALS                                                                                 \
    "ON CONFLICT (id) DO UPDATE SET " ADD(count) ", " ADD(                                         \
        total_ns) ", "                                                                             \
                  "min_ns = coalesce(min(min_ns, excluded.min_ns), min_ns, excluded.min_ns), "     \
                  "max_ns = max(max_ns, excluded.max_ns)"

static const struct {
    const char *name, *columns, *conflict;
} tables[PROF_TABLE_COUNT] = {
    {"TaskInfo",
     "model_id INTEGER, op_name TEXT, stream_id INTEGER, task_id INTEGER, block_num INTEGER, "
     "mix_block_num INTEGER, op_state TEXT, task_type TEXT, op_type TEXT, index_id INTEGER, "
     "thread_id INTEGER, timestamp NUMERIC, batch_id INTEGER, tensor_num INTEGER, "
     "input_formats TEXT, input_data_types TEXT, input_shapes TEXT, output_formats TEXT, "
     "output_data_types TEXT, output_shapes TEXT, device_id INTEGER, context_id INTEGER, "
     "op_flag TEXT, hashid TEXT, grid_dim TEXT, block_dim TEXT",
     ""},
    {"Task",
     "stream_id INTEGER, task_id INTEGER, kind_id INTEGER, path_id INTEGER, start_ns INTEGER, "
     "duration_ns INTEGER, wait_ns INTEGER, workers INTEGER, status INTEGER, call TEXT, "
     "ceiling_share REAL, scalars TEXT, cycles INTEGER, instructions INTEGER, cache_misses INTEGER",
     ""},
    {"Kind",
     "id INTEGER PRIMARY KEY, " TOTALS ", device_id INTEGER, category TEXT, op_name TEXT, "
     "task_type TEXT, operands TEXT, level INTEGER, threads INTEGER, isa TEXT, kernel TEXT, "
     "attributes TEXT, flops REAL, bytes REAL, peak TEXT, strided TEXT, worker_ns REAL, "
     "ideal_ns REAL, plans INTEGER, cache_misses INTEGER, planning_ns INTEGER, repacks INTEGER, "
     "arithmetic TEXT",
     ADD_TOTALS ", " ADD(worker_ns) ", " ADD(ideal_ns) ", " ADD(plans) ", " ADD(
         cache_misses) ", " ADD(planning_ns) ", " ADD(repacks)},
    {"RangePath", "id INTEGER PRIMARY KEY, " TOTALS ", path TEXT", ADD_TOTALS},
    {"Range", SPAN, ""},
    {"HostCall", SPAN, ""},
    {"CallTotal", "device_id INTEGER, " TOTALS ", name TEXT, variance_ns2 REAL", ""},
    {"Stream", "id INTEGER PRIMARY KEY, process_id INTEGER, number INTEGER, thread_id INTEGER", ""},
    {"Process",
     "id INTEGER PRIMARY KEY, device_id INTEGER, host TEXT, pid INTEGER, program TEXT, "
     "library TEXT, task_time TEXT, began_ns INTEGER, ended_ns INTEGER, dropped INTEGER",
     ""},
    {"Rank",
     "device_id INTEGER PRIMARY KEY, computing_ns INTEGER, communication_ns INTEGER, "
     "uncovered_ns INTEGER, idle_ns INTEGER",
     ""},
};

static const char views[] =
    "CREATE VIEW TaskDetail AS SELECT device_id, stream_id, task_id, op_name, operands, path, "
    "start_ns, duration_ns, workers, level, kernel, flops / duration_ns AS gflops, "
    "bytes / duration_ns AS gbps, ceiling_share, arithmetic "
    "FROM Task JOIN Kind ON Kind.id = kind_id LEFT JOIN RangePath ON RangePath.id = path_id";

static sb_status check(const prof_database *database, int code) {
    if (code == SQLITE_OK || code == SQLITE_DONE || code == SQLITE_ROW)
        return SB_OK;
    const char *path = database->output.path, *message = sqlite3_errmsg(database->handle);
    if (database->inserts[0] || database->output.open)
        return IO_FAIL(SB_ERROR_SYSTEM, "cannot write %s: %s", path, message);
    return IO_INVALID("cannot read %s as a profile: %s", path, message);
}

static sb_status run(prof_database *database, const char *sql) {
    return check(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL));
}

/* SQLite would take a relative path that starts with "file:" for a URI. */
static sb_status connect_to(prof_database *database, const char *path, int flags) {
    char plain[PATH_MAX + 2];
    snprintf(plain, sizeof plain, "%s%s", *path == '/' ? "" : "./", path);
    return check(database,
                 sqlite3_open_v2(plain, &database->handle, flags | SQLITE_OPEN_NOMUTEX, NULL));
}

static sb_status create_table(prof_database *database, prof_table table) {
    char sql[2048], marks[128] = "?";
    snprintf(sql, sizeof sql, "CREATE TABLE %s (%s)", tables[table].name, tables[table].columns);
    IO_TRY(run(database, sql));
    for (const char *comma = tables[table].columns; (comma = strchr(comma + 1, ','));)
        memcpy(marks + strlen(marks), ",?", sizeof ",?");
    snprintf(sql, sizeof sql, "INSERT INTO %s VALUES (%s) %s", tables[table].name, marks,
             tables[table].conflict);
    return check(database,
                 sqlite3_prepare_v2(database->handle, sql, -1, &database->inserts[table], NULL));
}

/* No journal is needed, since the file is renamed only when it is whole. */
sb_status prof_database_create(prof_database *database, const char *path) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* which takes a lock for every row */
    IO_TRY(io_output_open(&database->output, path));
    IO_TRY(connect_to(database, database->output.temporary, SQLITE_OPEN_READWRITE));
    IO_TRY(run(database, "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF;"
                         "PRAGMA synchronous = OFF; PRAGMA cache_size = -16384;"
                         "PRAGMA application_id = " SPELLED(
                             APPLICATION_ID) ";"
                                             "PRAGMA user_version = " SPELLED(VERSION) "; BEGIN"));
    for (int table = 0; table < PROF_TABLE_COUNT; table++)
        IO_TRY(create_table(database, (prof_table)table));
    return run(database, views);
}

sb_status prof_database_commit(prof_database *database) {
    IO_TRY(database->status);
    IO_TRY(run(database, "COMMIT"));
    return io_output_finish(&database->output, false);
}

sb_status prof_database_open(prof_database *database, const char *path) {
    json_t *rows;
    snprintf(database->output.path, PATH_MAX, "%s", path);
    IO_TRY(connect_to(database, path, SQLITE_OPEN_READONLY));
    IO_TRY(prof_query(database, "SELECT * FROM pragma_application_id, pragma_user_version", &rows));
    const json_t *row = json_array_get(rows, 0);
    const json_int_t owner = json_integer_value(json_object_get(row, "application_id")),
                     version = json_integer_value(json_object_get(row, "user_version"));
    json_decref(rows);
    if (owner != APPLICATION_ID)
        return IO_INVALID("%s is not a samebits profile", path);
    if (version > VERSION)
        return IO_FAIL(SB_ERROR_UNSUPPORTED,
                       "%s is a profile of version %d, but this samebits reads up to %d", path,
                       (int)version, VERSION);
    return SB_OK;
}

void prof_database_close(prof_database *database) {
    for (int table = 0; table < PROF_TABLE_COUNT; table++)
        sqlite3_finalize(database->inserts[table]);
    sqlite3_close(database->handle);
    io_output_discard(&database->output);
}

void prof_bind(prof_database *database, prof_table table, int first, const char *letters, ...) {
    sqlite3_stmt *insert = database->inserts[table];
    va_list values;
    va_start(values, letters);
    for (int column = first; *letters; letters++, column++) {
        if (*letters == 'i')
            sqlite3_bind_int64(insert, column, va_arg(values, int64_t));
        else if (*letters == 'f')
            sqlite3_bind_double(insert, column, va_arg(values, double));
        else if (*letters == 's')
            sqlite3_bind_text(insert, column, va_arg(values, const char *), -1, SQLITE_STATIC);
    }
    va_end(values);
}

void prof_insert(prof_database *database, prof_table table) {
    if (database->status != SB_OK)
        return;
    database->status = check(database, sqlite3_step(database->inserts[table]));
    sqlite3_reset(database->inserts[table]);
}

static json_t *value_json(sqlite3_stmt *query, int column) {
    const int type = sqlite3_column_type(query, column);
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(query, column));
    if (type == SQLITE_FLOAT && isfinite(sqlite3_column_double(query, column)))
        return json_real(sqlite3_column_double(query, column));
    return type == SQLITE_TEXT ? io_json_text((const char *)sqlite3_column_text(query, column))
                               : json_null();
}

static json_t *row_json(sqlite3_stmt *query) {
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(query); i++) {
        if (json_object_set_new(row, sqlite3_column_name(query, i), value_json(query, i))) {
            json_decref(row);
            return NULL;
        }
    }
    return row;
}

sb_status prof_query(prof_database *database, const char *sql, json_t **rows) {
    sqlite3_stmt *query;
    *rows = NULL;
    IO_TRY(check(database, sqlite3_prepare_v2(database->handle, sql, -1, &query, NULL)));
    json_t *found = json_array();
    int code = SQLITE_DONE;
    while (found && (code = sqlite3_step(query)) == SQLITE_ROW)
        found = io_json_append(found, row_json(query));
    const sb_status status = found ? check(database, code) : PROF_NO_MEMORY;
    sqlite3_finalize(query);
    if (status == SB_OK)
        *rows = found;
    else
        json_decref(found);
    return status;
}

static void print_row(FILE *line, sqlite3_stmt *query, bool heading) {
    const int columns = sqlite3_column_count(query);
    for (int i = 0; i < columns; i++) {
        const char *text =
            heading ? sqlite3_column_name(query, i) : (const char *)sqlite3_column_text(query, i);
        io_print_csv_cell(line, text ? text : "N/A");
        fputc(i + 1 < columns ? ',' : '\n', line);
    }
}

static sb_status write_csv(prof_database *database, sqlite3_stmt *query, prof_writer *writer) {
    int code = SQLITE_ROW;
    for (bool heading = true; code == SQLITE_ROW; heading = false, code = sqlite3_step(query)) {
        char *text = NULL;
        size_t size = 0;
        FILE *line = open_memstream(&text, &size);
        if (line)
            print_row(line, query, heading);
        const bool printed = line && fclose(line) == 0;
        if (printed)
            prof_write(writer, text, size);
        free(text);
        if (!printed)
            return PROF_NO_MEMORY;
    }
    IO_TRY(check(database, code));
    return prof_writer_finish(writer);
}

sb_status prof_query_to_csv(prof_database *database, const char *sql, const char *path) {
    sqlite3_stmt *query;
    IO_TRY(check(database, sqlite3_prepare_v2(database->handle, sql, -1, &query, NULL)));
    prof_writer *writer = calloc(1, sizeof *writer);
    sb_status status = writer ? io_output_open(&writer->output, path) : PROF_NO_MEMORY;
    if (status == SB_OK) {
        status = write_csv(database, query, writer);
        io_output_discard(&writer->output);
    }
    sqlite3_finalize(query);
    free(writer);
    return status;
}
