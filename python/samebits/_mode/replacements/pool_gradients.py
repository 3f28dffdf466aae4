"""The gradients of the pools."""

import functools

import numpy as np
import torch
from torch import Tensor

from ..kernels import call, float_dtype, require, working_dtype
from ..registry import replaces
from .layouts import Lengths, for_each_axis, layout_of
from .resampling import Array, Taps, resample

# Along one axis: the map from the outputs to the elements under them, and each window's count.
Windows = tuple[Taps, Array]


@functools.lru_cache(maxsize=64)
def _sliding(
    length: int, kernel: int, stride: int, padding: int, ceil_mode: bool, count_padding: bool
) -> Windows:
    require(min(kernel, stride) > 0 and 0 <= padding <= kernel // 2, "a valid window")
    first = np.arange(-padding, length + padding - kernel + 1 + (stride - 1) * ceil_mode, stride)
    first = first[first < length]
    end = np.minimum(first + kernel, length + padding)
    real_first, real_end = first.clip(0, length), end.clip(0, length)
    counts = end - first if count_padding else real_end - real_first
    return Taps.of_windows(real_first, real_end).transposed(length), counts


@functools.lru_cache(maxsize=64)
def _adaptive(length: int, size: int) -> Windows:
    at = np.arange(size)
    first, end = at * length // max(size, 1), -(-(at + 1) * length // max(size, 1))
    return Taps.of_windows(first, end).transposed(length), end - first


def _spread(grad: Tensor, x: Tensor, windows: list[Windows], divisor: int | None = None) -> Tensor:
    """Each window's share of the gradient goes to every element under it."""
    dtype, axes = float_dtype(x, grad), len(windows)
    counts = functools.reduce(np.multiply.outer, (along for _, along in windows))
    require(grad.shape == (*x.shape[:-axes], *counts.shape), "a gradient of the result's shape")
    work, layout = working_dtype(dtype), layout_of(x)
    divisors = np.asarray(divisor or counts, np.float32 if work is torch.float32 else float)
    shares = torch.empty_like(grad, dtype=work, memory_format=layout)
    passes = [(axis, windows[axis][0]) for axis in range(-1, -axes - 1, -1)]
    return resample(call("div", (grad, divisors), shares), passes, dtype, layout)


def _to_winners(axes: int, grad: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    """The gradient of a pool that has noted the element that each output took."""
    float_dtype(x, grad)
    require(x.dim() - axes in (1, 2), f"{axes} spatial axes")
    require(grad.shape == indices.shape, "a gradient of the result's shape")
    require(grad.shape[:-axes] == x.shape[:-axes], "the channels of the input")
    planes = x.new_zeros(x.shape).flatten(-axes)
    call("scatter_add", (planes, indices.flatten(-axes), grad.flatten(-axes)), planes, axis=-1)
    return planes.view(x.shape).contiguous(memory_format=layout_of(x))


def _gradients(axes: int) -> None:
    @replaces(f"avg_pool{axes}d_backward")
    def average(
        grad: Tensor,
        x: Tensor,
        kernel: Lengths,
        stride: Lengths,
        padding: Lengths,
        ceil_mode: bool,
        count_padding: bool,
        divisor: int | None,
    ) -> Tensor:
        require(x.dim() - axes in (1, 2), f"{axes} spatial axes")
        require(divisor != 0, "a divisor other than 0")
        each = (for_each_axis(values, axes) for values in (kernel, stride or kernel, padding))
        windows = [
            _sliding(*along, ceil_mode, count_padding)
            for along in zip(x.shape[-axes:], *each, strict=True)
        ]
        return _spread(grad, x, windows, divisor)

    @replaces(f"_adaptive_avg_pool{axes}d_backward")
    def adaptive_average(grad: Tensor, x: Tensor) -> Tensor:
        require(x.dim() - axes in (1, 2) and grad.dim() == x.dim(), f"{axes} spatial axes")
        return _spread(grad, x, list(map(_adaptive, x.shape[-axes:], grad.shape[-axes:])))

    replaces(f"adaptive_max_pool{axes}d_backward")(functools.partial(_to_winners, axes))

    @replaces(f"fractional_max_pool{axes}d_backward")
    def fractional(grad: Tensor, x: Tensor, _: Lengths, size: Lengths, indices: Tensor) -> Tensor:
        require(list(grad.shape[-axes:]) == list(size), "a gradient of the result's shape")
        return _to_winners(axes, grad, x, indices)


_gradients(2)
_gradients(3)
