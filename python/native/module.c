/* The module's table. _native.pyi documents each function. */
#include "native.h"

#include <string.h>

PyObject *py_general_call, *py_export_operand;

static PyObject *exception_for(sb_status status) {
    switch (status) {
    case SB_ERROR_INVALID: return PyExc_ValueError;
    case SB_ERROR_UNSUPPORTED:
        return strstr(sb_last_error(), "dtype") ? PyExc_TypeError : PyExc_ValueError;
    case SB_ERROR_MEMORY: return PyExc_MemoryError;
    case SB_ERROR_SYSTEM: return PyExc_OSError;
    case SB_ERROR_OVERFLOW: return PyExc_FloatingPointError;
    default: return PyExc_RuntimeError;
    }
}

bool py_check(sb_status status) {
    if (status != SB_OK) /* formatting replaces a character that the message's limit has cut */
        PyErr_Format(exception_for(status), "%s", sb_last_error());
    return status == SB_OK;
}

PyObject *py_tuple_of(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *check(PyObject *module, PyObject *status) {
    (void)module;
    const long value = PyLong_AsLong(status);
    return !PyErr_Occurred() && py_check((sb_status)value) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *bind(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *general, *exporter;
    if (!PyArg_ParseTuple(arguments, "OO", &general, &exporter))
        return NULL;
    py_general_call = Py_NewRef(general);
    py_export_operand = Py_NewRef(exporter);
    return Py_NewRef(Py_None);
}

#define WITH_KEYWORDS(name, function)                                                              \
    { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS, NULL }

static PyMethodDef methods[] = {
    WITH_KEYWORDS("apply", py_apply),
    WITH_KEYWORDS("call", py_call),
    WITH_KEYWORDS("call_complex_for_torch", py_call_complex_for_torch),
    WITH_KEYWORDS("call_for_torch", py_call_for_torch),
    WITH_KEYWORDS("call_sharded", py_call_sharded),
    WITH_KEYWORDS("infer", py_infer),
    WITH_KEYWORDS("plan", py_plan),
    WITH_KEYWORDS("run", py_run),
    {"arithmetic_to_mark", py_arithmetic_to_mark, METH_NOARGS, NULL},
    {"bind", bind, METH_VARARGS, NULL},
    {"check", check, METH_O, NULL},
    {"current_stream", py_current_stream, METH_NOARGS, NULL},
    {"describe", py_describe, METH_O, NULL},
    {"export", py_export, METH_VARARGS, NULL},
    {"swap_stream", py_swap_stream, METH_O, NULL},
    {"torch_kernel", py_torch_kernel, METH_VARARGS, NULL},
    {"use_torch", py_use_torch, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__native(void) { /* NOLINT(bugprone-reserved-identifier): Python's name */
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "samebits._native",
                                     .m_size = -1, .m_methods = methods};
    return py_import_numpy() ? PyModule_Create(&definition) : NULL;
}
