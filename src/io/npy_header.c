#include "io/npy_header.h"

#include "io/failure.h"

#include <string.h>

typedef struct cursor {
    const char *text;
    size_t length;
    size_t position;
} cursor;

static char peek(const cursor *at) {
    return at->position < at->length ? at->text[at->position] : '\0';
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static void skip_spaces(cursor *at) {
    while (peek(at) && strchr(" \t\r\n", peek(at)))
        at->position++;
}

static bool take(cursor *at, const char *token) {
    skip_spaces(at);
    const size_t length = strlen(token);
    if (at->length - at->position < length || memcmp(at->text + at->position, token, length) != 0)
        return false;
    at->position += length;
    return true;
}

static sb_status expected(const cursor *at, const char *what) {
    return IO_INVALID("malformed header: expected %s at character %zu", what, at->position + 1);
}

static sb_status parse_string(cursor *at, char string[IO_NPY_STRING_BYTES]) {
    skip_spaces(at);
    const char quote = peek(at);
    if (quote != '\'' && quote != '"')
        return expected(at, "a string");
    size_t length = 0;
    for (at->position++; peek(at) != quote; at->position++) {
        if (!peek(at) || length + 1 == IO_NPY_STRING_BYTES)
            return expected(at, "a closing quote");
        string[length++] = peek(at);
    }
    at->position++;
    string[length] = '\0';
    return SB_OK;
}

static sb_status parse_length(cursor *at, int64_t *length) {
    skip_spaces(at);
    if (!is_digit(peek(at)))
        return expected(at, "a length of 0 or more");
    for (*length = 0; is_digit(peek(at)); at->position++)
        if (__builtin_mul_overflow(*length, 10, length) ||
            __builtin_add_overflow(*length, peek(at) - '0', length))
            return IO_INVALID("a length in its shape does not fit in 64 bits");
    take(at, "L"); /* Python 2 wrote this after a long integer */
    return SB_OK;
}

static sb_status parse_shape(cursor *at, io_npy_header *header) {
    if (!take(at, "("))
        return expected(at, "a tuple");
    for (header->rank = 0; !take(at, ")");) {
        if (header->rank == SB_MAX_RANK)
            return IO_FAIL(SB_ERROR_UNSUPPORTED, "its rank is above the limit of %d", SB_MAX_RANK);
        IO_TRY(parse_length(at, &header->shape[header->rank++]));
        if (!take(at, ","))
            return take(at, ")") ? SB_OK : expected(at, "',' or ')'");
    }
    return SB_OK;
}

static sb_status parse_descr(cursor *at, io_npy_header *header) {
    if (take(at, "["))
        return IO_FAIL(SB_ERROR_UNSUPPORTED,
                       "structured dtypes are unsupported: save each field as an array of its own");
    return parse_string(at, header->descr);
}

static sb_status parse_fortran_order(cursor *at, io_npy_header *header) {
    header->fortran_order = take(at, "True");
    return header->fortran_order || take(at, "False") ? SB_OK : expected(at, "True or False");
}

static const struct {
    const char *key;
    sb_status (*parse)(cursor *at, io_npy_header *header);
} fields[] = {
    {"descr", parse_descr}, {"fortran_order", parse_fortran_order}, {"shape", parse_shape}};

enum { FIELD_COUNT = sizeof fields / sizeof fields[0] };

static sb_status parse_field(cursor *at, io_npy_header *header, bool seen[FIELD_COUNT]) {
    char key[IO_NPY_STRING_BYTES];
    IO_TRY(parse_string(at, key));
    if (!take(at, ":"))
        return expected(at, "':'");
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (!strcmp(key, fields[i].key)) {
            seen[i] = true;
            return fields[i].parse(at, header);
        }
    }
    return IO_INVALID("malformed header: unknown key '%s'", key);
}

sb_status io_npy_header_parse(const char *text, size_t length, io_npy_header *header) {
    cursor at = {text, length, 0};
    bool seen[FIELD_COUNT] = {false};
    *header = (io_npy_header){0};
    if (!take(&at, "{"))
        return expected(&at, "'{'");
    while (!take(&at, "}")) {
        IO_TRY(parse_field(&at, header, seen));
        if (!take(&at, ",") && peek(&at) != '}')
            return expected(&at, "',' or '}'");
    }
    skip_spaces(&at);
    if (at.position != length)
        return expected(&at, "only padding");
    for (int i = 0; i < FIELD_COUNT; i++)
        if (!seen[i])
            return IO_INVALID("malformed header: the key '%s' is missing", fields[i].key);
    return SB_OK;
}
