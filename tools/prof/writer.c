#include "prof/writer.h"

void prof_writer_flush(prof_writer *writer) {
    io_output_write(&writer->output, writer->buffer, writer->used);
    writer->used = 0;
}

sb_status prof_writer_finish(prof_writer *writer) {
    prof_writer_flush(writer);
    return io_output_finish(&writer->output, false);
}

void prof_write_digits(prof_writer *writer, uint64_t value, int decimals) {
    enum { MOST = 24 };
    char digits[2 * MOST], *first = digits + MOST;
    for (int place = 0; place < decimals; place++, value /= 10)
        *--first = (char)('0' + value % 10);
    if (decimals)
        *--first = '.';
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    if (PROF_WRITER_BYTES - writer->used < MOST)
        prof_writer_flush(writer);
    memcpy(writer->buffer + writer->used, first, MOST); /* a fixed size needs no call */
    writer->used += (size_t)(digits + MOST - first);
}
