"""The gradients of batch, group and native layer norm, which start from saved statistics.

Their formulas subtract the saved mean and square the saved factor. A row on which either
fails is handed to them already normalized, with a mean of 0 and a factor of 1.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils import _pytree

from ..kernels import call, float_dtype, require, widened
from ..registry import Function, replaces
from .arithmetic import ternary
from .channel_norms import with_sums_by_channel
from .layouts import in_layout, layout_of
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


def _of_group_norm(
    grad: Tensor, x: Tensor, mean: Tensor, factor: Tensor, weight: Maybe, channels: int, area: int
) -> tuple[Tensor, ...]:
    """The gradient of x is `grad*a + x*b + c`, with a for each channel, and b and c for a group."""
    n, groups = mean.shape
    by_group, planes = (n, groups, channels // groups), (1, n * channels, area)
    mean, factor = widened(mean)[..., None], widened(factor)[..., None]
    weight = mean.new_ones(channels) if weight is None else widened(weight)
    weight = weight.reshape(by_group[1:])
    a, layout = (factor * weight).flatten(), layout_of(x)
    grad, x_planes = (in_layout(y, torch.contiguous_format).view(planes) for y in (grad, x))
    # A frozen batch norm with a mean of 0 and a factor of 1 gives grad*a and both sums in one pass.
    operands = (grad, x_planes, torch.zeros_like(a), torch.ones_like(a), a)
    total, products, sums = with_sums_by_channel(
        "batch_norm_backward", operands, a.new_empty(planes), frozen=True
    )
    products, sums = products.view(by_group), sums.view(by_group)
    group_products, group_sums = ((part * weight).sum(2, True) for part in (products, sums))
    share = 1 / max(by_group[2] * area, 1)
    b = (group_sums * mean - group_products) * factor * factor * factor * share
    c = -b * mean - group_sums * factor * share
    rows = total.view(n, groups, by_group[2] * area)
    ternary("mul", "add", x_planes.reshape(rows.shape), b, rows, into=rows).add_(c)
    of_x = in_layout(rows.view(x.shape), layout, x.dtype)
    return of_x, ((products - sums * mean) * factor).sum(0).flatten(), sums.sum(0).flatten()


@replaces("native_group_norm_backward")
def group_norm(grad: Tensor, x: Tensor, mean: Tensor, factor: Tensor, *rest: Any) -> Any:
    weight, n, channels, area, groups, needed = rest
    require(grad.shape == x.shape, "a gradient of the result's shape")
    require(mean.shape == factor.shape == (n, groups), "statistics for each group")

    def steps(x: Tensor, mean: Tensor, factor: Tensor) -> Any:
        return _of_group_norm(grad, x, mean, factor, weight, channels, area)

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
