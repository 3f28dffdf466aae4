"""Convolution, transposed convolution, and their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..arithmetics import call_product
from ..kernels import call, float_dtype, new, require
from ..registry import Declined, Function, replaces
from .layouts import Lengths, empty, for_each_axis, in_layout, layout_of


def _laid_out_as(x: Tensor, weight: Tensor) -> Function:
    """As `call`'s output."""
    layout = layout_of(x, weight)
    return lambda shape, _: empty(x, shape, x.dtype, layout)


def _to_unfold(x: Tensor, weight: Tensor, stride: Lengths, groups: int) -> Tensor:
    """Where windows overlap, one transposition of x spares the library one for each tap."""
    if x.is_contiguous() or x.dim() < 3 or x.stride(1) != 1 or groups == x.shape[1]:
        return x
    step = math.prod(for_each_axis(stride, weight.dim() - 2))
    overlaps = math.prod(weight.shape[2:]) > 2 * step
    return in_layout(x, torch.contiguous_format) if overlaps else x


def _spread_out(
    x: Tensor, kernel: Lengths, stride: Lengths, padding: Lengths, dilation: Lengths, extra: Lengths
) -> Tensor:
    """The input whose plain convolution is the transposed one: with zeros between and around."""
    require(
        min(stride) >= 1 and min(*padding, *extra) >= 0, "positive strides and no negative padding"
    )
    if any(more >= max(s, d) for more, s, d in zip(extra, stride, dilation, strict=True)):
        # PyTorch finds this only within a kernel that the mode would refuse first.
        raise RuntimeError(
            f"output padding must be smaller than either stride or dilation, but got {extra} with "
            f"a stride of {stride} and a dilation of {dilation}"
        )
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
    out = _laid_out_as(x, weight)
    if transposed:
        each = (
            for_each_axis(v, weight.dim() - 2) for v in (stride, padding, dilation, output_padding)
        )
        x, stride, padding = _spread_out(x, weight.shape[2:], *each), [1], [0]
        weight = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        weight = weight.flip(tuple(range(2, weight.dim())))
    x = _to_unfold(x, weight, stride, groups)
    operands = (x, weight) if bias is None else (x, weight, bias)
    return call_product(
        "conv", operands, out, stride=stride, padding=padding, dilation=dilation, groups=groups
    )


def _gradient_of_weight(grad: Tensor, x: Tensor, weight: Tensor, window: Any) -> Tensor:
    """It has the weight's layout, which spares autograd a copy."""
    x, out = _to_unfold(x, weight, window["stride"], window["groups"]), torch.empty_like(weight)
    return call_product("conv_backward_weight", (grad, x), out, kernel=weight.shape[2:], **window)


def _plain_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, needed: Any, window: Any
) -> tuple[Tensor | None, Tensor | None]:
    of_x = None
    if needed[0]:
        out = _laid_out_as(x, weight)(x.shape, x.dtype)
        operands = _to_unfold(grad, weight, window["stride"], window["groups"]), weight
        of_x = call_product("conv_backward_input", operands, out, size=x.shape[2:], **window)
    return of_x, _gradient_of_weight(grad, x, weight, window) if needed[1] else None


def _transposed_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, output_padding: Lengths, needed: Any, window: Any
) -> tuple[Tensor | None, Tensor | None]:
    """A transposed convolution is the gradient of a plain one, so x and grad trade places."""
    # Each whole stride of output padding gives the plain one a window that x has no element for.
    each = (for_each_axis(v, weight.dim() - 2) for v in (output_padding, window["stride"]))
    surplus = [extra // step for extra, step in zip(*each, strict=True)]
    of_x = of_weight = None
    if needed[0]:
        of_x = call_product("conv", (grad, weight), _laid_out_as(x, weight), **window)
        if any(surplus):
            of_x = of_x[(..., *map(slice, x.shape[2:]))].clone()
        require(of_x.shape == x.shape, "a gradient of the result's shape")
    if needed[1]:
        if any(surplus):
            x = torch.constant_pad_nd(x, [side for n in reversed(surplus) for side in (0, n)])
        of_weight = _gradient_of_weight(x, grad, weight, window)
    return of_x, of_weight


@replaces("convolution_backward")
def convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_shape: Lengths | None,
    stride: Lengths,
    padding: Lengths,
    dilation: Lengths,
    transposed: bool,
    output_padding: Lengths,
    groups: int,
    needed: Sequence[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    dtype = float_dtype(grad, x, weight)
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    try:
        if transposed:
            of_x, of_weight = _transposed_gradients(grad, x, weight, output_padding, needed, window)
        else:
            of_x, of_weight = _plain_gradients(grad, x, weight, needed, window)
    except Declined as error:
        # PyTorch would check these shapes only within a kernel that the mode refuses first.
        raise RuntimeError(f"convolution_backward: {error}") from None
    axes = [0, *range(2, grad.dim())]
    of_bias = call("sum", (grad,), new(dtype), axis=axes) if needed[2] else None
    return of_x, of_weight, of_bias


@replaces("conv_tbc")
def time_batch_channel(x: Tensor, weight: Tensor, bias: Tensor, padding: int = 0) -> Tensor:
    """x is [time, batch, channel], and the weight [tap, input channel, output channel]."""
    float_dtype(x, weight, bias)
    require(x.dim() == weight.dim() == 3, "three axes")
    steps = max(x.shape[0] + 2 * padding - weight.shape[0] + 1, 0)
    y = x.new_empty(steps, x.shape[1], weight.shape[2])
    operands = x.permute(1, 2, 0), weight.permute(2, 1, 0), bias
    call_product("conv", operands, y.permute(1, 2, 0), padding=padding)
    return y
