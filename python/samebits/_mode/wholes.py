"""The kernels of the operators that are taken whole, above autograd.

A call takes one of three routes. The plain one goes straight to the library. The watched one gives
the same bits while a dispatch mode, a tensor subclass, a transform, forward AD or the profiler
looks on. The last is the operator's composition, for the arguments that it is defined by.
"""

import contextlib
from typing import Any

import torch
from torch import DispatchKeySet, Tensor, is_grad_enabled
from torch._C import _any_requires_grad
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad, profiler
from torch.autograd.function import _SingleLevelFunction

from . import derivatives, dtensors, guard, hot, visible
from .registry import Declined, Function, Whole
from .stock import Stock
from .visible import WATCHING_KEYS

_HAVE_PROFILED_FLOPS = ("einsum", "linear", "matmul")


class _Differentiable(_SingleLevelFunction):  # type: ignore[misc]
    """Unlike a Function, it may run within a dispatcher's kernel, for one transform at a time."""

    @staticmethod
    def forward(ctx: Any, call: derivatives.Call, compute: Function, *leaves: Any) -> Tensor:
        ctx.call = call
        ctx.others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        ctx.save_for_backward(*[leaf if isinstance(leaf, Tensor) else None for leaf in leaves])
        result = call.run(compute, leaves)
        # Autograd forbids writing to a view. A transform's wrapper is none, and must stay attached.
        return result if call.is_transformed else result.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = zip(ctx.saved_tensors, ctx.others, strict=True)
        leaves = [other if tensor is None else tensor for tensor, other in saved]
        return None, None, *derivatives.gradients(ctx.call, grad, ctx.needs_input_grad[2:], leaves)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        tangent, ctx.call.tangent = ctx.call.tangent, None
        return tangent


def _value(whole: Whole, name: str) -> Function:
    """The result alone, which this level of autograd does not record. Outer transforms still do."""
    with_gradients, with_tangents = is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def compute(*args: Any, **kwargs: Any) -> Tensor:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch._C._AutoDispatchBelowAutograd())
            if not visible.is_transformed():
                return visible.forward(whole, name, *args, **kwargs)
            # A Function has turned these off.
            stack.enter_context(torch.set_grad_enabled(with_gradients))
            stack.enter_context(forward_ad._set_fwd_grad_enabled(with_tangents))
            return getattr(torch.ops.aten, name).default(*args, **kwargs)

    return compute


def _watched(whole: Whole, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    if not whole.in_steps and dtensors.first_in(args) is not None:
        return dtensors.gathered(whole, name, args, kwargs)
    value, has_tangent = _value(whole, name), derivatives.has_tangent(args)
    has_derivative = has_tangent or (is_grad_enabled() and _any_requires_grad(*args))
    if whole.gradient is None:
        if whole.in_steps:
            return whole.in_steps(*args, **kwargs)
        # Its derivatives and its FLOPs are the composition's, and shapes are enough for the FLOPs.
        if has_derivative:
            composed = whole.composed(*args, **kwargs)
            return derivatives.with_value(composed, value(*derivatives.detached(args), **kwargs))
        result = value(*args, **kwargs)
        if not visible.is_transformed():
            whole.composed(*visible.shapes_only(args), **kwargs)
        return result
    if not has_derivative:
        return value(*args, **kwargs)
    call = derivatives.Call(whole, name, kwargs, None, True, visible.is_transformed())
    if has_tangent:
        call.tangent = forward_ad.unpack_dual(whole.composed(*args, **kwargs)).tangent
    with enable_single_level_autograd_function():
        return _Differentiable.apply(call, value, *args)


def kernel_of(whole: Whole, name: str, stock: Stock) -> Function:
    """For the dispatch keys of autograd and of the CPU."""
    compute, is_profiled = hot.functional(name, whole.compute), name in _HAVE_PROFILED_FLOPS

    def kernel(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        try:
            if (
                keys.raw_repr() & WATCHING_KEYS
                or forward_ad._current_level >= 0
                or (is_profiled and profiler._is_profiler_enabled)
            ):
                if visible.takes_composition(whole, args, kwargs):
                    return whole.composed(*args, **kwargs)
                return _watched(whole, name, args, kwargs)
            if is_grad_enabled() and _any_requires_grad(*args):
                leaves, structure = (args, None) if whole.gradient else derivatives.flattened(args)
                call = derivatives.Call(whole, name, kwargs, structure)
                return _Differentiable.apply(call, compute, *leaves)
            return compute(*args, **kwargs)
        except Declined as error:
            reason = str(error)
        if visible.takes_composition(whole, args, kwargs):
            return whole.composed(*args, **kwargs)
        return guard.declined(stock, reason, args, kwargs)

    return hot.above_autograd(name, kernel, is_profiled=is_profiled)


def decomposition_of(whole: Whole, name: str, earlier: Function) -> Function:
    """For `decompose`, which dispatch modes and subclasses call when autograd is off."""
    stock = Stock(f"aten::{name}")

    def decompose(*args: Any, **kwargs: Any) -> Any:
        if not visible.has_values(args):
            return earlier(*args, **kwargs)
        if visible.takes_composition(whole, args, kwargs):
            return whole.composed(*args, **kwargs)
        try:
            return _watched(whole, name, args, kwargs)
        except Declined as error:
            reason = str(error)
        return guard.declined(stock, reason, args, kwargs)

    return decompose


def unbroken(whole: Whole, name: str, autocast: Function | None = None) -> Function:
    """Passes a call through a transform as our operator, which that transform cannot break up.

    `autocast` is the kernel that casts the operands, if they have not been through it yet.
    """
    ours = getattr(torch.ops.samebits, name).default

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if autocast and torch.is_autocast_enabled("cpu"):
            return autocast(*args, **kwargs)
        if visible.takes_composition(whole, args, kwargs):
            return whole.composed(*args, **kwargs)
        return ours(*args, **kwargs)

    return kernel
