#include "kernels/windows/planes.h"

#include <inttypes.h>

static int64_t box_extent(const sb_planes *planes, int axis, int64_t outputs) {
    const int64_t extent = sb_window_extent(&planes->window, axis, outputs);
    return planes->pads ? extent : sb_min(extent, planes->window.axis[axis].length);
}

/* In floating point, since padding can take it past any integer. */
static double box_positions(const sb_planes *planes, const int64_t *tile) {
    double positions = 1;
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        positions *= (double)box_extent(planes, i, tile[i]);
    return positions;
}

static const int64_t one_output[SB_WINDOW_AXES] = {1, 1, 1};

bool sb_planes_fit(const sb_planes *planes) {
    return box_positions(planes, one_output) <= SB_BOX_POSITIONS;
}

/* Halves the longest side until the tile fits. Rows count for less: they are adjacent in memory. */
static void choose_tile(sb_planes *planes) {
    enum { ROW_DISCOUNT = 16 };
    int64_t *tile = planes->tile;
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        tile[i] = planes->fits ? planes->window.axis[i].outputs : 1;
    while (planes->fits && (box_positions(planes, tile) > SB_BOX_POSITIONS ||
                            tile[0] * tile[1] * tile[2] > SB_BOX_POSITIONS)) {
        int longest = tile[0] >= tile[1] ? 0 : 1;
        if (planes->in_order)
            longest = tile[0] > 1 ? 0 : tile[1] > 1 ? 1 : 2;
        else if (tile[longest] == 1 || tile[2] > ROW_DISCOUNT * tile[longest])
            longest = 2;
        tile[longest] = sb_divide_up(tile[longest], 2);
    }
}

void sb_planes_plan(sb_planes *planes, const sb_problem *problem, int64_t own_bytes,
                    sb_planner *planner) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    sb_axes_merge(&planes->axes);
    planes->count = sb_axes_count(&planes->axes);
    planes->x_dtype = x->dtype;
    planes->out_dtype = out->dtype;
    planes->fits = sb_planes_fit(planes);
    choose_tile(planes);

    int64_t items = sb_divide_up(planes->count, planes->lanes), outputs = 1;
    double terms = 1;
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        const sb_window_axis *axis = &planes->window.axis[i];
        planes->x_strides[i] = sb_spatial_stride(x, i);
        planes->out_strides[i] = sb_spatial_stride(out, i);
        items *= sb_divide_up(axis->outputs, planes->tile[i]);
        outputs *= planes->tile[i];
        terms *= (double)(planes->window.adaptive ? box_extent(planes, i, 1) : axis->kernel);
    }

    const int64_t positions =
        planes->fits ? (int64_t)box_positions(planes, planes->tile) : SB_BOX_POSITIONS;
    const int64_t vector = planes->lanes * (int64_t)sizeof(double), place = sizeof(sb_place);
    int64_t bytes = 0;
    planes->scratch.box = sb_reserve(&bytes, positions * vector);
    planes->scratch.results = sb_reserve(&bytes, outputs * vector);
    planes->scratch.x_places = sb_reserve(&bytes, positions * place);
    planes->scratch.out_places = sb_reserve(&bytes, outputs * place);
    planes->scratch.own = sb_reserve(&bytes, own_bytes);
    const double cycles = 6 * (double)positions + (double)outputs * (10 + terms);
    planes->shares = sb_share_out(items, cycles, bytes, planner);
    planner->flops = (double)sb_tensor_count(out) * terms;
    sb_plan_note(planner, "lanes across planes, tile %" PRId64 "x%" PRId64 "x%" PRId64 "%s",
                 planes->tile[0], planes->tile[1], planes->tile[2],
                 planes->fits ? "" : ", windows in pieces");
}
