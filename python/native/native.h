/* samebits._native: the calls that are too frequent, or too close to memory, for ctypes.
 * A function that returns false or NULL has set a Python exception. */
#ifndef SB_PYTHON_NATIVE_H
#define SB_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "samebits_dist.h"

#include <stdbool.h>

enum { MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS, MAX_ATTRS = 16, MAX_INTEGERS = 32 };

/* ---- module.c ---- */

/* The package's own functions, from bind(). */
extern PyObject *py_general_call, *py_export_operand;

/* Raises what goes with a failure, and the library's message. */
bool py_check(sb_status status);

PyObject *py_tuple_of(const int64_t *values, int count);

/* ---- operands.c ---- */

typedef struct py_operand {
    sb_tensor tensor;
    PyObject *capsule; /* owned, or NULL: it keeps the memory alive */
    bool read_only;
} py_operand;

typedef struct py_operands {
    int count;
    const sb_tensor *tensors[MAX_OPERANDS];
    py_operand views[MAX_OPERANDS];
} py_operands;

bool py_import_numpy(void);

/* As PyFloat_AsDouble, but it refuses a complex number, of which NumPy would give a part. */
double py_scalar(PyObject *value);

/* Appends a view of a NumPy array, a DLPack tensor or a samebits.Tensor. */
bool py_add_operand(py_operands *operands, PyObject *object, bool is_output);
bool py_add_operands(py_operands *operands, PyObject *tuple, bool are_outputs);
void py_release_operands(py_operands *operands);

/* Appends a tensor on the CPU with no axes and no address, for the caller to fill in. */
sb_tensor *py_add_blank(py_operands *operands, sb_dtype dtype);

/* PyTorch gives a view of storage that was freed the address 0 plus its offset. This refuses it. */
bool py_check_torch_address(const sb_tensor *view, PyObject *object);

/* Appends a view if it is a plain array that needs no conversion. It never raises. */
bool py_add_plain_array(py_operands *operands, PyObject *object, bool is_output);

/* Of any dtype but bf16, which NumPy lacks. */
PyObject *py_new_array(const sb_tensor *like);

PyObject *py_describe(PyObject *module, PyObject *object);
PyObject *py_export(PyObject *module, PyObject *arguments);

/* ---- attrs.c ---- */

typedef struct py_attrs {
    int count;
    sb_attr attrs[MAX_ATTRS];
    int64_t integers[MAX_ATTRS][MAX_INTEGERS];
} py_attrs;

/* From a call's keyword arguments. Those that are None are left out. */
bool py_read_attrs(py_attrs *attrs, PyObject *names, PyObject *const *values);

/* ---- calls.c ---- */

typedef PyObject *py_method(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                            PyObject *names);

py_method py_apply, py_call, py_call_complex_for_torch, py_call_for_torch, py_call_sharded,
    py_infer, py_plan, py_run;
PyObject *py_swap_stream(PyObject *module, PyObject *stream);
PyObject *py_current_stream(PyObject *module, PyObject *unused);

/* ---- torch/ ---- */

bool py_require_torch(void);
PyObject *py_use_torch(PyObject *module, PyObject *arguments);
PyObject *py_torch_kernel(PyObject *module, PyObject *arguments);
PyObject *py_arithmetic_to_mark(PyObject *module, PyObject *unused);

#endif
