/* The collectives that only move elements: all-gather, all-to-all and broadcast. */
#include "dist/collective.h"

#include "io/array.h"

#include <string.h>

/* With a `sent` tensor, every rank gets that; otherwise each gets its share of x. */
static sb_status add_shares(const dist_collective *call, const sb_tensor *sent,
                            dist_exchange *exchange) {
    const sb_mesh_info *mesh = &call->mesh->shown;
    int64_t firsts[2] = {0};
    for (int peer = 0; peer < mesh->size; peer++) {
        const sb_tensor in = dist_next_share(call, DIST_RECEIVED, peer, &firsts[0]),
                        out = sent ? *sent : dist_next_share(call, DIST_SENT, peer, &firsts[1]);
        if (peer != mesh->rank) {
            SB_TRY(dist_add_transfer(exchange, peer, false, &in));
            SB_TRY(dist_add_transfer(exchange, peer, true, &out));
        }
    }
    return SB_OK;
}

static sb_status keep_own(const dist_collective *call, const sb_tensor *own) {
    const sb_tensor place = dist_own_share(call, DIST_RECEIVED);
    return dist_copy(own, &place, &call->options);
}

static sb_status all_gather(dist_collective *call) {
    dist_exchange packed = {.options = &call->options}, exchange = packed;
    sb_status *status = &call->claim.status;
    if (*status == SB_OK && (*status = dist_add_transfer(&packed, 0, true, call->x)) == SB_OK) {
        const sb_tensor *x = call->x,
                        sent = dist_view(packed.messages->bytes, x->dtype, x->rank, x->shape);
        *status = add_shares(call, &sent, &exchange);
    }
    sb_status result = dist_check(call->mesh, &call->claim);
    if (result == SB_OK && (result = dist_run_exchange(&exchange, &call->mesh->group)) == SB_OK)
        result = keep_own(call, call->x);
    dist_release_exchange(&exchange);
    dist_release_exchange(&packed);
    return result;
}

static sb_status check_pair(const dist_collective *call) {
    SB_TRY(dist_check_tensor("x", call->x, true));
    SB_TRY(dist_check_tensor("out", call->out, true));
    if (call->x->dtype != call->out->dtype)
        return SB_INVALID("x is %s, but out is %s", sb_dtype_name(call->x->dtype),
                          sb_dtype_name(call->out->dtype));
    return SB_OK;
}

static sb_status check_all_gather(dist_collective *call) {
    SB_TRY(check_pair(call));
    SB_TRY(dist_check_shares(call, DIST_RECEIVED));
    return dist_check_own_share(call, DIST_RECEIVED, call->x);
}

sb_status sb_all_gather(sb_mesh *mesh, const sb_tensor *x, int axis, const int64_t *lengths,
                        const sb_tensor *out, sb_stream *stream) {
    if (!mesh)
        return DIST_NO_MESH;
    dist_collective call = {mesh, "all_gather", all_gather, {"all_gather", .tensor = out},
                            x,    out,          axis,       .lengths[DIST_RECEIVED] = lengths};
    call.claim.status = check_all_gather(&call);
    return dist_submit(&call, out, stream);
}

/* Each length is hashed once by its sender and once by its receiver, so all the hashes cancel. */
static uint64_t hash_of_lengths(const dist_collective *call) {
    const sb_mesh_info *mesh = &call->mesh->shown;
    uint64_t hash = 0;
    for (int side = 0; side < 2; side++) {
        int64_t first = 0;
        for (int peer = 0; peer < mesh->size; peer++) {
            int64_t facts[] = {peer, peer,
                               dist_next_share(call, side, peer, &first).shape[call->axis]};
            facts[side] = mesh->rank;
            hash ^= dist_hash(0, facts, sizeof facts);
        }
    }
    return hash;
}

static void join_hashes(void *parcels, bool is_last) {
    (void)is_last;
    *(uint64_t *)dist_contents(parcels, 0) ^= *(uint64_t *)dist_contents(parcels, 1);
}

static sb_status all_to_all(dist_collective *call) {
    sb_mesh *mesh = call->mesh;
    dist_exchange exchange = {.options = &call->options};
    uint64_t *hash = (uint64_t *)dist_contents(mesh->parcels, 0);
    if (call->claim.status == SB_OK) {
        *hash = hash_of_lengths(call);
        call->claim.status = add_shares(call, NULL, &exchange);
    }
    const dist_cargo cargo = {mesh->parcels, sizeof *hash, join_hashes, mesh->parcels};
    sb_status result = dist_agree(&mesh->group, &call->claim, &cargo);
    if (result == SB_OK && *hash)
        result = SB_INVALID("all_to_all: some rank sends another length than its peer receives");
    if (result == SB_OK && (result = dist_run_exchange(&exchange, &mesh->group)) == SB_OK) {
        const sb_tensor own = dist_own_share(call, DIST_SENT);
        result = keep_own(call, &own);
    }
    dist_release_exchange(&exchange);
    return result;
}

/* The ranks must agree on all but the lengths, so `slice` has a length of 1 along the axis. */
static sb_status check_all_to_all(dist_collective *call, sb_tensor *slice) {
    SB_TRY(check_pair(call));
    SB_TRY(dist_check_shares(call, DIST_SENT));
    *slice = *call->x;
    slice->shape[call->axis] = call->out->shape[call->axis];
    if (!dist_same_shape(slice, call->out))
        return SB_INVALID("x has shape %s and out has %s, which may differ only along axis %d",
                          io_shape_of(call->x).text, io_shape_of(call->out).text, call->axis);
    SB_TRY(dist_check_shares(call, DIST_RECEIVED));
    slice->shape[call->axis] = 1;
    call->claim.details = (uint64_t)call->axis;
    return dist_overlap(call->x, call->out) ? SB_INVALID("x and out overlap") : SB_OK;
}

sb_status sb_all_to_all(sb_mesh *mesh, const sb_tensor *x, int axis, const int64_t *sent_lengths,
                        const int64_t *received_lengths, const sb_tensor *out, sb_stream *stream) {
    if (!mesh)
        return DIST_NO_MESH;
    sb_tensor slice;
    dist_collective call = {
        mesh, "all_to_all", all_to_all, {"all_to_all in slices", .tensor = &slice},
        x,    out,          axis,       .lengths = {received_lengths, sent_lengths}};
    call.claim.status = check_all_to_all(&call, &slice);
    return dist_submit(&call, x, stream);
}

/* A binomial tree: the ranks that have the bytes double in each round. */
static sb_status spread(const dist_group *group, int root, dist_message message) {
    const int at = (group->rank - root + group->size) % group->size;
    for (int reach = 1; reach < group->size; reach *= 2) {
        message.sends = at < reach;
        const int other = message.sends ? at + reach : at - reach;
        message.peer = (other + root) % group->size;
        if (at < 2 * reach && other < group->size)
            SB_TRY(dist_move(group, &message, 1, true));
    }
    return SB_OK;
}

static sb_status broadcast(dist_collective *call) {
    const dist_group *group = &call->mesh->group;
    const int root = call->peers[0];
    dist_exchange exchange = {.options = &call->options};
    if (call->claim.status == SB_OK)
        call->claim.status = dist_add_transfer(&exchange, root, group->rank == root, call->x);
    sb_status result = dist_check(call->mesh, &call->claim);
    if (result == SB_OK && exchange.count &&
        (result = spread(group, root, *exchange.messages)) == SB_OK)
        result = dist_unpack(&exchange);
    dist_release_exchange(&exchange);
    return result;
}

sb_status sb_broadcast(sb_mesh *mesh, const sb_tensor *x, int root, sb_stream *stream) {
    if (!mesh)
        return DIST_NO_MESH;
    dist_collective call = {mesh,      "broadcast",
                            broadcast, {"broadcast", x, .details = (uint64_t)root},
                            x,         .peers = {root}};
    call.claim.status = root < 0 || root >= mesh->shown.size
                            ? SB_INVALID("the mesh has no rank %d", root)
                            : dist_check_tensor("x", x, true);
    return dist_submit(&call, x, stream);
}
