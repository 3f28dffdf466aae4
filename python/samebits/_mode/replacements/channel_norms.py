"""Batch and group norm, whose weights and biases have a value for each channel."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..forms import with_out
from ..kernels import call, float_dtype, require, widened, working_dtype
from ..registry import replaces
from .layouts import in_layout, layout_of
from .moments import RESOLUTION, moments
from .norms import Maybe, statistics_dtype


def with_sums_by_channel(
    name: str, inputs: tuple[Tensor, ...], out: Tensor, **attrs: Any
) -> tuple[Tensor, ...]:
    """Calls `batch_norm` or its gradient. The results after `out` are in the working type."""
    work = working_dtype(out.dtype)

    def output(shape: Sequence[int], _: int) -> Tensor:
        return out if len(shape) > 1 else out.new_empty(shape, dtype=work)

    return tuple(call(name, inputs, output, **attrs))


def _scale_channels(x: Tensor, scale: Tensor, shift: Tensor, out: Tensor) -> Tensor:
    per_channel = (-1, *(1,) * (x.dim() - 2))
    operands = (x, scale.view(per_channel), shift.view(per_channel))
    return call("ternary", operands, out, inner="mul", outer="add")


def _update(running: Maybe, now: Tensor, momentum: float) -> None:
    if running is not None:
        call("add", (running, now.view_as(running)), running, alpha=1 - momentum, beta=momentum)


def _in_training(
    x: Tensor, weight: Maybe, bias: Maybe, running: tuple[Maybe, Maybe], momentum: float, eps: float
) -> tuple[Tensor, ...]:
    require(x.numel() and x.dim() > 1, "channels with elements")
    channels = x.shape[1]
    require(all(part is None or part.numel() == channels for part in running), "a value a channel")
    weight = x.new_ones(channels) if weight is None else weight.flatten()
    bias = x.new_zeros(channels) if bias is None else bias.flatten()
    y, mean, factor, variance = with_sums_by_channel(
        "batch_norm", (x, weight, bias), torch.empty_like(x), eps=eps
    )
    _update(running[0], mean, momentum)
    _update(running[1], variance, momentum)
    return y, mean, factor


def _far_channels(mean: Tensor, factor: Tensor) -> Maybe:
    """The channels whose mean would cancel if it were folded into the shift, if there are any.

    Inference comes here for every layer, and NumPy takes a small array fastest.
    """
    with np.errstate(all="ignore"):
        distance = abs(mean.numpy(force=True) * factor.numpy(force=True))
        is_far = distance > RESOLUTION[mean.dtype]
    return torch.from_numpy(is_far) if is_far.any() else None


def _in_eval(
    x: Tensor, weight: Maybe, bias: Maybe, mean: Tensor, variance: Tensor, eps: float
) -> Tensor:
    out, mean, factor = torch.empty_like(x), widened(mean), (widened(variance) + eps).rsqrt()
    scale = factor if weight is None else factor * widened(weight)
    shift = torch.zeros_like(scale) if bias is None else widened(bias)
    if (is_far := _far_channels(mean, factor)) is not None:
        x = widened(x) - mean.masked_fill(~is_far, 0).view(-1, *(1,) * (x.dim() - 2))
        mean = mean.masked_fill(is_far, 0)
    return _scale_channels(x, scale, shift - mean * scale, out)


def _in_usual_layout(x: Tensor) -> Tensor:
    """PyTorch's result is contiguous or has its channels last, and programs take views of it."""
    return x if x.is_contiguous() else in_layout(x, layout_of(torch.empty_like(x)))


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
    float_dtype(x)
    x = _in_usual_layout(x)
    kept = statistics_dtype(x, weight, bias, running_mean, running_variance)
    if training:
        running = running_mean, running_variance
        y, mean, factor = _in_training(x, weight, bias, running, momentum, eps)
        return y, mean.to(kept), factor.to(kept)
    require(running_mean is not None and running_variance is not None, "running statistics")
    y = _in_eval(x, weight, bias, running_mean, running_variance, eps)
    return y, x.new_empty(0, dtype=kept), x.new_empty(0, dtype=kept)


@replaces("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(x: Tensor, weight: Maybe, bias: Maybe, *rest: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *rest)


def _with_reserve(training: bool, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    """These forms also return cuDNN's reserved memory, of which a CPU has none."""
    weight, bias, mean, variance, momentum, eps = rest
    results = batch_norm(x, weight, bias, mean, variance, training, momentum, eps)
    return *results, x.new_empty(0, dtype=torch.uint8)


_with_update = replaces("_batch_norm_with_update")(functools.partial(_with_reserve, True))
replaces("_batch_norm_no_update")(functools.partial(_with_reserve, False))

# The out= form of an operator that writes to its running statistics is not derived.
_OUTS = ["out", "save_mean", "save_invstd"]
replaces("_native_batch_norm_legit.out")(with_out(batch_norm, _OUTS, False, None))
replaces("_batch_norm_with_update.out")(with_out(_with_update, [*_OUTS, "reserve"], False, None))


@replaces("batch_norm_update_stats")
def statistics(
    x: Tensor, running_mean: Maybe, running_variance: Maybe, momentum: float
) -> tuple[Tensor, Tensor]:
    require(x.numel() and x.dim() > 1, "channels with elements")
    found = moments(x, [0, *range(2, x.dim())])
    mean, kept = found.mean().flatten(), statistics_dtype(x, running_mean, running_variance)
    _update(running_mean, mean, momentum)
    _update(running_variance, found.variance(1).flatten(), momentum)
    return mean.to(kept), found.variance().flatten().to(kept)


@replaces("native_group_norm")
def group_norm(
    x: Tensor, weight: Maybe, bias: Maybe, n: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Tensor, ...]:
    """Each group of each sample is one channel of a batch norm."""
    work = working_dtype(float_dtype(x))
    rows = in_layout(x, torch.contiguous_format).view(1, n * groups, channels // groups * area)
    normal, mean, factor, _ = with_sums_by_channel(
        "batch_norm", (rows,), rows.new_empty(rows.shape, dtype=work), eps=eps
    )
    normal, layout = normal.view(x.shape), layout_of(x)
    is_reusable = x.dtype is work and layout is torch.contiguous_format
    out = normal if is_reusable else torch.empty_like(x, memory_format=layout)
    scale = normal.new_ones(1) if weight is None else weight
    shift = normal.new_zeros(1) if bias is None else bias
    kept = statistics_dtype(x, weight, bias)
    return (
        _scale_channels(normal, scale, shift, out),
        mean.view(n, groups).to(kept),
        factor.view(n, groups).to(kept),
    )
