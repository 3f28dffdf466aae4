#include "hardening/resize.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *op, *text;
} packed_cases[] = {{"linear", "[3,70] packed [33,70]"},
                    {"linear", "[13,67] packed [35,67] [35]"},
                    {"embedding", "i64[5] packed [33,70]"}};

static int own_cases(const sb_op_info *op) {
    int count = 0;
    while (op->cases[count])
        count++;
    return count;
}

int resizable_count(const sb_op_info *op) {
    int count = own_cases(op);
    for (int i = 0; i < SB_COUNT(packed_cases); i++)
        count += !strcmp(packed_cases[i].op, op->name);
    return count;
}

/* The next length in a shape, or in the attribute of that name; NULL after the last. */
static const char *next_length(const char *text, const char *at) {
    for (; *at; at++) {
        if (!isdigit((unsigned char)*at) || at == text || !strchr("[,=", at[-1]))
            continue;
        const char *word = at;
        while (word > text && word[-1] != ' ')
            word--;
        if (memchr(word, '[', (size_t)(at - word)) || !strncmp(word, "shape=", 6))
            return at;
    }
    return NULL;
}

static int role_of(const resizable *model, int64_t length) {
    int role = 0;
    while (role < model->role_count && model->roles[role] != length)
        role++;
    return role;
}

resizable resizable_at(const sb_op_info *op, int index) {
    resizable model = {.dtypes = SB_FLOAT_DTYPES};
    int skipped = index - own_cases(op);
    if (skipped < 0)
        model = (resizable){op->cases[index], .dtypes = check_case_dtypes(op, op->cases[index])};
    for (int i = 0; !model.text; i++)
        if (!strcmp(packed_cases[i].op, op->name) && !skipped--)
            model.text = packed_cases[i].text;
    for (const char *at = model.text; (at = next_length(model.text, at));) {
        const int64_t length = strtoll(at, (char **)&at, 10);
        if (role_of(&model, length) == model.role_count && model.role_count < MOST_ROLES)
            model.roles[model.role_count++] = length;
    }
    return model;
}

void resize(char text[CASE_BYTES], const resizable *model, const int64_t *lengths) {
    const char *done = model->text;
    int used = 0;
    for (const char *at; (at = next_length(model->text, done));) {
        used += snprintf(text + used, (size_t)(CASE_BYTES - used), "%.*s", (int)(at - done), done);
        const int role = role_of(model, strtoll(at, (char **)&done, 10));
        used += snprintf(text + used, (size_t)(CASE_BYTES - used), "%" PRId64, lengths[role]);
    }
    snprintf(text + used, (size_t)(CASE_BYTES - used), "%s", done);
}

sb_dtype nth_dtype(uint32_t dtypes, uint64_t n) {
    for (n %= (uint64_t)__builtin_popcount(dtypes); n; n--)
        dtypes &= dtypes - 1;
    return (sb_dtype)__builtin_ctz(dtypes);
}
