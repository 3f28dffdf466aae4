"""The gradients of batch, group, native layer and weight norm, which start from saved statistics.

Their formulas subtract the saved mean and square the saved factor. A row on which either
fails is handed to them already normalized, with a mean of 0 and a factor of 1.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils import _pytree

from ..kernels import call, float_dtype, require, widened
from ..registry import Function, replaces
from .channel_norms import with_sums_by_channel
from .layouts import empty, in_layout, layout_of
from .moments import is_far, moments
from .norms import Maybe, statistics_dtype

_aten = torch.ops.aten


def _is_hard(mean: Tensor, factor: Tensor) -> Tensor:
    square = widened(factor) * widened(factor)
    limits = torch.finfo(square.dtype)
    return is_far(mean, factor) | (square < limits.tiny) | (square > limits.max)


def _gradients(
    steps: Function,
    x: Tensor,
    shape: Sequence[int],
    axes: Sequence[int],
    mean: Tensor,
    factor: Tensor,
) -> Any:
    """`steps` takes x, which may have been widened, and the two statistics.

    In that `shape`, x has the `axes` of a row.
    """
    float_dtype(x)
    is_hard = _is_hard(mean, factor)
    if not x.numel() or not is_hard.any():
        return steps(x, mean, factor)
    rows = x.reshape(shape)
    found = moments(rows, axes)
    is_hard_row, row_factor = (y.reshape(found.centre.shape) for y in (is_hard, widened(factor)))
    normal = (widened(found.rows) - found.centre) * found.undone(row_factor)
    of_x, *of_affine = steps(
        normal.where(is_hard_row, widened(rows)).reshape(x.shape),
        mean.masked_fill(is_hard, 0),
        factor.masked_fill(is_hard, 1),
    )
    if of_x is not None:
        of_x = of_x.reshape(rows.shape) * row_factor.masked_fill(~is_hard_row, 1)
        of_x = torch.empty_like(x).copy_(of_x.reshape(x.shape))
    return of_x, *(part if part is None else part.to(mean.dtype) for part in of_affine)


def _of_batch_norm(
    grad: Tensor, x: Tensor, mean: Tensor, factor: Tensor, weight: Maybe, is_frozen: bool
) -> tuple[Tensor, ...]:
    out = torch.empty_like(x)
    if grad.shape == x.shape and grad.stride() != out.stride():
        # The fast kernels need one layout for all three.
        grad = call("cast", (grad,), torch.empty_like(out, dtype=grad.dtype))
    per_channel = (part.flatten() for part in (mean, factor, weight) if part is not None)
    operands = (grad, x, *per_channel)
    return with_sums_by_channel("batch_norm_backward", operands, out, frozen=is_frozen)


@replaces("native_batch_norm_backward", "batch_norm_backward")
def batch_norm(grad: Tensor, x: Tensor, weight: Maybe, *rest: Any) -> Any:
    running_mean, running_variance, mean, factor, training, eps, needed, *_ = rest

    def steps(x: Tensor, mean: Tensor, factor: Tensor) -> Any:
        return _of_batch_norm(grad, x, mean, factor, weight, is_frozen=False)

    if training:
        require(mean is not None and factor is not None, "the saved statistics")
        of_x, *of_affine = _gradients(steps, x, x.shape, [0, *range(2, x.dim())], mean, factor)
    else:
        require(running_mean is not None and running_variance is not None, "running statistics")
        factor = (widened(running_variance) + eps).rsqrt()
        of_x, *of_affine = _of_batch_norm(grad, x, running_mean, factor, weight, is_frozen=True)
    kept = statistics_dtype(x, weight)
    return _only(needed, of_x, *(part.to(kept) for part in of_affine))


def _only(needed: Sequence[bool], *gradients: Tensor) -> tuple[Maybe, ...]:
    return tuple(part if wanted else None for part, wanted in zip(gradients, needed, strict=True))


def _scale_and_sum(grad: Tensor, x: Tensor, scales: Tensor, out: Tensor) -> list[Tensor]:
    """Writes `grad * scales`, and returns each plane's sums of `grad * x` and of grad.

    A frozen batch norm with a mean of 0 and a factor of 1 does all that in one pass.
    """
    if out.is_contiguous():  # the whole batch is then one sample with all of the channels
        shape = (1, scales.numel(), math.prod(x.shape[2:]))
        parts = [(grad.view(shape), x.view(shape), out.view(shape), scales.flatten())]
    else:
        parts = list(zip(grad.split(1), x.split(1), out.split(1), scales, strict=True))
    zeros, ones = torch.zeros_like(parts[0][-1]), torch.ones_like(parts[0][-1])
    found = [
        with_sums_by_channel("batch_norm_backward", (g, y, zeros, ones, a), to, frozen=True)[1:]
        for g, y, to, a in parts
    ]
    return [torch.cat(sums) for sums in zip(*found, strict=True)]


def _of_group_norm(
    grad: Tensor, x: Tensor, mean: Tensor, factor: Tensor, weight: Maybe, layout: Any
) -> tuple[Tensor, ...]:
    """The gradient of x is `grad*a + x*b + c`, with a for each channel, and b and c for a group."""
    (n, groups), channels, area = mean.shape, x.shape[1], math.prod(x.shape[2:])
    by_group, dtype = (n, groups, channels // groups), x.dtype
    mean, factor = widened(mean)[..., None], widened(factor)[..., None]
    weight = mean.new_ones(channels) if weight is None else widened(weight)
    weight = weight.reshape(by_group[1:])
    grad, x, total = (
        in_layout(grad, layout),
        in_layout(x, layout),
        empty(x, x.shape, mean.dtype, layout),
    )
    a = (factor * weight).view(n, channels)
    products, sums = (part.view(by_group) for part in _scale_and_sum(grad, x, a, total))
    group_products, group_sums = ((part * weight).sum(2, True) for part in (products, sums))
    share = 1 / max(by_group[2] * area, 1)
    b = (group_sums * mean - group_products) * factor * factor * factor * share
    c = -b * mean - group_sums * factor * share
    b, c = (part.expand(by_group).reshape(n, channels, *(1,) * (x.dim() - 2)) for part in (b, c))
    call("ternary", (x, b, total), total, inner="mul", outer="add")
    of_x = call("add", (total, c), total if dtype is total.dtype else torch.empty_like(x))
    return of_x, ((products - sums * mean) * factor).sum(0).flatten(), sums.sum(0).flatten()


@replaces("native_group_norm_backward")
def group_norm(grad: Tensor, x: Tensor, mean: Tensor, factor: Tensor, *rest: Any) -> Any:
    weight, n, channels, area, groups, needed = rest
    require(grad.shape == x.shape and x.shape[:2] == (n, channels), "[N, C, ...] for both")
    require(mean.shape == factor.shape == (n, groups), "statistics for each group")

    def steps(rows: Tensor, mean: Tensor, factor: Tensor) -> Any:
        return _of_group_norm(grad, rows, mean, factor, weight, layout_of(x))

    rows = (n, groups, channels // groups * area)
    of_x, *of_affine = _gradients(steps, x, rows, [2], mean, factor)
    return _only(needed, of_x, *(part.to(mean.dtype) for part in of_affine))


@replaces("native_layer_norm_backward")
def layer_norm(
    grad: Tensor, x: Tensor, shape: Sequence[int], mean: Tensor, factor: Tensor, *rest: Any
) -> Any:
    stock = decomposition_table[_aten.native_layer_norm_backward.default]

    def steps(rows: Tensor, *statistics: Tensor) -> Any:
        given, others = (
            (grad, rest) if rows is x else _pytree.tree_map_only(Tensor, widened, (grad, rest))
        )
        return stock(given, rows, shape, *statistics, *others)

    return _gradients(steps, x, x.shape, list(range(-len(shape), 0)), mean, factor)


@replaces("_weight_norm_interface_backward")
def weight_norm(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, ...]:
    """The steps that PyTorch takes under create_graph=True, in the working type."""
    operands = (widened(part).contiguous() for part in (grad, v, g, norms))
    of_v, of_g = _aten._weight_norm_differentiable_backward(*operands, dim)
    return of_v.to(v.dtype), of_g.to(g.dtype)
