#include "prof/export.h"

#include "prof/decode.h"
#include "prof/page.h"
#include "prof/summary.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define MICROSECONDS(ns) "printf('%.3f', " ns " / 1e3)"

static const struct {
    const char *file, *sql;
} statistics[] = {
    /* clang-format off */
    {"op_statistic.csv",
     "SELECT device_id AS Device_id, op_name AS 'OP Type', min(task_type) AS 'Core Type', "
     "sum(count) AS Count, "
     MICROSECONDS("sum(total_ns)") " AS 'Total Time(us)', "
     MICROSECONDS("min(min_ns)") " AS 'Min Time(us)', "
     MICROSECONDS("total(total_ns) / sum(count)") " AS 'Avg Time(us)', "
     MICROSECONDS("max(max_ns)") " AS 'Max Time(us)', "
     "printf('%.3f', 100 * total(total_ns) / total(sum(total_ns)) OVER (PARTITION BY device_id)) "
     "AS 'Ratio(%)' FROM Kind WHERE count > 0 AND category != 'event' "
     "GROUP BY device_id, op_name, category ORDER BY sum(total_ns) DESC, device_id, op_name"},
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

static sb_status write_all(const char *directory, const prof_folder *folder,
                           const prof_ceilings *ceilings, prof_database *database,
                           json_t **summary) {
    char path[PATH_MAX];
    IO_TRY(prof_join(path, directory, "profile.db"));
    IO_TRY(prof_database_create(database, path));
    IO_TRY(prof_decode(folder, ceilings, database, directory));
    for (size_t i = 0; i < sizeof statistics / sizeof *statistics; i++) {
        IO_TRY(prof_join(path, directory, statistics[i].file));
        IO_TRY(prof_query_to_csv(database, statistics[i].sql, path));
    }
    IO_TRY(prof_summarise(database, ceilings, summary));
    IO_TRY(prof_database_commit(database));
    IO_TRY(prof_join(path, directory, "profile.html"));
    return prof_write_page(*summary, ceilings, path);
}

static sb_status export_alone(const char *directory, prof_ceiling_meter *measure,
                              json_t **summary) {
    prof_folder folder;
    prof_ceilings ceilings;
    prof_database database = {0};
    IO_TRY(prof_folder_read(&folder, directory, SB_CONTENT_PROFILE));
    sb_status status = folder.file_count ? prof_find_ceilings(directory, measure, &ceilings)
                                         : IO_INVALID("%s holds no profile records", directory);
    if (status == SB_OK)
        status = write_all(directory, &folder, &ceilings, &database, summary);
    prof_database_close(&database);
    prof_folder_release(&folder);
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
