#ifndef SB_RUNTIME_TABLE_H
#define SB_RUNTIME_TABLE_H

#include "core/op.h"

sb_status sb_find_op(const char *name, const sb_op **op);

/* Adds an operator to the table for the life of the process. Adding it again does nothing. */
sb_status sb_op_register(const sb_op *op);

/* They come first in the table. */
int sb_built_in_op_count(void);

#endif
