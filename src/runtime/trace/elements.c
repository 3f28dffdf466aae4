#include "runtime/trace/elements.h"

#include "core/packed.h"
#include "core/reference.h"

#include <stdio.h>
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
        memcpy(to, from, size);
}

static bool visit_tensor(sb_tensor tensor, sb_visitor *visit, void *context) {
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

static sb_tensor operand_of(const sb_plan *plan, const sb_launch *launch, int operand) {
    sb_tensor tensor = plan->operands[operand].tensor;
    tensor.data = launch->data[operand];
    return tensor;
}

bool sb_visit_operand(const sb_plan *plan, const sb_launch *launch, int operand, sb_visitor *visit,
                      void *context) {
    return visit_tensor(operand_of(plan, launch, operand), visit, context);
}

static bool add_to_digest(void *state, const void *elements, size_t bytes) {
    XXH3_128bits_update(state, elements, bytes);
    return true;
}

static sb_digest digest_of(sb_tensor tensor) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    visit_tensor(tensor, add_to_digest, &state);
    const XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return (sb_digest){hash.high64, hash.low64};
}

sb_digest sb_operand_digest(const sb_plan *plan, const sb_launch *launch, int operand) {
    return digest_of(operand_of(plan, launch, operand));
}

sb_status sb_check_readable(const sb_tensor *tensor) {
    SB_TRY(sb_tensor_check(tensor));
    if (tensor->device != SB_CPU)
        return SB_INVALID("the tensor is on %s; copy it to the CPU first",
                          sb_device_name(tensor->device));
    return tensor->data || sb_tensor_count(tensor) == 0
               ? SB_OK
               : SB_INVALID("the tensor's address is NULL");
}

sb_status sb_tensor_digest(const sb_tensor *tensor, char digest[33]) {
    SB_TRY(sb_check_readable(tensor));
    if (!digest)
        return SB_INVALID("sb_tensor_digest was given NULL for its result");
    const sb_digest found = digest_of(*tensor);
    snprintf(digest, 33, "%016" PRIx64 "%016" PRIx64, found.high, found.low);
    return SB_OK;
}

bool sb_operand_is_read(const sb_plan *plan, const sb_launch *launch, int operand) {
    uint64_t bits[SB_MAX_SCALARS]; /* since comparing floats would raise the caller's flags */
    memcpy(bits, launch->scalars, sizeof bits);
    const uint64_t beta = bits[1] | (plan->scalar_count > 3 ? bits[3] : 0);
    return !(plan->made.scaled_by_beta >> operand & 1) || beta << 1 != 0;
}
