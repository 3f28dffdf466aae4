#include "dist/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct clue {
    const char *variable;
    long alone; /* its value in a job of one process: 1 for a count, and 0 for a rank */
    const char *launcher;
} clue;

#define OPEN_MPI_SIZE "OMPI_COMM_WORLD_SIZE"

/* SLURM_NTASKS is not here, since a batch script has it too, and runs only once. */
static const clue clues[] = {
    {"PMI_SIZE", 1, "another MPI's launcher"},
    {"PMI_ID", 0, "another MPI's launcher"},
    {"MPI_LOCALNRANKS", 1, "another MPI's launcher"},
    {"MV2_COMM_WORLD_SIZE", 1, "MVAPICH's launcher"},
    {"SLURM_STEP_NUM_TASKS", 1, "srun"},
    {"FLUX_JOB_SIZE", 1, "Flux"},
    {"JSM_NAMESPACE_SIZE", 1, "jsrun"},
    {"PALS_LOCAL_SIZE", 1, "Cray's launcher"},
    {"PALS_RANKID", 0, "Cray's launcher"},
    {"ALPS_APP_PE", 0, "Cray's launcher"},
    {"WORLD_SIZE", 1, "torchrun or its like"},
};

/* What a launcher that uses PMIx had set. Open MPI overwrites both as it starts a job of its own.
 */
static char pmix_job[256];
static long pmix_rank;

static const char *text_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? text : "";
}

static long number_in(const char *variable) { return strtol(text_in(variable), NULL, 10); }

static sb_status refuse(const char *launcher, const char *variable) {
    return SB_FAIL(SB_ERROR_UNSUPPORTED,
                   "%s started this process, as %s shows, but the Open MPI library that is loaded "
                   "cannot join that job, so each rank would run alone. Use that library's own "
                   "mpirun, or set LD_LIBRARY_PATH to the library of another Open MPI's. To run "
                   "alone, unset that variable",
                   launcher, variable);
}

sb_status dist_check_launcher(void) {
    static const char *const variables[] = {"PMI_SIZE", "PMI_PORT"};
    for (int i = 0; i < SB_COUNT(variables); i++)
        if (getenv(variables[i]) && !getenv("PMIX_RANK") && !getenv(OPEN_MPI_SIZE))
            return refuse("another MPI's launcher", variables[i]);
    snprintf(pmix_job, sizeof pmix_job, "%s", text_in("PMIX_NAMESPACE"));
    pmix_rank = number_in("PMIX_RANK");
    return SB_OK;
}

sb_status dist_check_world(int size) {
    if (size > 1)
        return SB_OK;
    /* Open MPI's mpirun may itself run under srun or the like, whose variables then say nothing. */
    if (getenv(OPEN_MPI_SIZE))
        return number_in(OPEN_MPI_SIZE) > 1 ? refuse("another Open MPI's mpirun", OPEN_MPI_SIZE)
                                            : SB_OK;
    for (int i = 0; i < SB_COUNT(clues); i++)
        if (number_in(clues[i].variable) > clues[i].alone)
            return refuse(clues[i].launcher, clues[i].variable);
    if (*pmix_job && strcmp(pmix_job, text_in("PMIX_NAMESPACE")) != 0)
        return refuse("a launcher that uses PMIx", "PMIX_NAMESPACE");
    return pmix_rank > 0 ? refuse("a launcher that uses PMIx", "PMIX_RANK") : SB_OK;
}
