/* Saving and loading on a mesh. */
#include "dist/checkpoint/read.h"
#include "dist/exchange.h"
#include "dist/sharded/redistribute.h"

#include <stdlib.h>
#include <string.h>

/* Of the ranks that hold the same part, the first writes it. */
static bool writes(const dist_tensor *x) {
    uint32_t replicated = ~0U;
    for (int dim = 0; dim < x->stack.rank; dim++)
        replicated &= ~x->axes[dim];
    return !dist_part_of(x->shown.mesh, replicated, x->shown.mesh->shown.rank);
}

static sb_status begin_save(dist_job *job, const char *directory, int64_t *save) {
    const sb_mesh_info *mesh = &job->mesh->shown;
    const sb_tensor number = dist_vector(save, SB_I64, 1);
    dist_exchange exchange = {.options = &job->options};
    sb_status status = mesh->rank ? dist_add_transfer(&exchange, 0, false, &number)
                                  : sb_checkpoint_begin(directory, save);
    for (int peer = 1; !mesh->rank && peer < mesh->size && status == SB_OK; peer++)
        status = dist_add_transfer(&exchange, peer, true, &number);
    if (status == SB_OK)
        status = dist_communicate(job, "broadcast", &exchange);
    dist_release_exchange(&exchange);
    return status;
}

static sb_status save_all(dist_job *job, const char *directory, const char *const *names,
                          const sb_sharded *const *tensors, int count, const char *metadata,
                          sb_checkpoint_piece *pieces) {
    const sb_mesh_info *mesh = &job->mesh->shown;
    if (!directory || count < 0 || (count && (!names || !tensors)))
        return SB_INVALID("a save needs a folder, and a name for each tensor");
    dist_note(job, " %d tensors in %s", count, directory);
    dist_note_bytes(job, directory, strlen(directory));
    for (int i = 0; i < count; i++) {
        if (!names[i] || !tensors[i] || tensors[i]->mesh != job->mesh)
            return SB_INVALID("tensor %d has no name, is NULL, or is on another mesh", i);
        dist_note_bytes(job, names[i], strlen(names[i]));
        job->claim.details = dist_hash_layout(job->claim.details, (const dist_tensor *)tensors[i]);
    }
    int64_t save = 0;
    int written = 0;
    SB_TRY(begin_save(job, directory, &save));
    for (int i = 0; i < count; i++) {
        const dist_tensor *x;
        SB_TRY(dist_resolve(job, (const dist_tensor *)tensors[i], &x));
        if (writes(x))
            pieces[written++] =
                (sb_checkpoint_piece){names[i], &x->shown.local, x->stack.shape, x->shown.offsets};
    }
    SB_TRY(sb_checkpoint_write(directory, save, mesh->rank, pieces, written));
    SB_TRY(dist_communicate(job, "agree", &(dist_exchange){0}));
    return mesh->rank ? SB_OK : sb_checkpoint_commit(directory, save, mesh->size, metadata);
}

sb_status sb_checkpoint_save(sb_mesh *mesh, const char *directory, const char *const *names,
                             const sb_sharded *const *tensors, int count, const char *metadata) {
    dist_job job;
    if (!mesh)
        return SB_INVALID("the mesh is NULL");
    sb_checkpoint_piece *pieces = calloc((size_t)sb_max(count, 1), sizeof *pieces);
    sb_status status = dist_begin_job(&job, mesh, "saving");
    if (status == SB_OK)
        status = pieces ? save_all(&job, directory, names, tensors, count, metadata, pieces)
                        : DIST_NO_MEMORY;
    free(pieces);
    return dist_end_job(&job, status, NULL, 0, NULL);
}

static sb_status load(dist_job *job, const sb_checkpoint *checkpoint, const char *name,
                      const sb_placement *placements, dist_tensor **made) {
    sb_tensor whole, part;
    SB_TRY(dist_find_stored(checkpoint, name, &whole));
    dist_note(job, " '%.60s' of save %lld", name, (long long)checkpoint->save);
    dist_note_bytes(job, name, strlen(name));
    SB_TRY(dist_place(job, &whole, placements, NULL, made));
    return dist_value_part(*made, &part)
               ? sb_checkpoint_read(checkpoint, name, (*made)->shown.offsets, &part)
               : SB_OK;
}

sb_status sb_checkpoint_load(sb_mesh *mesh, const sb_checkpoint *checkpoint, const char *name,
                             const sb_placement *placements, const sb_sharded **result) {
    dist_job job;
    dist_tensor *made = NULL;
    if (!mesh)
        return SB_INVALID("the mesh is NULL");
    sb_status status = dist_begin_job(&job, mesh, "loading");
    if (status == SB_OK)
        status = result ? load(&job, checkpoint, name, placements, &made)
                        : SB_INVALID("the place for the result is NULL");
    return dist_end_job(&job, status, &made, 1, result);
}
