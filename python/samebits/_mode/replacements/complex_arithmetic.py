"""Arithmetic and reductions of complex numbers, composed of their simpler operators."""

from typing import Any

import torch
from torch import Tensor

from ..kernels import require
from ..registry import replaces_for_complex
from .arithmetic import Operand
from .linalg.matrices import pairwise_product
from .reductions import Axes

_DTYPES = (torch.complex64, torch.complex128)


def _check(*tensors: Tensor) -> None:
    require(all(x.dtype is not torch.complex32 for x in tensors), "complex64 or complex128")


@replaces_for_complex("addcmul")
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: Any = 1) -> Tensor:
    _check(x, a, b)
    return x.add(a * b, alpha=value)


@replaces_for_complex("addcdiv")
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: Any = 1) -> Tensor:
    _check(x, a, b)
    return x.add(a / b, alpha=value)


@replaces_for_complex("lerp.Scalar", "lerp.Tensor")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """From the nearer end, as for real numbers."""
    require(start.dtype is end.dtype in _DTYPES, "ends of one dtype")
    if isinstance(weight, Tensor) and weight.dim():
        require(weight.dtype is start.dtype, "a weight of the ends' dtype")
    weight = torch.as_tensor(weight, dtype=start.dtype, device=start.device)
    is_near = weight.abs() < 0.5
    return start.where(is_near, end) + (end - start) * weight.where(is_near, weight - 1)


@replaces_for_complex("scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """It is also the gradient of `gather`."""
    require(x.dtype is source.dtype in _DTYPES, "a source of the tensor's dtype")
    parts = (x.real, source.real), (x.imag, source.imag)
    return torch.complex(*(part.scatter_add(dim, index, added) for part, added in parts))


@replaces_for_complex("prod", "prod.dim_int")
def prod(x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    x = x.to(dtype or x.dtype)
    require(x.dtype in _DTYPES, "a complex result")
    terms = x.flatten() if dim is None else torch.atleast_1d(x).movedim(dim, -1)
    total = pairwise_product(terms)
    return total.unsqueeze(dim) if keepdim and x.dim() else total


def _spread(name: str, is_root: bool, with_mean: bool) -> None:
    @replaces_for_complex(f"{name}.correction")
    def compute(z: Tensor, dim: Axes = None, *, keepdim: bool = False, **options: Any) -> Any:
        _check(z)
        of_part = torch.std if is_root else torch.var
        real, imag = (of_part(x, dim, keepdim=keepdim, **options) for x in (z.real, z.imag))
        spread = real.hypot(imag) if is_root else real + imag
        return (spread, z.mean(dim, keepdim)) if with_mean else spread


_spread("var", is_root=False, with_mean=False)
_spread("std", is_root=True, with_mean=False)
_spread("var_mean", is_root=False, with_mean=True)
_spread("std_mean", is_root=True, with_mean=True)
