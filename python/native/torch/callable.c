/* The callable that torch.library is given for a hot operator. It tries the operator's recipe, and
 * passes any call that the recipe leaves to the kernel that is written in Python. */
#include "base/base.h"
#include "torch.h"

typedef struct recipe {
    const char *name;
    torch_recipe *follow;
    int argument_count; /* a call with more, which a later PyTorch might make, is left to Python */
    bool has_in_place_form;
} recipe;

static const recipe recipes[] = {
    {"unary", torch_unary, 1, true},
    {"gelu", torch_gelu, 2, true},
    {"binary", torch_binary, 3, true},
    {"clamp", torch_clamp, 3, true},
    {"power", torch_power, 2, true},
    {"add_scaled", torch_add_scaled, 4, true},
    {"lerp", torch_lerp, 3, true},
    {"activation_backward", torch_activation_backward, 2, false},
    {"gelu_backward", torch_gelu_backward, 3, false},
    {"reduction", torch_reduction, 4, false},
    {"softmax", torch_softmax, 3, false},
    {"softmax_backward", torch_softmax_backward, 4, false},
    {"layer_norm", torch_layer_norm, 6, false},
    {"rms_norm", torch_rms_norm, 4, false},
    {"product", torch_product, 2, false},
    {"product_added", torch_product_added, 5, false},
    {"matmul", torch_matmul, 2, false},
    {"linear", torch_linear, 3, false},
    {"attention", torch_attention, 8, false},
};

/* What tells a kernel above autograd that a call needs no node, and that nothing is watching it. */
typedef struct autograd_gate {
    unsigned long long watching_keys;
    PyObject *forward_ad, *profiler; /* PyTorch's modules; None if the profiler does not matter */
    PyObject *any_requires_grad;     /* NULL if the kernel has no gate */
} autograd_gate;

typedef struct kernel {
    const recipe *recipe;
    const char *name;
    int device, is_in_place;
    autograd_gate gate;
    PyObject *argument_names, *in_python;
    PyObject *owner; /* the tuple that all of these came from, which keeps them alive */
} kernel;

static struct { PyObject *raw_repr, *current_level, *is_profiler_enabled; } names;

/* Each of these two takes the reference that it is given. A failure reads as the slower case. */
static bool is_false(PyObject *value) {
    Py_XDECREF(value);
    return value == Py_False;
}

static bool is_negative(PyObject *value) {
    int64_t number;
    const bool found = torch_read_integer(value, &number) && number < 0;
    Py_XDECREF(value);
    return found;
}

/* The first of the arguments is the set of dispatch keys. */
static bool lets_through(const autograd_gate *gate, PyObject *arguments) {
    if (torch_is_grad_enabled() &&
        !is_false(PyObject_Call(gate->any_requires_grad, arguments, NULL)))
        return false;
    PyObject *keys = PyTuple_GetItem(arguments, 0),
             *bits = keys ? PyObject_CallMethodObjArgs(keys, names.raw_repr, NULL) : NULL;
    const bool is_watched = !bits || PyLong_AsUnsignedLongLongMask(bits) & gate->watching_keys;
    Py_XDECREF(bits);
    return !is_watched && is_negative(PyObject_GetAttr(gate->forward_ad, names.current_level)) &&
           (gate->profiler == Py_None ||
            is_false(PyObject_GetAttr(gate->profiler, names.is_profiler_enabled)));
}

static bool bind_argument(const kernel *self, torch_call *call, Py_ssize_t place, PyObject *value) {
    if (place < 0 || place >= self->recipe->argument_count)
        return false;
    call->arguments[place] = value == Py_None ? NULL : value;
    return true;
}

static Py_ssize_t place_of(const kernel *self, PyObject *keyword) {
    Py_ssize_t place = PyTuple_Size(self->argument_names) - 1;
    while (place >= 0 && PyUnicode_Compare(PyTuple_GetItem(self->argument_names, place), keyword))
        place--;
    return place;
}

static bool bind(const kernel *self, torch_call *call, PyObject *arguments, PyObject *keywords) {
    const Py_ssize_t first = self->gate.any_requires_grad != NULL, count = PyTuple_Size(arguments);
    memset(call->arguments, 0, sizeof call->arguments);
    for (Py_ssize_t i = first; i < count; i++)
        if (!bind_argument(self, call, i - first, PyTuple_GetItem(arguments, i)))
            return false;
    PyObject *keyword, *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &keyword, &value);)
        if (!bind_argument(self, call, place_of(self, keyword), value))
            return false;
    return call->arguments[0];
}

static PyObject *serve(PyObject *capsule, PyObject *arguments, PyObject *keywords) {
    const kernel *self = PyCapsule_GetPointer(capsule, NULL);
    torch_call call; /* too large to clear as a whole */
    call.name = self->name;
    call.device = (sb_device)self->device;
    call.is_in_place = self->is_in_place;
    call.has_run = false;
    call.operands.count = call.attr_count = 0;
    if ((!self->gate.any_requires_grad || lets_through(&self->gate, arguments)) &&
        bind(self, &call, arguments, keywords)) {
        PyObject *result = self->recipe->follow(&call);
        py_release_operands(&call.operands);
        if (result || call.has_run)
            return result;
    }
    /* Python will meet any mistake again, and has the words for it. An interrupt must get out. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyErr_Clear();
    return PyObject_Call(self->in_python, arguments, keywords);
}

static void free_kernel(PyObject *capsule) {
    kernel *self = PyCapsule_GetPointer(capsule, NULL);
    Py_DECREF(self->owner);
    PyMem_Free(self);
}

static bool read_kernel(kernel *made, PyObject *arguments) {
    const char *recipe_name, *device_name;
    autograd_gate *gate = &made->gate;
    if (!PyArg_ParseTuple(arguments, "sssO!pO|(KOOO)", &recipe_name, &made->name, &device_name,
                          &PyTuple_Type, &made->argument_names, &made->is_in_place,
                          &made->in_python, &gate->watching_keys, &gate->forward_ad,
                          &gate->profiler, &gate->any_requires_grad) ||
        !py_check(sb_setting_parse(SB_SETTING_DEVICE, device_name, &made->device)))
        return false;
    for (int i = 0; i < SB_COUNT(recipes); i++)
        if (!strcmp(recipes[i].name, recipe_name) &&
            (recipes[i].has_in_place_form || !made->is_in_place))
            made->recipe = &recipes[i];
    if (!made->recipe)
        PyErr_Format(PyExc_ValueError, "there is no recipe '%s' in that form", recipe_name);
    return made->recipe;
}

static bool intern(PyObject **name, const char *text) {
    return *name || (*name = PyUnicode_InternFromString(text));
}

PyObject *py_torch_kernel(PyObject *module, PyObject *arguments) {
    (void)module;
    static PyMethodDef method = {"hot_kernel", (PyCFunction)(void (*)(void))serve,
                                 METH_VARARGS | METH_KEYWORDS, NULL};
    kernel given = {.owner = arguments};
    if (!py_require_torch() || !read_kernel(&given, arguments) ||
        !intern(&names.raw_repr, "raw_repr") || !intern(&names.current_level, "_current_level") ||
        !intern(&names.is_profiler_enabled, "_is_profiler_enabled"))
        return NULL;
    kernel *self = PyMem_Malloc(sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    *self = given;
    PyObject *capsule = PyCapsule_New(self, NULL, free_kernel);
    if (!capsule) {
        PyMem_Free(self);
        return NULL;
    }
    Py_INCREF(self->owner);
    PyObject *callable = PyCFunction_NewEx(&method, capsule, NULL);
    Py_DECREF(capsule);
    return callable;
}
