#include "prof/export.h"

#include "io/foreign.h"
#include "prof/op_summary.h"
#include "prof/page.h"
#include "prof/summary.h"
#include "prof/tables.h"
#include "prof/timeline.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define MICROSECONDS(ns) "printf('%.3f', " ns " / 1e3)"

/* clang-format off */
#define TIMES                                                                                      \
    "sum(count) AS Count, "                                                                        \
    MICROSECONDS("sum(total_ns)") " AS 'Total Time(us)', "                                         \
    MICROSECONDS("min(min_ns)") " AS 'Min Time(us)', "                                             \
    MICROSECONDS("total(total_ns) / sum(count)") " AS 'Avg Time(us)', "                            \
    MICROSECONDS("max(max_ns)") " AS 'Max Time(us)', "                                             \
    "printf('%.3f', 100 * total(total_ns) / total(sum(total_ns)) OVER (PARTITION BY device_id)) "  \
    "AS 'Ratio(%)'"
/* clang-format on */

#define BY_NAME                                                                                    \
    "GROUP BY device_id, op_name, category ORDER BY sum(total_ns) DESC, device_id, op_name"

static const struct {
    const char *file, *sql;
} statistics[] =
    {
        /* clang-format off */
    {"op_statistic.csv",
     "SELECT device_id AS Device_id, op_name AS 'OP Type', min(task_type) AS 'Core Type', "
     TIMES " FROM Kind WHERE count > 0 AND category != 'event' " BY_NAME},
    {"communication_statistic.csv",
     "SELECT device_id AS Device_id, op_name AS 'OP Type', " TIMES ", "
     "printf('%.0f', total(bytes * count)) AS Bytes "
     "FROM Kind WHERE count > 0 AND category = 'communication' " BY_NAME},
    {"api_statistic.csv",
     "SELECT device_id AS Device_id, 'runtime' AS Level, name AS 'API Name', "
     MICROSECONDS("total_ns") " AS 'Time(us)', count AS Count, "
     MICROSECONDS("1.0 * total_ns / count") " AS 'Avg(us)', "
     MICROSECONDS("min_ns") " AS 'Min(us)', "
     MICROSECONDS("max_ns") " AS 'Max(us)', "
     "printf('%.6f', variance_ns2 / 1e6) AS Variance "
     "FROM CallTotal ORDER BY device_id, total_ns DESC"},
        /* clang-format on */
};

/* The two long text files take about as long as the database, so they have a pass and a thread of
 * their own. */
typedef struct text_pass {
    const prof_source *source;
    prof_kinds kinds;
    prof_writer op_summary;
    prof_timeline timeline;
    sb_status status;
    char message[512];
} text_pass;

static sb_status write_row(void *context, const prof_row *row) {
    text_pass *pass = context;
    if (row->event->type == SB_RECORD_TASK)
        IO_TRY(prof_op_summary_add(&pass->op_summary, row));
    if (pass->timeline.file.output.error) /* no use going on with a full disk */
        return prof_timeline_finish(&pass->timeline);
    return prof_timeline_add(&pass->timeline, row);
}

static void *write_texts(void *context) {
    text_pass *pass = context;
    pass->status = prof_for_each_row(pass->source, &pass->kinds, write_row, pass);
    snprintf(pass->message, sizeof pass->message, "%s", sb_last_error());
    prof_kinds_flush(&pass->kinds);
    return NULL;
}

static sb_status run_passes(const prof_source *source, prof_database *database, text_pass *texts) {
    char path[PATH_MAX];
    pthread_t thread;
    IO_TRY(prof_join(path, source->directory, "profile.db"));
    IO_TRY(prof_database_create(database, path));
    IO_TRY(prof_join(path, source->directory, "op_summary.csv"));
    IO_TRY(prof_op_summary_open(&texts->op_summary, path));
    IO_TRY(prof_join(path, source->directory, "timeline.json"));
    IO_TRY(prof_timeline_open(&texts->timeline, &source->folder, path));
    texts->source = source;
    const int error = pthread_create(&thread, NULL, write_texts, texts);
    if (error)
        return IO_FAIL(SB_ERROR_SYSTEM, "cannot start a thread: %s", strerror(error));
    const sb_status status = prof_fill_tables(source, database);
    pthread_join(thread, NULL);
    IO_TRY(status);
    if (texts->status != SB_OK)
        return IO_FAIL(texts->status, "%s", texts->message);
    IO_TRY(prof_writer_finish(&texts->op_summary));
    return prof_timeline_finish(&texts->timeline);
}

static sb_status write_totals(const prof_source *source, prof_database *database,
                              json_t **summary) {
    char path[PATH_MAX];
    for (size_t i = 0; i < sizeof statistics / sizeof *statistics; i++) {
        IO_TRY(prof_join(path, source->directory, statistics[i].file));
        IO_TRY(prof_query_to_csv(database, statistics[i].sql, path));
    }
    IO_TRY(prof_summarise(database, &source->ceilings, summary));
    IO_TRY(prof_database_commit(database));
    IO_TRY(prof_join(path, source->directory, "profile.html"));
    return prof_write_page(*summary, &source->ceilings, path);
}

static sb_status write_all(const prof_source *source, json_t **summary) {
    prof_database database = {0};
    text_pass *texts = calloc(1, sizeof *texts);
    if (!texts)
        return PROF_NO_MEMORY;
    sb_status status = run_passes(source, &database, texts);
    if (status == SB_OK)
        status = write_totals(source, &database, summary);
    prof_database_close(&database);
    io_output_discard(&texts->op_summary.output);
    io_output_discard(&texts->timeline.file.output);
    free(texts);
    return status;
}

sb_status prof_check_folder(const char *directory) {
    static const char *const marks[][2] = {
        {"profile.db", "SBPF"}, /* its application_id */
        {"profile.html", "<title>samebits profile</title>"},
        {"timeline.json", "\"name\":\"process_name\",\"args\":{\"name\":\"rank "},
        {"op_summary.csv", ",Context ID,Level,Kernel,"},
        {"op_statistic.csv", "Device_id,OP Type,Core Type,Count,Total Time(us),"},
        {"api_statistic.csv", "Device_id,Level,API Name,Time(us),"},
        {"communication_statistic.csv", ",Ratio(%),Bytes"}};
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        char path[PATH_MAX];
        IO_TRY(prof_join(path, directory, marks[i][0]));
        IO_TRY(io_check_replaceable(path, marks[i][1]));
    }
    return SB_OK;
}

static sb_status export_alone(const char *directory, prof_ceiling_meter *measure,
                              json_t **summary) {
    prof_source source = {.directory = directory};
    IO_TRY(prof_check_folder(directory));
    IO_TRY(prof_folder_read(&source.folder, directory, SB_CONTENT_PROFILE));
    sb_status status = source.folder.file_count
                           ? prof_find_ceilings(directory, measure, &source.ceilings)
                           : IO_INVALID("%s holds no profile records", directory);
    if (status == SB_OK)
        status = write_all(&source, summary);
    prof_folder_release(&source.folder);
    return status;
}

sb_status prof_export(const char *directory, prof_ceiling_meter *measure, json_t **summary) {
    *summary = NULL;
    const int lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return IO_FAIL(SB_ERROR_SYSTEM, "cannot read %s: %s", directory, strerror(errno));
    /* Where a file system has no locks, each file is still whole, but the last export to finish
     * need not be the last to have started. */
    (void)flock(lock, LOCK_EX);
    const sb_status status = export_alone(directory, measure, summary);
    close(lock);
    if (status != SB_OK) {
        json_decref(*summary);
        *summary = NULL;
    }
    return status;
}
