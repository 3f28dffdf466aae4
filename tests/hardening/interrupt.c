/* Preloaded, it breaks off the Nth step of writing files. With INTERRUPT=full:N, the disk is full
 * from there on; with kill:N, the process is killed there. A write gets half way first. It then
 * creates the file that INTERRUPTED names. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long steps;

static bool breaks_off(void) {
    const char *plan = getenv("INTERRUPT"), *marker = getenv("INTERRUPTED");
    if (!plan || !marker || steps++ < strtol(plan + 5, NULL, 10))
        return false;
    close(open(marker, O_WRONLY | O_CREAT, 0666));
    return true;
}

static int fail(void) {
    const char *plan = getenv("INTERRUPT");
    if (plan && *plan == 'k')
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

static bool is_file(int descriptor) {
    struct stat facts;
    return fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t write(int descriptor, const void *bytes, size_t count) {
    const bool broken = is_file(descriptor) && breaks_off();
    const ssize_t written = syscall(SYS_write, descriptor, bytes, count >> broken);
    return broken ? fail() : written;
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off64_t offset) {
    const bool broken = is_file(descriptor) && breaks_off();
    const ssize_t written = syscall(SYS_pwrite64, descriptor, bytes, count >> broken, offset);
    return broken ? fail() : written;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t offset) {
    return pwrite64(descriptor, bytes, count, offset);
}

/* Nothing here outlives the machine, so there is no need to wait for the disk. */
int fsync(int descriptor) { return is_file(descriptor) && breaks_off() ? fail() : 0; }

int rename(const char *from, const char *to) {
    return breaks_off() ? fail() : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
