/* The dot of docs/numerics.md under each arithmetic, for the reference.c files. */
#ifndef SB_CORE_REFERENCE_DOT_H
#define SB_CORE_REFERENCE_DOT_H

#include "core/reference.h"
#include "core/reference_chain.h"

typedef struct sb_dot_term {
    sb_number a, b;
} sb_dot_term;

typedef sb_dot_term sb_dot_term_reader(const void *context, int64_t k);

/* Over term(context, k) for k below `count`. The result is in the working type. */
sb_number sb_number_dot(sb_work work, sb_chain_rule rule, sb_dot_term_reader *term,
                        const void *context, int64_t count);

/* Over two arrays, under `ieee`. */
sb_number sb_numbers_dot(sb_work work, const sb_number *a, const sb_number *b, int64_t count);

#endif
