/* Send and receive. The two ranks agree as a group of their own. */
#include "dist/collective.h"

#include <stdio.h>
#include <stdlib.h>

static sb_status transfer(const dist_collective *call, int side) {
    const dist_group *all = &call->mesh->group;
    const bool sends = side == DIST_SENT;
    const int own = all->members[all->rank], other = all->members[call->peers[side]];
    const int tags[] = {all->send_tag + DIST_TAG_TO_SENDER, all->send_tag + DIST_TAG_TO_RECEIVER};
    const dist_group pair = {all->wire,   2,
                             !sends,      (int[]){sends ? own : other, sends ? other : own},
                             tags[sends], tags[!sends]};
    _Alignas(8) char parcels[2 * DIST_PARCEL_BYTES];
    dist_exchange exchange = {.options = &call->options};
    dist_claim claim = call->claim;
    claim.tensor = sends ? call->x : call->out;
    if (claim.status == SB_OK)
        claim.status = dist_add_transfer(&exchange, sends, sends, claim.tensor);
    sb_status status = dist_agree(&pair, &claim, &(dist_cargo){.parcels = parcels});
    if (status == SB_OK)
        status = dist_run_exchange(&exchange, &pair);
    dist_release_exchange(&exchange);
    return status;
}

/* Every rank takes its transfers in one order of their senders, the even ones first, so that a
 * ring neither deadlocks nor goes one by one. */
static sb_status perform(dist_collective *call) {
    const int rank = call->mesh->shown.rank, from = call->peers[DIST_RECEIVED];
    if (from == rank)
        return call->claim.status != SB_OK ? call->claim.status
                                           : dist_copy(call->x, call->out, &call->options);
    const bool sends_first = rank % 2 != from % 2 ? rank % 2 == 0 : rank < from;
    sb_status status = SB_OK;
    char message[SB_MESSAGE_BYTES];
    for (int turn = 0; turn < 2; turn++) {
        const int side = sends_first ? !turn : turn;
        const sb_status outcome = call->peers[side] < 0 ? SB_OK : transfer(call, side);
        if (outcome != SB_OK && status == SB_OK) {
            status = outcome;
            snprintf(message, sizeof message, "%s", sb_last_error());
        }
    }
    return status == SB_OK ? SB_OK : SB_FAIL(status, "%s", message);
}

static sb_status check(const dist_collective *call) {
    const sb_tensor *x = call->x, *out = call->out;
    const bool sends = call->peers[DIST_SENT] >= 0, receives = call->peers[DIST_RECEIVED] >= 0;
    if (sends)
        SB_TRY(dist_check_tensor("x", x, true));
    if (receives)
        SB_TRY(dist_check_tensor("out", out, true));
    if (sends && receives && dist_overlap(x, out))
        return SB_INVALID("x and out overlap");
    if (call->peers[DIST_SENT] == call->mesh->shown.rank &&
        (x->dtype != out->dtype || !dist_same_shape(x, out)))
        return SB_INVALID("this rank sends to itself, but x and out differ in dtype or shape");
    return SB_OK;
}

/* `peers` has NULL for a side that is left out. */
static sb_status submit(sb_mesh *mesh, const char *name, const sb_tensor *x, const sb_tensor *out,
                        const int *const peers[2], sb_stream *stream) {
    if (!mesh)
        return DIST_NO_MESH;
    dist_collective call = {
        mesh, name, perform, {.what = "a transfer"}, x, out, .is_pairwise = true};
    for (int side = 0; side < 2; side++) {
        call.peers[side] = peers[side] ? *peers[side] : -1;
        if (peers[side] && (call.peers[side] < 0 || call.peers[side] >= mesh->shown.size))
            return SB_INVALID("%s: the mesh has no rank %d", name, call.peers[side]);
    }
    if ((call.peers[0] == mesh->shown.rank) != (call.peers[1] == mesh->shown.rank))
        return SB_INVALID("%s: a rank can reach itself only by sending and receiving at once",
                          name);
    call.claim.status = check(&call);
    return dist_submit(&call, peers[DIST_SENT] ? x : out, stream);
}

sb_status sb_send(sb_mesh *mesh, const sb_tensor *x, int to, sb_stream *stream) {
    return submit(mesh, "send", x, NULL, (const int *[]){NULL, &to}, stream);
}

sb_status sb_receive(sb_mesh *mesh, const sb_tensor *out, int from, sb_stream *stream) {
    return submit(mesh, "receive", NULL, out, (const int *[]){&from, NULL}, stream);
}

sb_status sb_send_receive(sb_mesh *mesh, const sb_tensor *x, int to, const sb_tensor *out, int from,
                          sb_stream *stream) {
    return submit(mesh, "send_receive", x, out, (const int *[]){&from, &to}, stream);
}
