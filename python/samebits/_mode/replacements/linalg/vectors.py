"""The cross product, and a vector norm's sum of powers."""

from typing import Any

from torch import Tensor

from ...kernels import float_dtype, require, widened
from ...registry import replaces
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
