/* One call of a collective, from its arguments to its turn on a stream. */
#ifndef SB_DIST_COLLECTIVE_H
#define SB_DIST_COLLECTIVE_H

#include "dist/exchange.h"

enum { DIST_RECEIVED, DIST_SENT };

typedef struct dist_collective dist_collective;

/* Does the work, and must reach the agreement even if `claim.status` is a failure. */
typedef sb_status dist_performer(dist_collective *call);

struct dist_collective {
    sb_mesh *mesh;
    const char *name;
    dist_performer *perform;
    dist_claim claim; /* with the failure of any check so far */
    const sb_tensor *x, *out;
    int axis;
    const int64_t *lengths[2]; /* of out and of x; NULL for even shares */
    int peers[2];              /* of a receive and of a send, or -1; the first is also a root */
    const struct dist_reduction *reduction;
    bool is_pairwise;

    /* Set by dist_submit. */
    sb_options options;
    dist_turns *turns[2];
    uint64_t tickets[2];
};

/* Performs the call now, or queues a copy of it. `sized` is the tensor that a profile shows. */
sb_status dist_submit(dist_collective *call, const sb_tensor *sized, sb_stream *stream);

/* The settings in force, for local work on the CPU. */
sb_status dist_settings(sb_options *options);

/* Rank `peer`'s share of x or out, as `side` says. `*first` runs from 0, through the ranks. */
sb_tensor dist_next_share(const dist_collective *call, int side, int peer, int64_t *first);
sb_tensor dist_own_share(const dist_collective *call, int side);

/* Resolves a negative axis, checks that the side's lengths add up, and adds both to the claim. */
sb_status dist_check_shares(dist_collective *call, int side);

/* Fails unless `part` is shaped as this rank's share of the side, and lies on it or apart. */
sb_status dist_check_own_share(const dist_collective *call, int side, const sb_tensor *part);

#define DIST_NO_MESH SB_INVALID("the mesh is NULL")

#endif
