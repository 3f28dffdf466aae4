/* The shapes and strides that PyTorch gives to results. */
#include "base/base.h"
#include "torch.h"

void torch_lay_out_in_rows(sb_tensor *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        tensor->strides[axis] = stride;
        stride *= sb_max(tensor->shape[axis], 1);
    }
}

static bool lies_outside(const sb_tensor *tensor, int axis, int other) {
    return tensor->strides[axis] != tensor->strides[other]
               ? tensor->strides[axis] > tensor->strides[other]
               : tensor->shape[axis] > tensor->shape[other];
}

/* From the innermost axis outwards. One with a stride of 0 keeps its row-major place. */
static void order_axes(const sb_tensor *tensor, int *order) {
    for (int place = 0; place < tensor->rank; place++) {
        const int axis = tensor->rank - 1 - place;
        int vacant = place;
        for (int inner = place - 1; inner >= 0 && tensor->strides[axis]; inner--) {
            if (!tensor->strides[order[inner]])
                continue;
            if (!lies_outside(tensor, order[inner], axis))
                break;
            order[vacant] = order[inner];
            vacant = inner;
        }
        order[vacant] = axis;
    }
}

/* A model without gaps or overlaps passes on its strides, even those of its axes of length 1. */
void torch_lay_out_like(sb_tensor *tensor, const sb_tensor *model) {
    int order[SB_MAX_RANK];
    order_axes(model, order);
    bool is_dense = true;
    int64_t stride = 1;
    for (int place = 0; place < model->rank; place++) {
        const int axis = order[place];
        is_dense &= model->shape[axis] == 1 || model->strides[axis] == stride;
        tensor->strides[axis] = stride;
        stride *= model->shape[axis];
    }
    for (int axis = 0; is_dense && axis < model->rank; axis++)
        tensor->strides[axis] = model->strides[axis];
}

bool torch_broadcast(sb_tensor *tensor, const sb_tensor *other, int rank) {
    const int added = rank - tensor->rank;
    if (added > 0) {
        for (int axis = rank - 1; axis >= 0; axis--)
            tensor->shape[axis] = axis < added ? 1 : tensor->shape[axis - added];
        tensor->rank = rank;
    }
    int64_t *lengths = tensor->shape + tensor->rank - rank;
    for (int axis = 0; axis < rank; axis++) {
        if (lengths[axis] == 1)
            lengths[axis] = other->shape[axis];
        else if (other->shape[axis] != 1 && other->shape[axis] != lengths[axis])
            return false;
    }
    return true;
}
