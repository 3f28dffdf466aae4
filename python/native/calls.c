/* Calls and plans. Each starts with an operator's name and a tuple of its inputs, takes the
 * attributes as keywords, and computes without the GIL. */
#include "core/dtype.h"
#include "torch/torch.h"

typedef struct request {
    const char *name;
    py_attrs attrs;
    py_operands operands;
    int output_count;
    sb_tensor outputs[SB_MAX_OUTPUTS]; /* as inferred */
    sb_options options;
} request;

static _Thread_local PyObject *current_stream; /* owned; NULL for none */

static bool read_request(request *call, PyObject *const *arguments, Py_ssize_t count,
                         Py_ssize_t wanted, PyObject *names) {
    call->operands.count = 0;
    call->options = (sb_options)SB_OPTIONS_INIT;
    if (count != wanted || !PyTuple_Check(arguments[1])) {
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, the second a tuple", wanted);
        return false;
    }
    call->name = PyUnicode_AsUTF8AndSize(arguments[0], NULL);
    return call->name && py_read_attrs(&call->attrs, names, arguments + count);
}

static bool infer_outputs(request *call) {
    const sb_op_info *info;
    if (!py_check(sb_op_find(call->name, &info)))
        return false;
    call->output_count = info->output_count;
    return py_check(sb_infer(call->name, call->operands.tensors, call->operands.count,
                             call->attrs.attrs, call->attrs.count, call->outputs));
}

/* The operands say where the work is done. */
static const sb_options *options_of(request *call) {
    if (call->operands.count)
        call->options.device = (int)call->operands.tensors[0]->device;
    return &call->options;
}

static sb_status compute(request *call, sb_stream *stream) {
    PyThreadState *thread = PyEval_SaveThread();
    const sb_status status =
        sb_call(call->name, call->operands.tensors, call->operands.count, call->attrs.attrs,
                call->attrs.count, options_of(call), stream);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *finish(request *call, PyObject *result, bool succeeded) {
    py_release_operands(&call->operands);
    if (succeeded)
        return result;
    Py_XDECREF(result);
    return NULL;
}

static PyObject *forward(PyObject *const *arguments, PyObject *names) {
    PyObject *attrs = PyDict_New();
    for (Py_ssize_t i = 0; attrs && names && i < PyTuple_Size(names); i++)
        if (PyDict_SetItem(attrs, PyTuple_GetItem(names, i), arguments[4 + i]) != 0)
            Py_CLEAR(attrs);
    return PyObject_CallFunction(py_general_call, "OOOON", arguments[0], arguments[1], arguments[2],
                                 arguments[3], attrs);
}

PyObject *py_apply(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                   PyObject *names) {
    (void)module;
    request call;
    if (!read_request(&call, arguments, count, 4, names))
        return NULL;
    PyObject *inputs = arguments[1], *out = arguments[2];
    const Py_ssize_t input_count = PyTuple_Size(inputs);
    bool is_plain = input_count > 0 && arguments[3] == Py_None && !current_stream;
    for (Py_ssize_t i = 0; is_plain && i < input_count; i++)
        is_plain = py_add_plain_array(&call.operands, PyTuple_GetItem(inputs, i), false);
    if (!is_plain)
        return forward(arguments, names);
    if (!infer_outputs(&call))
        return NULL;
    if (call.output_count > 1 || call.outputs[0].dtype == SB_BF16 ||
        call.outputs[0].format != SB_STRIDED)
        return forward(arguments, names);
    PyObject *result = out == Py_None ? py_new_array(&call.outputs[0]) : Py_NewRef(out);
    if (!result)
        return NULL;
    if (py_add_plain_array(&call.operands, result, true))
        return finish(&call, result, py_check(compute(&call, NULL)));
    Py_DECREF(result);
    return forward(arguments, names);
}

PyObject *py_call(PyObject *module, PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    (void)module;
    request call;
    if (!read_request(&call, arguments, count, 4, names))
        return NULL;
    sb_stream *stream = PyLong_AsVoidPtr(arguments[3]);
    return finish(&call, Py_NewRef(Py_None),
                  !PyErr_Occurred() && py_add_operands(&call.operands, arguments[1], false) &&
                      py_add_operands(&call.operands, arguments[2], true) &&
                      py_check(compute(&call, stream)));
}

PyObject *py_call_sharded(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                          PyObject *names) {
    (void)module;
    request call;
    const sb_sharded *inputs[SB_MAX_INPUTS], *outputs[SB_MAX_OUTPUTS] = {0};
    if (!read_request(&call, arguments, count, 3, names))
        return NULL;
    const int input_count = (int)PyTuple_Size(arguments[1]),
              dtype = (int)PyLong_AsLong(arguments[2]);
    for (int i = 0; i < input_count && i < SB_MAX_INPUTS; i++)
        inputs[i] = PyLong_AsVoidPtr(PyTuple_GetItem(arguments[1], i));
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const sb_status status = sb_sharded_call(call.name, inputs, input_count, call.attrs.attrs,
                                             call.attrs.count, dtype, outputs);
    PyEval_RestoreThread(thread);
    PyObject *made = py_check(status) ? PyList_New(0) : NULL;
    for (int i = 0; made && i < SB_MAX_OUTPUTS && outputs[i]; i++) {
        PyObject *address = PyLong_FromVoidPtr((void *)outputs[i]);
        if (!address || PyList_Append(made, address) != 0)
            Py_CLEAR(made);
        Py_XDECREF(address);
    }
    return made;
}

/* `how` is None for the usual dtype, another dtype, or a function of the shape and that dtype. */
static PyObject *add_new_output(request *call, const sb_tensor *inferred, PyObject *how) {
    sb_dtype dtype = inferred->dtype;
    if (how == Py_None || torch_find_dtype(how, &dtype)) {
        sb_tensor *out = py_add_blank(&call->operands, dtype);
        out->device = call->operands.tensors[0]->device;
        torch_broadcast(out, inferred, inferred->rank);
        torch_lay_out_in_rows(out);
        return torch_allocate(out);
    }
    PyObject *made = PyObject_CallFunction(how, "Ni", py_tuple_of(inferred->shape, inferred->rank),
                                           (int)inferred->dtype);
    if (made && !py_add_operand(&call->operands, made, true))
        Py_CLEAR(made);
    return made;
}

/* The only output, or a tuple of them. */
static PyObject *add_new_outputs(request *call, PyObject *how) {
    if (!infer_outputs(call))
        return NULL;
    if (call->output_count == 1)
        return add_new_output(call, &call->outputs[0], how);
    PyObject *all = PyTuple_New(call->output_count);
    for (int i = 0; all && i < call->output_count; i++) {
        PyObject *made = add_new_output(call, &call->outputs[i], how);
        if (!made || PyTuple_SetItem(all, i, made) != 0)
            Py_CLEAR(all);
    }
    return all;
}

static PyObject *call_for_torch(PyObject *const *arguments, Py_ssize_t count, PyObject *names,
                                bool takes_complex) {
    request call;
    if (!py_require_torch())
        return NULL;
    if (!read_request(&call, arguments, count, 3, names) ||
        !py_add_operands(&call.operands, arguments[1], false))
        return finish(&call, NULL, false);
    /* PyTorch conjugates lazily, which DLPack does not show. A caller that passes complex
     * tensors must have resolved that. */
    for (int i = 0; i < call.operands.count; i++) {
        if (!takes_complex && sb_is_complex(call.operands.tensors[i]->dtype)) {
            PyErr_SetString(PyExc_TypeError, "a complex dtype is not supported");
            return finish(&call, NULL, false);
        }
        if (!py_check_torch_address(call.operands.tensors[i], PyTuple_GetItem(arguments[1], i)))
            return finish(&call, NULL, false);
    }
    PyObject *out = arguments[2], *result = NULL;
    if (out == Py_None || torch_find_dtype(out, &(sb_dtype){0}) || PyCallable_Check(out))
        result = add_new_outputs(&call, out);
    else if (py_add_operand(&call.operands, out, true) &&
             py_check_torch_address(call.operands.tensors[call.operands.count - 1], out))
        result = Py_NewRef(out);
    return finish(&call, result,
                  result && py_check(torch_compute(call.name, &call.operands, call.attrs.attrs,
                                                   call.attrs.count)));
}

PyObject *py_call_for_torch(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                            PyObject *names) {
    (void)module;
    return call_for_torch(arguments, count, names, false);
}

PyObject *py_call_complex_for_torch(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                                    PyObject *names) {
    (void)module;
    return call_for_torch(arguments, count, names, true);
}

PyObject *py_infer(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                   PyObject *names) {
    (void)module;
    request call;
    const bool fine = read_request(&call, arguments, count, 2, names) &&
                      py_add_operands(&call.operands, arguments[1], false) && infer_outputs(&call);
    return finish(&call,
                  fine
                      ? PyBytes_FromStringAndSize((char *)call.outputs,
                                                  call.output_count * (Py_ssize_t)sizeof(sb_tensor))
                      : NULL,
                  fine);
}

PyObject *py_plan(PyObject *module, PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    (void)module;
    request call;
    sb_plan *plan = NULL;
    const bool fine =
        read_request(&call, arguments, count, 3, names) &&
        py_add_operands(&call.operands, arguments[1], false) &&
        py_add_operands(&call.operands, arguments[2], true) &&
        py_check(sb_plan_op(&plan, call.name, call.operands.tensors, call.operands.count,
                            call.attrs.attrs, call.attrs.count, options_of(&call)));
    return finish(&call, fine ? PyLong_FromVoidPtr(plan) : NULL, fine);
}

static bool is_laid_out_as(const sb_tensor *tensor, const sb_tensor *planned) {
    bool same = tensor->dtype == planned->dtype && tensor->device == planned->device &&
                tensor->format == planned->format && tensor->rank == planned->rank;
    for (int axis = 0; same && axis < tensor->rank; axis++)
        same = tensor->shape[axis] == planned->shape[axis] &&
               (tensor->strides[axis] == planned->strides[axis] || tensor->shape[axis] == 1 ||
                sb_tensor_count(tensor) == 0);
    return same;
}

/* False, with no exception, if they are not the operands of the plan. */
static bool read_addresses(const py_operands *operands, PyObject *layouts, void **data) {
    if (PyBytes_Size(layouts) != operands->count * (Py_ssize_t)sizeof(sb_tensor))
        return false;
    for (int i = 0; i < operands->count; i++) {
        sb_tensor planned;
        memcpy(&planned, PyBytes_AsString(layouts) + i * sizeof planned, sizeof planned);
        if (!is_laid_out_as(operands->tensors[i], &planned))
            return false;
        data[i] = operands->tensors[i]->data;
    }
    return true;
}

PyObject *py_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    (void)module;
    enum { PLAN, INPUTS, OUTPUTS, LAYOUTS, WORKSPACE, STREAM, SCALARS };
    request call;
    void *data[MAX_OPERANDS];
    double scalars[MAX_ATTRS];
    if (names || count < SCALARS || count > SCALARS + MAX_ATTRS)
        return PyErr_Format(PyExc_TypeError, "run takes %d arguments, and then scalars", SCALARS);
    sb_plan *plan = PyLong_AsVoidPtr(arguments[PLAN]);
    void *workspace = PyLong_AsVoidPtr(arguments[WORKSPACE]);
    sb_stream *stream = PyLong_AsVoidPtr(arguments[STREAM]);
    for (Py_ssize_t i = SCALARS; i < count && !PyErr_Occurred(); i++)
        scalars[i - SCALARS] = py_scalar(arguments[i]);
    call.operands.count = 0;
    if (PyErr_Occurred() || !py_add_operands(&call.operands, arguments[INPUTS], false) ||
        !py_add_operands(&call.operands, arguments[OUTPUTS], true))
        return finish(&call, NULL, false);
    if (!read_addresses(&call.operands, arguments[LAYOUTS], data))
        return finish(&call, Py_NewRef(Py_False), !PyErr_Occurred());
    PyThreadState *thread = PyEval_SaveThread();
    const sb_status status =
        sb_run_scaled(plan, data, scalars, (int)count - SCALARS, workspace, stream);
    PyEval_RestoreThread(thread);
    return finish(&call, Py_NewRef(Py_True), py_check(status));
}

PyObject *py_swap_stream(PyObject *module, PyObject *stream) {
    (void)module;
    PyObject *earlier = current_stream;
    current_stream = stream == Py_None ? NULL : Py_NewRef(stream);
    return earlier ? earlier : Py_NewRef(Py_None);
}

PyObject *py_current_stream(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return Py_NewRef(current_stream ? current_stream : Py_None);
}
