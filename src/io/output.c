#include "io/output.h"

#include "io/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_WRITE = 1 << 30, /* macOS refuses a write of 2 GiB instead of shortening it */
    NAME_ATTEMPTS = 1000
};

static const char *_Atomic unfinished_path;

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

static bool write_pieces(int descriptor, const io_piece *pieces, int piece_count) {
    for (const io_piece *piece = pieces; piece < pieces + piece_count; piece++) {
        for (size_t done = 0; done < piece->size;) {
            const size_t left = piece->size - done;
            const ssize_t written = write(descriptor, (const char *)piece->bytes + done,
                                          left < LARGEST_WRITE ? left : LARGEST_WRITE);
            if (written >= 0)
                done += (size_t)written;
            else if (errno != EINTR)
                return false;
        }
    }
    /* EINVAL is a file system that has no notion of syncing. */
    return fsync(descriptor) == 0 || errno == EINVAL;
}

sb_status io_write_file(const char *path, const io_piece *pieces, int piece_count) {
    char resolved[PATH_MAX], temporary[PATH_MAX];
    struct stat old;
    const bool replacing = stat(path, &old) == 0;
    if (replacing && !S_ISREG(old.st_mode))
        return IO_INVALID("cannot write %s: it is %s", path,
                          S_ISDIR(old.st_mode) ? "a directory" : "not a regular file");
    /* A rename would replace a read-only file without asking. */
    if (replacing && (access(path, W_OK) || !realpath(path, resolved)))
        return cannot_write(path);
    const char *target = replacing ? resolved : path;
    const mode_t mode = replacing ? old.st_mode & 0777 : 0666;

    const int descriptor = create_beside(target, mode, temporary);
    if (descriptor < 0)
        return cannot_write(path);
    unfinished_path = temporary;
    if (replacing) /* to undo the umask; a file system without permissions may refuse */
        (void)fchmod(descriptor, mode);
    sb_status status = write_pieces(descriptor, pieces, piece_count) ? SB_OK : cannot_write(path);
    if (close(descriptor) && status == SB_OK)
        status = cannot_write(path);
    if (status == SB_OK && rename(temporary, target))
        status = cannot_write(path);
    if (status != SB_OK)
        unlink(temporary);
    unfinished_path = NULL;
    return status;
}

void io_abandon_write(void) {
    const char *path = atomic_load(&unfinished_path);
    if (path)
        unlink(path);
}
