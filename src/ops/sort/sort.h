/* sort, argsort and topk. */
#ifndef SB_OPS_SORT_SORT_H
#define SB_OPS_SORT_SORT_H

#include "core/op.h"

typedef enum sb_sorting { SB_SORT, SB_ARGSORT, SB_TOPK } sb_sorting;

typedef struct sb_sort {
    int axis;
    bool descending;
    int64_t kept;
    int values, indices; /* among the operands; 0 for none */
} sb_sort;

sb_status sb_read_sort(const sb_problem *problem, sb_sort *sort);
sb_status sb_sort_reference(const sb_problem *problem);

#endif
