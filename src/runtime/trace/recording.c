#include "runtime/trace/recording.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(PATH_MAX <= SB_DIRECTORY_BYTES, "realpath's result fits");

/* Long enough for a rate that is good to a part in a few thousand. Lanes improve on it. */
enum { CALIBRATION_NS = 100000 };

static sb_status make_folder(const char *path) {
    struct stat found;
    if (mkdir(path, 0777) == 0)
        return SB_OK;
    const int error = errno;
    if (stat(path, &found) == 0 && S_ISDIR(found.st_mode))
        return SB_OK;
    return SB_FAIL(SB_ERROR_SYSTEM, "cannot make the folder %.300s: %s", path,
                   error == EEXIST ? "a file has that name" : strerror(error));
}

static sb_status make_folders(const char *directory, char absolute[SB_DIRECTORY_BYTES]) {
    char path[SB_DIRECTORY_BYTES];
    if (!directory || !*directory)
        return SB_INVALID("the folder to record in has no name");
    if (snprintf(path, sizeof path, "%s", directory) >= (int)sizeof path)
        return SB_INVALID("the folder's name is longer than %zu bytes", sizeof path - 1);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        SB_TRY(make_folder(path));
        *slash = '/';
    }
    SB_TRY(make_folder(path));
    if (!realpath(path, absolute))
        return SB_FAIL(SB_ERROR_SYSTEM, "cannot find %.300s: %s", path, strerror(errno));
    return SB_OK;
}

/* As Open MPI, MPICH, torchrun and Slurm tell it. */
static uint32_t find_rank(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK",
                                            "SLURM_PROCID"};
    for (int i = 0; i < SB_COUNT(variables); i++) {
        const char *text = getenv(variables[i]);
        char *end;
        const long rank = text ? strtol(text, &end, 10) : -1;
        if (rank >= 0 && rank <= INT32_MAX && end != text && !*end)
            return (uint32_t)rank;
    }
    return 0;
}

static const char *program_name(void) {
#ifdef __APPLE__
    return getprogname();
#else
    return program_invocation_short_name;
#endif
}

void sb_recording_restart(sb_recording *recording) {
    const sb_moment now = sb_read_clocks(CLOCK_REALTIME);
    recording->header.pid = (uint32_t)getpid();
    recording->header.rank = find_rank();
    recording->header.lane = 0;
    recording->header.began_ns = now.ns;
    recording->header.began_ticks = now.ticks;
}

sb_status sb_recording_begin(sb_recording *recording, const char *directory, sb_content content,
                             sb_prof_level level) {
    SB_TRY(make_folders(directory, recording->directory));
    sb_records_header *header = &recording->header;
    *header = (sb_records_header){
        .version = SB_RECORDS_VERSION, .content = content, .level = level, .library = SB_VERSION};
    memcpy(header->magic, SB_RECORDS_MAGIC, sizeof header->magic);
    gethostname(header->host, sizeof header->host - 1);
    snprintf(header->program, sizeof header->program, "%s", program_name());

    sb_moment now = recording->began = sb_read_clocks(CLOCK_MONOTONIC);
    while (sb_ticks_are_counted && now.ns - recording->began.ns < CALIBRATION_NS)
        now = sb_read_clocks(CLOCK_MONOTONIC);
    header->rate = header->first_rate = sb_tick_rate(recording->began, now);
    header->rate_ticks = now.ticks - recording->began.ticks;
    sb_recording_restart(recording);
    return SB_OK;
}

sb_status sb_recording_path(const sb_recording *recording, const char *folder, uint64_t number,
                            const char *extension, char path[SB_PATH_BYTES]) {
    const int length = snprintf(path, SB_PATH_BYTES, "%s/%s", recording->directory, folder);
    SB_TRY(make_folder(path));
    snprintf(path + length, (size_t)(SB_PATH_BYTES - length), "/" SB_RECORDS_NAME ".%s",
             recording->header.began_ns, recording->header.pid, number, extension);
    return SB_OK;
}

bool sb_write_at(int file, const void *data, size_t bytes, uint64_t offset) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    for (size_t done = 0; done < bytes;) {
        const ssize_t written =
            pwrite(file, (const char *)data + done,
                   (size_t)sb_min((int64_t)(bytes - done), 1 << 30), (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}
