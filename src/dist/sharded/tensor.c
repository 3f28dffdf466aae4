#include "dist/sharded/tensor.h"

#include "core/dtype.h"
#include "io/array.h"

#include <stdlib.h>
#include <string.h>

sb_status dist_make_tensor(sb_mesh *mesh, const sb_tensor *whole, int64_t slots,
                           sb_dtype slot_dtype, dist_tensor **made) {
    const bool is_partial = slots >= 0;
    int64_t shape[SB_MAX_RANK + 1] = {slots};
    sb_tensor stack;
    memcpy(shape + is_partial, whole->shape, (size_t)whole->rank * sizeof *shape);
    if (sb_is_complex(whole->dtype))
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "a sharded tensor cannot be complex");
    if (whole->rank + is_partial > SB_MAX_RANK)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "a partial tensor has at most %d dims",
                       SB_MAX_RANK - 1);
    SB_TRY(sb_tensor_init(&stack, NULL, is_partial ? slot_dtype : whole->dtype,
                          whole->rank + is_partial, shape));
    /* The dims' numbers of parts multiply to at most the number of ranks. */
    dist_tensor *x = *made =
        calloc(1, sizeof *x + (size_t)(mesh->shown.size + 2 * SB_MAX_RANK) * sizeof *x->room);
    if (!x)
        return DIST_NO_MEMORY;
    x->shown.mesh = mesh;
    x->shown.whole = dist_view(NULL, whole->dtype, whole->rank, whole->shape);
    x->is_partial = is_partial;
    x->finish.alpha = 1;
    x->stack = stack;
    x->holder = SB_EVERY_RANK;
    x->unused = x->room;
    return SB_OK;
}

void dist_free_tensor(dist_tensor *x) {
    if (!x)
        return;
    sb_device_free(SB_CPU, x->memory);
    free(x->finish.starts);
    free(x);
}

void sb_sharded_release(const sb_sharded *x) { dist_free_tensor((dist_tensor *)x); }

int64_t *dist_shard(dist_tensor *x, int dim, uint32_t axes) {
    x->axes[dim] = axes;
    x->bounds[dim] = x->unused;
    x->unused += dist_part_count(x->shown.mesh, axes) + 1;
    return x->bounds[dim];
}

void dist_shard_like(dist_tensor *x, int dim, const dist_tensor *model, int model_dim) {
    const uint32_t axes = model->axes[model_dim];
    if (axes)
        memcpy(dist_shard(x, dim, axes), model->bounds[model_dim],
               (size_t)(dist_part_count(x->shown.mesh, axes) + 1) * sizeof(int64_t));
}

void dist_split_evenly(int64_t *bounds, int parts, int64_t length, int64_t unit) {
    unit = unit ? unit : length / parts >= SB_IEEE_LEAF ? SB_IEEE_LEAF : 1;
    for (int part = 0; part < parts; part++) {
        const __int128 twice = (__int128)2 * length * part / parts;
        bounds[part] = sb_min((int64_t)((twice / unit + 1) / 2 * unit), length);
    }
    bounds[parts] = length;
}

bool dist_box_of(const dist_tensor *x, int rank, dist_box *box) {
    for (int dim = 0; dim < x->stack.rank; dim++) {
        const int part = x->axes[dim] ? dist_part_of(x->shown.mesh, x->axes[dim], rank) : 0;
        box->first[dim] = x->axes[dim] ? x->bounds[dim][part] : 0;
        box->count[dim] =
            (x->axes[dim] ? x->bounds[dim][part + 1] : x->stack.shape[dim]) - box->first[dim];
    }
    return x->holder == SB_EVERY_RANK || x->holder == rank;
}

void dist_attach(dist_tensor *x, const sb_tensor *local) {
    sb_sharded *shown = &x->shown;
    dist_box box = {0};
    dist_box_of(x, shown->mesh->shown.rank, &box);
    shown->local = *local;
    memcpy(shown->offsets, box.first + x->is_partial,
           (size_t)shown->whole.rank * sizeof *shown->offsets);
    for (int dim = 0; dim < x->stack.rank; dim++)
        for (int axis = 0; axis < SB_MAX_MESH_AXES; axis++)
            if (x->axes[dim] >> axis & 1)
                shown->placements[axis] = dim < x->is_partial
                                              ? (sb_placement){.kind = SB_PARTIAL}
                                              : (sb_placement){SB_SHARD, dim - x->is_partial, 0};
}

sb_status dist_allocate(dist_tensor *x) {
    dist_box box = {0};
    dist_box_of(x, x->shown.mesh->shown.rank, &box);
    sb_tensor local = dist_view(NULL, x->stack.dtype, x->stack.rank, box.count);
    SB_TRY(sb_device_alloc(SB_CPU, dist_bytes(&local) + 1, &x->memory));
    local.data = x->memory;
    dist_attach(x, &local);
    return SB_OK;
}

uint64_t dist_hash_layout(uint64_t hash, const dist_tensor *x) {
    const dist_finish *finish = &x->finish;
    const char *reduction = finish->reduction ? finish->reduction : "";
    const int64_t facts[] = {x->stack.dtype, x->shown.whole.dtype, x->is_partial,
                             x->holder,      finish->divides,      finish->divisor};
    hash = dist_hash(hash, facts, sizeof facts);
    hash = dist_hash(hash, reduction, strlen(reduction));
    hash = dist_hash(hash, x->stack.shape, (size_t)x->stack.rank * sizeof *x->stack.shape);
    hash = dist_hash(hash, x->axes, sizeof x->axes);
    return dist_hash(hash, x->room, (size_t)(x->unused - x->room) * sizeof *x->room);
}
