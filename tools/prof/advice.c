/* Each rule is a query that gives a row if it applies, and the sentence to make of that row.
 * docs/profiler.md states the thresholds. */
#include "io/json.h"
#include "prof/files.h"
#include "prof/summary.h"

/* Calls of pack are left out. They are what the advice asks for, and a loader packs many different
 * weights from one staging buffer, whose address and strides then say nothing about the program. */
#define OPERATORS " FROM Kind WHERE category = 'operator' AND op_name != 'pack' "
#define OPERATOR_NS "(SELECT total(total_ns)" OPERATORS ")"
#define WORST "op_name || ' ' || operands AS worst, "
#define PROCESSES "(SELECT count(*) FROM Process WHERE Process.device_id = Kind.device_id)"

static json_t *on_replanning(const json_t *row) {
    return json_sprintf("%.0f plans were made again after a plan-cache miss or a release, most "
                        "often for %s. Keep the plans, or raise sb_cache_set_capacity.",
                        prof_number(row, "count"), prof_text(row, "worst"));
}

static json_t *on_new_shapes(const json_t *row) {
    return json_sprintf("%.0f of %.0f calls were plan-cache misses on new shapes or settings, and "
                        "planning took %s. Pad to fewer shapes, and pass lengths as operands.",
                        prof_number(row, "count"), prof_number(row, "calls"),
                        prof_word_time(prof_number(row, "ns")).text);
}

static json_t *on_repacking(const json_t *row) {
    return json_sprintf("Weights at an unchanged address were packed again %.0f times, above all "
                        "in %s. If they hold the same values, pack them once with sb_pack.",
                        prof_number(row, "count"), prof_text(row, "worst"));
}

static json_t *on_idle_threads(const json_t *row) {
    return json_sprintf("Threads were idle for %.0f%% of the operators' time, above all in %s, "
                        "which is too small for its %.0f threads. Give each call more rows, or run "
                        "independent work on several streams.",
                        100 * prof_number(row, "idle"), prof_text(row, "worst"),
                        prof_number(row, "threads"));
}

static json_t *on_strides(const json_t *row) {
    return json_sprintf(
        "Operators with strided access took %.0f%% of the operators' time, above all "
        "%s, whose %s. Make the last axis contiguous.",
        100 * prof_number(row, "share"), prof_text(row, "worst"), prof_text(row, "strided"));
}

/* Beside a max(), SQLite takes the plain columns from the row that has it. */
static const struct {
    const char *topic, *sql;
    json_t *(*word)(const json_t *row);
} rules[] = {
    {"plan-cache misses",
     "SELECT * FROM (SELECT " WORST "max(again), sum(again) AS count FROM (SELECT *, "
     "max(plans - " PROCESSES ", 0) AS again" OPERATORS ")) WHERE count >= 8",
     on_replanning},
    {"plan-cache misses",
     "SELECT * FROM (SELECT sum(min(cache_misses, 1)) AS count, sum(count) AS calls, "
     "total(planning_ns) AS ns" OPERATORS ") WHERE count >= 32 AND count * 4 >= calls",
     on_new_shapes},
    {"repacked weights",
     "SELECT * FROM (SELECT " WORST "max(repacks * bytes), sum(repacks) AS count" OPERATORS
     "AND bytes >= 65536) WHERE count >= 3",
     on_repacking},
    {"idle threads",
     "SELECT * FROM (SELECT " WORST "threads, max(total_ns - worker_ns / threads), "
     "total(total_ns - worker_ns / threads) / total(total_ns) AS idle, sum(count) AS "
     "count" OPERATORS ") WHERE idle >= 0.25 AND count >= 8",
     on_idle_threads},
    {"strided access",
     "SELECT * FROM (SELECT " WORST "strided, max(total_ns), total(total_ns) / " OPERATOR_NS
     " AS share" OPERATORS "AND strided IS NOT NULL) WHERE share >= 0.05",
     on_strides},
};

sb_status prof_advise(prof_database *database, json_t **advice) {
    json_t *found = json_array();
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        json_t *rows;
        const sb_status status = prof_query(database, rules[i].sql, &rows);
        if (status != SB_OK) {
            json_decref(found);
            return status;
        }
        if (json_array_size(rows))
            found = io_json_append(found, json_pack("{s:s,s:o}", "topic", rules[i].topic, "text",
                                                    rules[i].word(json_array_get(rows, 0))));
        json_decref(rows);
    }
    return (*advice = found) ? SB_OK : PROF_NO_MEMORY;
}
