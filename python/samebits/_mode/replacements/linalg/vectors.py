"""The cross product, sums of powers, and the complex scans of a Vandermonde matrix."""

from typing import Any

import torch
from torch import Tensor

from ...forms import with_out
from ...kernels import float_dtype, require, widened
from ...registry import replaces, replaces_for_complex
from ..reductions import Axes, reduction
from .matrices import times


@replaces("linalg_cross")
def cross(a: Tensor, b: Tensor, *, dim: int = -1) -> Tensor:
    require(a.dtype is b.dtype and a.dim() == b.dim(), "operands of one dtype and rank")
    require(-a.dim() <= dim < a.dim() and a.shape[dim] == b.shape[dim] == 3, "vectors of three")
    dtype = a.dtype
    if not a.is_complex():
        a, b = widened(a), widened(b)
    return (times(a, b.roll(-1, dim)) - times(a.roll(-1, dim), b)).roll(-1, dim).to(dtype)


@replaces("linalg__powsum")
def sum_of_powers(
    x: Tensor, order: float = 2, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """A vector norm before its root is taken."""
    sizes = (x if dtype is None else x.to(dtype)).abs()
    return reduction("sum", widened(sizes) ** order, dim, keepdim).to(float_dtype(sizes))


@replaces_for_complex("cumprod")
def cumprod(x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """In each round, every element is multiplied by the one that lies twice as far before it."""
    require(dtype is None or dtype.is_complex, "a complex result")
    result = x.to(dtype or x.dtype, copy=True)
    line, distance = torch.atleast_1d(result).movedim(dim, 0), 1
    while distance < len(line):
        line[distance:] = times(line[:-distance], line[distance:])
        distance *= 2
    return result


replaces_for_complex("cumprod.out")(with_out(cumprod, ["out"], True, None))
replaces_for_complex("cumprod_")(lambda x, dim, **options: x.copy_(cumprod(x, dim, **options)))


@replaces_for_complex("cumsum")
def cumsum(x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    return torch.complex(x.real.cumsum(dim), x.imag.cumsum(dim))
