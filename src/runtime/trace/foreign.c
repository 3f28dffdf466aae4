/* Another library's call in a dump. It is recorded as the run of a plan that has no kernel. */
#include "base/host.h"
#include "base/sized.h"
#include "runtime/trace/dump.h"
#include "runtime/trace/elements.h"
#include "runtime/trace/watch.h"

#include <stdio.h>

static sb_status check_call(const sb_foreign_call *call) {
    if (!call->name || !call->operands)
        return SB_INVALID("a foreign call needs its name and operands set");
    if (call->input_count < 0 || call->input_count > SB_MAX_INPUTS || call->output_count < 1 ||
        call->output_count > SB_MAX_OUTPUTS)
        return SB_INVALID("a foreign call has up to %d inputs and 1 to %d outputs, not %d and %d",
                          SB_MAX_INPUTS, SB_MAX_OUTPUTS, call->input_count, call->output_count);
    if (!sb_isa_name(call->isa) || call->threads < 1 || call->threads > SB_MAX_THREADS)
        return SB_INVALID("a foreign call needs a known instruction set, and 1 to %d threads",
                          SB_MAX_THREADS);
    for (int i = 0; i < call->input_count + call->output_count; i++)
        SB_TRY(sb_blame_operand(i, call->input_count, sb_check_readable(call->operands[i])));
    return SB_OK;
}

static sb_status dump(const sb_foreign_call *call) {
    sb_settings settings;
    SB_TRY(check_call(call));
    SB_TRY(sb_check_watchers());
    SB_TRY(sb_resolve_settings(NULL, &settings));
    if (!(sb_watching() & SB_WATCH_DUMP) || !settings.dump)
        return SB_OK;

    const int count = call->input_count + call->output_count;
    const sb_op op = {.info = {.name = call->name}};
    sb_plan *plan = sb_allocate(sizeof *plan + (size_t)count * sizeof(sb_plan_operand));
    if (!plan)
        return SB_ERROR_MEMORY;
    *plan = (sb_plan){.op = &op,
                      .input_count = call->input_count,
                      .operand_count = count,
                      .serial = sb_next_plan_serial(),
                      .attrs = call->attrs ? call->attrs : "",
                      .made = {.settings = {.threads = call->threads, .isa = (int)call->isa}}};
    snprintf(plan->made.kernel, sizeof plan->made.kernel, "%s", call->kernel ? call->kernel : "");
    void *data[SB_MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        plan->operands[i].tensor = *call->operands[i];
        data[i] = call->operands[i]->data;
    }
    const sb_launch launch = {.data = data, .scalars = plan->scalars};
    sb_dump_call dumped;
    sb_status status = sb_dump_inputs(&dumped, plan, &launch);
    if (status == SB_OK)
        status = sb_dump_outputs(&dumped, plan, &launch, &(sb_dispatch){0}, SB_OK);
    sb_free(plan);
    return status;
}

sb_status sb_dump_foreign(const sb_foreign_call *call) {
    sb_foreign_call all = {0};
    SB_TRY(SB_READ_SIZED(sb_foreign_call, output_count, &all, call));
    return dump(&all);
}
