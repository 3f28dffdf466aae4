"""Calling the library's operators on PyTorch's tensors."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._tensor import LONG_DTYPES
from .alignment import aligned, is_misaligned
from .registry import Declined

FLOATS = frozenset((torch.float32, torch.float64, torch.bfloat16, torch.float16))
CPU = torch.device("cpu")
_DTYPES = tuple(getattr(torch, name) for name in LONG_DTYPES)
_ROUNDS_TO_F32_INFINITY = 2.0**128 - 2.0**103


def _empty_strided(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=CPU)


# A handle also finds the symbols of the libraries that it needs.
torch_library = ctypes.CDLL(torch._C.__file__)
_native.use_torch(
    torch_library._handle,
    Tensor,
    torch.nn.Parameter,
    _DTYPES,
    # From PyTorch 2.14 on, the stable C interface allocates. Before it, this is the quickest way.
    getattr(torch._C._dynamo.guards, "_empty_strided_cpu", _empty_strided),
)

# As `call`'s output: new tensors beside the first input, of the dtypes that the operator gives.
usual: Any = None


def call(name: str, inputs: tuple[Any, ...], out: Any, **attrs: Any) -> Any:
    """`out` is a tensor, `usual`, `new(dtype)`, or makes each output from its shape and dtype."""
    try:
        return _native.call_for_torch(name, inputs, out, **attrs)
    except (TypeError, ValueError) as error:  # the library rejects the operands or attributes
        if not any(map(is_misaligned, (*inputs, out))):
            raise Declined(error) from None
    if is_misaligned(out):
        return out.copy_(call(name, inputs, torch.empty_like(out), **attrs))
    return call(name, tuple(map(aligned, inputs)), out, **attrs)


def call_with_complex(name: str, inputs: tuple[Tensor, ...], out: Any, **attrs: Any) -> Any:
    """As `call`, for operands that may be complex, or lazily conjugated or negated."""
    resolved = tuple([aligned(x.resolve_conj().resolve_neg()) for x in inputs])
    try:
        return _native.call_complex_for_torch(name, resolved, out, **attrs)
    except (TypeError, ValueError) as error:
        raise Declined(error) from None


def new(dtype: torch.dtype) -> Any:
    """As `call`'s output: a new tensor of this dtype, beside the first input."""
    if dtype not in _DTYPES:
        raise Declined(f"{dtype} is not supported")
    return dtype


def require(condition: object, what: str) -> None:
    if not condition:
        raise Declined(f"it needs {what}")


def float_dtype(x: Tensor, *others: Tensor | None) -> torch.dtype:
    """The dtype that they all have. Declines any but a real float."""
    dtype = x.dtype
    if dtype not in FLOATS:
        raise Declined(f"{dtype} is not supported")
    for other in others:
        if other is not None and other.dtype is not dtype:
            raise Declined(f"{dtype} with {other.dtype} is not supported")
    return dtype


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype is torch.float64 else torch.float32


def widened(x: Tensor) -> Tensor:
    return x.to(working_dtype(float_dtype(x)))


def as_float(x: Tensor) -> Tensor:
    """Integers become the default dtype, as they do for PyTorch's elementary functions."""
    if x.dtype in FLOATS:
        return x
    if x.is_complex() or x.is_floating_point():
        raise Declined(f"{x.dtype} is not supported")
    return x.to(torch.get_default_dtype())


@functools.lru_cache(maxsize=256)
def _constant(value: float, is_wide: bool, sign: float) -> Any:
    if is_wide:
        return np.array(value, np.float64)
    return np.array(sign * math.inf if abs(value) >= _ROUNDS_TO_F32_INFINITY else value, np.float32)


def constant(value: float, dtype: torch.dtype) -> Any:
    """A number as an operand, in the working type of `dtype`. It must not be written."""
    return _constant(value, dtype is torch.float64, math.copysign(1, value))
