"""Operators that are taken whole, in forms that dispatch modes and tensor subclasses can follow.

A product shows as PyTorch's mm, addmm or bmm, which give the same bits. The others have no such
steps, so each shows as an operator of ours, such as samebits::layer_norm, with another for its
gradient.
"""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree

from .._library import MAX_RANK
from .._startup._samebits_startup import after_import
from .kernels import FLOATS
from .registry import WHOLES, Declined, Whole
from .stock import schema_of, tensors_in

# Any other key is that of a mode, a subclass, a transform or a layout.
WATCHING_KEYS = ~(
    DispatchKeySet(DispatchKey.CPU)
    | DispatchKeySet(DispatchKey.AutogradCPU)
    | DispatchKeySet(DispatchKey.AutocastCPU)
    | DispatchKeySet(DispatchKey.ADInplaceOrView)
    | DispatchKeySet(DispatchKey.BackendSelect)
).raw_repr()
_GRADIENTS = 3  # the most that a kernel gives
_library = torch.library.Library("samebits", "FRAGMENT")

is_transformed = torch._C._are_functorch_transforms_active


def is_watched(x: Tensor) -> bool:
    if torch._C._len_torch_dispatch_stack() or is_transformed():
        return True
    return bool(torch._C._dispatch_keys(x).raw_repr() & WATCHING_KEYS)


def may_branch_on(x: Tensor) -> bool:
    """Whether code may read its values to choose a path. vmap, tracers and subclasses object."""
    if is_transformed() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
        return False
    return not torch._C._dispatch_keys(x).raw_repr() & WATCHING_KEYS


def has_values(args: Sequence[Any]) -> bool:
    """Whether they are dense tensors on the CPU, and not a tracer's, which have only shapes."""
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
        return False
    return all(
        x.is_cpu and x.layout is torch.strided and not x.is_nested and not is_fake(x)
        for x in tensors_in(args)
    )


def takes_composition(whole: Whole, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """The mode then judges each step: it computes integers, and refuses sparse arithmetic."""
    tensors = tensors_in(args)
    if not has_values(args) or not any(x.dtype in FLOATS for x in tensors):
        return True
    if any(x.dim() > MAX_RANK for x in tensors):
        return True
    return bool(whole.is_composed and whole.is_composed(*args, **kwargs))


def shapes_only(args: Any) -> Any:
    return _pytree.tree_map_only(
        Tensor, lambda x: torch.empty(x.shape, dtype=x.dtype, device="meta"), args
    )


def _call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return getattr(torch.ops.samebits, name).default(*args, **kwargs)
    except (NotImplementedError, TypeError) as error:
        # A subclass says so by raising the first, or by returning NotImplemented.
        kinds = [
            type(x) for x in tensors_in(args) if torch._C._dispatch_keys(x).has(DispatchKey.Python)
        ]
        if not kinds or (isinstance(error, TypeError) and "Multiple dispatch" not in str(error)):
            raise
        raise Declined(f"{kinds[0].__name__} does not pass on samebits::{name}") from error


def forward(whole: Whole, name: str, /, *args: Any, **kwargs: Any) -> Tensor:
    return whole.in_steps(*args, **kwargs) if whole.in_steps else _call(name, args, kwargs)


def backward(name: str, grad: Tensor, needed: Sequence[bool], *args: Any, **kwargs: Any) -> Any:
    found = iter(_call(f"{name}_backward", (grad, needed, *args), kwargs))
    return [next(found) if need else None for need in needed]


def _gradients(whole: Whole, grad: Tensor, needed: list[bool], /, *args: Any, **kwargs: Any) -> Any:
    """Those that are needed, and then empty tensors, since vmap cannot batch a list of results."""
    assert whole.gradient
    found = whole.gradient(grad, needed, *args, **kwargs)
    grads = [found[at] for at, need in enumerate(needed) if need]
    return (*grads, *(grad.new_empty(0) for _ in range(_GRADIENTS - len(grads))))


def _attention_flops(
    q: Sequence[int], k: Sequence[int], v: Sequence[int], *_: Any, **kw: Any
) -> int:
    return 2 * math.prod(kw["out_shape"][:-1]) * k[-2] * (q[-1] + v[-1])


def _attention_backward_flops(
    grad: Sequence[int], needed: Any, q: Sequence[int], k: Sequence[int], *_: Any, **__: Any
) -> int:
    """The scores again, and four products, as PyTorch counts its own fused attention."""
    return 2 * math.prod(grad[:-1]) * k[-2] * (3 * q[-1] + 2 * grad[-1])


def _register_flops() -> None:
    register, ours = (
        sys.modules["torch.utils.flop_counter"].register_flop_formula,
        torch.ops.samebits,
    )
    register(ours.scaled_dot_product_attention)(_attention_flops)
    register(ours.scaled_dot_product_attention_backward)(_attention_backward_flops)


@functools.cache
def define_operators() -> None:
    """They stay when the mode goes, since a traced graph or a pending gradient may call them."""
    for name, whole in WHOLES.items():
        arguments = str(schema_of(f"aten::{name}")).partition("(")[2].rpartition(") ->")[0]
        _library.define(f"{name}({arguments}) -> Tensor")
        _library.impl(name, whole.compute, "CPU")
        if whole.gradient and not whole.in_steps:
            results = ", ".join(["Tensor"] * _GRADIENTS)
            _library.define(
                f"{name}_backward(Tensor grad, bool[] needed, {arguments}) -> ({results})"
            )
            _library.impl(f"{name}_backward", functools.partial(_gradients, whole), "CPU")
    after_import("torch.utils.flop_counter", _register_flops)
