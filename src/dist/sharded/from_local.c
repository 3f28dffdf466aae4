/* A sharded tensor from the parts that the ranks already have. */
#include "dist/exchange.h"
#include "dist/sharded/redistribute.h"
#include "dist/sharded/replicas.h"
#include "io/array.h"

#include <string.h>

/* `shapes` gets a row for each rank. */
static sb_status share_shapes(dist_job *job, const sb_tensor *local, sb_tensor *shapes) {
    const sb_mesh_info *mesh = &job->mesh->shown;
    *shapes = dist_matrix(NULL, SB_I64, mesh->size, SB_MAX_RANK);
    SB_TRY(dist_scratch(job, shapes));
    const sb_tensor own = dist_slice(dist_row(shapes, mesh->rank), 0, 0, local->rank);
    memcpy(own.data, local->shape, dist_bytes(&own));
    dist_exchange exchange = {.options = &job->options};
    sb_status status = SB_OK;
    for (int peer = 0; peer < mesh->size && status == SB_OK; peer++) {
        const sb_tensor theirs = dist_slice(dist_row(shapes, peer), 0, 0, local->rank);
        if (peer != mesh->rank &&
            (status = dist_add_transfer(&exchange, peer, false, &theirs)) == SB_OK)
            status = dist_add_transfer(&exchange, peer, true, &own);
    }
    if (status == SB_OK)
        status = dist_communicate(job, "all_gather", &exchange);
    dist_release_exchange(&exchange);
    return status;
}

/* `bounds` may be NULL. A part's length is that on the first rank that has it. */
static sb_status measure(const sb_mesh *mesh, const int64_t (*shapes)[SB_MAX_RANK], int dim,
                         uint32_t axes, int64_t *bounds, int64_t *length) {
    *length = 0;
    for (int rank = 0, parts = 0; rank < mesh->shown.size; rank++) {
        if (dist_part_of(mesh, ~axes, rank) != 0)
            continue;
        if (__builtin_add_overflow(*length, shapes[rank][dim], length))
            return SB_INVALID("dim %d is too long", dim);
        if (bounds)
            bounds[++parts] = *length;
    }
    return SB_OK;
}

static sb_status assemble(dist_job *job, const sb_tensor *local, const sb_placement *placements,
                          dist_tensor **made) {
    const sb_mesh *mesh = job->mesh;
    uint32_t axes[SB_MAX_RANK], partial_axes;
    sb_tensor table;
    SB_TRY(dist_check_tensor("the local part", local, true));
    SB_TRY(dist_read_placements(mesh, placements, local->rank, axes, &partial_axes));
    dist_note(job, " of %s with %d dims", sb_dtype_name(local->dtype), local->rank);
    dist_note_bytes(job, axes, sizeof axes);
    dist_note_bytes(job, &partial_axes, sizeof partial_axes);
    SB_TRY(share_shapes(job, local, &table));
    const int64_t(*shapes)[SB_MAX_RANK] = (const int64_t(*)[SB_MAX_RANK])table.data;

    sb_tensor whole = *local, stacked = *local;
    for (int dim = 0; dim < whole.rank; dim++)
        SB_TRY(measure(mesh, shapes, dim, axes[dim], NULL, &whole.shape[dim]));
    const int terms = dist_part_count(mesh, partial_axes);
    SB_TRY(dist_new_partial(job, &whole, partial_axes ? terms : -1, whole.dtype, made));
    dist_tensor *x = *made;
    if (partial_axes) {
        dist_split_evenly(dist_shard(x, 0, partial_axes), terms, terms, 1);
        x->finish.reduction = "sum";
        memcpy(stacked.shape + 1, local->shape, (size_t)local->rank * sizeof(int64_t));
        memcpy(stacked.strides + 1, local->strides, (size_t)local->rank * sizeof(int64_t));
        stacked.shape[0] = 1;
        stacked.rank++;
    }
    for (int dim = 0; dim < whole.rank; dim++)
        if (axes[dim])
            SB_TRY(measure(mesh, shapes, dim, axes[dim],
                           dist_shard(x, dim + x->is_partial, axes[dim]), &whole.shape[dim]));
    for (int rank = 0; rank < mesh->shown.size; rank++) {
        dist_box box = {0};
        dist_box_of(x, rank, &box);
        const sb_tensor has = dist_view(NULL, SB_U8, whole.rank, shapes[rank]),
                        needs = dist_view(NULL, SB_U8, whole.rank, box.count + x->is_partial);
        if (!dist_same_shape(&has, &needs))
            return SB_INVALID("the part of rank %d has shape %s, but the others' leave it %s", rank,
                              io_shape_of(&has).text, io_shape_of(&needs).text);
    }
    dist_attach(x, &stacked);
    return dist_compare_replicas(job, x);
}

sb_status sb_sharded_from_local(sb_mesh *mesh, const sb_tensor *local,
                                const sb_placement *placements, const sb_sharded **result) {
    dist_job job;
    dist_tensor *made = NULL;
    if (!mesh)
        return SB_INVALID("the mesh is NULL");
    sb_status status = dist_begin_job(&job, mesh, "from_local");
    if (status == SB_OK)
        status = result ? assemble(&job, local, placements, &made)
                        : SB_INVALID("the place for the result is NULL");
    return dist_end_job(&job, status, &made, 1, result);
}
