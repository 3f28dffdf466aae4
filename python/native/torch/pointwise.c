/* Recipes for the elementwise operators of replacements/arithmetic.py, elementary.py and
 * gradients.py. */
#include "core/dtype.h"
#include "core/tensor.h"
#include "torch.h"

enum { MAX_TERMS = 3 };

/* An operand: a tensor, or a number that takes the result's working type. */
typedef struct term {
    PyObject *object; /* NULL for `number` */
    double number;
} term;

static sb_dtype promoted(sb_dtype a, sb_dtype b) {
    return a == b ? a : a == SB_F64 || b == SB_F64 ? SB_F64 : SB_F32;
}

/* The result's shape and dtype. A tensor without axes counts only if no tensor has any. */
static bool describe_result(const sb_tensor *const *tensors, int count, sb_tensor *out) {
    bool has_f64 = false;
    for (int i = 0; i < count; i++) {
        const sb_tensor *x = tensors[i];
        if (i == 0 || (x->rank && !out->rank))
            out->dtype = x->dtype;
        else if (x->rank || !out->rank)
            out->dtype = promoted(out->dtype, x->dtype);
        has_f64 |= x->dtype == SB_F64;
        if (!torch_broadcast(out, x, x->rank))
            return false;
    }
    /* The library widens an operand as it reads it, but would not round one to the working type. */
    return count && has_f64 == (out->dtype == SB_F64);
}

/* As the first operand that is not broadcast, if there is one. */
static void lay_out_result(const sb_tensor *const *tensors, int count, sb_tensor *out) {
    for (int i = 0; i < count; i++)
        if (sb_same_shape(tensors[i], out)) {
            torch_lay_out_like(out, tensors[i]);
            return;
        }
    torch_lay_out_in_rows(out);
}

static PyObject *run_in_place(torch_call *call, const char *name, const sb_tensor *self) {
    const int last = call->operands.count - 1;
    const sb_tensor *out = call->operands.tensors[last];
    if (!self || self->dtype != out->dtype || !sb_same_shape(self, out))
        return NULL;
    call->operands.tensors[last] = self;
    return torch_run(call, name, Py_NewRef(call->arguments[0]));
}

static PyObject *combine(torch_call *call, const char *name, term *terms, int count) {
    const sb_tensor *tensors[MAX_TERMS] = {0}, *self = NULL;
    sb_tensor *constants[MAX_TERMS] = {0};
    float narrow[MAX_TERMS];
    int tensor_count = 0;
    for (int i = 0; i < count; i++) {
        PyObject *object = terms[i].object;
        if (object && torch_is_plain_tensor(object)) {
            if (!(tensors[tensor_count] = torch_add_floats(call, object, NULL)))
                return NULL;
            self = object == call->arguments[0] ? tensors[tensor_count] : self;
            tensor_count++;
        } else if (torch_read_number(object, &terms[i].number)) {
            constants[i] = py_add_blank(&call->operands, SB_F32);
        } else {
            return NULL;
        }
    }
    sb_tensor *out = torch_add_blank(call, SB_F32);
    if (!describe_result(tensors, tensor_count, out))
        return NULL;
    for (int i = 0; i < count; i++) {
        if (!constants[i])
            continue;
        if (out->dtype == SB_F64) {
            constants[i]->dtype = SB_F64;
            constants[i]->data = &terms[i].number;
        } else {
            narrow[i] = (float)terms[i].number;
            constants[i]->data = &narrow[i];
        }
    }
    if (call->is_in_place)
        return run_in_place(call, name, self);
    lay_out_result(tensors, tensor_count, out);
    return torch_run_into_new(call, name);
}

static PyObject *of_one(torch_call *call, const char *name) {
    return combine(call, name, &(term){call->arguments[0], 0}, 1);
}

static PyObject *of_two(torch_call *call, const char *name, PyObject *a, PyObject *b) {
    return a && b ? combine(call, name, (term[]){{a, 0}, {b, 0}}, 2) : NULL;
}

static PyObject *of_three(torch_call *call, const char *inner, const char *outer, term *terms) {
    torch_add_attr(call, sb_attr_text("inner", inner));
    torch_add_attr(call, sb_attr_text("outer", outer));
    return combine(call, "ternary", terms, 3);
}

/* (x) */
PyObject *torch_unary(torch_call *call) { return of_one(call, call->name); }

static bool is_text(PyObject *object, const char *text) {
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, text) == 0;
}

static const char *gelu_for(PyObject *approximate) {
    if (!approximate || is_text(approximate, "none"))
        return "gelu";
    return is_text(approximate, "tanh") ? "gelu_tanh" : NULL;
}

/* (x, approximate) */
PyObject *torch_gelu(torch_call *call) {
    const char *name = gelu_for(call->arguments[1]);
    return name ? of_one(call, name) : NULL;
}

/* (a, b), and for add and sub the scale of b. */
PyObject *torch_binary(torch_call *call) {
    if (!torch_add_scalar(call, "beta", call->arguments[2]))
        return NULL;
    return of_two(call, call->name, call->arguments[0], call->arguments[1]);
}

/* (x, low, high) */
PyObject *torch_clamp(torch_call *call) {
    PyObject *x = call->arguments[0], *low = call->arguments[1], *high = call->arguments[2];
    if (!low || !high)
        return of_two(call, low ? "maximum" : "minimum", x, low ? low : high);
    return of_three(call, "maximum", "minimum", (term[]){{x, 0}, {low, 0}, {high, 0}});
}

/* (x, exponent) */
PyObject *torch_power(torch_call *call) {
    const term x = {call->arguments[0], 0};
    double exponent = 0;
    if (!call->arguments[1] || !torch_read_number(call->arguments[1], &exponent))
        return NULL;
    if (exponent == 1)
        return combine(call, "mul", (term[]){x, {NULL, 1}}, 2);
    if (exponent == 2)
        return combine(call, "mul", (term[]){x, x}, 2);
    if (exponent == 3)
        return of_three(call, "mul", "mul", (term[]){x, x, x});
    if (exponent == 0.5 || exponent == -0.5 || exponent == -1)
        return of_one(call, exponent == 0.5 ? "sqrt" : exponent == -1 ? "rcp" : "rsqrt");
    return combine(call, "pow", (term[]){x, {NULL, exponent}}, 2);
}

/* (x, a, b, value), for addcmul and addcdiv. */
PyObject *torch_add_scaled(torch_call *call) {
    PyObject *x = call->arguments[0], *a = call->arguments[1], *b = call->arguments[2];
    if (!a || !b || !torch_add_scalar(call, "alpha", call->arguments[3]))
        return NULL;
    return of_three(call, call->name, "add", (term[]){{a, 0}, {b, 0}, {x, 0}});
}

/* (start, end, weight). For 16 bits, the replacement takes further steps. */
PyObject *torch_lerp(torch_call *call) {
    PyObject *start = call->arguments[0], *end = call->arguments[1];
    const sb_tensor *from = torch_add_floats(call, start, NULL);
    double weight = 0;
    if (!from || sb_element_bytes(from->dtype) < 4 || !torch_add_floats(call, end, from) ||
        !torch_read_number(call->arguments[2], &weight))
        return NULL;
    const bool is_in_place = call->is_in_place, is_near = weight > -0.5 && weight < 0.5;
    if (is_in_place && !is_near) /* the tensor to be written would be no operand */
        return NULL;
    py_release_operands(&call->operands);
    call->is_in_place = false;
    PyObject *difference = of_two(call, "sub", end, start);
    if (!difference)
        return NULL;
    py_release_operands(&call->operands);
    call->is_in_place = is_in_place;
    call->has_run = false; /* no argument has been written yet */
    term terms[] = {
        {difference, 0}, {NULL, is_near ? weight : weight - 1}, {is_near ? start : end, 0}};
    PyObject *result = of_three(call, "mul", "add", terms);
    Py_DECREF(difference);
    return result;
}

static PyObject *activation_backward(torch_call *call, const char *function) {
    const sb_tensor *grad = torch_add_floats(call, call->arguments[0], NULL),
                    *x = grad ? torch_add_floats(call, call->arguments[1], grad) : NULL;
    if (!function || !x || !sb_same_shape(grad, x))
        return NULL;
    torch_add_attr(call, sb_attr_text("f", function));
    sb_tensor *out = torch_add_blank(call, x->dtype);
    torch_broadcast(out, x, x->rank);
    torch_lay_out_like(out, x);
    return torch_run_into_new(call, "activation_backward");
}

/* (grad, x) */
PyObject *torch_activation_backward(torch_call *call) {
    return activation_backward(call, call->name);
}

/* (grad, x, approximate) */
PyObject *torch_gelu_backward(torch_call *call) {
    return activation_backward(call, gelu_for(call->arguments[2]));
}
