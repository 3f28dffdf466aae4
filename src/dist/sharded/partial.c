/* Finishes a partial tensor: each rank fetches every slot of its own part, and joins them as the
 * one tree that they are subtrees of. */
#include "core/dtype.h"
#include "dist/sharded/redistribute.h"

#include <string.h>

static bool slots_of_part(const void *context, int rank, dist_region *region) {
    const dist_tensor *target = context;
    dist_box box = {0};
    dist_box_of(target, rank, &box);
    for (int dim = 0; dim < target->stack.rank; dim++) {
        region->box.first[dim + 1] = box.first[dim];
        region->box.count[dim + 1] = box.count[dim];
    }
    return true;
}

/* Leaves the result in the first slot. Subtrees join as a binary counter carries, and those that
 * are left then join from the right. */
static sb_status join_subtrees(dist_job *job, const dist_finish *finish, const sb_tensor *slots) {
    const int64_t *starts = finish->starts, count = slots->shape[0];
    int64_t waiting[64];
    int depth = 0;
    for (int64_t slot = 0; slot < count; slot++) {
        waiting[depth++] = slot;
        while (depth > 1) {
            const int64_t left = waiting[depth - 2], right = waiting[depth - 1];
            if (slot + 1 < count &&
                starts[right] - starts[left] != starts[slot + 1] - starts[right])
                break;
            SB_TRY(dist_run(
                job, strcmp(finish->reduction, "prod") ? "add" : "mul",
                (sb_tensor[]){dist_row(slots, left), dist_row(slots, right), dist_row(slots, left)},
                3, NULL, 0));
            depth--;
        }
    }
    return SB_OK;
}

/* `slots` is [slots, count], and may be overwritten. */
static sb_status reduce(dist_job *job, const dist_finish *finish, sb_tensor slots, sb_tensor out) {
    const sb_attr along_slots = sb_attr_int("axis", 0),
                  alpha = sb_attr_scalar("alpha", finish->alpha);
    if (!finish->reduction) {
        const sb_tensor only = dist_row(&slots, 0);
        return dist_copy(&only, &out, &job->options);
    }
    if (finish->adds_bits)
        slots.dtype = out.dtype = sb_integer_of_size(sb_element_bytes(out.dtype));
    if (finish->starts) {
        SB_TRY(join_subtrees(job, finish, &slots));
        slots.shape[0] = sb_min(slots.shape[0], 1);
    }
    if (!finish->divides && finish->alpha == 1)
        return dist_run(job, finish->reduction, (sb_tensor[]){slots, out}, 2, &along_slots, 1);
    sb_tensor total = dist_vector(NULL, slots.dtype, out.shape[0]);
    SB_TRY(dist_scratch(job, &total));
    SB_TRY(dist_run(job, finish->reduction, (sb_tensor[]){slots, total}, 2, &along_slots, 1));
    if (!finish->divides)
        return dist_run(job, "permute", (sb_tensor[]){total, out}, 2, &alpha, 1);
    const sb_tensor divisor = {.data = &(int64_t){finish->divisor}, .dtype = SB_I64};
    return dist_run(job, "div", (sb_tensor[]){total, divisor, out}, 3, NULL, 0);
}

sb_status dist_finish_into(dist_job *job, const dist_tensor *x, const dist_tensor *target) {
    const sb_tensor *part = &target->shown.local;
    const int64_t count = sb_tensor_count(part);
    sb_tensor slots = x->stack;
    memcpy(slots.shape + 1, part->shape, (size_t)part->rank * sizeof *part->shape);
    SB_TRY(dist_scratch(job, &slots));
    SB_TRY(dist_fetch(job, x, &(dist_wish){.region_of = slots_of_part, .context = target}, &slots));
    if (!count)
        return SB_OK;
    return reduce(job, &x->finish, dist_matrix(slots.data, slots.dtype, slots.shape[0], count),
                  dist_vector(part->data, part->dtype, count));
}
