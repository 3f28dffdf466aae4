/* Loads plug-ins. A C file is first compiled against the headers that this command carries. */
#include "base/sized.h"
#include "bench/isolate.h"
#include "bench/python/adapter.h"
#include "bench/registry.h"
#include "bench/shared_library.h"
#include "bench/support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The plug-in may have been compiled against an older header, whose structs are shorter. */
static sb_bench_code register_copy(const sb_bench_adapter *given) {
    sb_bench_adapter adapter = {.size = sizeof adapter};
    sb_bench_runner runner = {.size = sizeof runner};
    if (SB_READ_SIZED(sb_bench_adapter, runner, &adapter, given) != SB_OK ||
        (adapter.runner && SB_READ_SIZED(sb_bench_runner, close, &runner, adapter.runner) != SB_OK))
        return BENCH_INVALID("%s", sb_last_error());
    struct {
        sb_bench_adapter adapter;
        sb_bench_runner runner;
    } *copy = malloc(sizeof *copy);
    if (!copy)
        return BENCH_NO_MEMORY;
    copy->adapter = adapter;
    copy->runner = runner;
    copy->adapter.runner = adapter.runner ? &copy->runner : NULL;
    const sb_bench_code code = bench_register(&copy->adapter);
    if (code != SB_BENCH_OK)
        free(copy);
    return code;
}

static const double compile_seconds = 300;

typedef struct compilation {
    const char *source;
    bench_path library;
} compilation;

static sb_bench_code load_library(const char *path) {
    void *library;
    const sb_bench_adapter *const *adapters;
    BENCH_TRY(bench_open_library(path, &library));
    if (bench_find_symbol(library, "sb_bench_plugin_adapters", &adapters) != SB_BENCH_OK)
        return BENCH_INVALID("it has no SB_BENCH_REGISTER");
    for (; *adapters; adapters++)
        BENCH_TRY(register_copy(*adapters));
    return SB_BENCH_OK;
}

/* The shell splits CC and CFLAGS into words, as make would. The paths stay arguments. */
static sb_bench_code compile(void *context, json_t *answer) {
    static const char script[] =
        "set -f; exec ${CC:-cc} -O2 -fPIC -shared -I\"$1\" -o \"$2\" \"$3$4\" $CFLAGS -lm";
    const compilation *job = context;
    (void)answer;
    const bench_path headers = bench_support_path("");
    const char *const words[] = {"sh",
                                 "-c",
                                 script,
                                 "sh",
                                 headers.text,
                                 job->library.text,
                                 job->source[0] == '/' ? "" : "./",
                                 job->source,
                                 NULL};
    return bench_run_program(words);
}

static sb_bench_code load_source(const char *path) {
    static int count;
    char name[32];
    snprintf(name, sizeof name, "plugin%d.so", count++);
    compilation job = {path, bench_support_path(name)};
    json_t *answer;
    const sb_bench_code code = bench_isolate(compile, &job, compile_seconds, &answer);
    json_decref(answer);
    BENCH_TRY(bench_blame("it does not compile", code));
    return load_library(job.library.text);
}

sb_bench_code bench_load_plugin(const char *path) {
    const char *extension = strrchr(path, '.');
    if (access(path, R_OK))
        return BENCH_INVALID("cannot read the plug-in %s: %s", path, strerror(errno));
    if (extension && !strcmp(extension, ".py"))
        return bench_blame(path, bench_load_python_plugin(path));
    return bench_blame(path, extension && !strcmp(extension, ".c") ? load_source(path)
                                                                   : load_library(path));
}
