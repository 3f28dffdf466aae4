#include "io/mapping.h"

#include "io/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static sb_status cannot_read(const char *path) {
    return IO_FAIL(SB_ERROR_SYSTEM, "cannot read %s: %s", path, strerror(errno));
}

static sb_status map_descriptor(const char *path, int descriptor, io_mapping *mapping) {
    struct stat file;
    if (fstat(descriptor, &file))
        return cannot_read(path);
    if (!S_ISREG(file.st_mode))
        return IO_INVALID("cannot read %s: it is %s", path,
                          S_ISDIR(file.st_mode) ? "a directory" : "not a regular file");
    if ((uintmax_t)file.st_size > PTRDIFF_MAX)
        return IO_FAIL(SB_ERROR_MEMORY, "cannot read %s: it exceeds the address space", path);
    if (file.st_size == 0)
        return SB_OK;
    const void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return cannot_read(path);
    *mapping = (io_mapping){bytes, (size_t)file.st_size};
    return SB_OK;
}

sb_status io_map(const char *path, io_mapping *mapping) {
    *mapping = (io_mapping){0};
    /* O_NONBLOCK, or a named pipe would wait for a writer before it could be refused. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return cannot_read(path);
    const sb_status status = map_descriptor(path, descriptor, mapping);
    close(descriptor);
    return status;
}

void io_unmap(io_mapping *mapping) {
    if (mapping->bytes)
        munmap((void *)mapping->bytes, mapping->size);
    *mapping = (io_mapping){0};
}
