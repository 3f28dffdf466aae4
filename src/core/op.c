#include "core/op.h"

#include "base/host.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const sb_value *sb_attr_value(const sb_problem *problem, const char *name) {
    const sb_attr_info *const *attrs = problem->op->info.attrs;
    int position = 0;
    while (*attrs[position]->name != *name || strcmp(attrs[position]->name, name) != 0)
        position++;
    return &problem->values[position];
}

sb_status sb_attr_axis(const sb_problem *problem, int *axis) {
    return sb_resolve_axes(sb_attr_value(problem, "axis")->integers, 1, problem->operands[0]->rank,
                           axis);
}

sb_status sb_attr_axes(const sb_problem *problem, uint32_t otherwise, uint32_t *axes) {
    const sb_value *value = sb_attr_value(problem, "axis");
    int listed[SB_MAX_INTEGERS];
    SB_TRY(sb_resolve_axes(value->integers, value->count, problem->operands[0]->rank, listed));
    *axes = value->given ? 0 : otherwise;
    for (int i = 0; i < value->count; i++)
        *axes |= 1U << listed[i];
    return SB_OK;
}

void *sb_plan_state(sb_planner *planner, size_t bytes) {
    planner->state = sb_allocate(bytes);
    return planner->state ? memset(planner->state, 0, bytes) : NULL;
}

void sb_plan_note(sb_planner *planner, const char *format, ...) {
    size_t used = strlen(planner->kernel);
    if (used && used + 2 < sizeof planner->kernel) {
        memcpy(planner->kernel + used, "; ", 3);
        used += 2;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(planner->kernel + used, sizeof planner->kernel - used, format, arguments);
    va_end(arguments);
}
