"""The gradients of batch, group and native layer norm, which start from saved statistics.

PyTorch's decompositions subtract the saved mean and square the saved factor. A row on which either
fails is handed to them already normalized, with a mean of 0 and a factor of 1.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils import _pytree

from ..kernels import float_dtype, widened
from ..registry import Function, replaces
from .moments import is_far, moments

_aten = torch.ops.aten


def _is_hard(mean: Tensor, factor: Tensor) -> Tensor:
    square = widened(factor) * widened(factor)
    limits = torch.finfo(square.dtype)
    return is_far(mean, factor) | (square < limits.tiny) | (square > limits.max)


def _gradients(
    steps: Function, x: Tensor, rows: Tensor, axes: Sequence[int], mean: Tensor, factor: Tensor
) -> Any:
    """`steps` takes a function that converts its other tensors, then x and the two statistics.

    `rows` is x in a shape that has the `axes` of a row.
    """
    float_dtype(x)
    is_hard = _is_hard(mean, factor)
    if not x.numel() or not is_hard.any():
        return steps(lambda others: others, x, mean, factor)
    found = moments(rows, axes)
    is_hard_row, row_factor = (y.reshape(found.centre.shape) for y in (is_hard, widened(factor)))
    normal = (widened(found.rows) - found.centre) * found.undone(row_factor)
    of_x, *of_affine = steps(
        lambda others: _pytree.tree_map_only(Tensor, widened, others),
        normal.where(is_hard_row, widened(rows)).reshape(x.shape),
        mean.masked_fill(is_hard, 0),
        factor.masked_fill(is_hard, 1),
    )
    if of_x is not None:
        of_x = of_x.reshape(rows.shape) * row_factor.masked_fill(~is_hard_row, 1)
        of_x = torch.empty_like(x).copy_(of_x.reshape(x.shape))
    return of_x, *(part if part is None else part.to(mean.dtype) for part in of_affine)


@replaces("native_batch_norm_backward")
def batch_norm(grad: Tensor, x: Tensor, *rest: Any) -> Any:
    *given, mean, factor, training, eps, needed = rest
    stock = decomposition_table[_aten.native_batch_norm_backward.default]
    if not training:
        float_dtype(grad)
        return stock(grad, x, *rest)

    def steps(convert: Function, x: Tensor, *statistics: Tensor) -> Any:
        return stock(convert(grad), x, *convert(given), *statistics, training, eps, needed)

    return _gradients(steps, x, x, [0, *range(2, x.dim())], mean, factor)


@replaces("native_group_norm_backward")
def group_norm(grad: Tensor, x: Tensor, mean: Tensor, factor: Tensor, *rest: Any) -> Any:
    _, n, channels, area, groups, _ = rest
    stock = decomposition_table[_aten.native_group_norm_backward.default]

    def steps(convert: Function, x: Tensor, *statistics: Tensor) -> Any:
        return stock(convert(grad), x, *statistics, *convert(rest))

    return _gradients(steps, x, x.reshape(n, groups, channels // groups * area), [2], mean, factor)


@replaces("native_layer_norm_backward")
def layer_norm(
    grad: Tensor, x: Tensor, shape: Sequence[int], mean: Tensor, factor: Tensor, *rest: Any
) -> Any:
    stock = decomposition_table[_aten.native_layer_norm_backward.default]

    def steps(convert: Function, x: Tensor, *statistics: Tensor) -> Any:
        return stock(convert(grad), x, shape, *statistics, *convert(rest))

    return _gradients(steps, x, x, list(range(-len(shape), 0)), mean, factor)
