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
    char digits[32], *first = digits + sizeof digits;
    for (int place = 0; value || place <= decimals; place++, value /= 10) {
        if (place == decimals && decimals)
            *--first = '.';
        *--first = (char)('0' + value % 10);
    }
    prof_write(writer, first, (size_t)(digits + sizeof digits - first));
}
