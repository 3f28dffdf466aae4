/* New cases from those in the descriptors. Equal lengths in a case mostly have to stay equal, so
 * each distinct one is a role that can take another length. */
#ifndef SB_TESTS_HARDENING_RESIZE_H
#define SB_TESTS_HARDENING_RESIZE_H

#include "check/case.h"

enum { MOST_ROLES = 16, CASE_BYTES = 512 };

typedef struct resizable {
    const char *text;
    uint32_t dtypes;
    int role_count;
    int64_t roles[MOST_ROLES];
} resizable;

/* The descriptor's cases, and then some with packed weights. Returns their number. */
int resizable_count(const sb_op_info *op);
resizable resizable_at(const sb_op_info *op, int index);

/* Writes the case with lengths[i] for role i. */
void resize(char text[CASE_BYTES], const resizable *model, const int64_t *lengths);

/* The nth of those dtypes, going round. */
sb_dtype nth_dtype(uint32_t dtypes, uint64_t n);

#endif
