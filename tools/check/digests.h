/* The recorded digests that freeze each operator's bits. docs/cli.md has the file's format. */
#ifndef SB_CHECK_DIGESTS_H
#define SB_CHECK_DIGESTS_H

#include "check/case.h"
#include "core/arithmetic.h"
#include "io/digest.h"

#include <stdio.h>

/* One case in several dtypes, with the digest of all their outputs. A line of `ieee` also holds
 * under any arithmetic for which its case has no line. */
typedef struct check_line {
    const char *op, *text;
    uint32_t dtypes;
    io_digest digest;
    sb_arithmetic arithmetic;
} check_line;

#define CHECK_FORMAT "2"

/* Starts zeroed. */
typedef struct check_digests {
    char *text; /* which the lines point into */
    check_line *lines;
    int count;
    size_t format_at;  /* where the heading has the format's digit */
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

/* Sets the line's digest from the reference, under the line's arithmetic. With `runs`, it sweeps
 * the kernels too. */
sb_status check_compute_line(check_line *line, sb_stream *stream, int64_t *runs);

/* The line of that case and arithmetic, or NULL. A NULL case matches any. */
const check_line *check_find_line(const check_digests *digests, const char *op, const char *text,
                                  sb_arithmetic arithmetic);

/* Prints the lines that the operator's cases lack, and counts them. */
sb_status check_record(FILE *to, const check_digests *digests, const sb_op_info *op, int *count);

/* Holds an operator's reference, and with `runs` its kernels, to its lines there, or else to those
 * in its descriptor, under the arithmetic in force. At level 3, each of its cases must have one. */
sb_status check_operator(const check_digests *digests, const char *op, sb_stream *stream,
                         int64_t *runs);

#endif
