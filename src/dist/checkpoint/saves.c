/* A save goes into a folder of its own, and renaming its index over the old one is what makes it
 * the checkpoint. Only then is the old save removed.
 *
 * Two jobs may save at once, on a file system without locks. So a save begins by making a folder
 * with the highest number, and in it the empty file that will become its index. It then removes
 * that file from each earlier save. An earlier save has thus either been published already, or
 * never can be, and its parts are safe to remove. */
#include "dist/checkpoint/saves.h"

#include "dist/checkpoint/files.h"
#include "io/output.h"
#include "samebits_dist.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY ".samebits-*.tmp"
#define PENDING_INDEX DIST_SAVE "/.samebits-index.tmp"

/* The number of the next save in the listing, or 0 at its end. */
static int64_t next_save(DIR *folder) {
    for (const struct dirent *file; folder && (file = readdir(folder));) {
        const char *dash = strchr(file->d_name, '-');
        const long long number = dash ? strtoll(dash + 1, NULL, 10) : 0;
        char name[32];
        snprintf(name, sizeof name, DIST_SAVE, number);
        if (number > 0 && number < INT64_MAX - 1 && !strcmp(name, file->d_name))
            return number;
    }
    return 0;
}

static int64_t latest_save(const char *directory) {
    DIR *folder = opendir(directory);
    int64_t latest = 0;
    for (int64_t save; (save = next_save(folder));)
        latest = sb_max(latest, save);
    if (folder)
        closedir(folder);
    return latest;
}

static void cancel_save(int parent, int64_t save) {
    char name[64];
    snprintf(name, sizeof name, PENDING_INDEX, (long long)save);
    unlinkat(parent, name, 0);
}

/* What cannot be removed only takes room. Files that no save wrote are left alone. */
static void remove_save(int parent, int64_t save) {
    char name[32];
    snprintf(name, sizeof name, DIST_SAVE, (long long)save);
    DIR *folder = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    for (const struct dirent *file; folder && (file = readdir(folder));)
        if (!fnmatch("part-*.safetensors", file->d_name, 0) || !fnmatch(TEMPORARY, file->d_name, 0))
            unlinkat(dirfd(folder), file->d_name, 0);
    if (folder)
        closedir(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void for_earlier_saves(const char *directory, int64_t save, int64_t spared,
                              void (*act)(int parent, int64_t save)) {
    DIR *folder = opendir(directory);
    if (!folder)
        return;
    for (int64_t other; (other = next_save(folder));)
        if (other < save && other != spared)
            act(dirfd(folder), other);
    closedir(folder);
}

/* So that the names in it outlast a power cut. Some file systems have no notion of that. */
static void sync_folder(const char *path) {
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        (void)fsync(folder);
        close(folder);
    }
}

/* The save that the index names, or 0 if there is no index. */
static sb_status published_save(const char *directory, int64_t *save) {
    char path[PATH_MAX];
    json_t *index = NULL;
    *save = 0;
    SB_TRY(dist_path(path, directory, DIST_INDEX));
    if (!access(path, F_OK) && dist_load_index(directory, &index, save) != SB_OK)
        return SB_INVALID("it is left as it is, and nothing is saved: %s", sb_last_error());
    json_decref(index);
    return SB_OK;
}

static sb_status cannot_make(const char *path) {
    return SB_FAIL(SB_ERROR_SYSTEM, "cannot make %.400s: %s", path, strerror(errno));
}

static sb_status overtaken(const char *directory) {
    return SB_FAIL(SB_ERROR_SYSTEM,
                   "this save is dropped, since another job began to save to %.300s meanwhile; "
                   "give each job a folder of its own",
                   directory);
}

static sb_status make_save(const char *directory, int64_t save) {
    char path[PATH_MAX];
    SB_TRY(dist_path(path, directory, DIST_SAVE, (long long)save));
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return cannot_make(path);
    }
    if (mkdir(path, 0777) != 0)
        return errno == EEXIST ? overtaken(directory) : cannot_make(path);
    SB_TRY(dist_path(path, directory, PENDING_INDEX, (long long)save));
    const int pending = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (pending < 0)
        return dist_explain_save(directory, save, cannot_make(path));
    close(pending);
    /* A later save that began before that file was there could not cancel this one. */
    return latest_save(directory) > save ? overtaken(directory) : SB_OK;
}

sb_status sb_checkpoint_begin(const char *directory, int64_t *save) {
    int64_t published;
    if (!save)
        return SB_INVALID("sb_checkpoint_begin was given NULL for its result");
    *save = 0;
    SB_TRY(published_save(directory, &published));
    const int64_t latest = latest_save(directory);
    *save = sb_max(published, latest) + 1;
    SB_TRY(make_save(directory, *save));
    for_earlier_saves(directory, *save, 0, cancel_save);
    SB_TRY(published_save(directory, &published));
    for_earlier_saves(directory, *save, published, remove_save);
    return SB_OK;
}

sb_status dist_publish_save(const char *directory, int64_t save, const char *text) {
    char path[PATH_MAX], pending[PATH_MAX];
    io_output output;
    SB_TRY(dist_path(path, directory, DIST_SAVE, (long long)save));
    sync_folder(path);
    sync_folder(directory);
    SB_TRY(dist_path(path, directory, DIST_INDEX));
    SB_TRY(dist_path(pending, directory, PENDING_INDEX, (long long)save));
    SB_TRY(io_output_open_with(&output, path, pending));
    io_output_write(&output, text, strlen(text));
    io_output_write(&output, "\n", 1);
    SB_TRY(io_output_finish(&output, true));
    sync_folder(directory);
    for_earlier_saves(directory, save, 0, remove_save);
    return SB_OK;
}

sb_status dist_explain_save(const char *directory, int64_t save, sb_status status) {
    return status != SB_OK && directory && latest_save(directory) > save ? overtaken(directory)
                                                                         : status;
}
