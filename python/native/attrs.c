/* Python values as attributes. The library checks them against the operator's table. */
#include "native.h"

/* Nested sequences are flattened, so that a path may be NumPy's list of pairs. */
static bool add_integers(sb_attr *attr, int64_t *integers, PyObject *value, int depth) {
    if (PyTuple_Check(value) || PyList_Check(value)) {
        bool fine = depth < 2;
        if (!fine)
            PyErr_Format(PyExc_TypeError, "%s is nested too deeply", attr->name);
        for (Py_ssize_t i = 0; fine && i < PySequence_Size(value); i++) {
            PyObject *item = PySequence_GetItem(value, i);
            fine = item && add_integers(attr, integers, item, depth + 1);
            Py_XDECREF(item);
        }
        return fine;
    }
    if (!PyIndex_Check(value)) {
        PyErr_Format(PyExc_TypeError, "%s must hold integers, not %R", attr->name, value);
        return false;
    }
    int overflow = 0;
    if (attr->count < MAX_INTEGERS)
        integers[attr->count] = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow || attr->count++ == MAX_INTEGERS)
        PyErr_Format(PyExc_ValueError, "%s must be at most %d integers of 64 bits", attr->name,
                     MAX_INTEGERS);
    return !PyErr_Occurred();
}

static bool read_text(sb_attr *attr, PyObject *value) {
    Py_ssize_t length;
    attr->kind = SB_ATTR_TEXT;
    attr->value.text = PyUnicode_AsUTF8AndSize(value, &length);
    if (attr->value.text && strlen(attr->value.text) != (size_t)length)
        PyErr_Format(PyExc_ValueError, "%s holds a zero character", attr->name);
    return !PyErr_Occurred();
}

static bool read_value(sb_attr *attr, int64_t *integers, PyObject *value) {
    if (PyUnicode_Check(value))
        return read_text(attr, value);
    if (PyTuple_Check(value) || PyList_Check(value)) {
        attr->kind = SB_ATTR_INTS;
        attr->value.integers = integers;
        return add_integers(attr, integers, value, 0);
    }
    if (PyIndex_Check(value)) {
        if (add_integers(attr, integers, value, 0)) {
            *attr = sb_attr_int(attr->name, integers[0]);
            return true;
        }
        if (!PyErr_ExceptionMatches(PyExc_TypeError))
            return false;
        PyErr_Clear(); /* arrays offer to be an index even if they hold a float */
    }
    *attr = sb_attr_scalar(attr->name, py_scalar(value));
    if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_ValueError))
        return !PyErr_Occurred();
    PyErr_Format(PyExc_TypeError, "%s must be a number, a text or a list of integers, not %R",
                 attr->name, (PyObject *)Py_TYPE(value));
    return false;
}

bool py_read_attrs(py_attrs *attrs, PyObject *names, PyObject *const *values) {
    attrs->count = 0;
    for (Py_ssize_t i = 0, count = names ? PyTuple_Size(names) : 0; i < count; i++) {
        if (values[i] == Py_None)
            continue;
        if (attrs->count == MAX_ATTRS) {
            PyErr_Format(PyExc_TypeError, "no operator has more than %d attributes", MAX_ATTRS);
            return false;
        }
        sb_attr *attr = &attrs->attrs[attrs->count];
        *attr = (sb_attr){.name = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(names, i), NULL)};
        if (!attr->name || !read_value(attr, attrs->integers[attrs->count++], values[i]))
            return false;
    }
    return true;
}
