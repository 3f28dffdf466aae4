/* Bytes between ranks. Everything else is built on these messages, so MPI never adds anything. */
#ifndef SB_DIST_WIRE_H
#define SB_DIST_WIRE_H

#include "dist/mpi.h"

#include <stdatomic.h>

#define DIST_NO_MEMORY SB_FAIL(SB_ERROR_MEMORY, "out of memory")

/* In the order of sb_mesh_counters. */
enum {
    DIST_BYTES_SENT,
    DIST_BYTES_RECEIVED,
    DIST_MESSAGES_SENT,
    DIST_FLOPS,
    DIST_OPERAND_BYTES,
    DIST_GATHERED_OPERANDS,
    DIST_COUNTER_COUNT
};

/* A communicator of our own, which a mesh shares with its sub-meshes. */
typedef struct dist_wire {
    mpi_comm comm;
    int size, rank;
    atomic_bool is_broken; /* messages were abandoned, so later ones could be taken for them */
    _Atomic int64_t counters[DIST_COUNTER_COUNT];
    mpi_request *farewells;
} dist_wire;

/* A sub-mesh's tag has a bit for each of its axes. These are added to it. */
enum { DIST_TAG_TO_RECEIVER = 256, DIST_TAG_TO_SENDER = 512, DIST_TAG_FAREWELL = 1024 };

/* Some of a wire's ranks, numbered from 0. */
typedef struct dist_group {
    dist_wire *wire;
    int size, rank;
    const int *members;
    int send_tag, receive_tag;
} dist_group;

typedef struct dist_message {
    int peer;
    bool sends;
    char *bytes;
    size_t size; /* a receive may be given more room than it needs */
    mpi_request request;
} dist_message;

static inline void dist_count(dist_wire *wire, int counter, int64_t amount) {
    atomic_fetch_add_explicit(&wire->counters[counter], amount, memory_order_relaxed);
}

/* Moves all the messages at once, whatever their sizes. Those between two ranks pair up in order.
 * Unless they are `agreed`, a peer may never come: the wait then sleeps, and ends if it has left.
 * Only agreed bytes are counted. */
sb_status dist_move(const dist_group *group, dist_message *messages, int count, bool agreed);

sb_status dist_open_wire(dist_wire *wire, int communicator);

/* Closing takes two steps, so that several wires can close in any order. */
void dist_say_farewell(dist_wire *wire);
void dist_close_wire(dist_wire *wire);

/* For a loop that waits. It starts zeroed. */
typedef struct dist_patience {
    int64_t spins;
    double began;
} dist_patience;

/* Spins at first, then yields, and then sleeps if it may. Gives the seconds waited, roughly. */
double dist_pause(dist_patience *patience, bool may_sleep);

#endif
