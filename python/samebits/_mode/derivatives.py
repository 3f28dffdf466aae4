"""The gradients of the operators that are taken whole.

An operator's own `gradient` gives the first derivative wherever it applies, whoever is watching.
Every other derivative is that of the operator's composition.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils import _pytree

from . import visible
from .registry import Function, Whole
from .stock import tensors_in

flattened = _pytree.tree_flatten
_AUTOGRAD = torch.DispatchKey.AutogradFunctionality


@dataclasses.dataclass(slots=True)
class Call:
    """All of a call but its leaves, which are the arguments themselves if it has no structure."""

    whole: Whole
    name: str
    kwargs: dict[str, Any]
    structure: Any
    is_watched: bool = False
    is_transformed: bool = False
    tangent: Tensor | None = None

    def run(self, function: Function, leaves: Sequence[Any]) -> Tensor:
        args = leaves if self.structure is None else _pytree.tree_unflatten(leaves, self.structure)
        return function(*args, **self.kwargs)


def has_tangent(args: tuple[Any, ...]) -> bool:
    """Below autograd, as within another operator's kernel, no tangent counts or may be read."""
    if forward_ad._current_level < 0 or torch._C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD):
        return False
    return any(forward_ad.unpack_dual(x).tangent is not None for x in tensors_in(args))


def detached(values: Any) -> Any:
    return _pytree.tree_map_only(Tensor, Tensor.detach, values)


def with_value(differentiable: Tensor, value: Tensor) -> Tensor:
    """A tensor with the derivatives of the first, and the bits of the second."""
    both = torch.zeros_like(value) + differentiable  # vmap batches it if either is batched
    both.detach().copy_(value)
    return both


def _of_composition(
    call: Call, grad: Tensor, needed: Sequence[bool], leaves: Sequence[Any]
) -> list[Any]:
    def run(*wanted: Tensor) -> Tensor:
        rest = iter(wanted)
        given = [next(rest) if need else x for x, need in zip(leaves, needed, strict=True)]
        return call.run(call.whole.composed, given)

    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view each, or a tensor that is passed twice would get its gradient twice. It also sheds
        # the wrapper of a transform that has ended.
        wanted = [x.view_as(x) for x, need in zip(leaves, needed, strict=True) if need]
        if call.is_transformed or visible.is_transformed():
            grads = torch.func.vjp(run, *wanted)[1](grad, create_graph=again)
        else:
            grads = torch.autograd.grad(run(*wanted), wanted, grad, create_graph=again)
    found = iter(grads)
    return [next(found) if need else None for need in needed]


def gradients(call: Call, grad: Tensor, needed: Sequence[bool], leaves: Sequence[Any]) -> list[Any]:
    """For each leaf, its gradient if it is needed, and else None."""
    whole = call.whole
    if whole.gradient is None:
        return _of_composition(call, grad, needed, leaves)
    own = whole.gradient_covers(needed, *leaves) if whole.gradient_covers else needed
    if not any(own):
        return _of_composition(call, grad, needed, leaves)
    # PyTorch can watch and differentiate a gradient that is made of its own operators.
    is_in_steps = whole.in_steps is not None
    again = not is_in_steps and (torch.is_grad_enabled() or forward_ad._current_level >= 0)
    if is_in_steps or not (again or call.is_watched or visible.is_watched(grad)):
        found = whole.gradient(grad, own, *leaves, **call.kwargs)
    else:
        args = (grad, own, *leaves)
        found = visible.backward(call.name, *(detached(args) if again else args), **call.kwargs)
    grads = [found[at] if has else None for at, has in enumerate(own)]
    if not again and own == needed:
        return grads
    rest = [need and (again or not has) for need, has in zip(needed, own, strict=True)]
    for at, composed in enumerate(_of_composition(call, grad, rest, leaves)):
        if composed is not None:
            grads[at] = with_value(composed, grads[at]) if own[at] else composed
    return grads
