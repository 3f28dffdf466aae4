#include "dist/collective.h"

#include "io/array.h"

#include <stdlib.h>
#include <string.h>

/* A call with copies of what it points at. */
typedef struct queued {
    dist_collective call;
    sb_tensor x, out, claimed;
    int64_t lengths[];
} queued;

sb_status dist_settings(sb_options *options) {
    *options = (sb_options)SB_OPTIONS_INIT;
    options->device = SB_CPU;
    return sb_options_resolve(options);
}

static sb_status take_turn(void *context) {
    dist_collective *call = context;
    for (int i = 0; i < 2; i++)
        if (call->turns[i])
            dist_await_turn(call->turns[i], call->tickets[i]);
    const sb_status status = call->perform(call);
    for (int i = 0; i < 2; i++)
        if (call->turns[i])
            dist_end_turn(call->turns[i]);
    return status;
}

static sb_status run_queued(void *context) {
    const sb_status status = take_turn(context);
    free(context);
    return status;
}

/* The other ranks are waiting all the same. */
static void skip_queued(void *context) {
    dist_collective *call = context;
    call->claim.status = SB_INVALID("%s was skipped, after a failure on its stream", call->name);
    run_queued(call);
}

static const sb_tensor *keep(sb_tensor *copy, const sb_tensor *tensor) {
    return tensor ? memcpy(copy, tensor, sizeof *copy) : NULL;
}

static sb_status queue(const dist_collective *call, sb_task_info *info, sb_stream *stream) {
    const size_t size = (size_t)call->mesh->shown.size;
    if (!call->mesh->takes_streams)
        return SB_FAIL(SB_ERROR_UNSUPPORTED,
                       "a collective on a stream needs MPI to be started with MPI_THREAD_MULTIPLE");
    queued *copy = malloc(sizeof *copy + 2 * size * sizeof(int64_t));
    if (!copy)
        return DIST_NO_MEMORY;
    copy->call = *call;
    copy->call.x = keep(&copy->x, call->x);
    copy->call.out = keep(&copy->out, call->out);
    copy->call.claim.tensor = keep(&copy->claimed, call->claim.tensor);
    for (int side = 0; side < 2; side++)
        if (call->lengths[side])
            copy->call.lengths[side] =
                memcpy(copy->lengths + side * size, call->lengths[side], size * sizeof(int64_t));
    info->skipped = skip_queued;
    const sb_status status = sb_stream_named_task(stream, info, run_queued, copy);
    if (status != SB_OK)
        free(copy);
    return status;
}

sb_status dist_submit(dist_collective *call, const sb_tensor *sized, sb_stream *stream) {
    sb_mesh *mesh = call->mesh;
    sb_status *status = &call->claim.status;
    if (*status == SB_OK)
        *status = dist_settings(&call->options);
    call->claim.what = call->claim.what ? call->claim.what : call->name;
    call->claim.level = call->options.level;
    call->claim.arithmetic = call->options.arithmetic;
    call->turns[0] = call->is_pairwise ? NULL : &mesh->turns;
    for (int side = 0; side < 2; side++) {
        if (call->is_pairwise && call->peers[side] >= 0)
            call->turns[side] = &mesh->pair_turns[2 * call->peers[side] + side];
        if (call->turns[side])
            call->tickets[side] = dist_take_ticket(call->turns[side]);
    }
    if (*status != SB_OK) {
        sb_fail(*status, "%s: %s", call->name, sb_last_error());
        return take_turn(call);
    }
    if (!stream && !sb_recordings())
        return take_turn(call);
    sb_task_info info = {sizeof info, call->name, .bytes = (double)dist_bytes(sized),
                         .communicates = 1, .dtype = sized->dtype};
    if (!stream)
        return sb_stream_named_task(NULL, &info, take_turn, call);
    return (*status = queue(call, &info, stream)) == SB_OK ? SB_OK : take_turn(call);
}

static int64_t share_length(const dist_collective *call, int side, int peer) {
    const int64_t length = (side == DIST_SENT ? call->x : call->out)->shape[call->axis],
                  size = call->mesh->shown.size;
    return call->lengths[side] ? call->lengths[side][peer] : length / size + (peer < length % size);
}

sb_tensor dist_next_share(const dist_collective *call, int side, int peer, int64_t *first) {
    const int64_t length = share_length(call, side, peer);
    *first += length;
    return dist_slice(*(side == DIST_SENT ? call->x : call->out), call->axis, *first - length,
                      length);
}

sb_tensor dist_own_share(const dist_collective *call, int side) {
    int64_t first = 0;
    for (int peer = 0; peer < call->mesh->shown.rank; peer++)
        first += share_length(call, side, peer);
    return dist_next_share(call, side, call->mesh->shown.rank, &first);
}

sb_status dist_check_shares(dist_collective *call, int side) {
    const sb_tensor *whole = side == DIST_SENT ? call->x : call->out;
    if (call->axis < -whole->rank || call->axis >= whole->rank)
        return SB_INVALID("shape %s has no axis %d", io_shape_of(whole).text, call->axis);
    call->axis += call->axis < 0 ? whole->rank : 0;
    int64_t left = whole->shape[call->axis];
    for (int peer = 0; peer < call->mesh->shown.size && left >= 0; peer++) {
        const int64_t facts[] = {call->axis, share_length(call, side, peer)};
        left = facts[1] < 0 ? -1 : left - facts[1];
        call->claim.details = dist_hash(call->claim.details, facts, sizeof facts);
    }
    if (left)
        return SB_INVALID("the lengths must be 0 or more, and add up to axis %d of %s", call->axis,
                          io_shape_of(whole).text);
    return SB_OK;
}

sb_status dist_check_own_share(const dist_collective *call, int side, const sb_tensor *part) {
    const sb_tensor share = dist_own_share(call, side);
    if (!dist_same_shape(part, &share))
        return SB_INVALID("%s has shape %s, but this rank's share is %s",
                          side == DIST_SENT ? "out" : "x", io_shape_of(part).text,
                          io_shape_of(&share).text);
    if (dist_overlap(call->x, call->out) && !dist_same_view(part, &share))
        return SB_INVALID("x and out overlap, and not just in this rank's share");
    return SB_OK;
}

static sb_status check(dist_collective *call) { return dist_check(call->mesh, &call->claim); }

sb_status sb_mesh_agree(sb_mesh *mesh, sb_status status, const char *what, const void *bytes,
                        size_t size) {
    if (!mesh)
        return DIST_NO_MESH;
    dist_collective call = {
        mesh,
        "agree",
        check,
        {what ? what : "an agreement", .details = dist_hash(0, bytes, bytes ? size : 0)},
        .x = NULL};
    if (status == SB_OK)
        return dist_submit(&call, &(sb_tensor){.dtype = SB_U8, .rank = 1}, NULL);
    call.claim.status = status;
    call.turns[0] = &mesh->turns;
    call.tickets[0] = dist_take_ticket(&mesh->turns);
    return take_turn(&call);
}
