#include "io/paths.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

int io_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Replaces what follows the first `kept` characters of the path. */
static bool set_tail(char path[PATH_MAX], int kept, const char *tail) {
    errno = ENAMETOOLONG;
    return snprintf(path + kept, (size_t)(PATH_MAX - kept), "%s", tail) < PATH_MAX - kept;
}

bool io_follow_links(const char *path, char target[PATH_MAX]) {
    /* A link that the system would not follow for this user is not followed here either. */
    struct stat file;
    if ((stat(path, &file) && errno != ENOENT) || !set_tail(target, 0, path))
        return false;
    for (int links = 0; links < MOST_LINKS; links++) {
        char next[PATH_MAX];
        const ssize_t length = readlink(target, next, sizeof next - 1);
        if (length < 0)
            return true;
        next[length] = '\0';
        if (!set_tail(target, *next == '/' ? 0 : io_folder_length(target), next))
            return false;
    }
    errno = ELOOP;
    return false;
}

static bool have_same_inode(const char *first, const char *second) {
    struct stat a, b;
    return !stat(first, &a) && !stat(second, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool io_is_same_file(const char *first, const char *second) {
    if (!strcmp(first, second) || have_same_inode(first, second))
        return true;
    char a[PATH_MAX], b[PATH_MAX];
    if (!io_follow_links(first, a) || !io_follow_links(second, b))
        return false;
    const int folder_a = io_folder_length(a), folder_b = io_folder_length(b);
    return !strcmp(a + folder_a, b + folder_b) && set_tail(a, folder_a, ".") &&
           set_tail(b, folder_b, ".") && have_same_inode(a, b);
}
