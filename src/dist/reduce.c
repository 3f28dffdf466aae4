/* All-reduce and reduce-scatter.
 *
 * A small all-reduce rides on the agreement, whose pattern is the tree itself. Otherwise each rank
 * receives every rank's values for its own share, and reduces them as one stack. That goes a chunk
 * at a time, so the stack stays in the cache. */
#include "dist/collective.h"

#include "io/array.h"

#include <stdlib.h>
#include <string.h>

enum { STACK_BYTES = 512 << 10, LEAST_CHUNK_BYTES = 32 << 10 };

typedef struct dist_reduction {
    const char *name, *join; /* operators; the second is NULL if subtrees are not enough */
    const char *all_reduce, *reduce_scatter;
} dist_reduction;

#define REDUCTION(name, join)                                                                      \
    { name, join, "all_reduce " name, "reduce_scatter " name }

static const dist_reduction reductions[] = {REDUCTION("sum", "add"), REDUCTION("mean", NULL),
                                            REDUCTION("prod", "mul"), REDUCTION("max", "maximum"),
                                            REDUCTION("min", "minimum")};

static sb_status fold(const dist_collective *call, const sb_tensor *stack, const sb_tensor *out) {
    const sb_attr over_ranks = sb_attr_int("axis", 0);
    return sb_call(call->reduction->name, (const sb_tensor *[]){stack, out}, 2, &over_ranks, 1,
                   &call->options, NULL);
}

static sb_status join(const dist_collective *call, const sb_tensor *left, const sb_tensor *right,
                      const sb_tensor *out) {
    return sb_call(call->reduction->join, (const sb_tensor *[]){left, right, out}, 3, NULL, 0,
                   &call->options, NULL);
}

static bool adds_zero_last(const dist_collective *call) { return call->reduction == reductions; }

/* What adding +0 does, without the time of another call. */
static void clear_signs_of_zeros(const sb_tensor *x) {
    for (int64_t i = 0; x->dtype == SB_F32 && i < x->shape[0]; i++)
        if (((uint32_t *)x->data)[i] << 1 == 0)
            ((uint32_t *)x->data)[i] = 0;
    for (int64_t i = 0; x->dtype == SB_F64 && i < x->shape[0]; i++)
        if (((uint64_t *)x->data)[i] << 1 == 0)
            ((uint64_t *)x->data)[i] = 0;
}

typedef struct small {
    const dist_collective *call;
    sb_tensor both; /* the parcels' contents: [2, count], in the working type */
    sb_tensor out;
    sb_status status;
} small;

static void join_small(void *context, bool is_last) {
    small *work = context;
    if (work->status != SB_OK)
        return;
    if (is_last && work->out.dtype != work->both.dtype) {
        work->status = fold(work->call, &work->both, &work->out);
        return;
    }
    sb_tensor own = work->out, other;
    own.dtype = work->both.dtype;
    own.data = work->both.data;
    other = own;
    other.data = (char *)own.data + DIST_PARCEL_BYTES;
    work->status = join(work->call, &own, &other, is_last ? &work->out : &own);
    if (is_last && adds_zero_last(work->call))
        clear_signs_of_zeros(&work->out);
}

static sb_status reduce_small(dist_collective *call, sb_dtype working) {
    const sb_tensor *x = call->x, *out = call->out;
    char *parcels = call->mesh->parcels, *own = dist_contents(parcels, 0);
    const int64_t count = sb_tensor_count(x), each = (int64_t)sb_dtype_size(working);
    const bool is_direct = dist_is_contiguous(out);
    _Alignas(8) char staged[2 * DIST_CARGO_BYTES];
    small work = {call, dist_matrix(own, working, 2, count),
                  dist_vector(is_direct ? out->data : staged, out->dtype, count), SB_OK};
    work.both.strides[0] = DIST_PARCEL_BYTES / each;
    if (x->dtype == working && dist_is_contiguous(x)) {
        memcpy(own, x->data, (size_t)(count * each));
    } else {
        const sb_tensor widened = dist_view(own, working, x->rank, x->shape);
        call->claim.status = dist_copy(x, &widened, &call->options);
    }
    SB_TRY(dist_agree(&call->mesh->group, &call->claim,
                      &(dist_cargo){parcels, (size_t)(count * each), join_small, &work}));
    if (work.status != SB_OK || is_direct)
        return work.status;
    const sb_tensor result = dist_view(staged, out->dtype, out->rank, out->shape);
    return dist_copy(&result, out, &call->options);
}

/* The exchanges serve as contiguous copies. Each has a message for every rank, this one too. */
typedef struct large {
    dist_collective *call;
    bool gathers;
    dist_exchange flat, shares, result;
    dist_message *messages;
    int64_t chunk; /* in elements */
} large;

static sb_status prepare_large(large *work) {
    dist_collective *call = work->call;
    sb_mesh *mesh = call->mesh;
    const int size = mesh->shown.size;
    const int64_t chunk_bytes = sb_max(STACK_BYTES / size / 64 * 64, LEAST_CHUNK_BYTES);
    work->chunk = chunk_bytes / (int64_t)sb_dtype_size(call->x->dtype);
    if (!mesh->stack)
        mesh->stack = aligned_alloc(SB_CACHE_LINE, (size_t)(chunk_bytes * size));
    if (!mesh->stack || !(work->messages = malloc(2 * (size_t)size * sizeof *work->messages)))
        return DIST_NO_MEMORY;
    SB_TRY(dist_add_transfer(&work->result, 0, false, call->out));
    dist_collective split = *call;
    sb_tensor flat;
    if (work->gathers) {
        SB_TRY(dist_add_transfer(&work->flat, 0, true, call->x));
        flat = dist_vector(work->flat.messages->bytes, call->x->dtype, sb_tensor_count(call->x));
        split.x = &flat;
    }
    int64_t first = 0;
    for (int peer = 0; peer < size; peer++) {
        const sb_tensor share = dist_next_share(&split, DIST_SENT, peer, &first);
        SB_TRY(dist_add_transfer(&work->shares, peer, true, &share));
    }
    return SB_OK;
}

/* Of a rank's share, the chunk that starts `done` elements in. */
static int64_t chunk_count(const large *work, int peer, int64_t done) {
    return sb_max(sb_min(sb_tensor_count(&work->shares.views[peer]) - done, work->chunk), 0);
}

static char *input_at(const large *work, int peer, int64_t done) {
    return work->shares.messages[peer].bytes + done * (int64_t)sb_dtype_size(work->call->x->dtype);
}

static char *output_at(const large *work, int peer, int64_t done) {
    const int64_t each = (int64_t)sb_dtype_size(work->call->x->dtype);
    if (work->gathers)
        done += (work->shares.messages[peer].bytes - work->flat.messages->bytes) / each;
    return work->result.messages->bytes + done * (int64_t)sb_dtype_size(work->call->out->dtype);
}

/* One chunk to or from every other rank: the inputs if it `scatters`, and else the results. */
static sb_status swap_chunks(const large *work, int64_t done, bool scatters) {
    const dist_group *group = &work->call->mesh->group;
    const size_t each = sb_dtype_size((scatters ? work->call->x : work->call->out)->dtype),
                 own = (size_t)chunk_count(work, group->rank, done) * each;
    int count = 0;
    for (int step = 1; step < group->size; step++) {
        const int peer = (group->rank + step) % group->size;
        const size_t theirs = (size_t)chunk_count(work, peer, done) * each;
        if (own)
            work->messages[count++] = (dist_message){peer, !scatters,
                                                     scatters ? work->call->mesh->stack + peer * own
                                                              : output_at(work, group->rank, done),
                                                     own, NULL};
        if (theirs)
            work->messages[count++] = (dist_message){
                peer, scatters, (scatters ? input_at : output_at)(work, peer, done), theirs, NULL};
    }
    return dist_move(group, work->messages, count, true);
}

static sb_status join_last(const dist_collective *call, const sb_tensor pair[2],
                           const sb_tensor *out) {
    if (!adds_zero_last(call))
        return join(call, &pair[0], &pair[1], out);
    const sb_tensor zero = dist_view(&(double){0}, out->dtype, 0, NULL);
    return sb_call("ternary", (const sb_tensor *[]){&pair[0], &pair[1], &zero, out}, 4, NULL, 0,
                   &call->options, NULL);
}

/* The tree a pair at a time, which reads this rank's values where they are. */
static sb_status join_chunk(const large *work, int64_t done, const sb_tensor *stack,
                            const sb_tensor *out) {
    const int size = work->call->mesh->shown.size, rank = work->call->mesh->shown.rank;
    char *own = input_at(work, rank, done); /* until it has been joined */
    for (int half = 1; half < size; half *= 2) {
        for (int at = 0; at + half < size; at += 2 * half) {
            const sb_tensor joined = dist_row(stack, at);
            sb_tensor pair[] = {joined, dist_row(stack, at + half)};
            if (own && (rank == at || rank == at + half)) {
                pair[rank != at].data = own;
                own = NULL;
            }
            SB_TRY(2 * half >= size ? join_last(work->call, pair, out)
                                    : join(work->call, &pair[0], &pair[1], &joined));
        }
    }
    return SB_OK;
}

static sb_status fold_chunk(const large *work, int64_t done) {
    const dist_collective *call = work->call;
    const sb_mesh *mesh = call->mesh;
    const int rank = mesh->shown.rank;
    const int64_t count = chunk_count(work, rank, done);
    const size_t bytes = (size_t)count * sb_dtype_size(call->x->dtype);
    const sb_tensor stack = dist_matrix(mesh->stack, call->x->dtype, mesh->shown.size, count),
                    out = dist_vector(output_at(work, rank, done), call->out->dtype, count);
    if (call->reduction->join && mesh->shown.size > 1 && out.dtype == stack.dtype &&
        (out.dtype == SB_F32 || out.dtype == SB_F64))
        return join_chunk(work, done, &stack, &out);
    memcpy(mesh->stack + rank * bytes, input_at(work, rank, done), bytes);
    return fold(call, &stack, &out);
}

/* After a failure of its own, a rank still goes through the messages that the others wait for. */
static sb_status run_large(const large *work) {
    const sb_mesh_info *mesh = &work->call->mesh->shown;
    sb_status status = SB_OK;
    int64_t longest = 0;
    for (int peer = 0; peer < mesh->size; peer++)
        longest = sb_max(longest, sb_tensor_count(&work->shares.views[peer]));
    for (int64_t done = 0; done < longest; done += work->chunk) {
        SB_TRY(swap_chunks(work, done, true));
        if (status == SB_OK && chunk_count(work, mesh->rank, done))
            status = fold_chunk(work, done);
        if (work->gathers)
            SB_TRY(swap_chunks(work, done, false));
    }
    if (work->gathers) { /* so that no rank takes a failed one's share for a result */
        work->call->claim.status = status;
        status = dist_check(work->call->mesh, &work->call->claim);
    }
    return status == SB_OK ? dist_unpack(&work->result) : status;
}

static sb_status reduce_large(dist_collective *call, bool gathers) {
    const dist_exchange empty = {.options = &call->options};
    large work = {call, gathers, empty, empty, empty, NULL, 0};
    if (call->claim.status == SB_OK)
        call->claim.status = prepare_large(&work);
    sb_status status = dist_check(call->mesh, &call->claim);
    if (status == SB_OK && call->claim.status == SB_OK)
        status = run_large(&work);
    dist_release_exchange(&work.flat);
    dist_release_exchange(&work.shares);
    dist_release_exchange(&work.result);
    free(work.messages);
    return status;
}

static sb_status all_reduce(dist_collective *call) {
    if (call->claim.status == SB_OK && call->mesh->shown.size > 1 && call->reduction->join) {
        const sb_dtype working = dist_working_type(1U << call->x->dtype | 1U << call->out->dtype);
        const size_t bytes = (size_t)sb_tensor_count(call->x) * sb_dtype_size(working);
        if (bytes && bytes <= DIST_CARGO_BYTES)
            return reduce_small(call, working);
    }
    return reduce_large(call, true);
}

static sb_status reduce_scatter(dist_collective *call) { return reduce_large(call, false); }

static sb_status read_reduction(dist_collective *call, const char *name, bool scatters) {
    SB_TRY(dist_check_tensor("x", call->x, true));
    SB_TRY(dist_check_tensor("out", call->out, true));
    call->claim = (dist_claim){call->name, call->x, .details = call->out->dtype};
    for (int i = 0; name && i < SB_COUNT(reductions) && !call->reduction; i++)
        if (!strcmp(name, reductions[i].name))
            call->reduction = &reductions[i];
    if (!call->reduction)
        return SB_INVALID("'%.100s' is none of sum, mean, prod, max and min", name ? name : "");
    call->claim.what = scatters ? call->reduction->reduce_scatter : call->reduction->all_reduce;
    if (scatters) {
        SB_TRY(dist_check_shares(call, DIST_SENT));
        return dist_check_own_share(call, DIST_SENT, call->out);
    }
    if (!dist_same_shape(call->x, call->out))
        return SB_INVALID("x has shape %s, but out has %s", io_shape_of(call->x).text,
                          io_shape_of(call->out).text);
    if (dist_overlap(call->x, call->out) && !dist_same_view(call->x, call->out))
        return SB_INVALID("x and out overlap, but are not the same");
    return SB_OK;
}

sb_status sb_all_reduce(sb_mesh *mesh, const char *reduction, const sb_tensor *x,
                        const sb_tensor *out, sb_stream *stream) {
    if (!mesh)
        return DIST_NO_MESH;
    dist_collective call = {mesh, "all_reduce", all_reduce, .x = x, .out = out};
    call.claim.status = read_reduction(&call, reduction, false);
    return dist_submit(&call, x, stream);
}

sb_status sb_reduce_scatter(sb_mesh *mesh, const char *reduction, const sb_tensor *x, int axis,
                            const int64_t *lengths, const sb_tensor *out, sb_stream *stream) {
    if (!mesh)
        return DIST_NO_MESH;
    dist_collective call = {mesh,
                            "reduce_scatter",
                            reduce_scatter,
                            .x = x,
                            .out = out,
                            .axis = axis,
                            .lengths[DIST_SENT] = lengths};
    call.claim.status = read_reduction(&call, reduction, true);
    return dist_submit(&call, x, stream);
}
