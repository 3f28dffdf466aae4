/* Reads and writes the file of digests. */
#include "check/digests.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char built_in[] =
#include "built_in_digests.h"
    ;

#define BEFORE_FORMAT "samebits digests, format "
#define AFTER_FORMAT ", numerics "
#define HEADING BEFORE_FORMAT CHECK_FORMAT AFTER_FORMAT

/* The numerics version that a heading names, or 0 if the line is none that this release reads.
 * Format 1 is the present one without arithmetics. */
static int version_in(const char *line) {
    if (strncmp(line, HEADING, strlen(HEADING)) != 0 &&
        strncmp(line, BEFORE_FORMAT "1" AFTER_FORMAT, strlen(HEADING)) != 0)
        return 0;
    char *end;
    const long version = strtol(line + strlen(HEADING), &end, 10);
    return !*end && version >= 1 && version <= SB_NUMERICS_VERSION ? (int)version : 0;
}

static char *trimmed(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

static sb_status read_line(char *text, check_line *line) {
    enum { OP, CASE, DTYPES, DIGEST, FIELD_COUNT };
    char *fields[FIELD_COUNT];
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (!text)
            return SB_INVALID("it must be OPERATOR | CASE | DTYPES | DIGEST");
        fields[i] = trimmed(strsep(&text, "|"));
    }
    *line = (check_line){.op = fields[OP], .text = fields[CASE]};
    for (char *rest = fields[DTYPES], *name; (name = strtok_r(rest, " \t", &rest));) {
        sb_dtype dtype;
        SB_TRY(sb_dtype_parse(name, &dtype));
        line->dtypes |= 1U << dtype;
    }
    const size_t digits = sizeof line->digest.hex - 1;
    if (!line->dtypes || strspn(fields[DIGEST], "0123456789abcdef") != digits ||
        fields[DIGEST][digits])
        return SB_INVALID(
            "its case must be followed by some dtypes, '|' and %zu hexadecimal digits", digits);
    memcpy(line->digest.hex, fields[DIGEST], digits);
    int arithmetic = SB_ARITHMETIC_IEEE;
    if (text)
        SB_TRY(sb_setting_parse(SB_SETTING_ARITHMETIC, trimmed(text), &arithmetic));
    line->arithmetic = (sb_arithmetic)arithmetic;
    return SB_OK;
}

sb_status check_read_digests(check_digests *digests, const char *text, size_t size) {
    if (!text)
        text = built_in, size = sizeof built_in - 1;
    if (memchr(text, '\0', size))
        return SB_INVALID("it is not UTF-8 text");
    char *rest = digests->text = memcpy(check_allocate(size + 1), text, size);
    rest[size] = '\0';
    rest += strncmp(rest, "\xef\xbb\xbf", 3) ? 0 : 3;
    /* A line that is kept is longer than its digest. */
    digests->lines = check_allocate((size / sizeof(io_digest) + 1) * sizeof(check_line));
    for (int number = 1; rest; number++) {
        char *line = trimmed(strsep(&rest, "\n"));
        if (!*line || *line == '#')
            continue;
        if (digests->version) {
            check_line *read = &digests->lines[digests->count++];
            if (read_line(line, read) != SB_OK)
                return SB_INVALID("line %d: %s", number, sb_last_error());
            check_migrate_line(read, digests->version);
        } else if ((digests->version = version_in(line))) {
            digests->format_at = (size_t)(line - digests->text) + strlen(BEFORE_FORMAT);
        } else {
            return SB_INVALID("it does not start with '" HEADING "%d', or an earlier version",
                              SB_NUMERICS_VERSION);
        }
    }
    return digests->version ? SB_OK : SB_INVALID("it is empty");
}

void check_free_digests(check_digests *digests) {
    free(digests->text);
    free(digests->lines);
}

void check_print_heading(FILE *file) { fprintf(file, HEADING "%d\n", SB_NUMERICS_VERSION); }

void check_print_line(FILE *file, const check_line *line) {
    fprintf(file, "%s | %s |", line->op, line->text);
    for (uint32_t left = line->dtypes; left; left &= left - 1)
        fprintf(file, " %s", sb_dtype_name((sb_dtype)__builtin_ctz(left)));
    fprintf(file, " | %s", line->digest.hex);
    if (line->arithmetic != SB_ARITHMETIC_IEEE)
        fprintf(file, " | %s", sb_arithmetic_name(line->arithmetic));
    fputc('\n', file);
}

const check_line *check_find_line(const check_digests *digests, const char *op, const char *text,
                                  sb_arithmetic arithmetic) {
    for (const check_line *line = digests->lines; line && line < digests->lines + digests->count;
         line++)
        if (line->arithmetic == arithmetic && !strcmp(line->op, op) &&
            (!text || !strcmp(line->text, text)))
            return line;
    return NULL;
}
