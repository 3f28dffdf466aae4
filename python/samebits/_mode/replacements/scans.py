"""Running sums and products along an axis."""

from typing import Any

import torch
from torch import Tensor

from ..forms import with_out
from ..kernels import call, call_with_complex, float_dtype, require, usual
from ..registry import Function, replaces, replaces_for_complex, wraps_stock


@replaces("cumsum")
def cumsum(x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    if dtype not in (None, x.dtype):
        return x.to(dtype).cumsum(dim, dtype=dtype)  # of integers, it is exact
    out = torch.empty(x.shape, dtype=float_dtype(x), device=x.device)
    call("cumsum", (torch.atleast_1d(x),), torch.atleast_1d(out), axis=dim)
    return out


@wraps_stock("cumprod", "cumprod_", "cumprod.out")
def cumprod(stock: Function, x: Tensor, dim: int, **options: Any) -> Tensor:
    """A complex product is fused on some CPUs only."""
    require(not x.is_complex(), "real numbers")
    return stock(x, dim, **options)


@replaces_for_complex("cumprod")
def complex_cumprod(x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """In each round, every element is multiplied by the one that lies twice as far before it."""
    require(dtype is None or dtype.is_complex, "a complex result")
    result = x.to(dtype or x.dtype, copy=True)
    line, distance = torch.atleast_1d(result).movedim(dim, 0), 1
    while distance < len(line):
        line[distance:] = call_with_complex("mul", (line[:-distance], line[distance:]), usual)
        distance *= 2
    return result


replaces_for_complex("cumprod.out")(with_out(complex_cumprod, ["out"], True, None))
replaces_for_complex("cumprod_")(
    lambda x, dim, **options: x.copy_(complex_cumprod(x, dim, **options))
)


@replaces_for_complex("cumsum")
def complex_cumsum(x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    return torch.complex(x.real.cumsum(dim), x.imag.cumsum(dim))


@replaces("_logcumsumexp")
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """A scan by doubling, in f64. An element's steps do not depend on those after it."""
    dtype = float_dtype(x)
    found = torch.atleast_1d(x).to(torch.float64, memory_format=torch.contiguous_format, copy=True)
    length, reach = found.size(dim), 1
    while reach < length:
        earlier, later = (found.narrow(dim, start, length - reach) for start in (0, reach))
        later.copy_(torch.logaddexp(earlier, later))
        reach *= 2
    return found.view(x.shape).to(dtype)
