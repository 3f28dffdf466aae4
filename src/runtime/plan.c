/* Phase 1. */
#include "runtime/plan.h"

#include "base/float_state.h"
#include "base/host.h"
#include "base/sized.h"
#include "runtime/drivers.h"

#include <string.h>

static sb_status check_settings(const sb_problem *problem, const sb_options *settings) {
    const sb_op *op = problem->op;
    const sb_device device = (sb_device)settings->device;
    if (settings->level > op->info.level)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "it keeps level %d at most, but level %d is in force",
                       op->info.level, settings->level);
    if (!op->kernels[sb_device_kind(device)].plan)
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "it has no kernel for %s", sb_device_name(device));
    if (device != SB_CPU && sb_any_complex(problem->operands, sb_operand_count(problem)))
        return SB_FAIL(SB_ERROR_UNSUPPORTED, "it has no complex kernel for %s",
                       sb_device_name(device));
    for (int i = 0; i < sb_operand_count(problem); i++)
        if (problem->operands[i]->device != device)
            return sb_blame_operand(i, problem->input_count,
                                    SB_INVALID("it is on %s, but the device in force is %s",
                                               sb_device_name(problem->operands[i]->device),
                                               sb_device_name(device)));
    return SB_OK;
}

static void copy_problem(sb_plan *plan, const sb_problem *problem) {
    for (int i = 0; i < plan->operand_count; i++) {
        const sb_tensor *tensor = problem->operands[i];
        plan->operands[i] = (sb_plan_operand){
            sb_tensor_span(tensor), (uintptr_t)sb_element_bytes(sb_part_dtype(tensor->dtype)) - 1,
            sb_index_rule_of(problem, i), *tensor};
        plan->has_indices |= plan->operands[i].rule.kind != SB_NOT_INDICES;
        plan->has_output |= i >= plan->input_count && sb_tensor_count(tensor) > 0;
    }
    for (int i = 0; i < plan->op->info.attr_count; i++)
        plan->scalar_count += plan->op->info.attrs[i]->kind == SB_ATTR_SCALAR;
    memcpy(plan->scalars, problem->scalars, sizeof plan->scalars);
}

static sb_status plan_for_device(const sb_problem *problem, sb_plan *plan) {
    sb_planner *planner = &plan->made;
    const sb_device device = (sb_device)planner->settings.device;
    const sb_kernel *kernel = &problem->op->kernels[sb_device_kind(device)];
    SB_TRY(sb_find_driver(device, &plan->driver));
    sb_free(planner->state);
    planner->state = NULL;
    planner->workspace = planner->tasks = planner->repacked = 0;
    planner->kernel[0] = '\0';
    planner->settings.threads = 1;
    planner->run = kernel->run;
    if (plan->has_indices)
        SB_TRY(plan->driver->plan_index_check(problem, planner));
    return plan->has_output ? kernel->plan(problem, planner) : SB_OK;
}

static sb_status plan_kernel(const sb_problem *problem, sb_plan *plan) {
    const sb_kernel *on_cpu = &problem->op->kernels[SB_CPU];
    plan->made.run = on_cpu->run;
    if (on_cpu->plan)
        SB_TRY(on_cpu->plan(problem, &plan->made));
    return plan->made.settings.device == SB_CPU ? SB_OK : plan_for_device(problem, plan);
}

uint64_t sb_next_plan_serial(void) {
    static atomic_uint_fast64_t plans_made;
    return atomic_fetch_add_explicit(&plans_made, 1, memory_order_relaxed) + 1;
}

sb_status sb_plan_problem(sb_plan **plan, const sb_problem *problem, const sb_settings *in_force) {
    const sb_options *settings = &in_force->options;
    SB_TRY(sb_problem_check(problem));
    SB_TRY(sb_blame(problem->op, check_settings(problem, settings)));
    const int operand_count = sb_operand_count(problem);
    char attrs[SB_ATTRS_TEXT_BYTES];
    const size_t attrs_bytes = sb_print_attrs(problem, attrs) + 1,
                 attrs_at = sizeof(sb_plan) + (size_t)operand_count * sizeof(sb_plan_operand);
    sb_plan *made = sb_allocate(attrs_at + attrs_bytes);
    if (!made)
        return SB_ERROR_MEMORY;
    *made = (sb_plan){.references = 1,
                      .op = problem->op,
                      .input_count = problem->input_count,
                      .operand_count = operand_count,
                      .dump = in_force->dump,
                      .overflow = in_force->overflow,
                      .serial = sb_next_plan_serial(),
                      .attrs = memcpy((char *)made + attrs_at, attrs, attrs_bytes),
                      .made = {.settings = *settings}};
    copy_problem(made, problem);

    const sb_float_state state = sb_float_state_enter(); /* cost models use floats too */
    const sb_status status = sb_blame(problem->op, plan_kernel(problem, made));
    sb_float_state_leave(state);
    if (status != SB_OK)
        sb_plan_release(made);
    else
        *plan = made;
    return status;
}

void sb_plan_retain(sb_plan *plan) {
    if (plan)
        atomic_fetch_add_explicit(&plan->references, 1, memory_order_relaxed);
}

void sb_plan_release(sb_plan *plan) {
    if (plan && atomic_fetch_sub_explicit(&plan->references, 1, memory_order_acq_rel) == 1) {
        sb_free(plan->made.state);
        sb_free(plan);
    }
}

size_t sb_plan_workspace(const sb_plan *plan) {
    return plan && plan->made.workspace ? (size_t)plan->made.workspace + SB_CACHE_LINE - 1 : 0;
}

sb_status sb_plan_describe(const sb_plan *plan, sb_plan_info *info) {
    if (!plan)
        return SB_INVALID("sb_plan_describe needs a plan");
    const sb_planner *made = &plan->made;
    sb_plan_info all = {.op = plan->op->info.name,
                        .kernel = made->kernel,
                        .level = made->settings.level,
                        .threads = made->settings.threads,
                        .isa = made->settings.isa,
                        .device = made->settings.device,
                        .tasks = made->tasks,
                        .flops = made->flops,
                        .workspace = sb_plan_workspace(plan),
                        .arithmetic = made->settings.arithmetic};
    for (int i = 0; i < plan->operand_count; i++) {
        const sb_tensor *tensor = &plan->operands[i].tensor;
        int64_t count = sb_tensor_count(tensor);
        if (made->touched[i].partly)
            count = sb_min(count, made->touched[i].elements);
        all.bytes += (double)sb_min(count * sb_element_bytes(tensor->dtype),
                                    (int64_t)sb_tensor_bytes(tensor));
    }
    return SB_WRITE_SIZED(sb_plan_info, workspace, info, &all);
}
