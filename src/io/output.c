#include "io/output.h"

#include "io/failure.h"
#include "io/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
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

/* A signal must not end the process between the renames of outputs that belong together. */
enum { IDLE, RENAMING, ENDING };
static atomic_int phase;

static void replace_unfinished(const char *old, const char *new) {
    for (int i = 0; i < MOST_AT_ONCE; i++)
        if (atomic_compare_exchange_strong(&unfinished[i], &(const char *){old}, new))
            return;
}

static sb_status cannot_write(const char *path) {
    return IO_FAIL(SB_ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
}

static bool name_beside(const char *target, int attempt, const char *extension,
                        char name[PATH_MAX]) {
    errno = ENAMETOOLONG;
    return snprintf(name, PATH_MAX, "%.*s.samebits-%ld-%d.%s", io_folder_length(target), target,
                    (long)getpid(), attempt, extension) < PATH_MAX;
}

/* Not mkstemp, whose files ignore the umask. Returns a descriptor, or -1 with errno set. */
static int create_beside(const char *target, mode_t mode, char temporary[PATH_MAX]) {
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        if (!name_beside(target, attempt, "tmp", temporary))
            return -1;
        const int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
    return -1;
}

sb_status io_output_open(io_output *output, const char *path) {
    return io_output_open_with(output, path, NULL);
}

sb_status io_output_open_with(io_output *output, const char *path, const char *temporary) {
    struct stat old;
    output->open = false;
    output->error = 0;
    output->backup[0] = '\0';
    const bool replacing = stat(path, &old) == 0;
    if (replacing && !S_ISREG(old.st_mode))
        return IO_INVALID("cannot write %s: it is %s", path,
                          S_ISDIR(old.st_mode) ? "a directory" : "not a regular file");
    if (snprintf(output->path, PATH_MAX, "%s", path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return cannot_write(path);
    }
    /* A rename would replace a read-only file without asking. */
    if ((replacing && access(path, W_OK)) || !io_follow_links(path, output->target))
        return cannot_write(path);
    const mode_t mode = replacing ? old.st_mode & 0777 : 0666;

    snprintf(output->temporary, PATH_MAX, "%s", temporary ? temporary : "");
    output->descriptor = temporary ? open(temporary, O_WRONLY | O_TRUNC | O_CLOEXEC)
                                   : create_beside(output->target, mode, output->temporary);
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

static void close_output(io_output *output, bool sync) {
    /* EINVAL is a file system that has no notion of syncing. */
    if (!output->error && sync && fsync(output->descriptor) && errno != EINVAL)
        output->error = errno;
    if (close(output->descriptor) && !output->error)
        output->error = errno;
}

static void forget(io_output *output, bool is_renamed) {
    if (!is_renamed)
        unlink(output->temporary);
    replace_unfinished(output->temporary, NULL);
    output->open = false;
}

static sb_status outcome_of(const io_output *output) {
    errno = output->error;
    return output->error ? cannot_write(output->path) : SB_OK;
}

sb_status io_output_finish(io_output *output, bool sync) {
    close_output(output, sync);
    if (!output->error && rename(output->temporary, output->target))
        output->error = errno;
    forget(output, !output->error);
    return outcome_of(output);
}

/* Gives the file at the target, if there is one, a second name. False with errno set. */
static bool back_up(io_output *output) {
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        if (!name_beside(output->target, attempt, "old", output->backup))
            break;
        if (link(output->target, output->backup) == 0)
            return true;
        if (errno == EEXIST)
            continue;
        /* On a file system without hard links, the file itself has to step aside. */
        if (errno != ENOENT && rename(output->target, output->backup) == 0)
            return true;
        break;
    }
    output->backup[0] = '\0';
    return errno == ENOENT;
}

/* Returns how many were renamed. Nothing can fail after the last, so it needs no backup. */
static int rename_in_turn(io_output *outputs, int count) {
    for (int i = 0; i < count; i++) {
        io_output *output = &outputs[i];
        /* Where names ignore case, two new names show only now that they are one file. */
        for (int earlier = 0; earlier < i; earlier++)
            if (io_is_same_file(outputs[earlier].target, output->target))
                output->error = EEXIST;
        if (!output->error &&
            ((i < count - 1 && !back_up(output)) || rename(output->temporary, output->target)))
            output->error = errno;
        if (output->error)
            return i;
    }
    return count;
}

static sb_status roll_back(const io_output *output, bool is_renamed, sb_status failure) {
    if (!*output->backup) {
        if (is_renamed)
            unlink(output->target);
    } else if (io_is_same_file(output->backup, output->target)) {
        unlink(output->backup);
    } else if (rename(output->backup, output->target)) {
        return IO_FAIL(failure, "%s; the earlier %s is now %s", sb_last_error(), output->path,
                       output->backup);
    }
    return failure;
}

static void begin_renaming(sigset_t *usual) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, usual);
    while (!atomic_compare_exchange_weak(&phase, &(int){IDLE}, RENAMING))
        continue;
}

static void end_renaming(const sigset_t *usual) {
    atomic_store(&phase, IDLE);
    pthread_sigmask(SIG_SETMASK, usual, NULL);
}

sb_status io_output_finish_all(io_output *outputs, int count) {
    sb_status status = SB_OK;
    for (int i = 0; i < count; i++) {
        close_output(&outputs[i], status == SB_OK);
        status = status == SB_OK ? outcome_of(&outputs[i]) : status;
    }
    sigset_t usual;
    begin_renaming(&usual);
    const int renamed = status == SB_OK ? rename_in_turn(outputs, count) : 0;
    if (status == SB_OK && renamed < count)
        status = outcome_of(&outputs[renamed]);
    for (int i = 0; i < count; i++) {
        if (status != SB_OK)
            status = roll_back(&outputs[i], i < renamed, status);
        else if (*outputs[i].backup)
            unlink(outputs[i].backup);
        forget(&outputs[i], i < renamed);
    }
    end_renaming(&usual);
    return status;
}

void io_output_discard(io_output *output) {
    if (!output->open)
        return;
    close(output->descriptor);
    forget(output, false);
}

sb_status io_write_file(const char *path, const io_piece *pieces, int piece_count) {
    io_output output;
    IO_TRY(io_output_open(&output, path));
    for (int i = 0; i < piece_count; i++)
        io_output_write(&output, pieces[i].bytes, pieces[i].size);
    return io_output_finish(&output, true);
}

void io_abandon_writes(void) {
    /* The thread that renames has blocked its signals, so it is not this one. */
    while (atomic_load(&phase) != ENDING)
        atomic_compare_exchange_weak(&phase, &(int){IDLE}, ENDING);
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        const char *path = atomic_load(&unfinished[i]);
        if (path)
            unlink(path);
    }
}
