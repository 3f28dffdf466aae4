/* What is borrowed from the PyTorch that is loaded: its types, its allocator and its threads.
 * The functions are those of its stable C interface, which return 0 when they succeed. */
#include "core/dtype.h"
#include "torch.h"

#include <dlfcn.h>
#include <sys/mman.h>

typedef void range_function(int64_t begin, int64_t end, void *context);

static struct {
    int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain, range_function *run,
                            void *context);
    int32_t (*thread_count)(uint32_t *count);
    bool (*is_grad_enabled)(void);
    int32_t (*empty_strided)(int64_t rank, const int64_t *shape, const int64_t *strides,
                             int32_t dtype, int32_t device_type, int32_t device_index,
                             void **handle);
    int32_t (*address_of)(void *handle, void **data);
    int32_t (*release)(void *handle);
    int32_t (*to_python)(void *handle, void *type, void **object); /* NULL before PyTorch 2.14 */
    int32_t cpu, cuda, dtype_codes[SB_DTYPE_COUNT];
    PyObject *tensor_type, *parameter_type, *dtypes[SB_DTYPE_COUNT], *allocate;
} torch;

/* `function` is the address of a pointer to a function. */
static bool find(void *library, const char *name, void *function) {
    void *found = dlsym(library, name);
    memcpy(function, &found, sizeof found);
    if (!found)
        PyErr_Format(PyExc_ImportError, "this PyTorch lacks the function %s", name);
    return found;
}

static bool find_constant(void *library, const char *kind, const char *name, int32_t *value) {
    char symbol[64];
    int32_t (*get)(void);
    snprintf(symbol, sizeof symbol, "aoti_torch_%s_%s", kind, name);
    if (!find(library, symbol, &get))
        return false;
    *value = get();
    return true;
}

static bool find_functions(void *library) {
    if (!find(library, "torch_tensor_to_pyobject", &torch.to_python))
        PyErr_Clear();
    return find(library, "torch_get_num_threads", &torch.thread_count) &&
           find(library, "torch_parallel_for", &torch.parallel_for) &&
           find(library, "aoti_torch_grad_mode_is_enabled", &torch.is_grad_enabled) &&
           find(library, "aoti_torch_empty_strided", &torch.empty_strided) &&
           find(library, "aoti_torch_get_data_ptr", &torch.address_of) &&
           find(library, "aoti_torch_delete_tensor_object", &torch.release) &&
           find_constant(library, "device_type", "cpu", &torch.cpu) &&
           find_constant(library, "device_type", "cuda", &torch.cuda);
}

PyObject *py_use_torch(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *handle, *tensor_type, *parameter_type, *dtypes, *allocate;
    if (!PyArg_ParseTuple(arguments, "OOOO!O", &handle, &tensor_type, &parameter_type,
                          &PyTuple_Type, &dtypes, &allocate))
        return NULL;
    void *library = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred() || !find_functions(library))
        return NULL;
    for (int dtype = 0; dtype < SB_DTYPE_COUNT; dtype++) {
        const char *name = sb_facts_of((sb_dtype)dtype)->numpy_name;
        torch.dtypes[dtype] = Py_XNewRef(PyTuple_GetItem(dtypes, dtype));
        if (!torch.dtypes[dtype] ||
            !find_constant(library, "dtype", name, &torch.dtype_codes[dtype]))
            return NULL;
    }
    torch.tensor_type = Py_NewRef(tensor_type);
    torch.parameter_type = Py_NewRef(parameter_type);
    torch.allocate = Py_NewRef(allocate);
    return Py_NewRef(Py_None);
}

bool py_require_torch(void) {
    if (!torch.allocate)
        PyErr_SetString(PyExc_RuntimeError, "use_torch must be called first");
    return torch.allocate;
}

bool torch_is_plain_tensor(PyObject *object) {
    const PyObject *type = (PyObject *)Py_TYPE(object);
    return type == torch.tensor_type || type == torch.parameter_type;
}

bool torch_find_dtype(PyObject *object, sb_dtype *dtype) {
    for (int i = 0; i < SB_DTYPE_COUNT; i++)
        if (torch.dtypes[i] == object) {
            *dtype = (sb_dtype)i;
            return true;
        }
    return false;
}

bool torch_is_grad_enabled(void) { return torch.is_grad_enabled(); }

/* It sets no exception for a failure of PyTorch's, whose interface does not give one. */
static PyObject *allocate_directly(sb_tensor *layout) {
    const bool on_cpu = layout->device == SB_CPU;
    void *handle, *object = NULL;
    if (torch.empty_strided(layout->rank, layout->shape, layout->strides,
                            torch.dtype_codes[layout->dtype], on_cpu ? torch.cpu : torch.cuda,
                            sb_device_ordinal(layout->device), &handle) != 0)
        return NULL;
    if (torch.address_of(handle, &layout->data) != 0 || torch.to_python(handle, NULL, &object) != 0)
        object = NULL;
    torch.release(handle);
    return object;
}

static PyObject *allocate_through_python(sb_tensor *layout) {
    PyObject *made = PyObject_CallFunction(
        torch.allocate, "NNO", py_tuple_of(layout->shape, layout->rank),
        py_tuple_of(layout->strides, layout->rank), torch.dtypes[layout->dtype]);
    py_operands viewed;
    viewed.count = 0;
    if (made && py_add_operand(&viewed, made, true)) {
        layout->data = viewed.tensors[0]->data;
        layout->device = viewed.tensors[0]->device;
    } else {
        Py_CLEAR(made);
    }
    py_release_operands(&viewed);
    return made;
}

/* If memory has run out, the second way raises PyTorch's own error. */
PyObject *torch_allocate(sb_tensor *layout) {
    PyObject *made = torch.to_python ? allocate_directly(layout) : NULL;
    return made || PyErr_Occurred() ? made : allocate_through_python(layout);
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

/* The allocator takes a large result fresh from the system, which then faults on each page as it is
 * first written. With small pages, that takes several times as long as an elementwise operator. */
static void prefer_huge_pages(const sb_tensor *result) {
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    const int64_t bytes = sb_tensor_count(result) * sb_element_bytes(result->dtype);
    if (result->device != SB_CPU || bytes < 2 * HUGE_PAGE)
        return;
    const int64_t skipped = (int64_t)(-(uintptr_t)result->data % HUGE_PAGE);
    madvise((char *)result->data + skipped, (size_t)((bytes - skipped) / HUGE_PAGE * HUGE_PAGE),
            MADV_HUGEPAGE);
#else
    (void)result;
#endif
}

/* Such a call is over in microseconds on one thread. Finding out about other threads, and giving up
 * the GIL, would be a good part of its cost. */
static bool is_small(const py_operands *operands) {
    enum { MAX_ELEMENTS = 1024 };
    for (int i = 0; i < operands->count; i++) {
        uint64_t elements = 1;
        for (int axis = 0; axis < operands->tensors[i]->rank; axis++)
            elements *= (uint64_t)operands->tensors[i]->shape[axis];
        if (elements > MAX_ELEMENTS)
            return false;
    }
    return true;
}

sb_status torch_compute(const char *name, const py_operands *operands, const sb_attr *attrs,
                        int attr_count) {
    const sb_tensor *result = operands->tensors[operands->count - 1];
    sb_options options = SB_OPTIONS_INIT;
    options.device = (int)result->device;
    if (is_small(operands)) {
        options.threads = 1;
        return sb_call(name, operands->tensors, operands->count, attrs, attr_count, &options, NULL);
    }
    sb_status status = sb_options_resolve(&options);
    if (status != SB_OK)
        return status;
    uint32_t threads = 1;
    torch.thread_count(&threads);
    if (threads < (uint32_t)options.threads)
        options.threads = (int)threads;
    prefer_huge_pages(result);
    sb_lend_threads(on_torch_threads, NULL);
    PyThreadState *thread = PyEval_SaveThread();
    status = sb_call(name, operands->tensors, operands->count, attrs, attr_count, &options, NULL);
    PyEval_RestoreThread(thread);
    sb_lend_threads(NULL, NULL);
    return status;
}
