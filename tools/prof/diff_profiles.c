#include "io/json.h"
#include "prof/database.h"
#include "prof/diff.h"
#include "prof/summary.h"

#include <math.h>
#include <stdlib.h>

/* Whether weights are packed is a matter of speed, like strides, and not of shape. */
static const char by_shape[] =
    "SELECT op_name AS op, replace(operands, 'packed ', '') AS operands, sum(count) AS count, "
    "sum(total_ns) AS total_ns FROM Kind WHERE count > 0 AND category != 'event' GROUP BY 1, 2";

static sb_status read_rows(const char *path, json_t **rows) {
    prof_database database = {0};
    sb_status status = prof_database_open(&database, path);
    if (status == SB_OK)
        status = prof_query(&database, by_shape, rows);
    prof_database_close(&database);
    return status;
}

/* Enters one profile's rows in `shapes`, as the field `side` of each. */
static sb_status merge(json_t *shapes, const json_t *rows, const char *side, double *total) {
    json_t *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        json_t *key = json_sprintf("%s %s", prof_text(row, "op"), prof_text(row, "operands"));
        const char *name = json_string_value(key);
        if (name && !json_object_get(shapes, name))
            json_object_set_new(shapes, name,
                                json_pack("{s:s,s:s,s:n,s:n}", "op", prof_text(row, "op"),
                                          "operands", prof_text(row, "operands"), "a", "b"));
        const int failed =
            json_object_set_new(name ? json_object_get(shapes, name) : NULL, side,
                                json_pack("{s:O,s:O}", "count", json_object_get(row, "count"),
                                          "total_ns", json_object_get(row, "total_ns")));
        json_decref(key);
        if (failed)
            return PROF_NO_MEMORY;
        *total += fmax(prof_number(row, "total_ns"), 0);
    }
    return SB_OK;
}

static double change_of(const json_t *shape) {
    return fabs(fmax(prof_number(json_object_get(shape, "b"), "total_ns"), 0) -
                fmax(prof_number(json_object_get(shape, "a"), "total_ns"), 0));
}

static int order_by_change(const void *first, const void *second) {
    const double a = change_of(*(json_t *const *)first), b = change_of(*(json_t *const *)second);
    return (a < b) - (a > b);
}

static json_t *sorted(json_t *shapes) {
    json_t **all = (json_t **)calloc(json_object_size(shapes) + 1, sizeof(json_t *)), *shape;
    const char *key;
    size_t count = 0;
    if (!all)
        return NULL;
    json_object_foreach (shapes, key, shape)
        all[count++] = shape;
    qsort((void *)all, count, sizeof(json_t *), order_by_change);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = io_json_append(list, json_incref(all[i]));
    free((void *)all);
    return list;
}

sb_status prof_diff_profiles(const char *const paths[2], json_t **result) {
    json_t *shapes = json_object();
    double totals[2] = {0, 0};
    sb_status status = SB_OK;
    for (int i = 0; i < 2 && status == SB_OK; i++) {
        json_t *rows = NULL;
        if ((status = read_rows(paths[i], &rows)) == SB_OK)
            status = merge(shapes, rows, i ? "b" : "a", &totals[i]);
        json_decref(rows);
    }
    *result = status != SB_OK ? NULL
                              : json_pack("{s:s,s:[f,f],s:o}", "compared", "profiles", "total_ns",
                                          totals[0], totals[1], "shapes", sorted(shapes));
    json_decref(shapes);
    return status == SB_OK && !*result ? PROF_NO_MEMORY : status;
}
