"""Distances between rows, and their gradients.

A distance is computed from the two rows' differences, however many rows there are. PyTorch expands
the Euclidean one into a product past 25 rows, which has other bits and cancels for close points.
"""

import math
from collections.abc import Iterator

import torch
from torch import DispatchKeySet, Tensor

from ...kernels import call, float_dtype, require, usual, widened
from ...registry import composition_of, replaces
from ..reductions import norm
from .matrices import with_one_batch

_DIFFERENCES_AT_A_TIME, _ROWS_AT_A_TIME = 2**18, 256
_WITHOUT_PRODUCTS = 2  # PyTorch's compute_mode
_cdist_in_steps = composition_of("cdist")


def cdist_without_products(
    keys: DispatchKeySet, x: Tensor, y: Tensor, p: float = 2, compute_mode: int | None = None
) -> Tensor:
    """Takes the place of `cdist` above autograd, so that one formula gives every gradient too."""
    is_known = compute_mode is None or 0 <= compute_mode <= _WITHOUT_PRODUCTS
    return _cdist_in_steps(x, y, p, _WITHOUT_PRODUCTS if is_known else compute_mode)


def _points(x: Tensor, y: Tensor, p: float) -> tuple[Tensor, Tensor]:
    """Both in the working type, with the same batch axes."""
    dtype = float_dtype(x, y)
    require(dtype.itemsize > 2 or p == 2, "f32 or f64")
    require(min(x.dim(), y.dim()) >= 2 and x.shape[-1] == y.shape[-1], "rows of one length")
    require(p >= 0, "a p that is not negative")
    x, y = with_one_batch(widened(x), widened(y))
    return x, y


def _differences(x: Tensor, y: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """For a few rows of x at a time, `x[i] - y[j]` at `[..., i, j, :]`."""
    step = max(_DIFFERENCES_AT_A_TIME // max(y.numel(), 1), 1)
    for start in range(0, x.shape[-2], step):
        rows = slice(start, start + step)
        yield rows, x[..., rows, None, :] - y[..., None, :, :]


@replaces("_cdist_forward")
def cdist(x: Tensor, y: Tensor, p: float, compute_mode: int | None = None) -> Tensor:
    dtype = x.dtype
    x, y = _points(x, y, p)
    if p == 2:
        return call("cdist", (x, y), usual).to(dtype)
    distances = x.new_zeros((*x.shape[:-1], y.shape[-2]))
    for rows, differences in _differences(x, y) if y.numel() else ():
        distances[..., rows, :] = norm(differences, p, [-1])
    return distances


@replaces("_euclidean_dist")
def euclidean_distances(x: Tensor, y: Tensor) -> Tensor:
    return cdist(x, y, 2)


def _slopes(differences: Tensor, distances: Tensor, p: float) -> Tensor:
    """The derivative of each distance by each of its differences."""
    if p == 1:
        return differences.sign()
    if math.isinf(p):
        return differences.sign() * (differences.abs() == distances)
    slopes = differences.sign() * (differences.abs() / distances) ** (p - 1)
    return slopes.masked_fill_((differences == 0) | (distances == 0), 0)


@replaces("_cdist_backward")
def cdist_backward(grad: Tensor, x: Tensor, y: Tensor, p: float, distances: Tensor) -> Tensor:
    dtype = float_dtype(x, grad, distances)
    x, y = _points(x, y, p)
    shape = (*x.shape[:-1], y.shape[-2])
    grad, distances = widened(grad).reshape(shape), widened(distances).reshape(shape)
    if p == 2:
        weights = (grad / distances).masked_fill_(distances == 0, 0)
        return call("cdist_backward", (weights, y, x), usual).to(dtype)
    result = x.new_zeros(x.shape)
    for rows, differences in _differences(x, y) if p else ():
        slopes = _slopes(differences, distances[..., rows, :, None], p)
        result[..., rows, :] = (slopes * grad[..., rows, :, None]).sum(-2)
    return result


@replaces("_pdist_forward")
def pdist(x: Tensor, p: float = 2) -> Tensor:
    """Each band of rows is measured against the rows from its own first on."""
    require(x.dim() == 2 and x.element_size() > 2, "a matrix of f32 or f64")
    band, found = _ROWS_AT_A_TIME, [x.new_empty(0, dtype=float_dtype(x))]
    for start in range(0, len(x), band):
        distances = cdist(x[start : start + band], x[start:], p)
        found.append(distances[torch.ones_like(distances, dtype=torch.bool).triu_(1)])
    return torch.cat(found)


@replaces("_pdist_backward")
def pdist_backward(grad: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    is_listed = x.new_ones((len(x), len(x)), dtype=torch.bool).triu_(1)

    def as_symmetric(listed: Tensor) -> Tensor:
        upper = listed.new_zeros(is_listed.shape).masked_scatter_(is_listed, listed)
        return upper + upper.T

    return cdist_backward(as_symmetric(grad), x, x, p, as_symmetric(distances))
