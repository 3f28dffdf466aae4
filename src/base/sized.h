/* Public structs that grow. Each starts with its `size`, as the caller's header had it.
 *
 * A new field goes at the end, and must start at or after the struct's earlier size: a field in
 * the old padding would read what an older caller never set. `last` below names the last field of
 * the struct's first release, so it never changes. */
#ifndef SB_BASE_SIZED_H
#define SB_BASE_SIZED_H

#include "base/base.h"

#include <string.h>

/* Copies the fields that the caller's struct has, and leaves both sizes alone. */
static inline sb_status sb_copy_sized(void *to, const void *from, const void *callers, size_t least,
                                      size_t most, const char *type) {
    if (!callers)
        return SB_INVALID("the %s is NULL", type);
    const size_t size = *(const size_t *)callers;
    if (size < least || size > most)
        return SB_INVALID("%s.size is %zu; set it to sizeof(%s), from a header that is no newer "
                          "than this library",
                          type, size, type);
    memcpy((size_t *)to + 1, (const size_t *)from + 1, size - sizeof size);
    return SB_OK;
}

#define SB_COPY_SIZED(type, last, to, from, callers)                                               \
    sb_copy_sized((type *){to}, (const type *){from}, callers,                                     \
                  offsetof(type, last) + sizeof(__typeof__(((type *)0)->last)), sizeof(type),      \
                  #type)

/* Lays the caller's fields over `whole`, which holds the defaults for those that it lacks. */
#define SB_READ_SIZED(type, last, whole, callers) SB_COPY_SIZED(type, last, whole, callers, callers)

/* Gives the caller as much of `whole` as its struct has room for. */
#define SB_WRITE_SIZED(type, last, callers, whole)                                                 \
    SB_COPY_SIZED(type, last, callers, whole, callers)

#endif
