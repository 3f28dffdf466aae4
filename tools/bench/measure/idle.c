#include "bench/measure/idle.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pid_t watched;

void bench_watch_process(pid_t process) { watched = process; }

#ifdef __linux__
/* In proc(5)'s stat file, the state follows the command's name, which is in parentheses. */
static bool is_running(pid_t process, long thread) {
    char path[64], line[128] = "";
    snprintf(path, sizeof path, "/proc/%ld/task/%ld/stat", (long)process, thread);
    FILE *file = fopen(path, "re");
    if (!file) /* the thread has ended */
        return false;
    const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    return name_end && !strncmp(name_end, ") R", 3);
}

static bool is_busy(pid_t process) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%ld/task", (long)process);
    DIR *threads = opendir(path);
    bool busy = false;
    for (const struct dirent *entry; threads && !busy && (entry = readdir(threads));) {
        const long thread = strtol(entry->d_name, NULL, 10);
        busy = thread > 0 && thread != gettid() && is_running(process, thread);
    }
    if (threads)
        closedir(threads);
    return busy;
}
#else
/* Without /proc, only this process can be watched, by the time that it uses during a pause. */
static bool is_busy(pid_t process) {
    enum { PAUSE_US = 2000 };
    if (process != getpid())
        return false;
    const clock_t before = clock();
    usleep(PAUSE_US);
    return (double)(clock() - before) / CLOCKS_PER_SEC > PAUSE_US * 0.25e-6;
}
#endif

void bench_wait_until_idle(sb_bench_test *test) {
    static bool gave_up;
    const double deadline = sb_clock() + 2;
    while (!gave_up && (is_busy(getpid()) || (watched && is_busy(watched)))) {
        usleep(200);
        gave_up = sb_clock() > deadline;
        if (gave_up)
            sb_bench_warn(test, "some threads never go idle, so they slowed the other contenders");
    }
}
