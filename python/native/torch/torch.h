/* The PyTorch mode's kernels in C. _mode/hot.py has the table that gives each operator its recipe.
 *
 * A recipe turns the usual calls of an operator into the same calls of the library as the Python
 * replacement makes, and lays the result out alike. It leaves every other call to that replacement,
 * and so every mistake too. Nothing here needs PyTorch's headers. */
#ifndef SB_PYTHON_TORCH_H
#define SB_PYTHON_TORCH_H

#include "../native.h"

enum { TORCH_MAX_ARGUMENTS = 8, TORCH_MAX_ATTRS = 4 };

/* ---- runtime.c ---- */

/* Whether it is exactly a Tensor or a Parameter. A subclass may mean something else by a call. */
bool torch_is_plain_tensor(PyObject *object);

/* Whether the object is the torch.dtype for one of the library's dtypes, and which. */
bool torch_find_dtype(PyObject *object, sb_dtype *dtype);

bool torch_is_grad_enabled(void);

/* A new tensor with that dtype, device, shape and strides. It sets `layout->data`. */
PyObject *torch_allocate(sb_tensor *layout);

/* Computes on PyTorch's threads without the GIL, unless the call is tiny. The last operand gives
 * the device. */
sb_status torch_compute(const char *name, const py_operands *operands, const sb_attr *attrs,
                        int attr_count);

/* ---- layouts.c ---- */

/* Each sets the strides of a tensor that has its shape: row-major, or as empty_like would. */
void torch_lay_out_in_rows(sb_tensor *tensor);
void torch_lay_out_like(sb_tensor *tensor, const sb_tensor *model);

/* Widens the shape of `tensor` to take in the first `rank` axes of `other`, if they broadcast. */
bool torch_broadcast(sb_tensor *tensor, const sb_tensor *other, int rank);

/* ---- call.c ---- */

typedef struct torch_call {
    const char *name; /* the library's operator, as the table gives it */
    sb_device device;
    PyObject *arguments[TORCH_MAX_ARGUMENTS]; /* in the schema's order; NULL for a default */
    bool is_in_place;                         /* the result goes into the first argument */
    bool has_run;                             /* so the call cannot be left to Python any more */
    py_operands operands;
    int attr_count;
    sb_attr attrs[TORCH_MAX_ATTRS];
} torch_call;

/* Unlike the rest of the module, these and the recipes may fail with no exception set. Either way,
 * a call that has not run is then left to Python. */

/* Appends a plain tensor that has elements, and is on the call's device. */
const sb_tensor *torch_add_tensor(torch_call *call, PyObject *object);

/* The same for a tensor of real floats, with the dtype of `like` unless that is NULL. */
const sb_tensor *torch_add_floats(torch_call *call, PyObject *object, const sb_tensor *like);

/* Appends an operand with no axes and no address, for the caller to fill in. */
sb_tensor *torch_add_blank(torch_call *call, sb_dtype dtype);

void torch_add_attr(torch_call *call, sb_attr attr);

/* Reads a float, or an int that a double holds. NULL leaves `value` at its default. */
bool torch_read_number(PyObject *object, double *value);

/* Adds a number as an attribute, unless it is NULL. */
bool torch_add_scalar(torch_call *call, const char *name, PyObject *object);

bool torch_read_integer(PyObject *object, int64_t *value);

/* Reads a list of at most SB_MAX_RANK ints, and gives its length, or else -1. */
int torch_read_integers(PyObject *object, int64_t *values);

/* Runs an operator into the last operand, which views `result`. It takes that reference, and gives
 * it back if it succeeds. */
PyObject *torch_run(torch_call *call, const char *name, PyObject *result);

/* The same, into a new tensor that the last operand describes. */
PyObject *torch_run_into_new(torch_call *call, const char *name);

/* ---- The recipes ---- */

typedef PyObject *torch_recipe(torch_call *call);

/* pointwise.c */
torch_recipe torch_unary, torch_gelu, torch_binary, torch_clamp, torch_power, torch_add_scaled,
    torch_lerp, torch_activation_backward, torch_gelu_backward;

/* products.c */
torch_recipe torch_product, torch_product_added, torch_matmul, torch_linear, torch_attention;

/* rows.c */
torch_recipe torch_reduction, torch_softmax, torch_softmax_backward, torch_layer_norm,
    torch_rms_norm;

#endif
