/* Which file a path leads to, whether or not that exists yet. */
#ifndef SB_IO_PATHS_H
#define SB_IO_PATHS_H

#include <limits.h>
#include <stdbool.h>

/* The length of the path up to and including its last slash. */
int io_folder_length(const char *path);

/* Follows symbolic links until the last component is none. Unlike realpath, it also follows a link
 * to a file that has yet to be made. False with errno set. */
bool io_follow_links(const char *path, char target[PATH_MAX]);

/* Whether writing to the two paths would write one file, under any spelling and through any link.
 */
bool io_is_same_file(const char *first, const char *second);

#endif
