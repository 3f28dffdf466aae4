"""Gives a backward pass the arithmetic of its forward pass.

The setting belongs to a thread and a stretch of time, and autograd may run a node later or on
another thread. So each node that may multiply is marked with the arithmetic in force as it is made.
Once the mode is off, PyTorch's kernels are back, so a node of a tensor-core arithmetic is refused.
"""

import contextlib
import functools
import sys
import threading
from typing import Any

import torch
from torch import DispatchKeySet, Tensor, is_grad_enabled
from torch._C import _any_requires_grad, _current_autograd_node
from torch.autograd import forward_ad
from torch.autograd.function import BackwardCFunction

from .. import _native, _settings
from .._startup._samebits_startup import after_import
from .guard import NotReproducibleError
from .kernels import call
from .registry import Function
from .stock import Stock
from .visible import WATCHING_KEYS

# PyTorch's own nodes for these multiply matrices in the dtype of the result.
MULTIPLY_IN_BACKWARD = """
mm addmm addmm_ bmm baddbmm baddbmm_ addbmm addbmm_ mv addmv addmv_ addr addr_
convolution _convolution convolution_backward conv_tbc
_trilinear _grouped_mm linalg_solve_triangular
""".split()  # noqa: SIM905

_GOVERNED = (torch.bfloat16, torch.float16)
_MARK = "samebits_arithmetic"


class _Thread(threading.local):
    # The running node, once its arithmetic is in the thread's settings. A program may change those.
    settled_node: Any = None


_thread = _Thread()
_is_mode_on = False


def current() -> str:
    """That of the node that autograd is running, if it is marked, and else the one in force."""
    node = _current_autograd_node()
    if node is not None and node is not _thread.settled_node and _MARK in node.metadata:
        return str(node.metadata[_MARK])
    return _native.arithmetic_to_mark()


def is_on_tensor_cores(x: Tensor) -> bool:
    """Whether products of tensors like this one are now a tensor core's."""
    return x.dtype in _GOVERNED and current() != "ieee"


def _require_mode(arithmetic: str, *_: Any) -> None:
    if not _is_mode_on and arithmetic != "ieee":
        raise NotReproducibleError(
            f"the forward pass ran under the samebits mode with the arithmetic {arithmetic}, which "
            "its backward pass cannot have now that the mode is off. Call backward within the "
            "samebits.torch.mode() block, or within a new one."
        )


def _run_under(arithmetic: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    outer, _thread.settled_node = _thread.settled_node, _current_autograd_node()
    earlier = {}
    try:
        if arithmetic != _native.arithmetic_to_mark():
            earlier = _settings.change(_settings.THREAD, arithmetic=arithmetic)
        return function(*args, **kwargs)
    finally:
        _settings.restore(_settings.THREAD, earlier)
        _thread.settled_node = outer


def _replay(arithmetic: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Runs a part of a backward pass whose forward pass had this arithmetic."""
    _require_mode(arithmetic)
    return _run_under(arithmetic, function, *args, **kwargs)


def call_product(name: str, inputs: tuple[Tensor, ...], out: Any, **attrs: Any) -> Any:
    """As `call`, for a product that one of PyTorch's own nodes may ask for."""
    if inputs[0].dtype in _GOVERNED and _current_autograd_node() is not None:
        return _run_under(current(), call, name, inputs, out, **attrs)
    return call(name, inputs, out, **attrs)


def marking(stock: Stock, on_cpu: Function | None) -> Function:
    """A kernel for autograd's key, which marks the node that `stock` makes.

    A call that needs no node goes straight to any `on_cpu`, and so enters Python only once.
    """

    def kernel(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        if on_cpu and not (
            keys.raw_repr() & WATCHING_KEYS
            or forward_ad._current_level >= 0
            or (is_grad_enabled() and _any_requires_grad(*args))
        ):
            return on_cpu(*args, **kwargs)
        result = stock.with_keys(keys, *args, **kwargs)
        y = result
        if isinstance(result, tuple):  # its parts share a node, and some may be absent
            y = next((part for part in result if part is not None), None)
        if is_grad_enabled() and y is not None and y.dtype in _GOVERNED:
            # The node of a write to a view belongs to its base.
            node = (y if y._base is None else y._base).grad_fn
            if node is not None:
                node.metadata[_MARK] = arithmetic = current()
                if arithmetic != "ieee":
                    node.register_prehook(functools.partial(_require_mode, arithmetic))
        return result

    return kernel


def _replace(undo: contextlib.ExitStack, owner: type, name: str, function: Function) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, function)


@functools.cache
def _follow_marks_of_functions() -> None:
    """This stays when the mode goes, since a marked node may outlive it."""

    def following(backward: Function) -> Function:
        def apply(node: Any, *grads: Any) -> Any:
            arithmetic = getattr(node, _MARK, None)
            if not _is_mode_on and arithmetic in (None, "ieee"):
                return backward(node, *grads)
            return _replay(arithmetic or current(), backward, node, *grads)

        return apply

    for name in vars(BackwardCFunction).keys() & {"apply", "apply_boxed"}:
        setattr(BackwardCFunction, name, following(getattr(BackwardCFunction, name)))


def _follow_in_functions(undo: contextlib.ExitStack) -> None:
    """The node of an autograd Function, such as ours or a reentrant checkpoint, is Python's."""

    def mark(node: Any) -> None:
        setattr(node, _MARK, current())

    _replace(undo, BackwardCFunction, "__init__", mark)
    _follow_marks_of_functions()


def _follow_in_checkpoints(undo: contextlib.ExitStack) -> None:
    """Any other checkpoint is recomputed within whichever node first needs one of its tensors."""
    frame = sys.modules["torch.utils.checkpoint"]._CheckpointFrame
    stock = frame.__init__

    def begin(self: Any, recompute: Function, *args: Any, **kwargs: Any) -> None:
        stock(self, functools.partial(_replay, current(), recompute), *args, **kwargs)

    _replace(undo, frame, "__init__", begin)


def _note_mode(is_on: bool) -> None:
    global _is_mode_on
    _is_mode_on = is_on


def follow_in_backward(undo: contextlib.ExitStack) -> None:
    """Until `undo` closes, for the parts of a backward pass that are written in Python."""
    _note_mode(True)
    undo.callback(_note_mode, False)
    _follow_in_functions(undo)
    undo.callback(after_import("torch.utils.checkpoint", lambda: _follow_in_checkpoints(undo)))
