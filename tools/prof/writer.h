/* A text file of millions of lines, written without printf, which would take most of the time. */
#ifndef SB_PROF_WRITER_H
#define SB_PROF_WRITER_H

#include "io/output.h"

#include <string.h>

enum { PROF_WRITER_BYTES = 1 << 18 };

typedef struct prof_writer {
    io_output output;
    size_t used;
    char buffer[PROF_WRITER_BYTES];
} prof_writer;

void prof_writer_flush(prof_writer *writer);
sb_status prof_writer_finish(prof_writer *writer);

static inline void prof_write(prof_writer *writer, const char *bytes, size_t size) {
    if (size > PROF_WRITER_BYTES - writer->used)
        prof_writer_flush(writer);
    if (size > PROF_WRITER_BYTES) {
        io_output_write(&writer->output, bytes, size);
        return;
    }
    memcpy(writer->buffer + writer->used, bytes, size);
    writer->used += size;
}

static inline void prof_write_text(prof_writer *writer, const char *text) {
    prof_write(writer, text, strlen(text));
}

/* The digits of `value`, with a point before the last `decimals` of them. */
void prof_write_digits(prof_writer *writer, uint64_t value, int decimals);

static inline void prof_write_count(prof_writer *writer, const char *before, uint64_t value) {
    prof_write_text(writer, before);
    prof_write_digits(writer, value, 0);
}

/* Nanoseconds as microseconds, say. */
static inline void prof_write_thousandths(prof_writer *writer, const char *before, uint64_t value) {
    prof_write_text(writer, before);
    prof_write_digits(writer, value, 3);
}

#endif
