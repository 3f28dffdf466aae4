/* Calls and plans by an operator's name. */
#include "base/float_state.h"
#include "runtime/cache.h"
#include "runtime/check.h"
#include "runtime/submit.h"
#include "runtime/trace/profile.h"

/* The problem points at the settings afterwards. */
SB_INLINE sb_status read_call(sb_problem *problem, sb_settings *settings, const char *name,
                              const sb_tensor *const *operands, int operand_count,
                              const sb_attr *attrs, int attr_count, const sb_options *options) {
    SB_TRY(sb_problem_read(problem, name, operands, operand_count, attrs, attr_count));
    problem->settings = &settings->options;
    return sb_resolve_settings(options, settings);
}

static sb_status check_addresses(const sb_plan *plan, const sb_problem *problem, void **data) {
    for (int i = 0; i < plan->operand_count; i++)
        data[i] = problem->operands[i]->data;
    return sb_plan_check_run(plan, data, problem->scalars);
}

sb_status sb_call(const char *name, const sb_tensor *const *operands, int operand_count,
                  const sb_attr *attrs, int attr_count, const sb_options *options,
                  sb_stream *stream) {
    sb_problem problem;
    sb_entry entry = sb_prof_enter(SB_CALLED_CALL);
    sb_settings settings;
    bool missed;
    sb_plan *plan;
    void *data[SB_MAX_OPERANDS];
    SB_TRY(
        read_call(&problem, &settings, name, operands, operand_count, attrs, attr_count, options));
    SB_TRY(sb_cached_plan(&plan, &problem, &settings, &missed));
    if (missed && entry.ticks) {
        sb_prof_leave((sb_entry){entry.ticks, SB_CALLED_CACHE_MISS}, plan);
        entry = sb_prof_enter(SB_CALLED_CALL);
    }
    sb_status status = check_addresses(plan, &problem, data);
    if (status == SB_OK)
        status = sb_plan_submit(plan, data, problem.scalars, NULL, stream, entry);
    sb_plan_release(plan);
    return status;
}

sb_status sb_infer_flops(const char *name, const sb_tensor *const *operands, int operand_count,
                         const sb_attr *attrs, int attr_count, const sb_options *options,
                         double *flops) {
    sb_problem problem;
    sb_settings settings;
    sb_plan *plan;
    sb_plan_info info = {.size = sizeof info};
    if (!flops)
        return SB_INVALID("sb_infer_flops was given NULL for its result");
    SB_TRY(
        read_call(&problem, &settings, name, operands, operand_count, attrs, attr_count, options));
    SB_TRY(sb_cached_plan(&plan, &problem, &settings, &(bool){false}));
    const sb_status status = sb_plan_describe(plan, &info);
    sb_plan_release(plan);
    *flops = info.flops;
    return status;
}

sb_status sb_call_reference(const char *name, const sb_tensor *const *operands, int operand_count,
                            const sb_attr *attrs, int attr_count) {
    /* These four cannot change a result. Any other setting is the one in force. */
    sb_options plain = SB_OPTIONS_INIT;
    plain.level = SB_LEVEL_OFF;
    plain.threads = 1;
    plain.isa = SB_ISA_SCALAR;
    plain.device = SB_CPU;
    sb_settings settings;
    sb_problem problem;
    sb_plan *plan; /* only so that the reference refuses just what the kernel does */
    void *data[SB_MAX_OPERANDS];
    SB_TRY(
        read_call(&problem, &settings, name, operands, operand_count, attrs, attr_count, &plain));
    SB_TRY(sb_plan_problem(&plan, &problem, &settings));
    sb_status status = check_addresses(plan, &problem, data);
    if (status == SB_OK)
        status = sb_plan_check_indices(plan, data);
    const bool has_output = plan->has_output;
    sb_plan_release(plan);
    if (status == SB_OK && has_output) {
        const sb_float_state state = sb_float_state_enter();
        status = sb_blame(problem.op, problem.op->reference(&problem));
        sb_float_state_leave(state);
    }
    return status;
}

sb_status sb_plan_op(sb_plan **plan, const char *name, const sb_tensor *const *operands,
                     int operand_count, const sb_attr *attrs, int attr_count,
                     const sb_options *options) {
    if (!plan)
        return SB_INVALID("sb_plan_op was given NULL for its result");
    *plan = NULL;
    sb_problem problem;
    sb_settings settings;
    const sb_entry entry = sb_prof_enter(SB_CALLED_PLAN);
    SB_TRY(
        read_call(&problem, &settings, name, operands, operand_count, attrs, attr_count, options));
    SB_TRY(sb_plan_problem(plan, &problem, &settings));
    sb_prof_leave(entry, *plan);
    return SB_OK;
}
