/* A plan, as a record describes it. */
#ifndef SB_PROF_DESCRIPTION_H
#define SB_PROF_DESCRIPTION_H

#include "prof/files.h"
#include "prof/spelling.h"

enum { PROF_MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS };

/* The pointers lead into the record. */
typedef struct prof_description {
    const sb_plan_record *plan;
    const char *op, *kernel, *attrs, *scalar_names[PROF_MAX_SCALARS];
    sb_tensor operands[PROF_MAX_OPERANDS];
} prof_description;

sb_status prof_describe(const prof_record *record, const char *path, prof_description *described);

#endif
