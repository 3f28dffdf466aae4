"""Convolution."""

import torch
from torch import Tensor

from ..kernels import call, float_dtype, usual
from ..registry import replaces
from .images import Lengths, laid_out_as


def _spread_out(
    x: Tensor, kernel: Lengths, stride: Lengths, padding: Lengths, dilation: Lengths, extra: Lengths
) -> Tensor:
    """The input whose plain convolution is the transposed one: with zeros between and around."""
    spread = x.new_zeros(
        *x.shape[:2], *((n - 1) * s + 1 for n, s in zip(x.shape[2:], stride, strict=True))
    )
    spread[(..., *(slice(None, None, step) for step in stride))] = x
    margins: list[int] = []
    for length, pad, step, more in zip(kernel, padding, dilation, extra, strict=True):
        margins[:0] = [step * (length - 1) - pad, step * (length - 1) - pad + more]
    return torch.constant_pad_nd(spread, margins)


@replaces("convolution", "_convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Lengths,
    padding: Lengths,
    dilation: Lengths,
    transposed: bool,
    output_padding: Lengths,
    groups: int,
    *backend_switches: bool,
) -> Tensor:
    float_dtype(x, weight, bias)
    models, axes = (x, weight), weight.dim() - 2
    if transposed:
        each = (
            list(v) * axes if len(v) == 1 else v
            for v in (stride, padding, dilation, output_padding)
        )
        x, stride, padding = _spread_out(x, weight.shape[2:], *each), [1], [0]
        weight = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        weight = weight.flip(tuple(range(2, 2 + axes)))
    operands = (x, weight) if bias is None else (x, weight, bias)
    y = call(
        "conv", operands, usual, stride=stride, padding=padding, dilation=dilation, groups=groups
    )
    return laid_out_as(y, *models)
