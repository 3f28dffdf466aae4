#include "io/output.h"

#include "io/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_WRITE = 1 << 30, /* macOS refuses a write of 2 GiB instead of shortening it */
    NAME_ATTEMPTS = 1000,
    MOST_AT_ONCE = 8
};

static const char *_Atomic unfinished[MOST_AT_ONCE];

static void replace_unfinished(const char *old, const char *new) {
    for (int i = 0; i < MOST_AT_ONCE; i++)
        if (atomic_compare_exchange_strong(&unfinished[i], &(const char *){old}, new))
            return;
}

static sb_status cannot_write(const char *path) {
    return IO_FAIL(SB_ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
}

/* Not mkstemp, whose files ignore the umask. Returns a descriptor, or -1 with errno set. */
static int create_beside(const char *target, mode_t mode, char temporary[PATH_MAX]) {
    const char *slash = strrchr(target, '/');
    const int directory_length = slash ? (int)(slash + 1 - target) : 0;
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        if (snprintf(temporary, PATH_MAX, "%.*s.samebits-%ld-%d.tmp", directory_length, target,
                     (long)getpid(), attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        const int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
    return -1;
}

sb_status io_output_open(io_output *output, const char *path) {
    struct stat old;
    output->open = false;
    output->error = 0;
    const bool replacing = stat(path, &old) == 0;
    if (replacing && !S_ISREG(old.st_mode))
        return IO_INVALID("cannot write %s: it is %s", path,
                          S_ISDIR(old.st_mode) ? "a directory" : "not a regular file");
    if (snprintf(output->path, PATH_MAX, "%s", path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return cannot_write(path);
    }
    memcpy(output->target, output->path, PATH_MAX);
    /* A rename would replace a read-only file without asking. */
    if (replacing && (access(path, W_OK) || !realpath(path, output->target)))
        return cannot_write(path);
    const mode_t mode = replacing ? old.st_mode & 0777 : 0666;

    output->descriptor = create_beside(output->target, mode, output->temporary);
    if (output->descriptor < 0)
        return cannot_write(path);
    output->open = true;
    replace_unfinished(NULL, output->temporary);
    if (replacing) /* to undo the umask; a file system without permissions may refuse */
        (void)fchmod(output->descriptor, mode);
    return SB_OK;
}

void io_output_write(io_output *output, const void *bytes, size_t size) {
    for (size_t done = 0; done < size && !output->error;) {
        const size_t left = size - done;
        const ssize_t written = write(output->descriptor, (const char *)bytes + done,
                                      left < LARGEST_WRITE ? left : LARGEST_WRITE);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            output->error = errno;
    }
}

sb_status io_output_finish(io_output *output, bool sync) {
    /* EINVAL is a file system that has no notion of syncing. */
    if (!output->error && sync && fsync(output->descriptor) && errno != EINVAL)
        output->error = errno;
    if (close(output->descriptor) && !output->error)
        output->error = errno;
    if (!output->error && rename(output->temporary, output->target))
        output->error = errno;
    if (output->error)
        unlink(output->temporary);
    replace_unfinished(output->temporary, NULL);
    output->open = false;
    errno = output->error;
    return output->error ? cannot_write(output->path) : SB_OK;
}

void io_output_discard(io_output *output) {
    if (!output->open)
        return;
    close(output->descriptor);
    unlink(output->temporary);
    replace_unfinished(output->temporary, NULL);
    output->open = false;
}

sb_status io_write_file(const char *path, const io_piece *pieces, int piece_count) {
    io_output output;
    IO_TRY(io_output_open(&output, path));
    for (int i = 0; i < piece_count; i++)
        io_output_write(&output, pieces[i].bytes, pieces[i].size);
    return io_output_finish(&output, true);
}

void io_abandon_writes(void) {
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        const char *path = atomic_load(&unfinished[i]);
        if (path)
            unlink(path);
    }
}
