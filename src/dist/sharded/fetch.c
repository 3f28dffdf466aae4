#include "dist/sharded/fetch.h"

#include "dist/exchange.h"

#include <string.h>

/* A run of a flat index is a staircase of boxes, up through its dims and down again. */
typedef struct boxes {
    bool is_wanted;
    dist_region region;
    int count;
    dist_box at[2 * SB_MAX_RANK];
} boxes;

/* Memory in which index `first` of the stack lies at `tensor.data`, less `shift` elements. */
typedef struct window {
    sb_tensor tensor;
    int64_t first[SB_MAX_RANK], shift;
} window;

static int64_t volume_of(const dist_box *box, int rank) {
    int64_t volume = 1;
    for (int dim = 0; dim < rank; dim++)
        volume *= box->count[dim];
    return volume;
}

static int64_t flat_length(const dist_tensor *x, const dist_flat *flat) {
    int64_t length = 1;
    for (int i = 0; i < flat->count; i++)
        length *= x->stack.shape[flat->dims[i]];
    return length;
}

/* The largest box that starts at `at` in the flat index. Returns how much of that it takes. */
static int64_t next_box(const dist_tensor *x, const dist_flat *flat, int64_t at, int64_t left,
                        dist_box *box) {
    int64_t stride = flat_length(x, flat), taken = 0;
    for (int i = 0; i < flat->count; i++) {
        const int dim = flat->dims[i];
        const int64_t length = x->stack.shape[dim];
        stride /= length;
        box->first[dim] = at / stride % length;
        box->count[dim] = taken ? length : 1;
        if (!taken && at % stride == 0 && stride <= left) {
            box->count[dim] = sb_min(left / stride, length - box->first[dim]);
            taken = box->count[dim] * stride;
        }
    }
    return taken;
}

static void find_boxes(const dist_tensor *x, const dist_wish *wish, int rank, boxes *found) {
    dist_region *region = &found->region;
    *region = (dist_region){.count = flat_length(x, &wish->flat)};
    memcpy(region->box.count, x->stack.shape, sizeof region->box.count);
    found->is_wanted = wish->region_of(wish->context, rank, region);
    found->count = 0;
    for (int64_t done = 0; found->is_wanted && done < region->count; found->count++) {
        dist_box *box = &found->at[found->count];
        *box = region->box;
        done += wish->flat.count
                    ? next_box(x, &wish->flat, region->first + done, region->count - done, box)
                    : 1;
    }
}

static int64_t intersect(const dist_box *a, const dist_box *b, int rank, dist_box *both) {
    for (int dim = 0; dim < rank; dim++) {
        both->first[dim] = sb_max(a->first[dim], b->first[dim]);
        const int64_t end = sb_min(a->first[dim] + a->count[dim], b->first[dim] + b->count[dim]);
        both->count[dim] = sb_max(end - both->first[dim], 0);
    }
    return volume_of(both, rank);
}

static sb_tensor view_of(const window *memory, const dist_box *box) {
    sb_tensor view = memory->tensor;
    int64_t offset = -memory->shift;
    for (int dim = 0; dim < view.rank; dim++) {
        offset += (box->first[dim] - memory->first[dim]) * view.strides[dim];
        view.shape[dim] = box->count[dim];
    }
    view.data = (char *)view.data + offset * (int64_t)sb_dtype_size(view.dtype);
    return view;
}

static bool is_flat(const dist_flat *flat, int dim) {
    bool found = false;
    for (int i = 0; i < flat->count; i++)
        found |= flat->dims[i] == dim;
    return found;
}

/* From a tensor with the stack's dims, whose flat ones are then `length` apart by `stride`. */
static sb_tensor as_result(sb_tensor view, const dist_flat *flat, int64_t length, int64_t stride) {
    const int rank = view.rank;
    view.rank = 0;
    for (int dim = 0; dim < rank; dim++) {
        if (!is_flat(flat, dim)) {
            view.shape[view.rank] = view.shape[dim];
            view.strides[view.rank++] = view.strides[dim];
        }
    }
    if (flat->count) {
        view.shape[view.rank] = length;
        view.strides[view.rank++] = stride;
    }
    return view;
}

static window window_on(const sb_tensor *result, const dist_tensor *x, const dist_flat *flat,
                        const dist_region *region) {
    window made = {*result, {0}, 0};
    made.tensor.rank = x->stack.rank;
    for (int dim = 0, next = 0; dim < x->stack.rank; dim++) {
        if (!is_flat(flat, dim)) {
            made.first[dim] = region->box.first[dim];
            made.tensor.strides[dim] = result->strides[next++];
        }
    }
    int64_t stride = flat->count ? result->strides[result->rank - 1] : 0;
    made.shift = region->first * stride;
    for (int i = flat->count - 1; i >= 0; stride *= x->stack.shape[flat->dims[i--]])
        made.tensor.strides[flat->dims[i]] = stride;
    return made;
}

/* In elements, over all the ranks. */
typedef struct census {
    double wanted, held, lacking;
} census;

typedef struct fetch {
    dist_job *job;
    const dist_tensor *x;
    const dist_wish *wish;
    boxes mine;
    dist_box own;
    bool owns, is_in_place;
    window source, target;
    dist_exchange exchange;
    census all;
} fetch;

/* Where all of it is here in one box, and the flat dims of that are evenly spaced. */
static bool find_in_place(const fetch *work, sb_tensor *result) {
    const dist_flat *flat = &work->wish->flat;
    const int rank = work->x->stack.rank;
    const dist_box *box = work->mine.at;
    dist_box both;
    if (work->mine.count != 1 || !work->owns || !volume_of(box, rank) ||
        intersect(box, &work->own, rank, &both) != volume_of(box, rank))
        return false;
    const sb_tensor view = view_of(&work->source, box);
    int64_t length = 1, stride = 1;
    for (int i = flat->count - 1; i >= 0; length *= view.shape[flat->dims[i--]]) {
        const int dim = flat->dims[i];
        stride = length == 1 ? view.strides[dim] : stride;
        if (view.shape[dim] > 1 && view.strides[dim] != length * stride)
            return false;
    }
    *result = as_result(view, flat, length, stride);
    return true;
}

static sb_status place_result(fetch *work, sb_tensor *result) {
    const dist_region *region = &work->mine.region;
    const sb_tensor *stack = &work->x->stack;
    if (!work->mine.is_wanted ||
        (!result->data && (work->is_in_place = find_in_place(work, result))))
        return SB_OK;
    if (!result->data) {
        *result = as_result(dist_view(NULL, stack->dtype, stack->rank, region->box.count),
                            &work->wish->flat, region->count, 1);
        SB_TRY(dist_scratch(work->job, result));
    }
    work->target = window_on(result, work->x, &work->wish->flat, region);
    return SB_OK;
}

/* A rank deals only with those that hold the same copy of x as it does. */
static sb_status deal_with(fetch *work, int peer, uint32_t replicated) {
    const dist_tensor *x = work->x;
    const sb_mesh *mesh = work->job->mesh;
    const int rank = x->stack.rank, me = mesh->shown.rank;
    const bool is_partner =
        dist_part_of(mesh, replicated, peer) == dist_part_of(mesh, replicated, me);
    boxes theirs;
    dist_box held, both;
    const bool holds = dist_box_of(x, peer, &held);
    find_boxes(x, work->wish, peer, &theirs);
    work->all.held += holds ? (double)volume_of(&held, rank) : 0;
    for (int i = 0; i < theirs.count; i++) {
        const int64_t wanted = volume_of(&theirs.at[i], rank);
        work->all.wanted += (double)wanted;
        work->all.lacking +=
            (double)(wanted - (holds ? intersect(&theirs.at[i], &held, rank, &both) : 0));
        if (is_partner && peer != me && work->owns &&
            intersect(&theirs.at[i], &work->own, rank, &both)) {
            const sb_tensor sent = view_of(&work->source, &both);
            SB_TRY(dist_add_transfer(&work->exchange, peer, true, &sent));
        }
    }
    for (int i = 0; is_partner && holds && !work->is_in_place && i < work->mine.count; i++) {
        if (!intersect(&work->mine.at[i], &held, rank, &both))
            continue;
        const sb_tensor place = view_of(&work->target, &both);
        if (peer == me) {
            const sb_tensor here = view_of(&work->source, &both);
            SB_TRY(dist_copy(&here, &place, &work->job->options));
        } else {
            SB_TRY(dist_add_transfer(&work->exchange, peer, false, &place));
        }
    }
    return SB_OK;
}

static sb_status carry_out(fetch *work, sb_tensor *result) {
    const dist_tensor *x = work->x;
    sb_mesh *mesh = work->job->mesh;
    uint32_t replicated = x->holder == SB_EVERY_RANK ? ~0U : 0;
    for (int dim = 0; dim < x->stack.rank; dim++)
        replicated &= ~x->axes[dim];
    SB_TRY(place_result(work, result));
    for (int peer = 0; peer < mesh->shown.size; peer++)
        SB_TRY(deal_with(work, peer, replicated));
    if (!work->all.lacking)
        return SB_OK;
    const bool gathers = work->all.wanted > work->all.held;
    SB_TRY(dist_communicate(work->job,
                            x->is_partial                ? "reduce_scatter"
                            : x->holder != SB_EVERY_RANK ? "scatter"
                            : gathers                    ? "all_gather"
                                                         : "all_to_all",
                            &work->exchange));
    for (int i = 0; work->wish->is_operand && i < work->exchange.count; i++)
        if (!work->exchange.messages[i].sends)
            dist_count(mesh->group.wire, DIST_OPERAND_BYTES,
                       (int64_t)work->exchange.messages[i].size);
    dist_count(mesh->group.wire, DIST_GATHERED_OPERANDS, work->wish->is_operand && gathers);
    return SB_OK;
}

sb_status dist_fetch(dist_job *job, const dist_tensor *x, const dist_wish *wish,
                     sb_tensor *result) {
    const int me = job->mesh->shown.rank;
    fetch work = {job, x, wish, .source.tensor = x->shown.local, .exchange.options = &job->options};
    work.owns = dist_box_of(x, me, &work.own);
    memcpy(work.source.first, work.own.first, sizeof work.own.first);
    find_boxes(x, wish, me, &work.mine);
    const sb_status status = carry_out(&work, result);
    dist_release_exchange(&work.exchange);
    return status;
}
