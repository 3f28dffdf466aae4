#include "io/foreign.h"

#include "io/failure.h"
#include "io/mapping.h"

#include <string.h>
#include <sys/stat.h>

enum { MARKED_BYTES = 4096 };

bool io_is_taken(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 && (!S_ISREG(about.st_mode) || about.st_size > 0);
}

sb_status io_refuse_foreign(const char *path) {
    return IO_INVALID("%.300s is in the way, and is not what samebits writes there; move it, or "
                      "choose another output",
                      path);
}

sb_status io_check_replaceable(const char *path, const char *mark) {
    io_mapping file;
    if (!io_is_taken(path))
        return SB_OK;
    IO_TRY(io_map(path, &file));
    const size_t size = file.size < MARKED_BYTES ? file.size : MARKED_BYTES;
    const bool is_ours = size && memmem(file.bytes, size, mark, strlen(mark));
    io_unmap(&file);
    return is_ours ? SB_OK : io_refuse_foreign(path);
}
