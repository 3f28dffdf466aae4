"""Layer, RMS, batch and group norms."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ..kernels import FLOATS, call, float_dtype, require, usual, widened, working_dtype
from ..registry import replaces, takes_whole
from . import gradients
from .arithmetic import ternary
from .moments import RESOLUTION, moments

Maybe: TypeAlias = Tensor | None


def _normalize(name: str, x: Tensor, shape: Sequence[int], eps: float, *affine: Maybe) -> Tensor:
    float_dtype(x)
    shape, given = tuple(shape), [part for part in affine if part is not None]
    require(shape and x.shape[-len(shape) :] == shape, "the normalized shape to end the input's")
    for part in given:
        require(part.shape == shape and part.dtype in FLOATS, "weights of the normalized shape")
    if given and affine[0] is None:
        given.insert(0, x.new_ones(()))
    return call(name, (x, *given), usual, axis=tuple(range(-len(shape), 0)), eps=eps)


def _layer_norm_gradient(
    grad: Tensor,
    needed: Sequence[bool],
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    *_: bool,
) -> Any:
    return gradients.of_norm("layer_norm", grad, needed, x, len(shape), eps, weight, bias)


@takes_whole("layer_norm", gradient=_layer_norm_gradient)
def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    return _normalize("layer_norm", x, shape, eps, weight, bias)


def _statistics_dtype(x: Tensor, *parameters: Maybe) -> torch.dtype:
    return next((given for given in parameters if given is not None), x).dtype


@replaces("native_layer_norm")
def layer_norm_with_statistics(
    x: Tensor, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: float
) -> tuple[Tensor, ...]:
    y = layer_norm(x, shape, weight, bias, eps)
    found, dtype = moments(x, list(range(-len(shape), 0)), eps), _statistics_dtype(x, weight, bias)
    return y, found.mean().to(dtype), found.factors(eps)[1].to(dtype)


def _rms_eps(x: Tensor, eps: float | None) -> Any:
    return torch.finfo(working_dtype(float_dtype(x))).eps if eps is None else eps


def _rms_norm_gradient(
    grad: Tensor,
    needed: Sequence[bool],
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe = None,
    eps: float | None = None,
) -> Any:
    return gradients.of_norm("rms_norm", grad, needed, x, len(shape), _rms_eps(x, eps), weight)


@takes_whole("rms_norm", gradient=_rms_norm_gradient)
def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Maybe = None, eps: float | None = None
) -> Tensor:
    return _normalize("rms_norm", x, shape, _rms_eps(x, eps), weight)


def _scale_channels(x: Tensor, scale: Tensor, shift: Tensor, dtype: torch.dtype) -> Tensor:
    per_channel = (-1, *(1,) * (x.dim() - 2))
    operands = (x, scale.view(per_channel), shift.view(per_channel))
    return call("ternary", operands, torch.empty_like(x, dtype=dtype), inner="mul", outer="add")


def _far_channels(mean: Tensor, factor: Tensor) -> Maybe:
    """The channels whose mean would cancel if it were folded into the shift, if there are any.

    Inference comes here for every layer, and NumPy takes a small array fastest.
    """
    with np.errstate(all="ignore"):
        distance = abs(mean.numpy(force=True) * factor.numpy(force=True))
        is_far = distance > RESOLUTION[mean.dtype]
    return torch.from_numpy(is_far) if is_far.any() else None


@replaces("native_batch_norm", "_native_batch_norm_legit")
def batch_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_variance: Maybe,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    dtype = float_dtype(x)
    kept = _statistics_dtype(x, weight, bias, running_mean, running_variance)
    if training:
        require(x.numel(), "elements")
        found = moments(x, [0, *range(2, x.dim())], eps)
        x = widened(found.rows) - found.centre  # folded into the shift, a large mean would cancel
        factor, inverse_deviation = (part.flatten() for part in found.factors(eps))
        variance, mean = found.variance().flatten(), found.mean().flatten()
        unbiased = variance * found.count / (found.count - 1)
        # The product alone may have overflowed.
        unbiased = unbiased.where(unbiased.isfinite(), found.variance(1).flatten())
        for running, now in ((running_mean, mean), (running_variance, unbiased)):
            if running is not None:
                running.copy_(widened(running) * (1 - momentum) + now * momentum)
    else:
        require(running_mean is not None and running_variance is not None, "running statistics")
        mean, factor = widened(running_mean), (widened(running_variance) + eps).rsqrt()
    scale = factor if weight is None else factor * widened(weight)
    shift = torch.zeros_like(scale) if bias is None else widened(bias)
    if training:
        return _scale_channels(x, scale, shift, dtype), mean.to(kept), inverse_deviation.to(kept)
    if (is_far := _far_channels(mean, factor)) is not None:
        x = widened(x) - mean.masked_fill(~is_far, 0).view(-1, *(1,) * (x.dim() - 2))
        mean = mean.masked_fill(is_far, 0)
    y = _scale_channels(x, scale, shift - mean * scale, dtype)
    return y, x.new_empty(0, dtype=kept), x.new_empty(0, dtype=kept)


@replaces("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(x: Tensor, weight: Maybe, bias: Maybe, *rest: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *rest)


@replaces("native_group_norm")
def group_norm(
    x: Tensor, weight: Maybe, bias: Maybe, n: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Tensor, ...]:
    found = moments(widened(x).reshape(n, groups, channels // groups * area), [2], eps)
    factor, inverse_deviation = found.factors(eps)
    normal = ternary("sub", "mul", found.rows, found.centre, factor).view(x.shape)
    scale = normal.new_ones(1) if weight is None else weight
    shift = normal.new_zeros(1) if bias is None else bias
    kept = _statistics_dtype(x, weight, bias)
    return (
        _scale_channels(normal, scale, shift, x.dtype),
        found.mean()[..., 0].to(kept),
        inverse_deviation[..., 0].to(kept),
    )
