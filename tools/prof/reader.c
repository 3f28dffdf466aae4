/* Reading one record file, a chunk at a time. It is opened anew for each chunk, so that any number
 * of files can be read side by side. */
#include "io/text.h"
#include "prof/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads up to `*bytes`, and says how many there were. */
static sb_status read_at(const char *path, void *to, size_t *bytes, uint64_t offset) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t done = 0;
    ssize_t got = file < 0 ? -1 : 1;
    while (got > 0 && done < *bytes)
        if ((got = pread(file, (char *)to + done, *bytes - done, (off_t)(offset + done))) > 0)
            done += (size_t)got;
    const int error = errno;
    if (file >= 0)
        close(file);
    *bytes = done;
    return got < 0 ? IO_FAIL(SB_ERROR_SYSTEM, "cannot read %s: %s", path, strerror(error)) : SB_OK;
}

static sb_status read_all(const char *path, void *to, size_t bytes, uint64_t offset) {
    size_t got = bytes;
    IO_TRY(read_at(path, to, &got, offset));
    return got == bytes ? SB_OK : PROF_DAMAGED(path, "it is cut short");
}

/* Ends it, and makes it UTF-8. */
static sb_status mend_text(char *text, size_t room) {
    text[room - 1] = '\0';
    json_t *valid = io_json_text(text);
    if (!valid)
        return PROF_NO_MEMORY;
    memcpy(text, json_string_value(valid), json_string_length(valid));
    json_decref(valid);
    return SB_OK;
}

sb_status prof_read_header(const char *path, sb_records_header *header) {
    size_t got = sizeof *header;
    memset(header, 0, sizeof *header);
    IO_TRY(read_at(path, header, &got, 0));
    if (memcmp(header->magic, SB_RECORDS_MAGIC, sizeof header->magic) != 0)
        return IO_INVALID("%s is not a file of samebits records", path);
    if (got < sizeof *header)
        return PROF_DAMAGED(path, "it is cut short");
    if (header->version > SB_RECORDS_VERSION)
        return IO_FAIL(SB_ERROR_UNSUPPORTED,
                       "%s has records of version %" PRIu32 ", but this samebits reads up to %d",
                       path, header->version, SB_RECORDS_VERSION);
    if (header->checksum != sb_header_checksum(header) || header->level > SB_PROF_L2 ||
        header->began_ns < 0 || header->began_ns > INT64_MAX / 2 ||
        header->rate < header->first_rate - header->first_rate / 16 ||
        header->rate > header->first_rate + header->first_rate / 16 ||
        header->dropped > (uint64_t)1 << 48 ||
        sb_progress_units(header->progress) * SB_UNIT > SB_LIVE_BYTES)
        return PROF_DAMAGED(path, "its header fails its check");
    IO_TRY(mend_text(header->host, sizeof header->host));
    IO_TRY(mend_text(header->program, sizeof header->program));
    return mend_text(header->library, sizeof header->library);
}

sb_status prof_reader_open(prof_reader *reader, const prof_file *file) {
    *reader = (prof_reader){file->path, file->progress, .offset = SB_CHUNKS_AT,
                            .block = malloc(SB_LIVE_BYTES)};
    return reader->block ? SB_OK : PROF_NO_MEMORY;
}

void prof_reader_close(prof_reader *reader) {
    free(reader->block);
    reader->block = NULL;
}

static sb_status read_chunk(prof_reader *reader) {
    sb_chunk_header chunk;
    IO_TRY(read_all(reader->path, &chunk, sizeof chunk, reader->offset));
    if (!chunk.bytes || chunk.bytes > SB_LIVE_BYTES || chunk.bytes % SB_UNIT)
        return PROF_DAMAGED(reader->path, "a chunk has an impossible size");
    IO_TRY(read_all(reader->path, reader->block, chunk.bytes, reader->offset + sizeof chunk));
    reader->end = reader->block + chunk.bytes;
    reader->offset += sizeof chunk + chunk.bytes;
    if (sb_checksum_units(reader->chunks_read, reader->block, reader->end) != chunk.checksum)
        return PROF_DAMAGED(reader->path, "a chunk fails its checksum");
    return SB_OK;
}

/* If the writer has emptied the live block since, the same records now start the next chunk. */
static sb_status read_live(prof_reader *reader) {
    const uint64_t units = sb_progress_units(reader->progress),
                   places[] = {SB_LIVE_AT, reader->offset + sizeof(sb_chunk_header)};
    for (int i = 0; i < 2; i++) {
        size_t bytes = units * SB_UNIT;
        IO_TRY(i ? read_at(reader->path, reader->block, &bytes, places[i])
                 : read_all(reader->path, reader->block, bytes, places[i]));
        reader->end = reader->block + bytes;
        if (bytes == units * SB_UNIT &&
            sb_progress(reader->chunks_read, units,
                        sb_checksum_units(reader->chunks_read, reader->block, reader->end)) ==
                reader->progress)
            return SB_OK;
    }
    return PROF_DAMAGED(reader->path, "its latest records fail their checksum");
}

static const struct {
    size_t bytes;
    bool has_text;
} layouts[] = {
    [SB_RECORD_TASK] = {sizeof(sb_task_record), false},
    [SB_RECORD_CALL] = {sizeof(sb_span_record), false},
    [SB_RECORD_RANGE] = {sizeof(sb_span_record), true},
    [SB_RECORD_DIGESTS] = {sizeof(sb_digests_record), false},
    [SB_RECORD_THREAD] = {sizeof(sb_value_record), false},
    [SB_RECORD_PATH] = {sizeof(sb_head), true},
    [SB_RECORD_LAUNCH] = {sizeof(sb_launch_record), false},
    [SB_RECORD_PLAN] = {sizeof(sb_plan_record), false},
    [SB_RECORD_OTHER] = {sizeof(sb_other_record), true},
    [SB_RECORD_OUTCOME] = {sizeof(sb_value_record), false},
    [SB_RECORD_SCALARS] = {sizeof(sb_scalars_record), false},
    [SB_RECORD_COUNTERS] = {sizeof(sb_counters_record), false},
    [SB_RECORD_REPACKED] = {sizeof(sb_value_record), false},
};

sb_status prof_read_record(prof_reader *reader, prof_record *record) {
    *record = (prof_record){0};
    while (reader->next == reader->end) {
        const uint64_t chunks = sb_progress_chunks(reader->progress);
        if (reader->chunks_read > chunks)
            return SB_OK;
        IO_TRY(reader->chunks_read < chunks ? read_chunk(reader) : read_live(reader));
        reader->next = reader->block;
        reader->chunks_read++;
    }
    const sb_head *head = (const sb_head *)reader->next;
    if (head->type & SB_SHORT_TASK) {
        reader->task = sb_lengthen_task(*(const uint64_t *)head, reader->task.start);
        *record =
            (prof_record){SB_RECORD_TASK, 0, (char *)&reader->task, sizeof reader->task, NULL};
        reader->next += SB_UNIT;
        return SB_OK;
    }
    const size_t size =
        head->type == SB_RECORD_TASK ? sizeof reader->task : (size_t)head->units * SB_UNIT;
    if (!head->type || head->type >= sizeof layouts / sizeof *layouts ||
        size < layouts[head->type].bytes + layouts[head->type].has_text ||
        size > (size_t)(reader->end - reader->next))
        return PROF_DAMAGED(reader->path, "a record has an impossible type or size");
    *record = (prof_record){(sb_record_type)head->type, head->detail, reader->next, size, NULL};
    reader->next += size;
    if (head->type == SB_RECORD_TASK)
        memcpy(&reader->task, head, sizeof reader->task);
    if (layouts[head->type].has_text) {
        record->text = record->bytes + layouts[head->type].bytes;
        record->bytes[size - 1] = '\0';
    }
    return SB_OK;
}
