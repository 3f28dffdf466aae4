#include "core/op.h"

#include "base/host.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const sb_value *sb_attr_value(const sb_problem *problem, const char *name) {
    int position = 0;
    while (strcmp(problem->op->info.attrs[position]->name, name) != 0)
        position++;
    return &problem->values[position];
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
