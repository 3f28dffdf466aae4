#include "dist/mpi.h"

#include "dist/launcher.h"
#include "samebits_dist.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#define LIBRARY "libmpi.40.dylib"
#else
#define LIBRARY "libmpi.so.40"
#endif

#ifndef SB_WITH_MPI
#define SB_WITH_MPI 1
#endif

#define FUNCTION_NAME(result, name, parameters) #name,
#define OBJECT_NAME(name, object) #object,

dist_mpi_table dist_mpi;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded;
static pid_t owner; /* the process in which MPI runs */
static void (*on_ending)(void);

/* Open MPI's components look for its symbols among the global ones. So must we, since a program
 * that names a handle has its own copy of that object. */
static sb_status load(void) {
    static const char *const names[] = {DIST_MPI_FUNCTIONS(FUNCTION_NAME)
                                            DIST_MPI_HANDLES(OBJECT_NAME)};
    if (!SB_WITH_MPI)
        return SB_FAIL(SB_ERROR_NOT_BUILT, "this build leaves MPI out; ./build.sh --mpi adds it");
    if (is_loaded)
        return SB_OK;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "%.250s; install Open MPI (Debian's openmpi-bin)",
                       dlerror());
    for (int i = 0; i < SB_COUNT(names); i++) {
        const void *found = dlsym(*names[i] == 'M' ? library : RTLD_DEFAULT, names[i]);
        if (!found)
            return SB_FAIL(SB_ERROR_UNSUPPORTED, LIBRARY " lacks %s", names[i]);
        memcpy((char *)&dist_mpi + i * sizeof found, (const void *)&found, sizeof found);
    }
    is_loaded = true;
    return SB_OK;
}

int sb_dist_available(void) {
    pthread_mutex_lock(&lock);
    const sb_status status = load();
    pthread_mutex_unlock(&lock);
    return status == SB_OK;
}

sb_status dist_check_mpi(int code) {
    if (!code)
        return SB_OK;
    char text[DIST_MPI_TEXT_BYTES] = "";
    dist_mpi.MPI_Error_string(code, text, &(int){0});
    return SB_FAIL(SB_ERROR_SYSTEM, "MPI failed: %s", text);
}

static bool is_finalized(void) {
    int finalized = 0;
    dist_mpi.MPI_Finalized(&finalized);
    return finalized;
}

static void finalize(void) {
    if (getpid() == owner && !is_finalized())
        dist_mpi.MPI_Finalize();
}

static int copy_nothing(mpi_comm comm, int key, void *state, void *value, void *copy, int *copies) {
    (void)comm, (void)key, (void)state, (void)value, (void)copy;
    return *copies = 0;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. */
static int announce_ending(mpi_comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    on_ending();
    return 0;
}

static sb_status start(void (*ending)(void)) {
    int is_running = 0, key;
    SB_TRY(load());
    if (is_finalized() || (owner && owner != getpid()))
        return SB_INVALID("MPI has been finalized, or was started before a fork");
    if (owner)
        return SB_OK;
    SB_TRY(dist_check_launcher());
    dist_mpi.MPI_Initialized(&is_running);
    if (!is_running) {
        SB_TRY(
            dist_check_mpi(dist_mpi.MPI_Init_thread(NULL, NULL, DIST_THREAD_MULTIPLE, &(int){0})));
        atexit(finalize);
    }
    owner = getpid();
    on_ending = ending;
    SB_TRY(
        dist_check_mpi(dist_mpi.MPI_Comm_create_keyval(copy_nothing, announce_ending, &key, NULL)));
    return dist_check_mpi(dist_mpi.MPI_Comm_set_attr(dist_mpi.MPI_COMM_SELF, key, NULL));
}

sb_status dist_start_mpi(void (*ending)(void)) {
    pthread_mutex_lock(&lock);
    const sb_status status = start(ending);
    pthread_mutex_unlock(&lock);
    SB_TRY(status);
    int size = 0;
    SB_TRY(dist_check_mpi(dist_mpi.MPI_Comm_size(dist_mpi.MPI_COMM_WORLD, &size)));
    return dist_check_world(size);
}
