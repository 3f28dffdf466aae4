"""A tensor that holds only this worker's rows, and refuses whatever would depend on which they are.

The parameters of a sharded model are such tensors, and so is all that is computed from them outside
their module's forward: gradients, optimiser state, copies.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor

from . import workers

T = TypeVar("T", bound=Tensor)
# Within `with unguarded():`, rows are plain tensors.
unguarded = torch._C.DisableTorchFunctionSubclass

_SIZES = {"shape", "size", "numel", "nelement", "len", "nbytes"}
_FACTS = {
    "dim", "ndim", "ndimension", "dtype", "device", "get_device", "layout", "element_size",
    "itemsize", "stride", "data_ptr", "repr", "format", "dir", "version", "requires_grad",
    "grad_fn", "grad_dtype", "retains_grad", "has_compatible_shallow_copy_type", "register_hook",
    "backward_hooks", "register_post_accumulate_grad_hook", "post_accumulate_grad_hooks",
}  # fmt: skip
# These treat each element alone, although PyTorch does not tag them as pointwise.
_ELEMENTWISE = {
    "data", "grad", "detach", "contiguous", "to", "cpu", "type_as", "float", "double", "half",
    "bfloat16", "copy", "zero", "fill", "zeros_like", "ones_like", "full_like", "empty_like",
    "isfinite", "radd", "rmul", "rdiv", "rtruediv", "truediv", "rpow", "ipow", "idiv", "invert",
}  # fmt: skip
# These have a form with that tag, but they reduce, or draw random numbers.
_NOT_ELEMENTWISE = {"equal", "max", "min", "rrelu"}


@functools.cache
def _is_elementwise(name: str) -> bool:
    if name in _ELEMENTWISE:
        return True
    packet = getattr(torch.ops.aten, name, None) if name not in _NOT_ELEMENTWISE else None
    forms = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else ()
    return any(torch.Tag.pointwise in getattr(packet, form).tags for form in forms)


def _name_of(function: Any) -> str:
    """Of the operator or property, the same for its in-place, special and foreach forms."""
    is_property = function.__name__ in ("__get__", "__set__")
    name: str = getattr(function.__self__, "__name__", "") if is_property else function.__name__
    return name.strip("_").removeprefix("foreach_")


def _tensors_in(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _line_up(operands: Any) -> bool:
    """Whether all the rows have one shape, and each plain tensor is the same for every row."""
    if isinstance(operands[0], list | tuple):  # a foreach form
        lists = (x for x in operands if isinstance(x, list | tuple))
        return all(map(_line_up, zip(*lists, strict=False)))
    tensors = list(_tensors_in(operands))
    shape = next((x.shape for x in tensors if isinstance(x, Rows)), None)
    return shape is None or all(
        x.shape == shape if isinstance(x, Rows) else x.dim() < len(shape) or x.shape == (1,)
        for x in tensors
    )


def _refuse(name: str) -> NoReturn:
    if workers.is_in_a_loop:
        raise RuntimeError(
            f"a sharded parameter is used outside its module's forward (by {name}), where a worker "
            "has only some of its rows. Move that into the forward of the module that was given to "
            "fully_shard, or do not shard the model"
        )
    raise RuntimeError(
        f"{name} of a sharded parameter, or of its gradient or optimiser state, would see only "
        "this worker's rows. Use Training.full_state_dict for whole weights, Training.save to "
        "store them, or clip_grad_norm_ for the norm of the gradients"
    )


class Rows(Tensor):  # type: ignore[misc]
    """Between loops, it allows what treats each element alone. Within one, it has no values."""

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = _name_of(function), kwargs or {}
        with unguarded():
            if name in _SIZES and workers.is_in_a_loop:
                return function(getattr(args[0], "_samebits_whole", args[0]), *args[1:], **kwargs)
            is_only_a_model = name in ("to", "type_as") and not isinstance(args[0], Rows)
            is_about = name in _FACTS or name in _SIZES or name.startswith(("is_", "new_"))
            if is_about or is_only_a_model:
                return function(*args, **kwargs)
            if workers.is_in_a_loop:
                # Before backward there is no gradient to miss, so zero_grad() may be called there.
                if name != "grad" or args[0]._samebits_whole.has_had_gradient:
                    _refuse(name)
            elif not _is_elementwise(name) or not _line_up((*args, *kwargs.values())):
                _refuse(name)
            result = function(*args, **kwargs)
            for x in _tensors_in((result,)):
                as_rows(x)
            return result

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        _refuse("pickling")

    def __deepcopy__(self, memo: Any) -> NoReturn:
        _refuse("a deep copy")


@functools.cache
def _guarded(kind: type) -> type:
    return Rows if kind is Tensor else type(f"Sharded{kind.__name__}", (Rows, kind), {})


def as_rows(tensor: T) -> T:
    """Changes its class, so that it stays the object that a module or an optimiser has."""
    if not isinstance(tensor, Rows):
        kind: type = type(tensor)
        tensor.__class__ = _guarded(kind)
    return tensor


def plain(tensor: Tensor) -> Tensor:
    """A detached view that has no guard."""
    with unguarded():
        return tensor.detach()
