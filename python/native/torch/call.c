/* The steps that recipes share: reading arguments, and running the library's operator. */
#include "core/dtype.h"
#include "torch.h"

const sb_tensor *torch_add_tensor(torch_call *call, PyObject *object) {
    if (!object || !torch_is_plain_tensor(object) ||
        !py_add_operand(&call->operands, object, false))
        return NULL;
    const sb_tensor *view = call->operands.tensors[call->operands.count - 1];
    for (int axis = 0; axis < view->rank; axis++)
        if (!view->shape[axis])
            return NULL;
    return view->device == call->device && py_check_torch_address(view, object) ? view : NULL;
}

const sb_tensor *torch_add_floats(torch_call *call, PyObject *object, const sb_tensor *like) {
    const sb_tensor *view = torch_add_tensor(call, object);
    return view && (like ? view->dtype == like->dtype : sb_is_float(view->dtype)) ? view : NULL;
}

sb_tensor *torch_add_blank(torch_call *call, sb_dtype dtype) {
    sb_tensor *blank = py_add_blank(&call->operands, dtype);
    blank->device = call->device;
    return blank;
}

void torch_add_attr(torch_call *call, sb_attr attr) { call->attrs[call->attr_count++] = attr; }

bool torch_read_integer(PyObject *object, int64_t *value) {
    if (!object || !PyLong_CheckExact(object))
        return false;
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

int torch_read_integers(PyObject *object, int64_t *values) {
    const Py_ssize_t count = object && PyList_CheckExact(object) ? PyList_Size(object) : -1;
    for (Py_ssize_t i = 0; i < count; i++)
        if (i == SB_MAX_RANK || !torch_read_integer(PyList_GetItem(object, i), &values[i]))
            return -1;
    return (int)count;
}

bool torch_read_number(PyObject *object, double *value) {
    const int64_t exact = (int64_t)1 << 53;
    int64_t integer;
    if (!object)
        return true;
    if (PyFloat_CheckExact(object))
        *value = PyFloat_AsDouble(object);
    else if (torch_read_integer(object, &integer) && integer >= -exact && integer <= exact)
        *value = (double)integer;
    else
        return false;
    return true;
}

bool torch_add_scalar(torch_call *call, const char *name, PyObject *object) {
    double value = 0;
    if (!torch_read_number(object, &value))
        return false;
    if (object)
        torch_add_attr(call, sb_attr_scalar(name, value));
    return true;
}

PyObject *torch_run(torch_call *call, const char *name, PyObject *result) {
    const sb_status status = torch_compute(name, &call->operands, call->attrs, call->attr_count);
    /* The library writes nothing when it rejects operands, such as those that overlap. */
    call->has_run = status != SB_ERROR_INVALID && status != SB_ERROR_UNSUPPORTED;
    if (status == SB_OK)
        return result;
    Py_DECREF(result);
    if (call->has_run)
        py_check(status);
    return NULL;
}

PyObject *torch_run_into_new(torch_call *call, const char *name) {
    PyObject *result = torch_allocate(&call->operands.views[call->operands.count - 1].tensor);
    return result ? torch_run(call, name, result) : NULL;
}
