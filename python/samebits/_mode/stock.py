"""PyTorch's own kernels, kept at hand while others take their places."""

import functools
from typing import Any

import torch
from torch import Tensor

from .kernels import CPU

_WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def _as_tensor(number: Any, beside: list[Tensor]) -> Tensor:
    """One that promotes as the number does, beside a tensor that has an axis."""
    if beside and torch.result_type(beside[0], number) == beside[0].dtype:
        return torch.tensor(number, dtype=_WIDEST[type(number)], device=CPU)
    return torch.tensor(
        number, dtype=torch.result_type(*(beside or [number])[:1], number), device=CPU
    )


class Stock:
    """The kernel that an overload has for a dispatch key, at the time this is made."""

    def __init__(self, name: str, key: str = "CPU") -> None:
        self.name, self.key = name, key
        parsed = torch._C._dispatch_key_parse(key)
        self._kernel = torch._C._dispatch_get_computed_kernel_for_dispatch_key(name, parsed)
        self._keys = torch.DispatchKeySet(parsed)

    def with_keys(self, keys: torch.DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        """For a kernel that passes the call on to the later of these keys, as autograd's does."""
        return self._kernel.call_boxed(keys, *args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        schema, tensor_places = schema_of(self.name), _tensor_places(self.name)
        # Python is handed the 2 of `x * 2` as a number, where the kernel wants its tensor back.
        numbers = [at for at in tensor_places if at < len(args) and type(args[at]) in _WIDEST]
        if not numbers:
            return self._kernel.call_boxed(self._keys, *args, **kwargs)
        tensors = tensors_in(args)
        lacks_axes = bool(tensors) and not any(tensor.dim() for tensor in tensors)
        given = [
            value[None] if lacks_axes and isinstance(value, Tensor) else value for value in args
        ]
        for at in numbers:
            given[at] = _as_tensor(args[at], tensors)
        if lacks_axes and "out" in kwargs:
            kwargs["out"].resize_(1)
        result = self._kernel.call_boxed(self._keys, *given, **kwargs)
        if not lacks_axes:
            return result
        return args[0] if schema.arguments[0].is_write else result.resize_(())


@functools.cache
def _tensor_places(name: str) -> list[int]:
    arguments = schema_of(name).arguments
    return [at for at, given in enumerate(arguments) if isinstance(given.type, torch.TensorType)]


@functools.cache
def schema_of(name: str) -> torch.FunctionSchema:
    operator, _, overload = name.partition(".")
    return torch._C._get_schema(operator, overload)
