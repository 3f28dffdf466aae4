/* Files that appear whole or not at all. */
#ifndef SB_IO_OUTPUT_H
#define SB_IO_OUTPUT_H

#include "samebits.h"

typedef struct io_piece {
    const void *bytes;
    size_t size;
} io_piece;

/* Writes the pieces to a temporary file beside `path`, syncs it and renames it. After a failure,
 * whatever was at `path` is still there. A file that is replaced keeps its permissions, a link to
 * it stays a link, and a mapping of it keeps the old contents. */
sb_status io_write_file(const char *path, const io_piece *pieces, int piece_count);

/* Removes the temporary file of the latest write, if that is still in progress.
 * It is for a signal handler that then ends the process. */
void io_abandon_write(void);

#endif
