"""The gradients of padding by reflection and by replication."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..kernels import float_dtype, require
from ..registry import replaces
from .layouts import layout_of
from .resampling import Taps, resample


@functools.lru_cache(maxsize=64)
def _taps(reflects: bool, length: int, before: int, after: int) -> Taps:
    require(not reflects or max(before, after) < length, "less padding than the axis is long")
    sources, last = np.arange(-before, length + after), length - 1
    sources = last - abs(last - abs(sources)) if reflects else sources.clip(0, last)
    return Taps.of_rows(sources[:, None]).transposed(length)


def _gradient(reflects: bool, axes: int, grad: Tensor, x: Tensor, padding: Sequence[int]) -> Tensor:
    if x.is_complex() and grad.is_complex():
        parts = (_gradient(reflects, axes, g, x.real, padding) for g in (grad.real, grad.imag))
        return torch.complex(*parts)
    require(len(padding) == 2 * axes and x.dim() - axes in (1, 2), f"{axes} spatial axes")
    shape, passes = list(x.shape), []
    for axis in range(-axes, 0):
        before, after = padding[-2 * axis - 2 : -2 * axis]
        shape[axis] += before + after
        if before or after:
            passes.append((axis, _taps(reflects, x.shape[axis], before, after)))
    require(list(grad.shape) == shape, "a gradient of the result's shape")
    return resample(grad, passes, float_dtype(x, grad), layout_of(x))


for _axes in (1, 2, 3):
    replaces(f"reflection_pad{_axes}d_backward")(functools.partial(_gradient, True, _axes))
    replaces(f"replication_pad{_axes}d_backward")(functools.partial(_gradient, False, _axes))
