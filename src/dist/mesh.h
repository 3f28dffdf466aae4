/* A mesh's ranks, and the order of its calls. Sets of its axes are masks, with bit a for axis a. */
#ifndef SB_DIST_MESH_H
#define SB_DIST_MESH_H

#include "dist/agree.h"
#include "samebits_dist.h"

/* Calls run in the order in which they took their tickets, on whichever threads. */
typedef struct dist_turns {
    _Atomic uint64_t issued, served;
} dist_turns;

static inline uint64_t dist_take_ticket(dist_turns *turns) { return turns->issued++; }

static inline void dist_await_turn(dist_turns *turns, uint64_t ticket) {
    for (dist_patience patience = {0}; turns->served != ticket;)
        dist_pause(&patience, true);
}

static inline void dist_end_turn(dist_turns *turns) { turns->served++; }

struct sb_mesh {
    sb_mesh_info shown;
    dist_group group;
    struct dist_family *family; /* it, its sub-meshes and their wire */
    bool takes_streams;
    dist_turns turns;
    dist_turns *pair_turns; /* for each rank, of what is received from it and of what is sent */
    char *parcels;          /* for dist_agree */
    char *stack;            /* for the large reductions; NULL until the first */
};

/* dist_agree among all the ranks, with no cargo. */
sb_status dist_check(sb_mesh *mesh, const dist_claim *claim);

/* How many parts those axes make, and which of them a rank has. */
int dist_part_count(const sb_mesh *mesh, uint32_t axes);
int dist_part_of(const sb_mesh *mesh, uint32_t axes, int rank);

#endif
