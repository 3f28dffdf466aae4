"""Sums, extremes and vector norms."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..kernels import call, float_dtype, new, require, widened, working_dtype
from ..registry import replaces

Axes = Sequence[int] | int | None


def reduce(name: str, x: Tensor, dim: Axes, keepdim: bool, dtype: torch.dtype) -> Tensor:
    """No axes means all of them, and a tensor without one has the axis 0."""
    axes = None if dim is None or dim == [] else dim
    if not x.dim():
        return call(name, (x[None],), new(dtype), axis=axes)
    return call(name, (x,), new(dtype), axis=axes, keepdims=keepdim)


def reduction(
    name: str, x: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    if name == "sum" and dtype not in (None, x.dtype):
        return x.to(dtype).sum(dim, keepdim, dtype=dtype)  # of integers, it is exact
    x = x if dtype is None else x.to(dtype)
    if x.is_complex() and name in ("sum", "mean"):
        return torch.complex(*(reduction(name, part, dim, keepdim) for part in (x.real, x.imag)))
    return reduce(name, x, dim, keepdim, float_dtype(x))


replaces("sum.dim_IntList")(functools.partial(reduction, "sum"))
replaces("mean.dim")(functools.partial(reduction, "mean"))
replaces("prod", "prod.dim_int")(functools.partial(reduction, "prod"))
replaces("max", "amax")(functools.partial(reduction, "max"))
replaces("min", "amin")(functools.partial(reduction, "min"))


@replaces("aminmax")
def extremes(x: Tensor, *, dim: Axes = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return reduction("min", x, dim, keepdim), reduction("max", x, dim, keepdim)


@replaces("nansum")
def nansum(x: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return reduction("sum", x.masked_fill(x.isnan(), 0), dim, keepdim, dtype=dtype)


@replaces("trace")
def trace(x: Tensor) -> Tensor:
    require(x.dim() == 2, "a matrix")
    return reduction("sum", x.diagonal())


@replaces("linalg_vector_norm")
def norm(
    x: Tensor, order: float = 2, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    x = x if dtype is None else x.to(dtype)
    x = x.abs() if x.is_complex() or order != 2 else x
    if math.isinf(order):
        return reduction("max" if order > 0 else "min", x, dim, keepdim)
    if order == 2:
        total = reduce("sum_of_squares", x, dim, keepdim, working_dtype(float_dtype(x)))
        return total.sqrt_().to(x.dtype)
    terms = widened(x)
    if order != 1:
        terms = (terms != 0).to(terms.dtype) if order == 0 else terms**order
    total = reduction("sum", terms, dim, keepdim)
    return (total if order in (0, 1) else total ** (1 / order)).to(x.dtype)


@replaces("norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype")
def older_norm(x: Tensor, p: Any, dim: Axes, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return norm(x, 2 if p is None else p, dim, keepdim, dtype=dtype)
