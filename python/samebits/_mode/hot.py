"""The operators whose usual calls are served from C, with no Python frame.

Each keeps its replacement in Python, which defines it and takes every call that C leaves: other
dtypes, empty and misaligned tensors, subclasses, overlaps and mistakes. The recipes are in
python/native/torch, and tests/torch/test_hot.py holds them to the replacements.
"""

from typing import Any, NamedTuple

from torch._C import _any_requires_grad
from torch.autograd import forward_ad, profiler

from .. import _native
from .registry import Function
from .stock import schema_of
from .visible import WATCHING_KEYS


class Route(NamedTuple):
    recipe: str
    operator: str = ""  # the library's, where the recipe serves several


_SAME_NAME = ("cos", "erf", "exp", "expm1", "log", "log1p", "neg", "relu", "rsqrt", "sigmoid",
              "silu", "sin", "sqrt", "tanh")  # fmt: skip
_MATRICES, _BATCHES = "mk,kn->mn", "bmk,bkn->bmn"

ROUTES = {
    **{name: Route("unary", name) for name in _SAME_NAME},
    "reciprocal": Route("unary", "rcp"),
    "gelu": Route("gelu"),
    **{f"{name}.Tensor": Route("binary", name) for name in ("add", "sub", "mul", "div")},
    "maximum": Route("binary", "maximum"),
    "minimum": Route("binary", "minimum"),
    "clamp": Route("clamp"),
    "clamp_min": Route("binary", "maximum"),
    "clamp_max": Route("binary", "minimum"),
    "pow.Tensor_Scalar": Route("power"),
    "addcmul": Route("add_scaled", "mul"),
    "addcdiv": Route("add_scaled", "div"),
    "lerp.Scalar": Route("lerp"),
    "sum.dim_IntList": Route("reduction", "sum"),
    "mean.dim": Route("reduction", "mean"),
    "amax": Route("reduction", "max"),
    "_softmax": Route("softmax", "softmax"),
    "_log_softmax": Route("softmax", "log_softmax"),
    "mm": Route("product", _MATRICES),
    "bmm": Route("product", _BATCHES),
    "addmm": Route("product_added", _MATRICES),
    "baddbmm": Route("product_added", _BATCHES),
    **{name: Route(name, name) for name in ("matmul", "linear", "layer_norm", "rms_norm")},
    "scaled_dot_product_attention": Route("attention", "attention"),
    **{f"{f}_backward": Route("activation_backward", f) for f in ("tanh", "sigmoid", "silu")},
    "gelu_backward": Route("gelu_backward"),
    "_softmax_backward_data": Route("softmax_backward", "softmax_backward"),
    "_log_softmax_backward_data": Route("softmax_backward", "log_softmax_backward"),
}
# Their in-place forms are rare, and Python's.
_NOT_IN_PLACE = ("addmm", "baddbmm")


def _kernel(short: str, in_python: Function, device: str, in_place: bool, *gate: Any) -> Function:
    if short not in ROUTES:
        return in_python
    names = tuple(given.name for given in schema_of(f"aten::{short}").arguments)
    return _native.torch_kernel(*ROUTES[short], device, names, in_place, in_python, *gate)


def functional(short: str, in_python: Function, device: str = "cpu") -> Function:
    """`in_python`, behind the kernel in C if the overload has one."""
    return _kernel(short, in_python, device, False)


def in_place(short: str, in_python: Function, device: str = "cpu") -> Function:
    """The same for the in-place form of that overload."""
    return in_python if short in _NOT_IN_PLACE else _kernel(short, in_python, device, True)


def above_autograd(
    short: str, in_python: Function, device: str = "cpu", is_profiled: bool = False
) -> Function:
    """For a kernel that is given the dispatch keys. Python takes any call that is to be
    differentiated, or that something is watching, as PyTorch's profiler does if `is_profiled`."""
    gate = (WATCHING_KEYS, forward_ad, profiler if is_profiled else None, _any_requires_grad)
    return _kernel(short, in_python, device, False, gate)
