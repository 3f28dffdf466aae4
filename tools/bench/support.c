#include "bench/support.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *name;
    const char *text;
} files[] = {
#include "support_files.h"
};

static char folder[PATH_MAX - 64];

bench_path bench_support_path(const char *name) {
    bench_path path;
    snprintf(path.text, sizeof path.text, "%s/%.60s", folder, name);
    return path;
}

sb_bench_code bench_unpack_support(void) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    snprintf(folder, sizeof folder, "%s/samebits-XXXXXX", parent);
    bool failed = !mkdtemp(folder);
    if (failed)
        *folder = '\0';
    for (int i = 0; !failed && i < SB_COUNT(files); i++) {
        FILE *file = fopen(bench_support_path(files[i].name).text, "we");
        failed = !file || fputs(files[i].text, file) < 0;
        failed |= file && fclose(file);
    }
    return failed ? BENCH_FAIL(SB_BENCH_SYSTEM, "cannot write in the temporary folder %s: %s",
                               parent, strerror(errno))
                  : SB_BENCH_OK;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void bench_remove_tree(const char *path) { nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

void bench_remove_support(void) {
    if (*folder)
        bench_remove_tree(folder);
}
