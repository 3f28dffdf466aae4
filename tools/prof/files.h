/* The files of a profile or a dump, and the records in each, checked as they are read. */
#ifndef SB_PROF_FILES_H
#define SB_PROF_FILES_H

#include "io/failure.h"
#include "runtime/trace/records.h"

#include <limits.h>
#include <stdbool.h>

#define PROF_NO_MEMORY IO_FAIL(SB_ERROR_MEMORY, "out of memory")

sb_status prof_join(char path[PATH_MAX], const char *directory, const char *name);

/* Makes room for one more item at `count`, doubling as needed. */
sb_status prof_grow(void *items_address, size_t count, size_t item_bytes);

/* One run of one process, or one stretch of it from a start to a stop. */
typedef struct prof_process {
    sb_records_header header; /* with the best rate, and the drops of all its files */
    int64_t id;               /* from 1 */
} prof_process;

typedef struct prof_file {
    char *path;
    size_t process;
    uint64_t progress; /* when the folder was read; a running writer may since have added more */
} prof_file;

/* Sorted by rank, and then by when they began. */
typedef struct prof_folder {
    prof_file *files;
    prof_process *processes;
    size_t file_count, process_count;
    uint64_t dropped;
} prof_folder;

/* A folder that holds nothing of that content gives an empty list. */
sb_status prof_folder_read(prof_folder *folder, const char *directory, sb_content content);
void prof_folder_release(prof_folder *folder);

sb_status prof_read_header(const char *path, sb_records_header *header);

typedef struct prof_reader {
    const char *path;
    uint64_t progress, chunks_read, offset;
    char *block, *next, *end;
    sb_task_record task; /* the latest, in its long form */
} prof_reader;

/* It reads the records that the file had when the folder was read. */
sb_status prof_reader_open(prof_reader *reader, const prof_file *file);
void prof_reader_close(prof_reader *reader);

/* Valid until the next. It is aligned, and its size suits its type. */
typedef struct prof_record {
    sb_record_type type; /* 0 at the end of the file */
    int detail;
    char *bytes;
    size_t size;
    const char *text; /* of a range, a path or another task; NULL otherwise */
} prof_record;

sb_status prof_read_record(prof_reader *reader, prof_record *record);

#define PROF_DAMAGED(path, reason) IO_INVALID("%s is damaged: %s", (path), (reason))

#endif
