/* A request trace: a CSV file whose header names the columns, in any order. */
#include "bench/infer/job.h"
#include "io/mapping.h"

#include <csv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { ARRIVAL, INPUT, OUTPUT, COLUMN_COUNT, MOST_REQUESTS = 1 << 20, MOST_BYTES = 128 << 20 };

static const char *const names[COLUMN_COUNT] = {"arrival_timestamp_ms", "input_token_num",
                                                "output_token_num"};

typedef struct reader {
    bench_job *job;
    bool has_header, row_has_text;
    long column, columns[COLUMN_COUNT]; /* from 1 */
    double values[COLUMN_COUNT];
    sb_bench_code code;
} reader;

static void take_cell(void *bytes, size_t size, void *context) {
    reader *self = context;
    const char *text = size ? bytes : "";
    char *end;
    const double number = strtod(text, &end);
    self->column++;
    self->row_has_text |= size > 0;
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (!self->has_header && !strcasecmp(text, names[i]))
            self->columns[i] = self->column;
        else if (self->column == self->columns[i] && size && end == text + size)
            self->values[i] = number;
}

static sb_bench_code check_header(reader *self) {
    self->has_header = true;
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (!self->columns[i])
            return BENCH_INVALID("its first row must name the columns in UTF-8, but lacks %s",
                                 names[i]);
    return SB_BENCH_OK;
}

static sb_bench_code add_request(const reader *self) {
    bench_job *job = self->job;
    const double *values = self->values;
    const long long number = job->trace_count + 1;
    if (number > MOST_REQUESTS)
        return BENCH_INVALID("it has more than %d requests", MOST_REQUESTS);
    if (!isfinite(values[ARRIVAL]))
        return BENCH_INVALID("request %lld: %s must be a number", number, names[ARRIVAL]);
    for (int i = INPUT; i <= OUTPUT; i++)
        if (!(values[i] >= 1 && values[i] <= BENCH_MAX_TOKENS && values[i] == floor(values[i])))
            return BENCH_INVALID("request %lld: %s must be a whole number from 1 to %d", number,
                                 names[i], BENCH_MAX_TOKENS);
    job->trace[job->trace_count++] = (bench_arrival){values[ARRIVAL] / 1e3, (int64_t)values[INPUT],
                                                     (int64_t)values[OUTPUT], number};
    return SB_BENCH_OK;
}

static void take_row(int ending, void *context) {
    reader *self = context;
    (void)ending;
    if (self->code == SB_BENCH_OK && self->row_has_text)
        self->code = self->has_header ? add_request(self) : check_header(self);
    self->column = self->row_has_text = false;
    for (int i = 0; i < COLUMN_COUNT; i++)
        self->values[i] = NAN;
}

static int by_arrival(const void *first, const void *second) {
    const bench_arrival *a = first, *b = second;
    return a->seconds != b->seconds ? (a->seconds > b->seconds) - (a->seconds < b->seconds)
                                    : (a->line > b->line) - (a->line < b->line);
}

/* The header's names hold none of these, so the first is the one in use. */
static unsigned char delimiter_of(const unsigned char *bytes, size_t size) {
    for (size_t at = 0; at < size; at++)
        if (bytes[at] == ',' || bytes[at] == ';' || bytes[at] == '\t')
            return bytes[at];
    return ',';
}

static sb_bench_code parse(bench_job *job, const unsigned char *bytes, size_t size) {
    if (size > MOST_BYTES)
        return BENCH_INVALID("it is larger than %d bytes", MOST_BYTES);
    const size_t mark = size >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
    struct csv_parser parser;
    reader self = {.job = job};
    /* A request takes five bytes at least. */
    if (!(job->trace = calloc(size / 5 + 1, sizeof *job->trace)) ||
        csv_init(&parser, CSV_APPEND_NULL | CSV_STRICT | CSV_STRICT_FINI))
        return BENCH_NO_MEMORY;
    csv_set_delim(&parser, delimiter_of(bytes, size));
    csv_set_blk_size(&parser, size + 1);
    const bool parsed =
        size &&
        csv_parse(&parser, bytes + mark, size - mark, take_cell, take_row, &self) == size - mark &&
        !csv_fini(&parser, take_cell, take_row, &self);
    csv_free(&parser);
    BENCH_TRY(self.code);
    if (size && !parsed)
        return BENCH_INVALID("a quote is out of place after request %lld",
                             (long long)job->trace_count);
    if (!job->trace_count)
        return BENCH_INVALID("it has no requests");
    qsort(job->trace, (size_t)job->trace_count, sizeof *job->trace, by_arrival);
    for (int64_t i = job->trace_count; i--;)
        job->trace[i].seconds -= job->trace[0].seconds;
    return SB_BENCH_OK;
}

sb_bench_code bench_read_trace(bench_job *job, const char *path) {
    io_mapping file;
    if (io_map(path, &file) != SB_OK)
        return SB_BENCH_CONFIG;
    const sb_bench_code code = parse(job, file.bytes, file.size);
    io_unmap(&file);
    return bench_blame(path, code);
}
