"""Histograms. PyTorch's kernel adds up one for each thread."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..kernels import float_dtype, require
from ..registry import replaces


@replaces("_histogramdd_from_bin_tensors")
def within_edges(
    points: Tensor, edges: Sequence[Tensor], *, weight: Tensor | None = None, density: bool = False
) -> Tensor:
    """A bin holds its lower edge, and the last bin both."""
    dtype = float_dtype(points, *edges, weight)
    require(points.dim() >= 2 and len(edges) == points.shape[-1], "edges for each coordinate")
    require(all(e.dim() == 1 and len(e) > 1 for e in edges), "two edges or more")
    shape = points.shape[:-1]
    require(weight is None or (weight.shape or (1,)) == shape, "a weight for each point")
    bins = points.new_zeros(shape, dtype=torch.int64)
    is_inside, volumes = (
        torch.ones_like(bins, dtype=torch.bool),
        points.new_ones((), dtype=torch.float64),
    )
    for x, along in zip(points.unbind(-1), edges, strict=True):
        at = torch.searchsorted(along.contiguous(), x.contiguous(), right=True) - 1
        bins = bins * (len(along) - 1) + at.clamp_(0, len(along) - 2)
        is_inside &= (x >= along[0]) & (x <= along[-1])
        volumes = volumes[..., None] * along.double().diff()
    weights = volumes.new_ones(shape) if weight is None else weight.double().reshape(shape)
    totals = volumes.new_zeros(math.prod(volumes.shape))
    totals = totals.index_add_(0, bins[is_inside], weights[is_inside]).view(volumes.shape)
    return (totals / totals.sum() / volumes if density else totals).to(dtype)


@replaces("_histogramdd_from_bin_cts")
def in_even_bins(points: Tensor, counts: Sequence[int], **options: Any) -> Tensor:
    edges = torch._histogramdd_bin_edges(points, counts, range=options.pop("range", None))
    return within_edges(points, edges, **options)


@replaces("histogram.bins_tensor")
def histogram(
    x: Tensor, edges: Tensor, *, weight: Tensor | None = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    weight = None if weight is None else weight.reshape(-1)
    return within_edges(x.reshape(-1, 1), [edges], weight=weight, density=density), edges.clone()


@replaces("histogram.bin_ct")
def even_histogram(x: Tensor, count: int = 100, **options: Any) -> tuple[Tensor, Tensor]:
    require(count > 0, "a bin")
    (edges,) = torch._histogramdd_bin_edges(
        x.reshape(-1, 1), [count], range=options.pop("range", None)
    )
    return histogram(x, edges, **options)
