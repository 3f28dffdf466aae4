/* Calls and plans. Each starts with an operator's name and a tuple of its inputs, takes the
 * attributes as keywords, and computes without the GIL. */
#include "core/dtype.h"
#include "native.h"

typedef struct request {
    const char *name;
    py_attrs attrs;
    py_operands operands;
    int output_count;
    sb_tensor outputs[SB_MAX_OUTPUTS]; /* as inferred */
    sb_options options;
} request;

static _Thread_local PyObject *current_stream; /* owned; NULL for none */

static struct {
    int (*parallel_for)(int64_t begin, int64_t end, int64_t grain,
                        void (*run)(int64_t begin, int64_t end, void *context), void *context);
    int (*thread_count)(uint32_t *count);
} torch;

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

static PyObject *shape_of(const sb_tensor *tensor) {
    PyObject *shape = PyTuple_New(tensor->rank);
    for (int axis = 0; shape && axis < tensor->rank; axis++) {
        PyObject *length = PyLong_FromLongLong(tensor->shape[axis]);
        if (!length || PyTuple_SetItem(shape, axis, length) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

/* The only output, or a tuple of them, from allocate(shape, dtype). */
static PyObject *allocate_outputs(request *call, PyObject *allocate) {
    PyObject *all = infer_outputs(call) ? PyTuple_New(call->output_count) : NULL;
    for (int i = 0; all && i < call->output_count; i++) {
        PyObject *made = PyObject_CallFunction(allocate, "Ni", shape_of(&call->outputs[i]),
                                               (int)call->outputs[i].dtype);
        if (!made || PyTuple_SetItem(all, i, made) != 0 ||
            !py_add_operand(&call->operands, made, true))
            Py_CLEAR(all);
    }
    if (!all || call->output_count > 1)
        return all;
    PyObject *only = Py_NewRef(PyTuple_GetItem(all, 0));
    Py_DECREF(all);
    return only;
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

typedef struct indexed_task {
    void (*task)(void *argument, int index);
    void *argument;
} indexed_task;

static void run_range(int64_t begin, int64_t end, void *context) {
    const indexed_task *work = context;
    for (int64_t index = begin; index < end; index++)
        work->task(work->argument, (int)index);
}

/* PyTorch's call fails only if a task throws, and ours cannot. */
static void on_torch_threads(void *context, int count, void (*task)(void *argument, int index),
                             void *argument) {
    (void)context;
    torch.parallel_for(0, count, 1, run_range, &(indexed_task){task, argument});
}

static sb_status compute_for_torch(request *call) {
    uint32_t threads = 1;
    call->options.device = SB_CPU;
    sb_status status = sb_options_resolve(&call->options);
    if (status != SB_OK)
        return status;
    torch.thread_count(&threads);
    if (threads < (uint32_t)call->options.threads)
        call->options.threads = (int)threads;
    sb_lend_threads(on_torch_threads, NULL);
    status = compute(call, NULL);
    sb_lend_threads(NULL, NULL);
    return status;
}

PyObject *py_call_for_torch(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                            PyObject *names) {
    (void)module;
    request call;
    if (!torch.parallel_for)
        return PyErr_Format(PyExc_RuntimeError, "use_torch_threads must be called first");
    if (!read_request(&call, arguments, count, 3, names) ||
        !py_add_operands(&call.operands, arguments[1], false))
        return finish(&call, NULL, false);
    /* PyTorch conjugates lazily, which DLPack does not show. The mode works on the parts. */
    for (int i = 0; i < call.operands.count; i++) {
        if (sb_is_complex(call.operands.tensors[i]->dtype)) {
            PyErr_SetString(PyExc_TypeError, "a complex dtype is not supported");
            return finish(&call, NULL, false);
        }
        if (!py_check_torch_address(call.operands.tensors[i], PyTuple_GetItem(arguments[1], i)))
            return finish(&call, NULL, false);
    }
    PyObject *out = arguments[2], *result = NULL;
    if (PyCallable_Check(out))
        result = allocate_outputs(&call, out);
    else if (py_add_operand(&call.operands, out, true) &&
             py_check_torch_address(call.operands.tensors[call.operands.count - 1], out))
        result = Py_NewRef(out);
    return finish(&call, result, result && py_check(compute_for_torch(&call)));
}

PyObject *py_use_torch_threads(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long addresses[2];
    _Static_assert(sizeof addresses == sizeof torch, "a function's address has 64 bits");
    if (!PyArg_ParseTuple(arguments, "KK", &addresses[0], &addresses[1]))
        return NULL;
    memcpy(&torch, addresses, sizeof torch);
    return Py_NewRef(Py_None);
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
