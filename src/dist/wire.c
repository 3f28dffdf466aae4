#include "dist/wire.h"

#include "samebits_dist.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

enum { SPINS = 256, LARGEST_MESSAGE = 1 << 30 /* MPI counts in ints */ };

static const double seconds_awake = 0.01;
static const double seconds_of_grace = 1; /* for what a rank sent before its farewell */

double dist_pause(dist_patience *patience, bool may_sleep) {
    if (patience->spins++ < SPINS)
        return 0;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    patience->began = patience->began ? patience->began : now;
    const double waited = now - patience->began;
    if (may_sleep && waited > seconds_awake) /* for a hundredth of the wait so far */
        nanosleep(&(struct timespec){0, (long)(1e7 * (waited < 0.2 ? waited : 0.2))}, NULL);
    else
        sched_yield();
    return waited;
}

static sb_status await(const dist_wire *wire, mpi_request *request, int peer, bool agreed) {
    dist_patience patience = {0};
    double left_at = 0;
    for (int done = 0, has_left = 0;;) {
        SB_TRY(dist_check_mpi(dist_mpi.MPI_Test(request, &done, NULL)));
        if (done)
            return SB_OK;
        const double waited = dist_pause(&patience, !agreed);
        if (!agreed && !has_left && waited > seconds_awake) {
            dist_mpi.MPI_Iprobe(peer, DIST_TAG_FAREWELL, wire->comm, &has_left, NULL);
            left_at = waited;
        }
        if (has_left && waited > left_at + seconds_of_grace)
            return SB_FAIL(SB_ERROR_SYSTEM,
                           "rank %d has ended or closed the mesh without making this call", peer);
    }
}

static sb_status post(const dist_group *group, dist_message *message, size_t offset, bool agreed) {
    dist_wire *wire = group->wire;
    const int size = (int)sb_min((int64_t)(message->size - offset), LARGEST_MESSAGE),
              peer = group->members[message->peer];
    if (agreed)
        dist_count(wire, message->sends ? DIST_BYTES_SENT : DIST_BYTES_RECEIVED, size);
    if (!message->sends)
        return dist_check_mpi(dist_mpi.MPI_Irecv(message->bytes + offset, size, dist_mpi.MPI_BYTE,
                                                 peer, group->receive_tag, wire->comm,
                                                 &message->request));
    dist_count(wire, DIST_MESSAGES_SENT, 1);
    return dist_check_mpi(dist_mpi.MPI_Isend(message->bytes + offset, size, dist_mpi.MPI_BYTE, peer,
                                             group->send_tag, wire->comm, &message->request));
}

static sb_status move_all(const dist_group *group, dist_message *messages, int count, bool agreed) {
    bool has_more = true;
    for (size_t offset = 0; has_more; offset += LARGEST_MESSAGE) {
        has_more = false;
        for (int i = 0; i < count; i++) {
            if (offset < messages[i].size)
                SB_TRY(post(group, &messages[i], offset, agreed));
            has_more |= offset + LARGEST_MESSAGE < messages[i].size;
        }
        for (int i = 0; i < count; i++) {
            if (messages[i].request)
                SB_TRY(await(group->wire, &messages[i].request, group->members[messages[i].peer],
                             agreed));
            messages[i].request = NULL;
        }
    }
    return SB_OK;
}

sb_status dist_move(const dist_group *group, dist_message *messages, int count, bool agreed) {
    if (group->wire->is_broken)
        return SB_FAIL(SB_ERROR_SYSTEM, "the mesh has lost a rank, or MPI has been finalized");
    const sb_status status = move_all(group, messages, count, agreed);
    for (int i = 0; status != SB_OK && i < count; i++) {
        group->wire->is_broken = true;
        if (messages[i].request && !messages[i].sends)
            dist_mpi.MPI_Cancel(&messages[i].request);
        if (messages[i].request)
            dist_mpi.MPI_Request_free(&messages[i].request);
    }
    return status;
}

sb_status dist_open_wire(dist_wire *wire, int communicator) {
    mpi_comm given =
        communicator == SB_WORLD ? dist_mpi.MPI_COMM_WORLD : dist_mpi.MPI_Comm_f2c(communicator);
    if (!given || given == dist_mpi.MPI_COMM_NULL)
        return SB_INVALID("%d names no communicator; give SB_WORLD, or MPI_Comm_c2f of one",
                          communicator);
    dist_mpi.MPI_Comm_size(given, &wire->size);
    dist_mpi.MPI_Comm_rank(given, &wire->rank);
    if (!(wire->farewells = calloc(2 * (size_t)wire->size, sizeof(void *))))
        return DIST_NO_MEMORY;
    return dist_check_mpi(dist_mpi.MPI_Comm_dup(given, &wire->comm));
}

void dist_say_farewell(dist_wire *wire) {
    for (int peer = 0; wire->comm && peer < wire->size; peer++) {
        dist_mpi.MPI_Isend(NULL, 0, dist_mpi.MPI_BYTE, peer, DIST_TAG_FAREWELL, wire->comm,
                           &wire->farewells[2 * peer]);
        dist_mpi.MPI_Irecv(NULL, 0, dist_mpi.MPI_BYTE, peer, DIST_TAG_FAREWELL, wire->comm,
                           &wire->farewells[2 * peer + 1]);
    }
}

void dist_close_wire(dist_wire *wire) {
    dist_patience patience = {0};
    for (int i = 0; wire->comm && i < 2 * wire->size; i++)
        for (int done = 0; !dist_mpi.MPI_Test(&wire->farewells[i], &done, NULL) && !done;)
            dist_pause(&patience, true);
    if (wire->comm)
        dist_mpi.MPI_Comm_free(&wire->comm);
    free((void *)wire->farewells);
    *wire = (dist_wire){.is_broken = true};
}
