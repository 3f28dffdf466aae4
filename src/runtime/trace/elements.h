/* An operand's elements in row-major order, whatever its strides or format. */
#ifndef SB_RUNTIME_TRACE_ELEMENTS_H
#define SB_RUNTIME_TRACE_ELEMENTS_H

#include "runtime/plan.h"
#include "runtime/trace/records.h"

/* Is given some whole elements. It returns false to stop. */
typedef bool sb_visitor(void *context, const void *elements, size_t bytes);

/* False if the visitor stopped it. */
bool sb_visit_operand(const sb_plan *plan, const sb_launch *launch, int operand, sb_visitor *visit,
                      void *context);

sb_digest sb_operand_digest(const sb_plan *plan, const sb_launch *launch, int operand);

/* Fails unless the host can read the tensor's elements. */
sb_status sb_check_readable(const sb_tensor *tensor);

/* False for an input that the run leaves unread, and which may therefore hold anything. */
bool sb_operand_is_read(const sb_plan *plan, const sb_launch *launch, int operand);

#endif
