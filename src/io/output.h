/* Files that appear whole or not at all. */
#ifndef SB_IO_OUTPUT_H
#define SB_IO_OUTPUT_H

#include "samebits.h"

#include <limits.h>
#include <stdbool.h>

typedef struct io_piece {
    const void *bytes;
    size_t size;
} io_piece;

/* Writes the pieces to a temporary file beside `path`, syncs it and renames it. After a failure,
 * whatever was at `path` is still there. A file that is replaced keeps its permissions, a link to
 * it stays a link, and a mapping of it keeps the old contents. */
sb_status io_write_file(const char *path, const io_piece *pieces, int piece_count);

/* The same in steps, for a file that is too large to hold in memory. It must stay where it is. */
typedef struct io_output {
    bool open;
    int descriptor;
    int error; /* of the first write that failed */
    char path[PATH_MAX], target[PATH_MAX], temporary[PATH_MAX];
    char backup[PATH_MAX]; /* the replaced file, until the other outputs are in place; or "" */
} io_output;

sb_status io_output_open(io_output *output, const char *path);

/* The same with a temporary file that exists already. Whoever removes that file first keeps the
 * output from ever appearing. */
sb_status io_output_open_with(io_output *output, const char *path, const char *temporary);

void io_output_write(io_output *output, const void *bytes, size_t size);

/* Reports any failure so far. A file that can be made again from others need not be synced. */
sb_status io_output_finish(io_output *output, bool sync);

/* Syncs several outputs and puts all of them in place. After a failure, whatever was at each path
 * is still there. */
sb_status io_output_finish_all(io_output *outputs, int count);

/* Does nothing to an output that is zeroed or finished. */
void io_output_discard(io_output *output);

/* Removes the temporary files of the writes in progress.
 * It is for a signal handler that then ends the process. */
void io_abandon_writes(void);

#endif
