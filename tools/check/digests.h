/* The recorded digests that freeze each operator's bits. docs/cli.md has the file's format. */
#ifndef SB_CHECK_DIGESTS_H
#define SB_CHECK_DIGESTS_H

#include "check/case.h"
#include "io/digest.h"

#include <stdio.h>

/* One case in several dtypes, with the digest of all their outputs. */
typedef struct check_line {
    const char *op, *text;
    uint32_t dtypes;
    io_digest digest;
} check_line;

/* Starts zeroed. */
typedef struct check_digests {
    char *text; /* which the lines point into */
    check_line *lines;
    int count;
    int version;       /* of the numerics, as the heading has it */
    bool may_be_older; /* than some of the descriptors' cases */
} check_digests;

/* Reads a file's contents; with NULL, those that are built in. Free it whatever the status. */
sb_status check_read_digests(check_digests *digests, const char *text, size_t size);
void check_free_digests(check_digests *digests);

/* If a version after `version` changed the line's digest, it gets the present one. */
void check_migrate_line(check_line *line, int version);

void check_print_heading(FILE *file);
void check_print_line(FILE *file, const check_line *line);

/* Sets the line's digest from the reference. With `runs`, it sweeps the kernels too. */
sb_status check_compute_line(check_line *line, sb_stream *stream, int64_t *runs);

/* For that case; with NULL, for any. */
bool check_has_digests(const check_digests *digests, const char *op, const char *text);

/* Holds an operator's reference, and with `runs` its kernels, to its lines there, or else to those
 * in its descriptor. At level 3, each of its cases must have one. */
sb_status check_operator(const check_digests *digests, const char *op, sb_stream *stream,
                         int64_t *runs);

#endif
