#ifndef SB_RUNTIME_TABLE_H
#define SB_RUNTIME_TABLE_H

#include "core/op.h"

sb_status sb_find_op(const char *name, const sb_op **op);

#endif
