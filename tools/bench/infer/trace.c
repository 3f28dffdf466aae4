/* A request trace: a CSV file whose header names the columns, in any order. */
#include "bench/infer/job.h"
#include "io/mapping.h"

#include <csv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { ARRIVAL, INPUT, OUTPUT, COLUMN_COUNT, MOST_REQUESTS = 1 << 20, MOST_BYTES = 128 << 20 };

#define HEADER_NAMES "names arrival_timestamp_ms, input_token_num and output_token_num"

typedef struct cell_text {
    char text[64];
} cell_text;

static const char *const names[COLUMN_COUNT] = {"arrival_timestamp_ms", "input_token_num",
                                                "output_token_num"};

/* A number such as 1.000 or 1,000 may be one or a thousand. It is read as a fraction, which stands
 * only if some other cell of its column shows that its mark is the decimal one. */
typedef struct mark_use {
    bool is_decimal;
    long long doubted_request; /* the first, or 0 */
    cell_text doubted;
} mark_use;

typedef struct reader {
    bench_job *job;
    unsigned char delimiter;
    long header_cells;               /* 0 until the header has been read */
    long named_cells;                /* the header's, less any empty ones at its end */
    long columns[COLUMN_COUNT];      /* from 1; -1 for a name that comes twice */
    mark_use marks[COLUMN_COUNT][2]; /* of the point and the comma */
    sb_bench_code code;

    struct row {
        long cells, last_filled, numbers;
        cell_text texts[COLUMN_COUNT];
    } row;
} reader;

/* NaN unless it is a plain decimal number, with a point or a comma. */
static double number_in(cell_text cell) {
    char *comma = strchr(cell.text, ','), *end;
    if (comma)
        *comma = '.';
    const double number = strtod(cell.text, &end);
    return end > cell.text && !*end && !strpbrk(cell.text, "xX") && isfinite(number) ? number : NAN;
}

static void note_mark(reader *self, int column) {
    const cell_text *cell = &self->row.texts[column];
    const char *digits = cell->text + strspn(cell->text, "+-"), *mark = strpbrk(digits, ".,");
    if (!mark)
        return;
    mark_use *use = &self->marks[column][*mark == ','];
    const bool may_group = mark > digits && mark - digits <= 3 && *digits != '0' &&
                           strlen(mark + 1) == 3 && strspn(mark + 1, "0123456789") == 3;
    /* Where the point groups thousands, programs do not separate cells by commas. */
    use->is_decimal |= !may_group || (*mark == '.' && self->delimiter == ',');
    if (!use->doubted_request) {
        use->doubted_request = self->job->trace_count + 1;
        use->doubted = *cell;
    }
}

static sb_bench_code check_marks(const reader *self) {
    for (int i = 0; i < 2 * COLUMN_COUNT; i++) {
        const mark_use *use = &self->marks[i / 2][i % 2];
        if (use->doubted_request && !use->is_decimal)
            return BENCH_INVALID(
                "request %lld: %s is %s, whose mark may be a decimal one or separate thousands; "
                "save it without thousands separators, and not with three decimals",
                use->doubted_request, names[i / 2], use->doubted.text);
    }
    return SB_BENCH_OK;
}

static void take_cell(void *bytes, size_t size, void *context) {
    reader *self = context;
    cell_text cell = {"too long a text"};
    if (size < sizeof cell.text)
        snprintf(cell.text, sizeof cell.text, "%s", size ? (const char *)bytes : "");
    const long position = ++self->row.cells;
    self->row.last_filled = size ? position : self->row.last_filled;
    self->row.numbers += !self->header_cells && !isnan(number_in(cell));
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (!self->header_cells && !strcasecmp(cell.text, names[i]))
            self->columns[i] = self->columns[i] ? -1 : position;
        else if (position == self->columns[i])
            self->row.texts[i] = cell;
}

/* The header is the first row that names a column. A title or a "sep=" line may come before it. */
static sb_bench_code look_for_header(reader *self) {
    if (!self->columns[ARRIVAL] && !self->columns[INPUT] && !self->columns[OUTPUT])
        return self->row.numbers < COLUMN_COUNT
                   ? SB_BENCH_OK
                   : BENCH_INVALID("a request comes before the header, which " HEADER_NAMES);
    self->header_cells = self->row.cells;
    self->named_cells = self->row.last_filled;
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (self->columns[i] <= 0)
            return BENCH_INVALID("its header %s %s", self->columns[i] ? "repeats" : "lacks",
                                 names[i]);
    return SB_BENCH_OK;
}

/* A cell too many or too few shifts those after it. Empty cells past the end are harmless only if
 * the last column is one that is read, since a shift then shows as a filled cell there. */
static bool fits_header(const reader *self) {
    bool is_last_read = false;
    for (int i = 0; i < COLUMN_COUNT; i++)
        is_last_read |= self->columns[i] == self->header_cells;
    return self->row.cells == self->header_cells || self->row.cells == self->named_cells ||
           (is_last_read && self->row.last_filled == self->header_cells);
}

static sb_bench_code add_request(reader *self) {
    bench_job *job = self->job;
    const long long number = job->trace_count + 1;
    double values[COLUMN_COUNT];
    if (number > MOST_REQUESTS)
        return BENCH_INVALID("it has more than %d requests", MOST_REQUESTS);
    if (!fits_header(self))
        return BENCH_INVALID("request %lld has %ld cells, but the header has %ld; a cell that "
                             "holds the separator must be in quotes",
                             number, self->row.cells, self->header_cells);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        const double value = values[i] = number_in(self->row.texts[i]);
        if (i == ARRIVAL ? isnan(value)
                         : !(value >= 1 && value <= BENCH_MAX_TOKENS && value == floor(value)))
            return BENCH_INVALID(
                "request %lld: %s is '%s', but must be %s, without thousands separators", number,
                names[i], self->row.texts[i].text,
                i == ARRIVAL ? "a number" : "a whole number from 1 to 2^24");
        note_mark(self, i);
    }
    job->trace[job->trace_count++] = (bench_arrival){values[ARRIVAL] / 1e3, (int64_t)values[INPUT],
                                                     (int64_t)values[OUTPUT], number};
    return SB_BENCH_OK;
}

static void take_row(int ending, void *context) {
    reader *self = context;
    (void)ending;
    if (self->code == SB_BENCH_OK && self->row.last_filled)
        self->code = self->header_cells ? add_request(self) : look_for_header(self);
    self->row = (struct row){0};
}

static int by_arrival(const void *first, const void *second) {
    const bench_arrival *a = first, *b = second;
    return a->seconds != b->seconds ? (a->seconds > b->seconds) - (a->seconds < b->seconds)
                                    : (a->line > b->line) - (a->line < b->line);
}

/* The first separator on the line that names a column, or 0 if there is no such line. */
static unsigned char delimiter_of(const unsigned char *bytes, size_t size) {
    const size_t length = strlen(names[INPUT]);
    unsigned char first = 0;
    bool is_header = false;
    for (size_t at = 0; at < size && !(is_header && first); at++) {
        is_header |=
            size - at >= length && !strncasecmp((const char *)bytes + at, names[INPUT], length);
        if (bytes[at] == '\n' || bytes[at] == '\r')
            first = 0;
        else if (!first && bytes[at] && strchr(",;\t|", bytes[at]))
            first = bytes[at];
    }
    return is_header ? first : 0;
}

static sb_bench_code parse(bench_job *job, const unsigned char *bytes, size_t size) {
    if (size > MOST_BYTES)
        return BENCH_INVALID("it is larger than %d bytes", MOST_BYTES);
    const size_t mark = size >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
    struct csv_parser parser;
    reader self = {.job = job, .delimiter = delimiter_of(bytes, size)};
    if (!self.delimiter)
        return BENCH_INVALID("%s", size
                                       ? "it must be CSV in UTF-8, with a header that " HEADER_NAMES
                                       : "it has no requests");
    /* A request takes five bytes at least. */
    if (!(job->trace = calloc(size / 5 + 1, sizeof *job->trace)) ||
        csv_init(&parser, CSV_APPEND_NULL | CSV_STRICT | CSV_STRICT_FINI))
        return BENCH_NO_MEMORY;
    csv_set_delim(&parser, self.delimiter);
    csv_set_blk_size(&parser, size + 1);
    const bool parsed =
        csv_parse(&parser, bytes + mark, size - mark, take_cell, take_row, &self) == size - mark &&
        !csv_fini(&parser, take_cell, take_row, &self);
    csv_free(&parser);
    BENCH_TRY(self.code);
    if (!parsed)
        return BENCH_INVALID("a quote is out of place after request %lld",
                             (long long)job->trace_count);
    if (!job->trace_count)
        return BENCH_INVALID("it has no requests");
    BENCH_TRY(check_marks(&self));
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
