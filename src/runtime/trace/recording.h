/* One process's share of a profile or a dump: its folder, and what its files have in common. */
#ifndef SB_RUNTIME_TRACE_RECORDING_H
#define SB_RUNTIME_TRACE_RECORDING_H

#include "runtime/trace/records.h"
#include "runtime/trace/ticks.h"

enum { SB_DIRECTORY_BYTES = 4096, SB_PATH_BYTES = SB_DIRECTORY_BYTES + 128 };

typedef struct sb_recording {
    char directory[SB_DIRECTORY_BYTES]; /* absolute, since the program may change its own */
    sb_records_header header;           /* `lane` is the next file's */
    sb_moment began;                    /* on CLOCK_MONOTONIC */
} sb_recording;

/* Makes the folder, with its parents. */
sb_status sb_recording_begin(sb_recording *recording, const char *directory, sb_content content,
                             sb_prof_level level);

/* In the child of a fork: a recording of its own, in the same folder. */
void sb_recording_restart(sb_recording *recording);

/* Makes the recording's folder of that name, and gives the path of a file in it, named after the
 * recording and `number`. */
sb_status sb_recording_path(const sb_recording *recording, const char *folder, uint64_t number,
                            const char *extension, char path[SB_PATH_BYTES]);

/* As pwrite, but all or nothing, and failing with EFBIG where the system would send SIGXFSZ. */
bool sb_write_at(int file, const void *data, size_t bytes, uint64_t offset);

#endif
