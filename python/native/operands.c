/* Other libraries' arrays as sb_tensors, and back. Nothing here copies an element. */
#include "core/dtype.h"
#include "dlpack.h"
#include "native.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

static dl_type dlpack_type_of(sb_dtype dtype) {
    static const uint8_t codes[] = {[SB_FLOAT] = DL_FLOAT,
                                    [SB_SIGNED] = DL_INT,
                                    [SB_UNSIGNED] = DL_UINT,
                                    [SB_BOOLEAN] = DL_BOOL,
                                    [SB_COMPLEX] = DL_COMPLEX};
    const uint8_t code = dtype == SB_BF16 ? DL_BFLOAT : codes[(int)sb_facts_of(dtype)->kind];
    return (dl_type){code, (uint8_t)(8 * sb_element_bytes(dtype)), 1};
}

/* NumPy's number for each dtype, or NPY_NOTYPE if it lacks one. */
static int numpy_types[SB_DTYPE_COUNT];

bool py_import_numpy(void) {
    if (_import_array() != 0)
        return false;
    for (sb_dtype dtype = 0; (int)dtype < SB_DTYPE_COUNT; dtype++) {
        numpy_types[dtype] = NPY_NOTYPE;
        if (dtype == SB_BF16)
            continue;
        PyArray_Descr *type = NULL;
        PyObject *name = PyUnicode_FromString(sb_facts_of(dtype)->numpy_name);
        const bool is_known = name && PyArray_DescrConverter(name, &type);
        Py_XDECREF(name);
        if (!is_known)
            return false;
        numpy_types[dtype] = type->type_num;
        Py_DECREF(type);
    }
    return true;
}

double py_scalar(PyObject *value) {
    if (!PyComplex_Check(value) && !PyArray_IsScalar(value, ComplexFloating))
        return PyFloat_AsDouble(value);
    PyErr_SetString(PyExc_ValueError, "a scale is real; contract takes alpha_imag and beta_imag");
    return -1;
}

PyObject *py_new_array(const sb_tensor *like) {
    npy_intp shape[SB_MAX_RANK];
    for (int axis = 0; axis < like->rank; axis++)
        shape[axis] = like->shape[axis];
    return PyArray_SimpleNew(like->rank, shape, numpy_types[like->dtype]);
}

/* ml_dtypes adds that type to NumPy. */
static bool is_bfloat16(PyArrayObject *array) {
    PyObject *name = PyObject_GetAttrString((PyObject *)PyArray_DESCR(array)->typeobj, "__name__");
    const bool found = name && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
    Py_XDECREF(name);
    return found;
}

static int dtype_of_array(PyArrayObject *array) {
    if (PyArray_TYPE(array) >= NPY_USERDEF)
        return is_bfloat16(array) ? SB_BF16 : -1;
    sb_dtype dtype;
    return sb_find_dtype(PyArray_DESCR(array)->kind, (int)PyArray_ITEMSIZE(array), &dtype)
               ? (int)dtype
               : -1;
}

static void begin_view(py_operand *view, void *data, int dtype, int rank) {
    view->tensor.data = data;
    view->tensor.dtype = (sb_dtype)dtype;
    view->tensor.device = SB_CPU;
    view->tensor.format = SB_STRIDED;
    view->tensor.rank = rank;
    memset(view->tensor.reserved, 0, sizeof view->tensor.reserved);
}

/* NULL, or what is wrong with it. */
static const char *view_array(py_operand *view, PyArrayObject *array) {
    const int dtype = dtype_of_array(array), rank = PyArray_NDIM(array);
    const npy_intp size = PyArray_ITEMSIZE(array);
    if (dtype < 0)
        return "is not supported";
    if (rank > SB_MAX_RANK)
        return "has more than 16 axes";
    if (!PyArray_ISNOTSWAPPED(array) || !PyArray_ISALIGNED(array))
        return "must be aligned, and in the machine's byte order";
    begin_view(view, PyArray_DATA(array), dtype, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (PyArray_STRIDE(array, axis) & (size - 1) && PyArray_DIM(array, axis) > 1)
            return "must have strides that are whole elements";
        view->tensor.shape[axis] = PyArray_DIM(array, axis);
        view->tensor.strides[axis] = PyArray_STRIDE(array, axis) >> __builtin_ctzl((size_t)size);
    }
    view->read_only = !PyArray_ISWRITEABLE(array);
    return NULL;
}

static bool view_dlpack(py_operand *view, const dl_tensor *from) {
    int dtype = 0;
    for (; dtype < SB_DTYPE_COUNT; dtype++) {
        const dl_type type = dlpack_type_of((sb_dtype)dtype);
        if (!memcmp(&type, &from->type, sizeof type))
            break;
    }
    const bool on_cpu = from->device_type == DL_CPU || from->device_type == DL_CUDA_HOST;
    const sb_device device = on_cpu                         ? SB_CPU
                             : from->device_type == DL_CUDA ? sb_device_at(SB_CUDA, from->device_id)
                                                            : SB_NO_DEVICE;
    if (dtype == SB_DTYPE_COUNT)
        PyErr_Format(PyExc_TypeError, "a %sdtype of %d bits (DLPack's code %d) is not supported",
                     from->type.code == DL_COMPLEX ? "complex " : "", from->type.bits,
                     from->type.code);
    else if (from->rank > SB_MAX_RANK)
        PyErr_Format(PyExc_ValueError, "a tensor has %d axes, but at most %d are supported",
                     from->rank, SB_MAX_RANK);
    else if (device == SB_NO_DEVICE)
        PyErr_Format(PyExc_ValueError,
                     "a tensor is on DLPack's device (%d, %d), but only the CPU and the first "
                     "%d CUDA devices are supported",
                     from->device_type, from->device_id, SB_MAX_ORDINALS);
    if (PyErr_Occurred())
        return false;
    begin_view(view, from->data ? (char *)from->data + from->byte_offset : NULL, dtype, from->rank);
    view->tensor.device = device;
    int64_t stride = 1;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        view->tensor.shape[axis] = from->shape[axis];
        view->tensor.strides[axis] = from->strides ? from->strides[axis] : stride;
        stride *= from->strides ? 1 : from->shape[axis];
    }
    return true;
}

/* The table with which a type describes its tensors without a call of Python, if it has one. The
 * last two types are remembered, since a model's calls alternate between tensors and parameters. */
static const dl_exchange *exchange_of(PyObject *object) {
    static struct {
        PyObject *type;
        const dl_exchange *exchange;
    } known[2];
    PyObject *type = (PyObject *)Py_TYPE(object);
    for (int i = 0; i < 2; i++)
        if (type == known[i].type)
            return known[i].exchange;
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const dl_exchange *found =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    PyObject *dropped = known[1].type;
    known[1] = known[0];
    known[0].type = Py_NewRef(type);
    found = known[0].exchange = found && found->major == 1 && found->describe ? found : NULL;
    Py_XDECREF(dropped);
    return found;
}

/* The capsule is never renamed as used, so releasing it releases the tensor. */
static bool view_exported(py_operand *view, PyObject *object) {
    PyObject *got = view->capsule = PyObject_CallFunctionObjArgs(py_export_operand, object, NULL);
    if (!got)
        return false;
    if (PyBytes_Check(got) && PyBytes_Size(got) == sizeof view->tensor) {
        memcpy(&view->tensor, PyBytes_AsString(got), sizeof view->tensor);
        return true;
    }
    if (!PyCapsule_IsValid(got, "dltensor_versioned")) {
        const dl_managed *managed = PyCapsule_GetPointer(got, "dltensor");
        return managed && view_dlpack(view, &managed->tensor);
    }
    const dl_versioned *versioned = PyCapsule_GetPointer(got, "dltensor_versioned");
    if (versioned->major != 1) {
        PyErr_Format(PyExc_ValueError, "DLPack %u is not supported", versioned->major);
        return false;
    }
    view->read_only = versioned->flags & DL_READ_ONLY;
    return view_dlpack(view, &versioned->tensor);
}

static bool view_object(py_operand *view, PyObject *object) {
    if (PyArray_Check(object)) {
        const char *fault = view_array(view, (PyArrayObject *)object);
        if (fault)
            PyErr_Format(dtype_of_array((PyArrayObject *)object) < 0 ? PyExc_TypeError
                                                                     : PyExc_ValueError,
                         "an array of dtype %S %s",
                         (PyObject *)PyArray_DESCR((PyArrayObject *)object), fault);
        return !fault;
    }
    const dl_exchange *exchange = exchange_of(object);
    dl_tensor described;
    if (exchange && exchange->describe(object, &described) != 0)
        return false;
    /* On a GPU, only __dlpack__ makes our work wait for the owner's. */
    return exchange && described.device_type == DL_CPU ? view_dlpack(view, &described)
                                                       : view_exported(view, object);
}

static py_operand *next_view(py_operands *operands) {
    py_operand *view = &operands->views[operands->count];
    operands->tensors[operands->count] = &view->tensor;
    view->capsule = NULL;
    view->read_only = false;
    return view;
}

bool py_add_operand(py_operands *operands, PyObject *object, bool is_output) {
    if (operands->count == (is_output ? MAX_OPERANDS : SB_MAX_INPUTS)) {
        PyErr_Format(PyExc_ValueError, "an operator takes at most %d inputs and %d outputs",
                     SB_MAX_INPUTS, SB_MAX_OUTPUTS);
        return false;
    }
    py_operand *view = next_view(operands);
    operands->count++;
    if (!view_object(view, object))
        return false;
    if (is_output && view->read_only)
        PyErr_SetString(PyExc_ValueError, "the output is read-only");
    return !(is_output && view->read_only);
}

sb_tensor *py_add_blank(py_operands *operands, sb_dtype dtype) {
    py_operand *view = next_view(operands);
    operands->count++;
    begin_view(view, NULL, dtype, 0);
    return &view->tensor;
}

bool py_add_operands(py_operands *operands, PyObject *tuple, bool are_outputs) {
    const Py_ssize_t count = PyTuple_Size(tuple);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!py_add_operand(operands, PyTuple_GetItem(tuple, i), are_outputs))
            return false;
    return count >= 0;
}

/* Asking PyTorch costs a tenth of a small call, so it is asked only about an address that is low
 * enough to be an offset. Real memory is that low only in the heap of a Python that is not position
 * independent, and a small tensor is trusted within the part of it that has been seen. */
bool py_check_torch_address(const sb_tensor *view, PyObject *object) {
    enum { OFFSET_BITS = 38, SMALL = 1 << 14 };
    static uintptr_t heap_low = UINTPTR_MAX, heap_high;
    const uintptr_t address = (uintptr_t)view->data;
    if (!address || address >> OFFSET_BITS)
        return true;
    uint64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= (uint64_t)view->shape[axis];
    const bool is_trusted = count < SMALL && heap_low <= address && address <= heap_high;
    if (!count || is_trusted || PyArray_Check(object))
        return true;
    PyObject *offset = PyObject_CallMethod(object, "storage_offset", NULL);
    const size_t elements = offset ? PyLong_AsSize_t(offset) : 0;
    Py_XDECREF(offset);
    if (!PyErr_Occurred() && elements * sb_dtype_size(view->dtype) == address)
        PyErr_SetString(PyExc_RuntimeError, "a tensor is a view of storage that has been freed");
    if (PyErr_Occurred())
        return false;
    heap_low = address < heap_low ? address : heap_low;
    heap_high = address > heap_high ? address : heap_high;
    return true;
}

bool py_add_plain_array(py_operands *operands, PyObject *object, bool is_output) {
    if (operands->count >= SB_MAX_INPUTS || !PyArray_CheckExact(object))
        return false;
    py_operand *view = next_view(operands);
    operands->count++;
    return !view_array(view, (PyArrayObject *)object) && !(is_output && view->read_only);
}

void py_release_operands(py_operands *operands) {
    while (operands->count)
        Py_XDECREF(operands->views[--operands->count].capsule);
}

PyObject *py_describe(PyObject *module, PyObject *object) {
    (void)module;
    py_operand view = {0};
    PyObject *result =
        view_object(&view, object)
            ? Py_BuildValue("y#iO", (char *)&view.tensor, (Py_ssize_t)sizeof view.tensor,
                            view.read_only, view.capsule ? view.capsule : object)
            : NULL;
    Py_XDECREF(view.capsule);
    return result;
}

typedef struct exported {
    dl_managed managed;
    dl_versioned versioned;
    sb_tensor tensor;
    PyObject *owner;
} exported;

/* A consumer may call this from any thread, and after Python has ended. */
static void release_exported(exported *self) {
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(state);
    }
    free(self);
}

static void delete_managed(dl_managed *self) { release_exported(self->context); }
static void delete_versioned(dl_versioned *self) { release_exported(self->context); }

static void release_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        delete_managed(PyCapsule_GetPointer(capsule, "dltensor"));
    else if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
        delete_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
}

PyObject *py_export(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner;
    int is_versioned;
    py_operand view = {0};
    if (!PyArg_ParseTuple(arguments, "Op", &owner, &is_versioned))
        return NULL;
    const bool has_view = view_exported(&view, owner);
    Py_XDECREF(view.capsule);
    exported *self = has_view ? malloc(sizeof *self) : NULL;
    if (!self)
        return has_view ? PyErr_NoMemory() : NULL;
    sb_tensor *from = &self->tensor;
    *from = view.tensor;
    const dl_tensor tensor = {.data = from->data,
                              .device_type =
                                  sb_device_kind(from->device) == SB_CUDA ? DL_CUDA : DL_CPU,
                              .device_id = sb_device_ordinal(from->device),
                              .rank = from->rank,
                              .type = dlpack_type_of(from->dtype),
                              .shape = from->shape,
                              .strides = from->strides};
    self->managed = (dl_managed){tensor, self, delete_managed};
    self->versioned = (dl_versioned){1, 0, self, delete_versioned, 0, tensor};
    self->owner = Py_NewRef(owner);
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&self->versioned, "dltensor_versioned", release_unused)
                            : PyCapsule_New(&self->managed, "dltensor", release_unused);
    if (!capsule)
        release_exported(self);
    return capsule;
}
