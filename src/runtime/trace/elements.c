#include "runtime/trace/elements.h"

#include "core/packed.h"
#include "core/reference.h"

#include <string.h>

static bool is_row_major(const sb_tensor *tensor) {
    int64_t expected = 1;
    for (int axis = tensor->rank - 1; axis >= 0; expected *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != expected)
            return false;
    return tensor->format == SB_STRIDED;
}

/* A size that the compiler knows makes each of these one move. */
static void copy_element(char *to, const char *from, size_t size) {
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 2)
        memcpy(to, from, 2);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        *to = *from;
}

bool sb_visit_operand(const sb_plan *plan, const sb_launch *launch, int operand, sb_visitor *visit,
                      void *context) {
    sb_tensor tensor = plan->operands[operand].tensor;
    tensor.data = launch->data[operand];
    const int64_t count = sb_tensor_count(&tensor), size = sb_element_bytes(tensor.dtype);
    if (count == 0)
        return true;
    if (is_row_major(&tensor))
        return visit(context, tensor.data, (size_t)(count * size));

    const int64_t length = tensor.shape[tensor.rank - 1], step = tensor.strides[tensor.rank - 1];
    _Alignas(8) char gathered[8192];
    size_t used = 0;
    for (int64_t first = 0; first < count; first += length) {
        int64_t index[SB_MAX_RANK];
        sb_unravel(first, tensor.rank, tensor.shape, index);
        const char *row = sb_element_at(&tensor, index);
        for (int64_t k = 0; k < length; k++) {
            const char *element =
                tensor.format == SB_STRIDED
                    ? row + k * step * size
                    : (char *)tensor.data + sb_packed_offset(tensor.dtype, length, index[0], k);
            copy_element(gathered + used, element, (size_t)size);
            used = (used + (size_t)size) % sizeof gathered;
            if (used == 0 && !visit(context, gathered, sizeof gathered))
                return false;
        }
    }
    return used == 0 || visit(context, gathered, used);
}

bool sb_operand_is_read(const sb_plan *plan, const sb_launch *launch, int operand) {
    uint64_t beta; /* by its bits, since comparing floats would raise the caller's flags */
    memcpy(&beta, &launch->scalars[1], sizeof beta);
    return !(plan->made.scaled_by_beta >> operand & 1) || beta << 1 != 0;
}
