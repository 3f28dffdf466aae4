#include "dist/sharded/redistribute.h"

#include "dist/sharded/replicas.h"
#include "io/array.h"

#include <string.h>

/* Up to this many bytes of slots, one exchange with more bytes beats two. */
enum { FEW_BYTES = 8 << 10 };

sb_status dist_read_placements(const sb_mesh *mesh, const sb_placement *placements, int rank,
                               uint32_t axes[SB_MAX_RANK], uint32_t *partial_axes) {
    memset(axes, 0, SB_MAX_RANK * sizeof *axes);
    *partial_axes = 0;
    if (!placements)
        return SB_INVALID("the placements are NULL");
    for (int axis = 0; axis < mesh->shown.axis_count; axis++) {
        const sb_placement *given = &placements[axis];
        if ((unsigned)given->kind > SB_PARTIAL || given->unit < 0)
            return SB_INVALID("the placement along '%s' has an unknown kind, or a negative unit",
                              mesh->shown.names[axis]);
        if (given->kind == SB_SHARD && (given->dim < -rank || given->dim >= rank))
            return SB_INVALID("'%s' shards dim %d, but the tensor has %d", mesh->shown.names[axis],
                              given->dim, rank);
        if (given->kind == SB_SHARD)
            axes[(given->dim + rank) % rank] |= 1U << axis;
        *partial_axes |= (uint32_t)(given->kind == SB_PARTIAL) << axis;
    }
    return SB_OK;
}

sb_status dist_place(dist_job *job, const sb_tensor *whole, const sb_placement *placements,
                     const dist_tensor *model, dist_tensor **made) {
    uint32_t axes[SB_MAX_RANK], partial_axes;
    SB_TRY(dist_read_placements(job->mesh, placements, whole->rank, axes, &partial_axes));
    SB_TRY(dist_new_partial(job, whole, partial_axes ? 1 : -1, whole->dtype, made));
    dist_tensor *x = *made;
    if (partial_axes) {
        int64_t *slots = dist_shard(x, 0, partial_axes);
        for (int part = dist_part_count(job->mesh, partial_axes); part >= 0; part--)
            slots[part] = part > 0;
    }
    for (int dim = 0; dim < whole->rank; dim++) {
        int64_t unit = 0;
        for (int axis = 0; axis < job->mesh->shown.axis_count; axis++)
            unit = axes[dim] >> axis & 1 ? sb_max(unit, placements[axis].unit) : unit;
        if (model && !unit && model->axes[dim + model->is_partial] == axes[dim])
            dist_shard_like(x, dim + x->is_partial, model, dim + model->is_partial);
        else if (axes[dim])
            dist_split_evenly(dist_shard(x, dim + x->is_partial, axes[dim]),
                              dist_part_count(job->mesh, axes[dim]), whole->shape[dim], unit);
    }
    SB_TRY(dist_allocate(x));
    dist_note(job, " to");
    dist_note_tensor(job, x);
    return SB_OK;
}

bool dist_value_part(const dist_tensor *placed, sb_tensor *part) {
    *part = placed->is_partial ? dist_row(&placed->shown.local, 0) : placed->shown.local;
    return !placed->is_partial || placed->shown.local.shape[0];
}

static bool part_of_target(const void *context, int rank, dist_region *region) {
    const dist_tensor *target = context;
    dist_box box = {0};
    const bool holds = dist_box_of(target, rank, &box);
    for (int dim = 0; dim < target->shown.whole.rank; dim++) {
        region->box.first[dim] = box.first[dim + target->is_partial];
        region->box.count[dim] = box.count[dim + target->is_partial];
    }
    return holds && (!target->is_partial || box.count[0]);
}

/* Splits the work of a partial x among those of its axes on which `target` would repeat it. */
static sb_status scatter_first(dist_job *job, const dist_tensor *x, const dist_tensor *target,
                               uint32_t repeating, dist_tensor **scattered) {
    const sb_tensor *whole = &x->shown.whole;
    const uint32_t *axes = target->axes + target->is_partial;
    int longest = 0;
    for (int dim = 1; dim < whole->rank; dim++)
        if (whole->shape[dim] / dist_part_count(job->mesh, axes[dim]) >
            whole->shape[longest] / dist_part_count(job->mesh, axes[longest]))
            longest = dim;
    SB_TRY(dist_new_tensor(job, whole, scattered));
    for (int dim = 0; dim < whole->rank; dim++)
        if (dim != longest)
            dist_shard_like(*scattered, dim, target, dim + target->is_partial);
    repeating |= axes[longest];
    dist_split_evenly(dist_shard(*scattered, longest, repeating),
                      dist_part_count(job->mesh, repeating), whole->shape[longest], 1);
    SB_TRY(dist_allocate(*scattered));
    return dist_finish_into(job, x, *scattered);
}

/* `target` has memory, and is not partial unless it came from dist_place. */
static sb_status fill(dist_job *job, const dist_tensor *x, const dist_tensor *target) {
    if (x->is_partial) {
        uint32_t repeating = x->axes[0];
        for (int dim = target->is_partial; dim < target->stack.rank; dim++)
            repeating &= ~target->axes[dim];
        const bool is_plain = !target->is_partial && target->holder == SB_EVERY_RANK &&
                              dist_is_contiguous(&target->shown.local);
        if (is_plain && (!repeating || dist_bytes(&x->stack) <= FEW_BYTES || !x->shown.whole.rank))
            return dist_finish_into(job, x, target);
        dist_tensor *value;
        if (x->shown.whole.rank) {
            SB_TRY(scatter_first(job, x, target, repeating, &value));
        } else {
            SB_TRY(dist_new_tensor(job, &x->shown.whole, &value));
            SB_TRY(dist_allocate(value));
            SB_TRY(dist_finish_into(job, x, value));
        }
        x = value;
    }
    sb_tensor part;
    dist_value_part(target, &part);
    return dist_fetch(job, x, &(dist_wish){.region_of = part_of_target, .context = target}, &part);
}

sb_status dist_resolve(dist_job *job, const dist_tensor *x, const dist_tensor **resolved) {
    dist_tensor *value;
    *resolved = x;
    if (!x->is_partial)
        return SB_OK;
    SB_TRY(dist_new_tensor(job, &x->shown.whole, &value));
    for (int dim = 0; dim < value->stack.rank; dim++)
        dist_shard_like(value, dim, x, dim + 1);
    SB_TRY(dist_allocate(value));
    *resolved = value;
    return fill(job, x, value);
}

static sb_status check_root(const dist_job *job, int root) {
    return root < SB_EVERY_RANK || root >= job->mesh->shown.size
               ? SB_INVALID("the mesh has no rank %d", root)
               : SB_OK;
}

/* All of a tensor, in the memory of `root` or of every rank. */
static sb_status wrap(dist_job *job, const char *name, const sb_tensor *whole,
                      const sb_tensor *given, int root, dist_tensor **made) {
    SB_TRY(check_root(job, root));
    const bool holds = root == SB_EVERY_RANK || root == job->mesh->shown.rank;
    if (holds || given == whole)
        SB_TRY(dist_check_tensor(name, given, holds));
    if (holds && (given->dtype != whole->dtype || !dist_same_shape(given, whole)))
        return SB_INVALID("%s is %s%s, but the tensor is %s%s", name, sb_dtype_name(given->dtype),
                          io_shape_of(given).text, sb_dtype_name(whole->dtype),
                          io_shape_of(whole).text);
    SB_TRY(dist_new_tensor(job, whole, made));
    (*made)->holder = root;
    dist_attach(*made, holds ? given : &(*made)->stack);
    dist_note(job, " with root %d", root);
    return SB_OK;
}

#define NEEDS_ROOM(result) ((result) ? SB_OK : SB_INVALID("the place for the result is NULL"))

static sb_status distribute(dist_job *job, const sb_tensor *x, int root,
                            const sb_placement *placements, dist_tensor **made) {
    dist_tensor *source;
    SB_TRY(wrap(job, "x", x, x, root, &source));
    SB_TRY(dist_place(job, x, placements, NULL, made));
    SB_TRY(fill(job, source, *made));
    return root == SB_EVERY_RANK ? dist_compare_replicas(job, *made) : SB_OK;
}

sb_status sb_distribute(sb_mesh *mesh, const sb_tensor *x, int root, const sb_placement *placements,
                        const sb_sharded **result) {
    dist_job job;
    dist_tensor *made = NULL;
    if (!mesh)
        return SB_INVALID("the mesh is NULL");
    sb_status status = dist_begin_job(&job, mesh, "distribute");
    if (status == SB_OK && (status = NEEDS_ROOM(result)) == SB_OK)
        status = distribute(&job, x, root, placements, &made);
    return dist_end_job(&job, status, &made, 1, result);
}

sb_status sb_sharded_gather(const sb_sharded *shown, int root, const sb_tensor *out) {
    const dist_tensor *x = (const dist_tensor *)shown;
    dist_job job;
    dist_tensor *target;
    if (!x)
        return SB_INVALID("the tensor is NULL");
    sb_status status = dist_begin_job(&job, shown->mesh, "gather");
    dist_note_tensor(&job, x);
    if (status == SB_OK && (status = wrap(&job, "out", &shown->whole, out, root, &target)) == SB_OK)
        status = fill(&job, x, target);
    return dist_end_job(&job, status, NULL, 0, NULL);
}

sb_status sb_redistribute(const sb_sharded *shown, const sb_placement *placements,
                          const sb_sharded **result) {
    const dist_tensor *x = (const dist_tensor *)shown;
    dist_job job;
    dist_tensor *made = NULL;
    if (!x)
        return SB_INVALID("the tensor is NULL");
    sb_status status = dist_begin_job(&job, shown->mesh, "redistribute");
    dist_note_tensor(&job, x);
    if (status == SB_OK && (status = NEEDS_ROOM(result)) == SB_OK &&
        (status = dist_place(&job, &shown->whole, placements, x, &made)) == SB_OK)
        status = fill(&job, x, made);
    return dist_end_job(&job, status, &made, 1, result);
}
