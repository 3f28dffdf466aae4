#include "io/near_names.h"

#include <stdio.h>
#include <string.h>

static int smaller(int a, int b) { return a < b ? a : b; }

/* Levenshtein's distance, over a bounded prefix because a file can hold names of any length. */
static int edit_distance(const char *a, const char *b) {
    const int a_length = (int)strnlen(a, IO_NEAR_NAME_BYTES);
    const int b_length = (int)strnlen(b, IO_NEAR_NAME_BYTES);
    int row[IO_NEAR_NAME_BYTES + 1] = {0};
    for (int j = 0; j <= b_length; j++)
        row[j] = j;
    for (int i = 1; i <= a_length; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            const int replaced = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void io_near_names_offer(io_near_names *near, const char *name) {
    /* Checkpoints differ most often by a prefix such as "model.", however long it is. */
    const int distance = strstr(name, near->wanted) ? 0 : edit_distance(near->wanted, name);
    int place = near->count;
    for (; place > 0 && near->distances[place - 1] > distance; place--) {
        if (place < IO_NEAR_NAME_COUNT) {
            near->names[place] = near->names[place - 1];
            near->distances[place] = near->distances[place - 1];
        }
    }
    if (place < IO_NEAR_NAME_COUNT) {
        near->names[place] = name;
        near->distances[place] = distance;
    }
    near->count = smaller(near->count + 1, IO_NEAR_NAME_COUNT);
}

const char *io_near_names_text(io_near_names *near) {
    size_t length = 0;
    near->text[0] = '\0';
    for (int i = 0; i < near->count; i++)
        length += (size_t)snprintf(near->text + length, sizeof near->text - length, "%s'%.*s'",
                                   i ? ", " : "", IO_NEAR_NAME_BYTES, near->names[i]);
    return near->text;
}
