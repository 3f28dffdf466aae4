"""vmap of the operators that PyTorch's own rules would break up, and so give other bits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor
from torch._C import _functorch
from torch.utils import _pytree

from .registry import Function
from .replacements.einsum import batched_equation

# PyTorch's own rules keep the bits of these.
HAVE_EXACT_RULES = ("matmul", "max_pool2d", "max_pool3d")
_THIS_VMAP = DispatchKeySet(DispatchKey.FuncTorchBatched) | DispatchKeySet(
    torch._C._dispatch_key_parse("FuncTorchVmapMode")
)
_TAKE_ANY_LEADING_AXES = ("layer_norm", "linear", "rms_norm")


def _at_once(name: str, args: Sequence[Any], is_batched: Sequence[bool]) -> Any:
    """The arguments of one call for the whole batch, if there are such. A flag is for a leaf."""
    if name in _TAKE_ANY_LEADING_AXES and not any(is_batched[1:]):
        return args
    if name == "einsum" and (equation := batched_equation(args[0], is_batched[1:])):
        return equation, args[1]
    return None


def _stacked(*parts: Any) -> Tensor | None:
    """A gradient that is not needed is None."""
    return None if parts[0] is None else torch.stack(parts)


def kernel_of(operator: Any, otherwise: Function, takes_otherwise: Function) -> Function:
    """`otherwise` gets an empty batch, and the arguments for which `takes_otherwise` holds."""
    name = operator.__name__.partition(".")[0]

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if takes_otherwise(args, kwargs):
            return otherwise(*args, **kwargs)
        level = _functorch.current_level()
        leaves, structure = _pytree.tree_flatten(args)
        pairs = [
            _functorch._unwrap_batched(x, level) if isinstance(x, Tensor) else (x, None)
            for x in leaves
        ]
        sizes = [x.shape[axis] for x, axis in pairs if axis is not None]
        if 0 in sizes:
            return otherwise(*args, **kwargs)
        with torch._C._ExcludeDispatchKeyGuard(_THIS_VMAP):
            if not sizes:
                return operator(*args, **kwargs)
            is_batched = [axis is not None for _, axis in pairs]
            leaves = [x if axis is None else x.movedim(axis, 0) for x, axis in pairs]
            if together := _at_once(name, _pytree.tree_unflatten(leaves, structure), is_batched):
                results = operator(*together, **kwargs)
            else:
                # The gradient of unbind is one stack, where indexing would fill a batch each time.
                columns = [
                    x.unbind() if has_batch else [x] * sizes[0]
                    for x, has_batch in zip(leaves, is_batched, strict=True)
                ]
                each = [
                    operator(*_pytree.tree_unflatten(sample, structure), **kwargs)
                    for sample in zip(*columns, strict=True)
                ]
                results = _pytree.tree_map(_stacked, *each)
        return _pytree.tree_map_only(
            Tensor, lambda y: _functorch._add_batch_dim(y, 0, level), results
        )

    return kernel


def _is_wide(args: Sequence[Any], kwargs: Any) -> bool:
    return args[0].dtype not in (torch.bfloat16, torch.float16)


def _updates_statistics(args: Sequence[Any], kwargs: Any) -> bool:
    running_mean, _, training = args[3:6]
    return running_mean is not None and training


def never(args: Sequence[Any], kwargs: Any) -> bool:
    return False


# These are not taken whole, but PyTorch's rules add their bias in a step of its own, which rounds.
# Those for the norms' gradients take the statistics as constants, which spoils second derivatives.
# Each has the test for when its rule stays.
SPLIT_BY_THEIR_RULES: dict[str, Function] = {
    "addbmm": never,
    "addmm": _is_wide,
    "addmv": _is_wide,
    "baddbmm": _is_wide,
    "convolution": _is_wide,
    "native_batch_norm": _updates_statistics,
    "native_batch_norm_backward": never,
    "native_group_norm": _is_wide,
    "native_layer_norm": _is_wide,
    "native_layer_norm_backward": never,
}
