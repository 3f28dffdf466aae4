/* Arrays that grow. */
#ifndef SB_LLM_LIST_H
#define SB_LLM_LIST_H

#include "io/failure.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define LLM_NO_MEMORY IO_FAIL(SB_ERROR_MEMORY, "out of memory")
#define LLM_LACKS(...) IO_FAIL(SB_ERROR_UNSUPPORTED, __VA_ARGS__)
#define LLM_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Starts zeroed. free() releases `at`. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): a type
#define LLM_LIST(type)                                                                             \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count, room;                                                                        \
    }

typedef LLM_LIST(char) llm_bytes;
typedef LLM_LIST(int32_t) llm_ids;

static inline sb_status llm_make_room(void *pointer, size_t *room, size_t needed,
                                      size_t item_bytes) {
    void *items;
    if (needed < *room)
        return SB_OK;
    memcpy(&items, pointer, sizeof items);
    if (!(items = realloc(items, (2 * needed + 8) * item_bytes)))
        return LLM_NO_MEMORY;
    memcpy(pointer, &items, sizeof items);
    *room = 2 * needed + 8;
    return SB_OK;
}

/* Room for that many more items, and a spare one. */
#define LLM_ROOM(list, more)                                                                       \
    llm_make_room(&(list)->at, &(list)->room, (list)->count + (more), sizeof *(list)->at)

#define LLM_PUSH(list, ...)                                                                        \
    (LLM_ROOM(list, 1) == SB_OK ? ((list)->at[(list)->count++] = (__VA_ARGS__), SB_OK)             \
                                : SB_ERROR_MEMORY)

/* A zero follows them. */
static inline sb_status llm_append(llm_bytes *to, const char *bytes, size_t count) {
    IO_TRY(LLM_ROOM(to, count));
    memcpy(to->at + to->count, bytes, count);
    to->at[to->count += count] = '\0';
    return SB_OK;
}

static inline bool llm_ends_with(const char *text, const char *ending) {
    return strlen(text) >= strlen(ending) && !strcmp(text + strlen(text) - strlen(ending), ending);
}

static inline int64_t llm_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t llm_most(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t llm_power_of_two_at_least(int64_t n) {
    return n > 1 ? (int64_t)1 << (64 - __builtin_clzll((uint64_t)n - 1)) : 1;
}

#endif
