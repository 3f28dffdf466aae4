/* The few names that are closest to a misspelt one, for error messages. */
#ifndef SB_IO_NEAR_NAMES_H
#define SB_IO_NEAR_NAMES_H

enum { IO_NEAR_NAME_COUNT = 3, IO_NEAR_NAME_BYTES = 80 };

/* Start from {.wanted = name}. It keeps pointers to the names, not copies. */
typedef struct io_near_names {
    const char *wanted;
    int count;
    const char *names[IO_NEAR_NAME_COUNT];
    int distances[IO_NEAR_NAME_COUNT];
    char text[IO_NEAR_NAME_COUNT * (IO_NEAR_NAME_BYTES + sizeof ", ''")];
} io_near_names;

void io_near_names_offer(io_near_names *near, const char *name);

/* The closest first, as in "'b', 'a', 'c'". */
const char *io_near_names_text(io_near_names *near);

#endif
