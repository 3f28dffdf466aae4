#include "kernels/lines/lines.h"

#include <math.h>

void sb_lines_init(sb_lines *lines, const sb_tensor *shape, uint32_t along,
                   const sb_tensor *const operands[SB_AXIS_OPERANDS]) {
    *lines = (sb_lines){0};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        sb_axis added = {shape->shape[axis], {0}};
        for (int i = 0; i < SB_AXIS_OPERANDS; i++)
            added.strides[i] =
                operands[i] ? sb_broadcast_stride(operands[i], shape->rank, axis) : 0;
        sb_axes_add(along >> axis & 1 ? &lines->along : &lines->across, added);
    }
    sb_axes_merge(&lines->along);
    sb_axes_merge(&lines->across);
    lines->count = sb_axes_count(&lines->across);
    lines->length = sb_axes_count(&lines->along);
    for (int i = 0; i < SB_AXIS_OPERANDS; i++) {
        lines->dtypes[i] = operands[i] ? operands[i]->dtype : SB_F32;
        lines->dense[i] = sb_axes_dense(&lines->along, i);
    }
}

sb_shares sb_share_out(int64_t items, double cycles, int64_t scratch_bytes, sb_planner *planner) {
    enum { TASKS_PER_WORKER = 8 };
    sb_shares shares = {.items = items, .scratch_bytes = sb_round_up(scratch_bytes, SB_CACHE_LINE)};
    shares.workers = (int)sb_min(
        sb_useful_workers(planner->settings.threads, cycles * (double)items), sb_max(items, 1));
    shares.per_task =
        sb_max(shares.workers == 1 ? items : items / (TASKS_PER_WORKER * shares.workers), 1);
    planner->tasks = shares.tasks = sb_divide_up(items, shares.per_task);
    planner->workspace = shares.workers * shares.scratch_bytes;
    return shares;
}

typedef struct shared_work {
    const sb_shares *shares;
    char *workspace;
    sb_share_body *body;
    const void *context;
} shared_work;

static void run_share(const void *context, int64_t task, int worker) {
    const shared_work *work = context;
    const sb_shares *shares = work->shares;
    const int64_t first = task * shares->per_task;
    work->body(work->context, first, sb_min(first + shares->per_task, shares->items),
               work->workspace ? work->workspace + worker * shares->scratch_bytes : NULL);
}

void sb_run_shares(const sb_shares *shares, const sb_launch *launch, sb_share_body *body,
                   const void *context) {
    const shared_work work = {shares, launch->workspace, body, context};
    sb_parallel((int)sb_min(shares->workers, launch->threads), shares->tasks, run_share, &work);
}

int64_t sb_piece_length(const sb_lines *lines, int workers, int64_t limit) {
    enum { SHORTEST = 64, PIECES_PER_WORKER = 4 };
    const bool uneven = lines->count % workers && lines->count < PIECES_PER_WORKER * workers;
    const int64_t pieces = uneven ? sb_divide_up(PIECES_PER_WORKER * workers, lines->count) : 1;
    return sb_min(sb_power_of_two_at_least(sb_max(sb_divide_up(lines->length, pieces), SHORTEST)),
                  limit);
}

void sb_broadcast_row_axes(const sb_problem *problem, int first, int rank, int axis,
                           uint32_t *axes) {
    for (int i = first; i < problem->input_count; i++) {
        const int own = axis - (rank - problem->operands[i]->rank);
        axes[i] = own >= 0 && problem->operands[i]->shape[own] != 1 ? 1U << own : 0;
    }
}

sb_status sb_check_eps(const double *scalars) {
    return scalars[0] >= 0 && isfinite(scalars[0])
               ? SB_OK
               : SB_INVALID("eps must be finite and not negative, not %g", scalars[0]);
}
