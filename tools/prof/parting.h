/* Where two dumps part. */
#ifndef SB_PROF_PARTING_H
#define SB_PROF_PARTING_H

#include "prof/dump.h"

typedef struct prof_parting {
    const prof_call *calls[2]; /* NULL for a run that had ended; both NULL for equal runs */
    bool reordered;            /* equal, but their threads or streams took turns differently */
} prof_parting;

sb_status prof_find_parting(const prof_dump dumps[2], prof_parting *parting);

/* Whether two calls of one signature read the same bits. */
bool prof_same_inputs(const prof_call *a, const prof_call *b);

#endif
