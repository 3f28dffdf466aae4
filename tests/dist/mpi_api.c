#include <mpi.h>

#include "dist/mpi.h"
#include "gpu/declarations.h"

DIST_MPI_FUNCTIONS(SAME_FUNCTION)
SAME_CONSTANT(MPI_THREAD_MULTIPLE, DIST_THREAD_MULTIPLE)
SAME_CONSTANT(MPI_MAX_ERROR_STRING, DIST_MPI_TEXT_BYTES)
SAME_CONSTANT(MPI_MAX_LIBRARY_VERSION_STRING, DIST_MPI_TEXT_BYTES)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a term of a sum
#define DIFFERS(name, object) +((void *)(name) != (void *)&(object))

int main(void) {
    return (MPI_SUCCESS != 0) + (MPI_STATUS_IGNORE != NULL) DIST_MPI_HANDLES(DIFFERS);
}
