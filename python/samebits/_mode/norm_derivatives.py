"""The derivatives of the norms for which PyTorch has formulas above the CPU's kernels.

Those are the tangents, and group norm's gradient under create_graph or a transform. They subtract
a rounded mean, so a row that is far from 0 for its spread is first moved there. A tangent also
takes the statistics as constants, so it gets its own derivatives from the norm's plain steps.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import DispatchKeySet, Tensor
from torch.autograd import forward_ad

from . import derivatives, visible
from .kernels import FLOATS, widened
from .registry import Function
from .replacements.moments import is_far
from .stock import Stock


class _Norm(NamedTuple):
    shape: Sequence[int]  # of x, such that a row has the `axes`
    axes: list[int]
    again: tuple[Any, ...]  # the arguments after x for another call, which updates nothing
    affine_shape: Sequence[int]
    weight: Tensor | None
    bias: Tensor | None
    eps: float


def _layer_norm(x: Tensor, *rest: Any) -> _Norm:
    shape, weight, bias, eps = rest
    return _Norm(x.shape, list(range(-len(shape), 0)), rest, shape, weight, bias, eps)


def _batch_norm(x: Tensor, *rest: Any) -> _Norm | None:
    weight, bias, _, _, training, momentum, eps = rest
    if not training:
        return None  # the statistics are constants indeed
    again = (weight, bias, None, None, training, momentum, eps)
    return _Norm(x.shape, [0, *range(2, x.dim())], again, _per_channel(x), weight, bias, eps)


def _group_norm(x: Tensor, *rest: Any) -> _Norm:
    weight, bias, n, _, _, groups, eps = rest
    return _Norm((n, groups, -1), [2], rest, _per_channel(x), weight, bias, eps)


def _per_channel(x: Tensor) -> tuple[int, ...]:
    return (-1, *(1,) * (x.dim() - 2))


NORMS: dict[str, Function] = {
    "native_layer_norm": _layer_norm,
    "native_batch_norm": _batch_norm,
    "native_group_norm": _group_norm,
}


def _by_steps(x: Tensor, norm: _Norm) -> Tensor:
    rows = widened(x).reshape(norm.shape)
    deviation = rows - rows.mean(norm.axes, keepdim=True)
    variance = (deviation * deviation).mean(norm.axes, keepdim=True)
    y = (deviation * (variance + norm.eps).rsqrt()).reshape(x.shape)
    y = y if norm.weight is None else y * norm.weight.reshape(norm.affine_shape)
    return (y if norm.bias is None else y + norm.bias.reshape(norm.affine_shape)).to(x.dtype)


def _moved(x: Tensor, norm: _Norm, mean: Tensor, factor: Tensor) -> Tensor:
    """x itself, if it is known that no row needs moving."""
    needs_moving = is_far(mean.detach(), factor.detach())
    if visible.may_branch_on(x) and not needs_moving.any():
        return x
    rows = x.reshape(norm.shape)
    origin = rows.detach().amax(norm.axes, keepdim=True)
    return (rows - origin.masked_fill(~needs_moving.reshape(origin.shape), 0)).reshape(x.shape)


def kernel_of(name: str, stock: Stock) -> Function:
    """For autograd's key. The results stay those of the replacement, which is right on any row."""
    describe, mends_gradient = NORMS[name], name == "native_group_norm"

    def kernel(keys: DispatchKeySet, x: Tensor, *rest: Any) -> Any:
        y, *statistics = results = stock.with_keys(keys, x, *rest)
        has_tangent = derivatives.has_tangent((y,))
        if not has_tangent and not (mends_gradient and y.requires_grad):
            return results
        norm = describe(x, *rest)
        if not (norm and x.dtype in FLOATS and visible.has_values((x,)) and x.numel()):
            return results
        if (moved := _moved(x, norm, *statistics)) is not x:
            y = derivatives.with_value(stock.with_keys(keys, moved, *norm.again)[0], y.detach())
        if has_tangent:
            y, tangent = forward_ad.unpack_dual(y)
            differentiable = forward_ad.unpack_dual(_by_steps(moved, norm)).tangent
            y = forward_ad.make_dual(y, derivatives.with_value(differentiable, tangent.detach()))
        return y, *statistics

    return kernel
