/* soak SECONDS: callers play the scenes at once under ever-changing settings, while the main thread
 * changes the process's own, resizes the cache and forks. The bits and the memory must stay put. */
#include "base/thresholds.h"
#include "check/case.h"
#include "hardening/scenes.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLERS = 4, ALLOWED_GROWTH_KB = 2048 };

#ifdef __SANITIZE_THREAD__
enum { UNDER_TSAN = 1 }; /* whose children can start no thread, and whose own memory grows */
#else
enum { UNDER_TSAN = 0 };
#endif

static char usual[SCENE_COUNT][33];
static atomic_long plays, failures;
static atomic_bool is_over;

static bool plays_as_usual(int which) {
    char digest[33];
    const sb_status status = scenes[which].play(digest);
    if (status == SB_OK && !strcmp(digest, usual[which]))
        return true;
    printf("FAIL %s: %s\n", scenes[which].name, status == SB_OK ? "other bits" : sb_last_error());
    return false;
}

static void change_settings(sb_scope scope, uint64_t *seed) {
    const int isa = (int)(check_random(seed) % 4), threads = (int)(check_random(seed) % 6);
    sb_set(scope, SB_SETTING_LEVEL, (int)(check_random(seed) % 5) - 1);
    sb_set(scope, SB_SETTING_THREADS, threads ? threads : SB_INHERIT);
    sb_set(scope, SB_SETTING_ISA, sb_isa_available((sb_isa)isa) ? isa : SB_INHERIT);
}

static void *call_often(void *seed) {
    for (; !is_over && !failures; plays++) {
        change_settings(SB_SCOPE_THREAD, seed);
        failures += !plays_as_usual((int)(check_random(seed) % SCENE_COUNT));
    }
    return NULL;
}

static bool a_child_plays(uint64_t *seed) {
    const int which = UNDER_TSAN ? SCENE_PLANS : (int)(check_random(seed) % SCENE_COUNT);
    int ending = -1;
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);
        sb_set(SB_SCOPE_THREAD, SB_SETTING_THREADS, UNDER_TSAN ? 1 : 3);
        _exit(!plays_as_usual(which));
    }
    if (waitpid(child, &ending, 0) != child || ending)
        printf("FAIL a child ended with %#x\n", ending);
    return !ending;
}

static long resident_kb(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    const char *second = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    if (file)
        fclose(file);
    return second ? strtol(second, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024) : 0;
}

int main(int argc, char **argv) {
    const double seconds = argc > 1 ? strtod(argv[1], NULL) : 10, start = sb_clock();
    setvbuf(stdout, NULL, _IONBF, 0);
    sb_cycles_per_worker = 100;
    for (int i = 0; i < SCENE_COUNT; i++)
        failures += scenes[i].play(usual[i]) != SB_OK;
    pthread_t callers[CALLERS];
    uint64_t seeds[CALLERS + 1];
    for (int i = 0; i <= CALLERS; i++)
        seeds[i] = (uint64_t)i;
    for (int i = 0; i < CALLERS; i++)
        if (pthread_create(&callers[i], NULL, call_often, &seeds[i]) != 0)
            return 1;
    long forks = 0, peaks[2] = {0}; /* in each half */
    for (double now; (now = sb_clock() - start) < seconds && !failures; forks++) {
        uint64_t *seed = &seeds[CALLERS];
        change_settings(SB_SCOPE_PROCESS, seed);
        sb_cache_set_capacity((int64_t)(check_random(seed) % 3) * 30);
        if (forks % 16 == 0)
            sb_cache_clear();
        failures += !a_child_plays(seed);
        peaks[now > seconds / 2] = sb_max(peaks[now > seconds / 2], resident_kb());
        usleep(20000);
    }
    is_over = true;
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    const bool judges_memory = !UNDER_TSAN && seconds >= 60;
    failures += judges_memory && (!peaks[0] || peaks[1] > peaks[0] + ALLOWED_GROWTH_KB);
    printf("%ld scenes and %ld forks; at most %ld KB in the first half and %ld KB in the second%s\n"
           "%d passed, %ld failed\n",
           (long)plays, forks, peaks[0], peaks[1], judges_memory ? "" : " (not judged)", !failures,
           (long)failures);
    return failures > 0;
}
