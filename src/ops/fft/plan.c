#include "ops/fft/plan.h"

#include "core/kernel_table.h"

#include <inttypes.h>

SB_KERNEL_TABLE(sb_fft_kernel, sb_fft_short_kernels);
SB_KERNEL_TABLE(sb_fft_kernel, sb_fft_long_kernels);

static sb_fft_row row_of(const sb_fft_call *call, const sb_tensor *tensor, bool is_real) {
    const int64_t count = tensor->shape[call->axis], step = tensor->strides[call->axis];
    if (is_real && call->is_halved)
        return (sb_fft_row){count / 2, 2 * step, step, false};
    return (sb_fft_row){count, step, is_real ? 0 : tensor->strides[tensor->rank - 1], is_real};
}

static void describe_rows(sb_fft_plan *plan, const sb_tensor *x, const sb_tensor *out) {
    const sb_fft_call *call = &plan->call;
    plan->rows[SB_FFT_X] = row_of(call, x, call->kind == SB_FFT_FROM_REAL);
    plan->rows[SB_FFT_OUT] = row_of(call, out, call->kind == SB_FFT_TO_REAL);
    for (int axis = x->rank - 1 - (call->kind != SB_FFT_FROM_REAL); axis >= 0; axis--)
        if (axis != call->axis)
            sb_axes_add(&plan->across,
                        (sb_axis){x->shape[axis], {x->strides[axis], out->strides[axis]}});
    sb_axes_sort(&plan->across, SB_FFT_OUT);
    sb_axes_merge(&plan->across);
}

static void divide_work(sb_fft_plan *plan, int64_t number_bytes, sb_planner *planner) {
    /* A panel's spare places hold the last bin of a real row, fill out a last tile, and keep two
     * panels out of the same cache sets. */
    enum { SPARE_PLACES = 19, ROWS_PER_WORKER = 4 };
    const sb_fft_call *call = &plan->call;
    const int lanes = plan->kernel->lanes;
    const int64_t rows = sb_axes_count(&plan->across), core = call->core, columns = call->columns;
    const int transforms = core == call->points ? 1 : 2;
    const double levels = (double)(transforms * core * sb_bit_length(core - 1));
    const double vector_cycles = 100 + levels + 8 * (double)core;
    planner->flops = 5 * levels * (double)rows;
    plan->panel_bytes = sb_round_up(
        ((columns ? columns : core) + SPARE_PLACES) * lanes * number_bytes, SB_CACHE_LINE);
    int64_t scratch_bytes = 2 * plan->panel_bytes;
    plan->team = 1;
    if (columns) {
        plan->row_bytes = sb_round_up((core + 1) * number_bytes, SB_CACHE_LINE);
        scratch_bytes += plan->row_bytes + sb_round_up(core / columns, lanes) *
                                               sb_round_up(columns, lanes) * number_bytes;
        /* A team meets after each step, so a worker must be worth waking for one of them. */
        const int threads = planner->settings.threads,
                  team = sb_useful_workers(threads, vector_cycles / (2 * transforms * lanes));
        if (rows < team || (rows % threads && rows < ROWS_PER_WORKER * team && team == threads))
            plan->team = team;
        plan->shares =
            sb_share_out(rows, plan->team > 1 ? 0 : vector_cycles / lanes, scratch_bytes, planner);
        planner->tasks = sb_max(planner->tasks, plan->team);
        plan->team_panels =
            sb_reserve(&planner->workspace, (plan->team - 1) * 2 * plan->panel_bytes);
    } else {
        plan->shares =
            sb_share_out(sb_divide_up(rows, lanes), vector_cycles, scratch_bytes, planner);
    }
    if (core != call->points) {
        plan->chirp = sb_reserve(&planner->workspace, call->points * number_bytes);
        plan->filter = sb_reserve(&planner->workspace, core * number_bytes);
    }
}

sb_status sb_fft_make_plan(const sb_problem *problem, sb_planner *planner) {
    const sb_tensor *x = problem->operands[0], *out = sb_output(problem);
    const sb_isa isa = (sb_isa)planner->settings.isa;
    const sb_work work = sb_working_type(problem->operands, 2);
    sb_fft_plan draft = {0};
    SB_TRY(sb_fft_read_call(problem, &draft.call));
    const bool is_empty = !sb_tensor_count(out);
    const int64_t head = sb_round_up(sizeof draft, SB_CACHE_LINE),
                  tables = is_empty ? 0 : sb_fft_make_tables(&draft, isa, work, NULL);
    sb_fft_plan *plan = sb_plan_state(planner, (size_t)(head + tables));
    if (!plan)
        return SB_ERROR_MEMORY;
    const sb_fft_call *call = &plan->call;
    plan->call = draft.call;
    plan->kernel = (call->columns ? sb_fft_long_kernels : sb_fft_short_kernels)[isa][work];
    if (!is_empty) {
        sb_fft_make_tables(plan, isa, work, (char *)plan + head);
        describe_rows(plan, x, out);
        divide_work(plan, 2 * sb_work_bytes(work), planner);
    }
    planner->in_place[0] = call->kind == SB_FFT_COMPLEX && sb_same_layout(x, out);
    sb_plan_note(planner, "%s of %" PRId64 "%s", call->columns ? "four-step" : "mixed radix",
                 call->core, call->core == call->points ? "" : ", by Bluestein");
    return SB_OK;
}

sb_status sb_fft_run(const void *state, const sb_launch *launch) {
    ((const sb_fft_plan *)state)->kernel->run(state, launch);
    return SB_OK;
}
