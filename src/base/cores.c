#include "base/cores.h"

#include "base/base.h"
#include "base/cgroup.h"
#include "base/float_state.h"

#include <unistd.h>

static double quota_in(const char *folder, bool is_version_2) {
    return is_version_2
               ? sb_cgroup_number(folder, "cpu.max", 0) / sb_cgroup_number(folder, "cpu.max", 1)
               : sb_cgroup_number(folder, "cpu.cfs_quota_us", 0) /
                     sb_cgroup_number(folder, "cpu.cfs_period_us", 0);
}

int sb_quota_of_cores(const char *root) {
    /* The arithmetic must not raise the caller's flags, nor trap. */
    const sb_float_state state = sb_float_state_enter();
    const double quota = sb_cgroup_limit(root, "cpu", quota_in);
    const volatile int cores = quota > SB_MAX_THREADS ? 0 : (int)quota + ((int)quota < quota);
    sb_float_state_leave(state);
    return cores;
}

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <sched.h>

typedef struct runtimes {
    int count;
    char paths[8][1024];
} runtimes;

/* GCC's, LLVM's and Intel's, also under the names that wheels give their copies. */
static int note_openmp_runtime(struct dl_phdr_info *library, size_t size, void *context) {
    runtimes *found = context;
    const char *path = library->dlpi_name;
    (void)size;
    if (strstr(path, "/libgomp") || strstr(path, "/libomp") || strstr(path, "/libiomp"))
        snprintf(found->paths[found->count++], sizeof found->paths[0], "%s", path);
    return found->count == SB_COUNT(found->paths);
}

static void add_places(void *runtime, cpu_set_t *cores) {
    int (*count_places)(void), (*count_cores)(int), numbers[CPU_SETSIZE];
    void (*list_cores)(int, int *);
    *(void **)&count_places = dlsym(runtime, "omp_get_num_places");
    *(void **)&count_cores = dlsym(runtime, "omp_get_place_num_procs");
    *(void **)&list_cores = dlsym(runtime, "omp_get_place_proc_ids");
    const int places = count_places && count_cores && list_cores ? count_places() : 0;
    for (int place = 0; place < places; place++) {
        const int count = count_cores(place) <= CPU_SETSIZE ? count_cores(place) : 0;
        if (count)
            list_cores(place, numbers);
        for (int i = 0; i < count; i++)
            CPU_SET((size_t)numbers[i], cores);
    }
}

/* The cores of all the places to which OpenMP binds threads. False if it binds none. */
static bool find_openmp_cores(cpu_set_t *cores) {
    runtimes found = {0};
    CPU_ZERO(cores);
    if (getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") ||
        getenv("KMP_AFFINITY"))
        dl_iterate_phdr(note_openmp_runtime, &found);
    for (int i = 0; i < found.count; i++) {
        void *runtime = dlopen(found.paths[i], RTLD_LAZY | RTLD_NOLOAD);
        if (runtime) {
            add_places(runtime, cores);
            dlclose(runtime);
        }
    }
    return CPU_COUNT(cores) > 0;
}

static int count_allowed_cores(void) {
    cpu_set_t allowed;
    if (find_openmp_cores(&allowed) || sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

void sb_unbind_thread(pthread_t thread) {
    cpu_set_t cores;
    if (find_openmp_cores(&cores))
        pthread_setaffinity_np(thread, sizeof cores, &cores);
}
#else
static int count_allowed_cores(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }
void sb_unbind_thread(pthread_t thread) { (void)thread; }
#endif

int sb_usable_cores(void) {
    const int allowed = count_allowed_cores(), quota = sb_quota_of_cores("");
    return quota ? (int)sb_min(allowed, quota) : allowed;
}
