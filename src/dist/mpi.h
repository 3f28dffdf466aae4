/* The part of Open MPI that is used, loaded when it is first asked for, so that nothing needs it to
 * build or to start. tests/dist/mpi_api.c holds every line to Open MPI's mpi.h. */
#ifndef SB_DIST_MPI_H
#define SB_DIST_MPI_H

#include "base/base.h"

typedef struct ompi_communicator_t *mpi_comm;
typedef struct ompi_datatype_t *mpi_type;
typedef struct ompi_op_t *mpi_op;
typedef struct ompi_request_t *mpi_request;
struct ompi_status_public_t;

#define DIST_STATUS struct ompi_status_public_t *
#define DIST_ELEMENTS int, mpi_type
#define DIST_ADDRESSEE int, int, mpi_comm

#define DIST_MPI_FUNCTIONS(X)                                                                      \
    X(int, MPI_Initialized, (int *))                                                               \
    X(int, MPI_Finalized, (int *))                                                                 \
    X(int, MPI_Init_thread, (int *, char ***, int, int *))                                         \
    X(int, MPI_Query_thread, (int *))                                                              \
    X(int, MPI_Finalize, (void))                                                                   \
    X(int, MPI_Error_string, (int, char *, int *))                                                 \
    X(int, MPI_Get_library_version, (char *, int *))                                               \
    X(mpi_comm, MPI_Comm_f2c, (int))                                                               \
    X(int, MPI_Comm_dup, (mpi_comm, mpi_comm *))                                                   \
    X(int, MPI_Comm_free, (mpi_comm *))                                                            \
    X(int, MPI_Comm_rank, (mpi_comm, int *))                                                       \
    X(int, MPI_Comm_size, (mpi_comm, int *))                                                       \
    X(int, MPI_Comm_create_keyval,                                                                 \
      (int (*)(mpi_comm, int, void *, void *, void *, int *),                                      \
       int (*)(mpi_comm, int, void *, void *), int *, void *))                                     \
    X(int, MPI_Comm_set_attr, (mpi_comm, int, void *))                                             \
    X(int, MPI_Isend, (const void *, DIST_ELEMENTS, DIST_ADDRESSEE, mpi_request *))                \
    X(int, MPI_Irecv, (void *, DIST_ELEMENTS, DIST_ADDRESSEE, mpi_request *))                      \
    X(int, MPI_Iprobe, (DIST_ADDRESSEE, int *, DIST_STATUS))                                       \
    X(int, MPI_Test, (mpi_request *, int *, DIST_STATUS))                                          \
    X(int, MPI_Cancel, (mpi_request *))                                                            \
    X(int, MPI_Request_free, (mpi_request *))                                                      \
    /* The rest is for the benchmark's peer. */                                                    \
    X(int, MPI_Barrier, (mpi_comm))                                                                \
    X(int, MPI_Allreduce, (const void *, void *, DIST_ELEMENTS, mpi_op, mpi_comm))                 \
    X(int, MPI_Reduce_scatter_block, (const void *, void *, DIST_ELEMENTS, mpi_op, mpi_comm))      \
    X(int, MPI_Allgather, (const void *, DIST_ELEMENTS, void *, DIST_ELEMENTS, mpi_comm))          \
    X(int, MPI_Alltoall, (const void *, DIST_ELEMENTS, void *, DIST_ELEMENTS, mpi_comm))           \
    X(int, MPI_Bcast, (void *, DIST_ELEMENTS, int, mpi_comm))                                      \
    X(int, MPI_Sendrecv,                                                                           \
      (const void *, DIST_ELEMENTS, int, int, void *, DIST_ELEMENTS, DIST_ADDRESSEE, DIST_STATUS))

/* X(standard name, the object whose address it is) */
#define DIST_MPI_HANDLES(X)                                                                        \
    X(MPI_COMM_WORLD, ompi_mpi_comm_world)                                                         \
    X(MPI_COMM_SELF, ompi_mpi_comm_self)                                                           \
    X(MPI_COMM_NULL, ompi_mpi_comm_null)                                                           \
    X(MPI_BYTE, ompi_mpi_byte)                                                                     \
    X(MPI_FLOAT, ompi_mpi_float)                                                                   \
    X(MPI_DOUBLE, ompi_mpi_double)                                                                 \
    X(MPI_SUM, ompi_mpi_op_sum)                                                                    \
    X(MPI_PROD, ompi_mpi_op_prod)                                                                  \
    X(MPI_MAX, ompi_mpi_op_max)                                                                    \
    X(MPI_MIN, ompi_mpi_op_min)

enum { DIST_THREAD_MULTIPLE = 3, DIST_MPI_TEXT_BYTES = 256 };

#ifndef MPI_VERSION
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define DIST_POINTER(result, name, parameters) result(*name) parameters;
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define DIST_HANDLE(name, object) void *name;

typedef struct dist_mpi_table {
    DIST_MPI_FUNCTIONS(DIST_POINTER)
    DIST_MPI_HANDLES(DIST_HANDLE)
} dist_mpi_table;

extern dist_mpi_table dist_mpi;
#endif

/* Loads MPI, and starts it unless the program has. `ending` is called as MPI is finalized.
 * It fails if MPI has not joined the launcher's job. */
sb_status dist_start_mpi(void (*ending)(void));

/* For what an MPI function returned. */
sb_status dist_check_mpi(int code);

#endif
