"""Operators that are taken whole, above autograd, and so need gradients of their own."""

from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor
from torch.autograd import forward_ad
from torch.utils import _pytree

from .registry import Function, Whole
from .stock import tensors_in

# Any other key is that of a subclass, a transform or a layout, which only compositions know.
_UNUSUAL_KEYS = ~(
    DispatchKeySet(DispatchKey.CPU)
    | DispatchKeySet(DispatchKey.AutogradCPU)
    | DispatchKeySet(DispatchKey.ADInplaceOrView)
    | DispatchKeySet(DispatchKey.BackendSelect)
).raw_repr()


def _arguments(structure: Any, leaves: Any) -> Any:
    return leaves if structure is None else _pytree.tree_unflatten(leaves, structure)


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """The leaves are the arguments themselves, unless there is a structure."""

    @staticmethod
    def forward(ctx: Any, whole: Whole, structure: Any, kwargs: Any, *leaves: Any) -> Tensor:
        ctx.whole, ctx.structure, ctx.kwargs = whole, structure, kwargs
        ctx.others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        ctx.save_for_backward(*(leaf if isinstance(leaf, Tensor) else None for leaf in leaves))
        result = whole.compute(*_arguments(structure, leaves), **kwargs)
        return result.detach()  # autograd forbids writing to a view

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[3:]
        saved = zip(ctx.saved_tensors, ctx.others, strict=True)
        leaves = [other if tensor is None else tensor for tensor, other in saved]
        if ctx.whole.gradient and (own := ctx.whole.gradient(grad, needed, *leaves, **ctx.kwargs)):
            return None, None, None, *(own[at] if need else None for at, need in enumerate(needed))
        again = torch.is_grad_enabled()
        with torch.enable_grad():
            # A view each, or a tensor that is passed twice would get its gradient twice.
            leaves = [x.view_as(x) if need else x for x, need in zip(leaves, needed, strict=True)]
            result = ctx.whole.composed(*_arguments(ctx.structure, leaves), **ctx.kwargs)
        wanted = [x for x, need in zip(leaves, needed, strict=True) if need]
        grads = iter(torch.autograd.grad(result, wanted, grad, create_graph=again))
        return None, None, None, *(next(grads) if need else None for need in needed)


def kernel_of(whole: Whole) -> Function:
    compute, composed = whole.compute, whole.composed
    assert composed

    def kernel(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        if not keys.raw_repr() & _UNUSUAL_KEYS and forward_ad._current_level < 0:
            try:
                if torch.is_grad_enabled() and any(x.requires_grad for x in tensors_in(args)):
                    leaves, structure = (
                        (args, None) if whole.gradient else _pytree.tree_flatten(args)
                    )
                    return _Differentiable.apply(whole, structure, kwargs, *leaves)
                return compute(*args, **kwargs)
            except (TypeError, ValueError):
                pass
        return composed(*args, **kwargs)

    return kernel
