#include "llm/python_json.h"

#include <errno.h>
#include <stdio.h>

static bool is_in_word(char c) { return c > ' ' && !strchr("\",:[]{}", c); }

/* The end of the string, number, keyword or single other character that starts at `at`. */
static size_t token_end(const char *text, size_t size, size_t at) {
    if (text[at] == '"') {
        for (at++; at < size && text[at] != '"'; at++)
            at += text[at] == '\\';
        return at < size ? at + 1 : size;
    }
    size_t end = at;
    while (end < size && is_in_word(text[end]))
        end++;
    return end > at ? end : at + 1;
}

enum { LONGEST_WORD = 300, SHORTEST_OVERFLOW = 19 };

/* Returns false for a token that stays as it is. */
static bool respell(const char *token, size_t size, char *spelled, size_t room) {
    char word[LONGEST_WORD + 1], *end;
    if (size > LONGEST_WORD || *token == '"' ||
        (size < SHORTEST_OVERFLOW && *token != 'I' && *token != 'N' && *token != '-'))
        return false;
    snprintf(word, sizeof word, "%.*s", (int)size, token);
    if (!strcmp(word, "Infinity") || !strcmp(word, "-Infinity") || !strcmp(word, "NaN"))
        return snprintf(spelled, room, "{\"__float__\": \"%s\"}", word) > 0;
    errno = 0;
    strtoll(word, &end, 10);
    return errno == ERANGE && !*end && snprintf(spelled, room, "%s.0", word) > 0;
}

sb_status llm_respell_python_json(const char *text, size_t size, llm_bytes *plain) {
    size_t copied = 0;
    for (size_t at = 0, end; at < size; at = end) {
        char spelled[LONGEST_WORD + 32];
        end = token_end(text, size, at);
        if (!respell(text + at, end - at, spelled, sizeof spelled))
            continue;
        IO_TRY(llm_append(plain, text + copied, at - copied));
        IO_TRY(llm_append(plain, spelled, strlen(spelled)));
        copied = end;
    }
    return copied ? llm_append(plain, text + copied, size - copied) : SB_OK;
}
