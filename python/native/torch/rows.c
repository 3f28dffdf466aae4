/* Recipes for the operators that work along axes: those of replacements/reductions.py, softmax.py
 * and norms.py, and softmax's gradient. */
#include "core/tensor.h"
#include "torch.h"

#include <float.h>

static sb_tensor *add_result(torch_call *call, const sb_tensor *x) {
    sb_tensor *out = torch_add_blank(call, x->dtype);
    torch_broadcast(out, x, x->rank);
    torch_lay_out_in_rows(out);
    return out;
}

/* The axis counted from the front, or -1 if x lacks it. */
static int axis_of(const sb_tensor *x, int64_t axis) {
    return axis < -x->rank || axis >= x->rank ? -1 : (int)(axis < 0 ? axis + x->rank : axis);
}

/* (x, axes, keepdim, dtype). No axes means all of them. */
PyObject *torch_reduction(torch_call *call) {
    const sb_tensor *x = torch_add_floats(call, call->arguments[0], NULL);
    PyObject *listed = call->arguments[1], *wanted = call->arguments[3];
    const bool keeps_axes = call->arguments[2] == Py_True;
    int64_t axes[SB_MAX_RANK];
    const int count = listed ? torch_read_integers(listed, axes) : 0;
    sb_dtype dtype;
    if (!x || !x->rank || count < 0 ||
        (wanted && (!torch_find_dtype(wanted, &dtype) || dtype != x->dtype)))
        return NULL;
    uint32_t reduced = count ? 0 : UINT32_MAX;
    for (int i = 0; i < count; i++) {
        const int axis = axis_of(x, axes[i]);
        if (axis < 0)
            return NULL;
        reduced |= 1U << axis;
    }
    if (count)
        torch_add_attr(call, sb_attr_ints("axis", axes, count));
    torch_add_attr(call, sb_attr_int("keepdims", keeps_axes));
    sb_tensor *out = torch_add_blank(call, x->dtype);
    for (int axis = 0; axis < x->rank; axis++)
        if (!(reduced >> axis & 1))
            out->shape[out->rank++] = x->shape[axis];
        else if (keeps_axes)
            out->shape[out->rank++] = 1;
    torch_lay_out_in_rows(out);
    return torch_run_into_new(call, call->name);
}

/* (x, axis, half_to_float) */
PyObject *torch_softmax(torch_call *call) {
    const sb_tensor *x = torch_add_floats(call, call->arguments[0], NULL);
    int64_t axis;
    if (!x || !x->rank || !torch_read_integer(call->arguments[1], &axis) ||
        call->arguments[2] != Py_False)
        return NULL;
    torch_add_attr(call, sb_attr_int("axis", axis));
    add_result(call, x);
    return torch_run_into_new(call, call->name);
}

/* (grad, y, axis, the input's dtype). The library's operator works along the last axis. */
PyObject *torch_softmax_backward(torch_call *call) {
    const sb_tensor *grad = torch_add_floats(call, call->arguments[0], NULL),
                    *y = grad ? torch_add_floats(call, call->arguments[1], grad) : NULL;
    int64_t axis;
    if (!y || !y->rank || !sb_same_shape(grad, y) ||
        !torch_read_integer(call->arguments[2], &axis) || axis_of(y, axis) != y->rank - 1)
        return NULL;
    add_result(call, y);
    return torch_run_into_new(call, call->name);
}

static bool ends_in(const sb_tensor *x, const int64_t *shape, int rank) {
    return rank <= x->rank &&
           !memcmp(x->shape + x->rank - rank, shape, (size_t)rank * sizeof *shape);
}

/* The arguments are x, the normalized shape, `affine_count` weights and biases, and eps. */
static PyObject *normalize(torch_call *call, int affine_count, double eps, double f64_eps) {
    const sb_tensor *x = torch_add_floats(call, call->arguments[0], NULL);
    PyObject *const *affine = call->arguments + 2;
    int64_t shape[SB_MAX_RANK], axes[SB_MAX_RANK];
    const int rank = torch_read_integers(call->arguments[1], shape);
    if (!x || rank <= 0 || !ends_in(x, shape, rank))
        return NULL;
    for (int i = 0; i < affine_count; i++) {
        if (!affine[i])
            continue;
        const sb_tensor *part = torch_add_floats(call, affine[i], x);
        if (!affine[0] || !part || part->rank != rank || !ends_in(part, shape, rank))
            return NULL;
    }
    if (x->dtype == SB_F64)
        eps = f64_eps;
    if (!torch_read_number(affine[affine_count], &eps))
        return NULL;
    for (int i = 0; i < rank; i++)
        axes[i] = i - rank;
    torch_add_attr(call, sb_attr_ints("axis", axes, rank));
    torch_add_attr(call, sb_attr_scalar("eps", eps));
    add_result(call, x);
    return torch_run_into_new(call, call->name);
}

PyObject *torch_layer_norm(torch_call *call) { return normalize(call, 2, 1e-5, 1e-5); }
PyObject *torch_rms_norm(torch_call *call) { return normalize(call, 1, FLT_EPSILON, DBL_EPSILON); }
