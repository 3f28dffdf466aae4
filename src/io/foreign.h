/* Protects a file that another program wrote under a name that samebits also uses. */
#ifndef SB_IO_FOREIGN_H
#define SB_IO_FOREIGN_H

#include "samebits.h"

#include <stdbool.h>

/* Whether a write to `path` would lose anything: it is a link, or a file that is not empty. */
bool io_is_taken(const char *path);

/* Fails, and says that samebits did not write the file. */
sb_status io_refuse_foreign(const char *path);

/* Fails if `path` is taken by a file that lacks `mark` in its first 4 KiB. */
sb_status io_check_replaceable(const char *path, const char *mark);

#endif
