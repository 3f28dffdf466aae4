#include "prof/summary.h"

#include "io/json.h"
#include "prof/files.h"

#include <math.h>
#include <string.h>

/* An event is only a wait, so it counts as no work. */
#define WORK " FROM Kind WHERE count > 0 AND category != 'event' "
#define TOTALS                                                                                     \
    "sum(count) AS count, sum(total_ns) AS total_ns, "                                             \
    "total(total_ns) / (SELECT total(total_ns)" WORK ") AS time_share, "                           \
    "nullif(total(flops * count), 0) / total(total_ns) AS gflops, "                                \
    "nullif(total(bytes * count), 0) / total(total_ns) AS gbps, "                                  \
    "nullif(total(ideal_ns), 0) / total(total_ns) AS ceiling_share"

static const char whole[] =
    "SELECT (SELECT coalesce(sum(count), 0) FROM Kind) AS tasks, "
    "(SELECT coalesce(sum(total_ns), 0)" WORK ") AS task_ns, "
    "max(ended_ns) - min(began_ns) AS span_ns, count(*) AS processes, sum(dropped) AS dropped, "
    "substr(group_concat(DISTINCT program), 1, 200) AS programs, "
    "group_concat(DISTINCT task_time) AS task_time, "
    "substr(group_concat(DISTINCT host), 1, 200) AS hosts FROM Process";

static const struct {
    const char *key, *sql;
} lists[] = {
    {"operators", "SELECT op_name AS name, " TOTALS WORK
                  "GROUP BY op_name, category ORDER BY 3 DESC, 1 LIMIT 100"},
    {"shapes",
     "SELECT op_name AS name, " TOTALS ", operands, level, arithmetic, kernel, peak, "
     "total(worker_ns) / total(total_ns) AS workers" WORK
     "GROUP BY op_name, operands, level, arithmetic, kernel ORDER BY 3 DESC, 1 LIMIT 200"},
    {"ranges", "SELECT path AS name, count, total_ns, total_ns / (SELECT total(total_ns)" WORK
               ") AS time_share FROM RangePath WHERE count > 0 ORDER BY 3 DESC, 1 LIMIT 100"},
    {"calls", "SELECT name, sum(count) AS count, sum(total_ns) AS total_ns FROM CallTotal "
              "GROUP BY name ORDER BY 3 DESC, 1"},
    /* The others wait for the slowest, so it spends the least time in communication. */
    {"ranks", "SELECT device_id AS rank, computing_ns, communication_ns, uncovered_ns, idle_ns "
              "FROM Rank ORDER BY communication_ns = 0, communication_ns, computing_ns DESC, 1"},
};

double prof_number(const json_t *row, const char *key) {
    const json_t *value = json_object_get(row, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *prof_text(const json_t *row, const char *key) {
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

static json_t *notes_on(const json_t *summary, const prof_ceilings *ceilings) {
    json_t *notes = json_array();
    if (prof_number(summary, "dropped") > 0)
        notes =
            io_json_append(notes, json_sprintf("%.0f records were dropped because they could not "
                                               "be written, so the totals are too low.",
                                               prof_number(summary, "dropped")));
    if (strcmp(prof_text(summary, "hosts"), ceilings->host) != 0)
        notes = io_json_append(
            notes, json_sprintf("The ceilings were measured on %s, but the program ran on %s.",
                                ceilings->host, prof_text(summary, "hosts")));
    return notes;
}

static sb_status fill(json_t *summary, prof_database *database, const prof_ceilings *ceilings) {
    json_t *rows;
    int failed = json_object_set_new(summary, "notes", notes_on(summary, ceilings));
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        IO_TRY(prof_query(database, lists[i].sql, &rows));
        failed |= json_object_set_new(summary, lists[i].key, rows);
    }
    rows = json_object_get(summary, "ranks");
    failed |= json_object_set(
        summary, "slowest_rank",
        json_array_size(rows) > 1 ? json_object_get(json_array_get(rows, 0), "rank") : json_null());
    IO_TRY(prof_advise(database, &rows));
    failed |= json_object_set_new(summary, "advice", rows);
    failed |= json_object_set_new(summary, "ceilings", prof_ceilings_json(ceilings));
    return failed ? PROF_NO_MEMORY : SB_OK;
}

sb_status prof_summarise(prof_database *database, const prof_ceilings *ceilings, json_t **summary) {
    json_t *rows;
    IO_TRY(prof_query(database, whole, &rows));
    *summary = json_incref(json_array_get(rows, 0));
    json_decref(rows);
    return fill(*summary, database, ceilings);
}
