#include "dist/sharded/replicas.h"

#include "dist/exchange.h"

#include <string.h>

enum { DIGEST_BYTES = 33 };

/* The first rank that holds a part sends its digest to the others that do. */
static sb_status compare_with_first(dist_job *job, uint32_t splitting, char *digest) {
    const sb_mesh *mesh = job->mesh;
    const int rank = mesh->shown.rank, part = dist_part_of(mesh, splitting, rank);
    int first = 0;
    while (dist_part_of(mesh, splitting, first) != part)
        first++;
    char expected[DIGEST_BYTES];
    memcpy(expected, digest, DIGEST_BYTES);
    const sb_tensor message = dist_view(expected, SB_U8, 1, (int64_t[]){DIGEST_BYTES});
    dist_exchange exchange = {.options = &job->options};
    sb_status status = rank == first ? SB_OK : dist_add_transfer(&exchange, first, false, &message);
    for (int peer = first + 1; rank == first && peer < mesh->shown.size; peer++)
        if (status == SB_OK && dist_part_of(mesh, splitting, peer) == part)
            status = dist_add_transfer(&exchange, peer, true, &message);
    if (status == SB_OK)
        status = dist_communicate(job, "broadcast", &exchange);
    dist_release_exchange(&exchange);
    if (status == SB_OK && memcmp(expected, digest, DIGEST_BYTES) != 0)
        return SB_INVALID("ranks %d and %d disagree on the values of a part that is replicated "
                          "between them; give them the same, or distribute it from a root",
                          first, rank);
    return status;
}

sb_status dist_compare_replicas(dist_job *job, const dist_tensor *x) {
    uint32_t splitting = 0;
    for (int dim = 0; dim < x->stack.rank; dim++)
        splitting |= x->axes[dim];
    const int parts = dist_part_count(job->mesh, splitting);
    if (parts == job->mesh->shown.size)
        return SB_OK;
    char digest[DIGEST_BYTES];
    SB_TRY(sb_tensor_digest(&x->shown.local, digest));
    if (parts > 1)
        return compare_with_first(job, splitting, digest);
    /* All hold the whole, so the digest travels with the job's last check, at no cost. */
    dist_note(job, ", replicated with values whose digest is %s,", digest);
    return SB_OK;
}
