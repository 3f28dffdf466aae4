/* Recipes for the operators of replacements/products.py and attention.py. */
#include "core/dtype.h"
#include "torch.h"

/* A bit for each arithmetic that an autograd node may be marked with. The GIL guards it. */
static unsigned marked_arithmetics;

static sb_status find_arithmetic(int *arithmetic) {
    sb_options options = SB_OPTIONS_INIT;
    options.device = SB_CPU;
    const sb_status status = sb_options_resolve(&options);
    *arithmetic = options.arithmetic;
    return status;
}

PyObject *py_arithmetic_to_mark(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    int arithmetic;
    if (!py_check(find_arithmetic(&arithmetic)))
        return NULL;
    marked_arithmetics |= 1U << arithmetic;
    return PyUnicode_FromString(sb_arithmetic_name((sb_arithmetic)arithmetic));
}

/* Within a backward pass, a product of 16-bit floats takes the arithmetic that marks the running
 * node. Unless every mark is the arithmetic in force, _mode/arithmetics.py must look that up. */
static const sb_tensor *add_first_factor(torch_call *call, PyObject *object) {
    const sb_tensor *factor = torch_add_floats(call, object, NULL);
    int arithmetic;
    if (!factor || sb_element_bytes(factor->dtype) > 2 || !marked_arithmetics)
        return factor;
    return find_arithmetic(&arithmetic) == SB_OK && marked_arithmetics == 1U << arithmetic ? factor
                                                                                           : NULL;
}

/* A result with the dtype and shape of x, but for the length of its last axis. */
static sb_tensor *add_result(torch_call *call, const sb_tensor *x, int64_t width) {
    sb_tensor *out = torch_add_blank(call, x->dtype);
    torch_broadcast(out, x, x->rank);
    out->shape[out->rank - 1] = width;
    torch_lay_out_in_rows(out);
    return out;
}

/* The table gives the contraction's spec in place of a name. `c` is NULL if nothing is added. */
static PyObject *contract(torch_call *call, PyObject *left, PyObject *right, PyObject *c) {
    const int rank = (int)strcspn(call->name, ",");
    const sb_tensor *a = add_first_factor(call, left),
                    *b = a ? torch_add_floats(call, right, a) : NULL;
    if (!b || a->rank != rank || b->rank != rank || (c && !torch_add_floats(call, c, a)))
        return NULL;
    /* The library would broadcast a length of 1, which PyTorch rejects. */
    if (a->shape[rank - 1] != b->shape[rank - 2] || (rank == 3 && a->shape[0] != b->shape[0]))
        return NULL;
    torch_add_attr(call, sb_attr_text("spec", call->name));
    add_result(call, a, b->shape[rank - 1]);
    return torch_run_into_new(call, "contract");
}

/* (a, b), for mm and bmm. */
PyObject *torch_product(torch_call *call) {
    return contract(call, call->arguments[0], call->arguments[1], NULL);
}

/* (c, a, b, beta, alpha), for addmm and baddbmm. */
PyObject *torch_product_added(torch_call *call) {
    double beta = 1, alpha = 1;
    if (!call->arguments[0] || !torch_read_number(call->arguments[3], &beta) ||
        !torch_read_number(call->arguments[4], &alpha))
        return NULL;
    torch_add_attr(call, sb_attr_scalar("alpha", alpha));
    torch_add_attr(call, sb_attr_scalar("beta", beta));
    return contract(call, call->arguments[1], call->arguments[2], call->arguments[0]);
}

/* (a, b) */
PyObject *torch_matmul(torch_call *call) {
    const sb_tensor *a = add_first_factor(call, call->arguments[0]),
                    *b = a ? torch_add_floats(call, call->arguments[1], a) : NULL;
    if (!b || a->rank < 2 || b->rank < 2)
        return NULL;
    sb_tensor *out = torch_add_blank(call, a->dtype);
    if (!torch_broadcast(out, a, a->rank - 2) || !torch_broadcast(out, b, b->rank - 2))
        return NULL;
    out->shape[out->rank++] = a->shape[a->rank - 2];
    out->shape[out->rank++] = b->shape[b->rank - 1];
    torch_lay_out_in_rows(out);
    return torch_run_into_new(call, call->name);
}

/* (x, weight, bias) */
PyObject *torch_linear(torch_call *call) {
    PyObject *bias = call->arguments[2];
    const sb_tensor *x = add_first_factor(call, call->arguments[0]),
                    *weight = x ? torch_add_floats(call, call->arguments[1], x) : NULL;
    if (!weight || !x->rank || weight->rank != 2 || (bias && !torch_add_floats(call, bias, x)))
        return NULL;
    add_result(call, x, weight->shape[0]);
    return torch_run_into_new(call, call->name);
}

/* Whether they are [..., heads, tokens, width], with nothing to broadcast. */
static bool have_usual_shapes(const sb_tensor *q, const sb_tensor *k, const sb_tensor *v,
                              bool shares_heads) {
    const int heads = q->rank - 3;
    if (heads < 0 || k->rank != q->rank || v->rank != q->rank)
        return false;
    for (int axis = 0; axis <= heads; axis++)
        if (k->shape[axis] != v->shape[axis] ||
            (k->shape[axis] != q->shape[axis] && !(axis == heads && shares_heads)))
            return false;
    return true;
}

/* A square mask of floats may stand for a sliding window, which _mode/windows.py must judge. */
static bool add_mask(torch_call *call, PyObject *object) {
    const sb_tensor *mask = torch_add_tensor(call, object);
    if (!mask || !sb_is_float(mask->dtype))
        return mask && mask->dtype == SB_BOOL;
    return mask->rank != 4 || mask->shape[2] != mask->shape[3];
}

PyObject *torch_attention(torch_call *call) {
    enum { Q, K, V, MASK, DROPOUT, IS_CAUSAL, SCALE, ENABLE_GQA };
    PyObject *const *given = call->arguments;
    const sb_tensor *q = torch_add_floats(call, given[Q], NULL),
                    *k = q ? torch_add_floats(call, given[K], q) : NULL,
                    *v = k ? torch_add_floats(call, given[V], q) : NULL;
    double dropout = 0;
    if (!v || !have_usual_shapes(q, k, v, given[ENABLE_GQA] == Py_True) ||
        !torch_read_number(given[DROPOUT], &dropout) || dropout != 0 ||
        (given[MASK] && !add_mask(call, given[MASK])) ||
        !torch_add_scalar(call, "scale", given[SCALE]))
        return NULL;
    torch_add_attr(call, sb_attr_int("causal", given[IS_CAUSAL] == Py_True));
    if (given[IS_CAUSAL] == Py_True)
        torch_add_attr(call, sb_attr_int("offset", 0));
    const int last = q->rank - 1;
    sb_tensor *out = add_result(call, q, v->shape[last]);
    if (v->shape[last] == q->shape[last] && q->strides[last] == 1)
        torch_lay_out_like(out, q);
    return torch_run_into_new(call, call->name);
}
