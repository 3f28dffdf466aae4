#include "prof/ceilings.h"

#include "io/json.h"
#include "io/output.h"
#include "io/text.h"
#include "prof/files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VERSION = 1 };

static json_t *team_json(const prof_ceilings *ceilings, int team) {
    const double *gflops = ceilings->gflops[team];
    json_t *gbps = json_array();
    for (int step = 0; step < PROF_SIZES; step++)
        gbps = io_json_append(gbps, json_real(ceilings->gbps[team][step]));
    return json_pack("{s:{s:f,s:f,s:f},s:o}", "gflops", "f32", gflops[PROF_PEAK_F32], "f64",
                     gflops[PROF_PEAK_F64], "bf16", gflops[PROF_PEAK_BF16], "read_gbps", gbps);
}

json_t *prof_ceilings_json(const prof_ceilings *ceilings) {
    return json_pack("{s:i,s:o,s:i,s:o,s:o}", "version", VERSION, "host",
                     io_json_text(ceilings->host), "threads", ceilings->threads, "one_thread",
                     team_json(ceilings, PROF_ONE_THREAD), "all_threads",
                     team_json(ceilings, PROF_ALL_THREADS));
}

static bool read_team(json_t *given, prof_ceilings *ceilings, int team) {
    double *gflops = ceilings->gflops[team];
    json_t *gbps;
    if (json_unpack(given, "{s:{s:F,s:F,s:F},s:o}", "gflops", "f32", &gflops[PROF_PEAK_F32], "f64",
                    &gflops[PROF_PEAK_F64], "bf16", &gflops[PROF_PEAK_BF16], "read_gbps", &gbps))
        return false;
    bool positive =
        gflops[PROF_PEAK_F32] > 0 && gflops[PROF_PEAK_F64] > 0 && gflops[PROF_PEAK_BF16] > 0;
    for (int step = 0; step < PROF_SIZES; step++) {
        ceilings->gbps[team][step] = json_number_value(json_array_get(gbps, (size_t)step));
        positive = positive && ceilings->gbps[team][step] > 0;
    }
    return positive;
}

static sb_status load(const char *path, prof_ceilings *ceilings) {
    json_error_t error;
    json_t *root = json_load_file(path, 0, &error), *one, *all;
    const json_int_t version = json_integer_value(json_object_get(root, "version"));
    const char *host;
    const bool whole = version == VERSION &&
                       !json_unpack(root, "{s:s,s:i,s:o,s:o}", "host", &host, "threads",
                                    &ceilings->threads, "one_thread", &one, "all_threads", &all) &&
                       read_team(one, ceilings, PROF_ONE_THREAD) &&
                       read_team(all, ceilings, PROF_ALL_THREADS);
    if (whole)
        snprintf(ceilings->host, sizeof ceilings->host, "%s", host);
    const char *reason = !root               ? error.text
                         : version > VERSION ? "a later samebits wrote it"
                                             : "a ceiling is missing or not above 0";
    json_decref(root);
    return whole ? SB_OK
                 : IO_INVALID("cannot use %s: %s. Remove it to measure this machine instead", path,
                              reason);
}

sb_status prof_find_ceilings(const char *directory, prof_ceiling_meter *measure,
                             prof_ceilings *ceilings) {
    char path[PATH_MAX];
    *ceilings = (prof_ceilings){0};
    IO_TRY(prof_join(path, directory, "ceilings.json"));
    if (access(path, F_OK) != 0) {
        IO_TRY(measure(ceilings));
        gethostname(ceilings->host, sizeof ceilings->host - 1);
        json_t *root = prof_ceilings_json(ceilings);
        char *text = root ? json_dumps(root, JSON_INDENT(1) | JSON_REAL_PRECISION(5)) : NULL;
        const sb_status status =
            text ? io_write_file(path, (io_piece[]){{text, strlen(text)}, {"\n", 1}}, 2)
                 : PROF_NO_MEMORY;
        free(text);
        json_decref(root);
        IO_TRY(status);
    }
    return load(path, ceilings); /* even when new, so that every export uses the same digits */
}

/* More workers add speed until the whole machine's is reached. */
static double ceiling_of(double one, double all, int workers) {
    return fmax(one, fmin(one * workers, all));
}

double prof_ideal_ns(const prof_ceilings *ceilings, int peak, double flops, double bytes,
                     int workers) {
    int whole = 0, share = 0;
    for (int step = 1; step < PROF_SIZES; step++) {
        whole += bytes >= (double)prof_read_size(step);
        share += bytes / workers >= (double)prof_read_size(step);
    }
    const double gflops = ceiling_of(ceilings->gflops[PROF_ONE_THREAD][peak],
                                     ceilings->gflops[PROF_ALL_THREADS][peak], workers);
    const double gbps = ceiling_of(ceilings->gbps[PROF_ONE_THREAD][share],
                                   ceilings->gbps[PROF_ALL_THREADS][whole], workers);
    return fmax(flops / gflops, bytes / gbps);
}
