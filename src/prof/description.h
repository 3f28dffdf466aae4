/* A plan, as a record describes it. */
#ifndef SB_PROF_DESCRIPTION_H
#define SB_PROF_DESCRIPTION_H

#include "prof/files.h"

enum { PROF_MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS, PROF_MAX_SCALARS = 4 };

/* The pointers lead into the record. */
typedef struct prof_description {
    const sb_plan_record *plan;
    const char *op, *kernel, *attrs, *scalar_names[PROF_MAX_SCALARS];
    sb_tensor operands[PROF_MAX_OPERANDS];
} prof_description;

sb_status prof_describe(const prof_record *record, const char *path, prof_description *described);

/* The shortest decimal that reads back as the same number. */
typedef struct prof_number_text {
    char text[32];
} prof_number_text;

prof_number_text prof_exact_number(double value, bool is_single);

/* As "alpha=2 beta=0.5". */
typedef struct prof_scalars_text {
    char text[PROF_MAX_SCALARS * 168];
} prof_scalars_text;

prof_scalars_text prof_word_scalars(const char *const *names, const double *values, int count);

#endif
