#include "runtime/probe.h"

#include "runtime/table.h"

static sb_status infer(const sb_problem *problem, sb_tensor *outputs) {
    (void)problem;
    return sb_tensor_init(outputs, NULL, SB_I32, 1, (int64_t[]){4});
}

static sb_status plan(const sb_problem *problem, sb_planner *planner) {
    probed *seen = sb_plan_state(planner, sizeof *seen);
    if (!seen)
        return SB_ERROR_MEMORY;
    *seen = (probed){problem->settings->level, planner->settings.threads, planner->settings.isa, 0};
    return SB_OK;
}

static sb_status run(const void *state, const sb_launch *launch) {
    probed *out = launch->data[0];
    *out = *(const probed *)state;
    out->run_threads = launch->threads;
    return SB_OK;
}

static sb_status reference(const sb_problem *problem) {
    const sb_options *settings = problem->settings;
    *(probed *)sb_output(problem)->data =
        (probed){settings->level, settings->threads, settings->isa, 0};
    return SB_OK;
}

void register_probes(void) {
    static const sb_op probes[] = {
        {.info = {.name = "probe", .output_count = 1, .level = SB_LEVEL_BATCH},
         .infer = infer,
         .kernels = {{plan, run}},
         .reference = reference},
        {.info = {.name = "probe_level_1", .output_count = 1, .level = SB_LEVEL_DETERMINISTIC},
         .infer = infer,
         .kernels = {{plan, run}}},
    };
    for (int i = 0; i < SB_COUNT(probes); i++)
        sb_op_register(&probes[i]);
}

probed probe(const sb_options *options) {
    probed seen = {-1, -1, -1, -1};
    const sb_tensor out = TEST_TENSOR(&seen, SB_I32, 4);
    sb_call("probe", (const sb_tensor *[]){&out}, 1, NULL, 0, options, NULL);
    return seen;
}

sb_status plan_probe(sb_plan **made, const char *name, const sb_options *options) {
    const sb_tensor out = TEST_TENSOR(NULL, SB_I32, 4);
    return sb_plan_op(made, name, (const sb_tensor *[]){&out}, 1, NULL, 0, options);
}
