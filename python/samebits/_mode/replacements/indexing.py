"""Operators in which several elements can tie for, or meet in, one place."""

from typing import Any

import torch
from torch import Tensor

from ..kernels import call, float_dtype, require, torch_library, usual
from ..registry import Function, replaces, wraps_stock


@wraps_stock("sort.stable", "sort.values_stable")
def sort(stock: Function, x: Tensor, **options: Any) -> Any:
    return stock(x, **options | {"stable": True})


@replaces("topk")
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, in_order: bool = True) -> Any:
    if not x.dim():
        require(dim in (0, -1) and k in (0, 1), "an axis")
        return x.clone(), x.new_zeros((), dtype=torch.int64)
    return call("topk", (x,), usual, k=k, axis=dim, largest=largest)


def _add_at(x: Tensor, dim: int, index: Tensor, source: Tensor, into: Tensor | None) -> Tensor:
    """In place, it touches only the elements that the index names."""
    whole = torch.atleast_1d(x)
    total = call("scatter_add", (whole, index, source), usual if into is None else whole, axis=dim)
    return total.view(x.shape) if into is None else into


@replaces("scatter_add", takes_into=True)
def scatter_add(
    x: Tensor, dim: int, index: Tensor, source: Tensor, into: Tensor | None = None
) -> Tensor:
    float_dtype(x, source)
    if not index.numel():
        return x.clone() if into is None else into
    index, source = torch.atleast_1d(index, source)
    require(index.dim() == source.dim(), "indices of the source's rank")
    source = source[tuple(slice(length) for length in index.shape)]
    require(index.shape == source.shape, "no more indices than sources")
    return _add_at(x, dim, index, source, into)


@wraps_stock("scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out")
def scatter_reduce(
    stock: Function, x: Tensor, dim: int, index: Tensor, *rest: Any, **options: Any
) -> Tensor:
    """An expanded index would choose another kernel, on x86 only."""
    return stock(x, dim, index.contiguous(), *rest, **options)


def _along(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """The indices of the source's slices, on their axis of the source's rank."""
    shape = list(x.shape) or [1]
    shape[dim] = index.numel()
    require(
        index.dim() <= 1 and list(source.shape) == shape, "a slice of the source for each index"
    )
    along = [1] * len(shape)
    along[dim] = shape[dim]
    return index.view(along)


@replaces("index_add", takes_into=True)
def index_add(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: Any = 1,
    into: Tensor | None = None,
) -> Tensor:
    if x.is_complex() and source.dtype is x.dtype:
        source = source if alpha == 1 else source * alpha
        parts = (x.real, source.real), (x.imag, source.imag)
        return torch.complex(*(index_add(part, dim, index, added) for part, added in parts))
    float_dtype(x, source)
    source = torch.atleast_1d(source if alpha == 1 else source * alpha)
    return _add_at(x, dim, _along(x, dim, index, source), source, into)


@wraps_stock("max_unpool2d", "max_unpool2d.out", "max_unpool3d", "max_unpool3d.out")
@wraps_stock("_index_put_impl_", "put_", "index_copy", "index_copy_", "index_copy.out")
def in_index_order(stock: Function, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """On one thread, a repeated index takes its values in order. The count is this thread's own."""
    threads = torch.get_num_threads()
    torch_library.omp_set_num_threads(1)
    try:
        return stock(x, *args, **kwargs)
    finally:
        torch_library.omp_set_num_threads(threads)


@replaces("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """With the steps of scatter_reduce, which takes a repeated index in order."""
    float_dtype(x, source)
    require(reduce in ("prod", "mean", "amax", "amin"), "prod, mean, amax or amin")
    require(index.dtype in (torch.int32, torch.int64), "integer indices")
    source = torch.atleast_1d(source)
    places = _along(x, dim, index, source).long().expand(source.shape)
    found = torch.atleast_1d(x).scatter_reduce(
        dim, places, source, reduce, include_self=include_self
    )
    return found.view(x.shape)
