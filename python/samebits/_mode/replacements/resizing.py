"""Resizing by a filter, one axis at a time, and its gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels import call, float_dtype, require, usual
from ..registry import replaces
from .layouts import layout_of
from .resampling import Array, Taps, resample

# From an axis's length, its new length, align_corners and any scale factor. None leaves it alone.
Method = Callable[[int, int, bool, float | None], Taps | None]
_TRIANGLE, _CUBIC, _LANCZOS = 1, 2, 3  # each filter goes by its radius


def _sinc(x: Array) -> Array:
    angle = np.where(x == 0, 1, x * math.pi)
    return np.where(x == 0, 1, call("sin", (angle,), usual).numpy() / angle)


def _filter(distance: Array, radius: int, a: float) -> Array:
    """`a` is the parameter of Keys's cubic."""
    d = np.abs(distance)
    if radius == _TRIANGLE:
        return np.where(d < 1, 1 - d, 0)
    if radius == _LANCZOS:
        return np.where(d < 3, _sinc(d) * _sinc(d / 3), 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return np.where(d < 1, near, np.where(d < 2, far, 0))


def _step(length: int, count: int, aligned: bool, scale: float | None) -> float:
    if aligned:
        return (length - 1) / (count - 1) if count > 1 else 0
    return 1 / scale if scale and scale > 0 else length / count


def _clipped(positions: Array, weights: Array, length: int) -> Taps:
    """From arrays of [tap, output]."""
    return Taps.of_rows(positions.clip(0, length - 1).T, weights.T)


def _plain(radius: int, length: int, count: int, aligned: bool, scale: float | None) -> Taps | None:
    if count == length and radius == _TRIANGLE:
        return None
    step = _step(length, count, aligned, scale)
    centres = np.arange(count) * step if aligned else (np.arange(count) + 0.5) * step - 0.5
    positions = np.floor(centres) + np.arange(1 - radius, radius + 1)[:, None]
    return _clipped(positions, _filter(positions - centres, radius, -0.75), length)


def _antialiased(
    radius: int, length: int, count: int, aligned: bool, scale: float | None
) -> Taps | None:
    if count == length:
        return None
    step = _step(length, count, aligned, scale)
    centres, stretch = (np.arange(count) + 0.5) * step, max(step, 1)
    first = np.maximum(np.floor(centres - radius * stretch + 0.5), 0)
    positions = first + np.arange(math.ceil(2 * radius * stretch) + 1)[:, None]
    weights = _filter((positions + 0.5 - centres) / stretch, radius, -0.5) * (positions < length)
    return _clipped(positions, weights / sum(weights), length)  # Python's sum, whose order is known


def _by_area(all_shrink: bool, length: int, count: int, _: bool, scale: float | None) -> Taps:
    """OpenCV's INTER_AREA. Unless every axis shrinks, an output takes at most two elements."""
    step = _step(length, count, False, scale)
    start = np.arange(count) * step
    if not all_shrink:
        first = np.floor(start)
        second = np.maximum(np.arange(1, count + 1) - (first + 1) * (scale or count / length), 0)
        second -= np.floor(second)
        return _clipped(np.stack((first, first + 1)), np.stack((1 - second, second)), length)
    end = np.minimum(start + step, length)
    positions = np.floor(start) + np.arange(math.ceil(step) + 1)[:, None]
    covered = np.minimum(positions + 1, end) - np.maximum(positions, start)
    return _clipped(positions, np.where(covered > 1e-3, covered, 0) / (end - start), length)


@functools.lru_cache(maxsize=64)
def _taps(method: Method, is_gradient: bool, length: int, *rest: Any) -> Taps | None:
    taps = method(length, *rest)
    return taps.transposed(length) if taps and is_gradient else taps


def _passes(
    method: Method,
    is_gradient: bool,
    shape: Sequence[int],
    size: Sequence[int],
    aligned: bool,
    scales: Sequence[float | None],
) -> list[tuple[int, Taps]]:
    """From the first spatial axis to the last. `shape` is that of the image before resizing."""
    require(len(shape) == len(size) + 2 and min(*size, *shape[1:]) > 0, "no empty axis")
    axes = zip(shape[2:], size, (*scales, None, None, None), strict=False)
    found = (_taps(method, is_gradient, n, count, aligned, scale) for n, count, scale in axes)
    return [(axis, taps) for axis, taps in enumerate(found, start=2) if taps]


def _resize(
    method: Method,
    overshoots: bool,
    x: Tensor,
    size: Sequence[int],
    aligned: bool,
    *scales: float | None,
) -> Tensor:
    passes, layout = _passes(method, False, x.shape, size, aligned, scales)[::-1], layout_of(x)
    if x.dtype is not torch.uint8:
        return resample(x, passes, float_dtype(x), layout)
    y = x.float()
    for axis, taps in passes:
        if size[axis - 2] != x.shape[axis]:
            y = resample(y, [(axis, taps)], y.dtype, layout)
            if overshoots:  # PyTorch, like Pillow, clips the overshoot of each pass
                y.clamp_(0, 255)
    # On some CPUs torchvision resizes bytes linearly as floats, so both must give the same.
    return y.round().clamp_(0, 255).to(x.dtype).contiguous(memory_format=layout)


def _gradient(
    method: Method,
    grad: Tensor,
    size: Sequence[int],
    shape: Sequence[int],
    aligned: bool,
    *scales: float | None,
) -> Tensor:
    require(list(grad.shape) == [*shape[:2], *size], "a gradient of the result's shape")
    passes = _passes(method, True, shape, size, aligned, scales)
    return resample(grad, passes, float_dtype(grad), layout_of(grad))


def _filtered(name: str, taps: Callable[..., Taps | None], radius: int) -> None:
    method = functools.partial(taps, radius)
    replaces(name)(functools.partial(_resize, method, radius != _TRIANGLE))
    replaces(f"{name}_backward")(functools.partial(_gradient, method))


_filtered("upsample_linear1d", _plain, _TRIANGLE)
_filtered("upsample_bilinear2d", _plain, _TRIANGLE)
_filtered("upsample_trilinear3d", _plain, _TRIANGLE)
_filtered("upsample_bicubic2d", _plain, _CUBIC)
_filtered("_upsample_bilinear2d_aa", _antialiased, _TRIANGLE)
_filtered("_upsample_bicubic2d_aa", _antialiased, _CUBIC)
_filtered("_upsample_lanczos2d_aa", _antialiased, _LANCZOS)


_BY_AREA = {all_shrink: functools.partial(_by_area, all_shrink) for all_shrink in (False, True)}


@replaces("_upsample_inter_area2d")
def by_area(x: Tensor, size: Sequence[int], *scales: float | None) -> Tensor:
    require(x.dim() == 4 and len(size) == 2 and min(size) > 0, "an image, and its new size")
    axes = list(zip(x.shape[2:], size, (*scales, None, None), strict=False))
    require(all(not s or int(n * s) == count for n, count, s in axes), "scales that give the size")
    all_shrink = all(_step(n, count, False, scale) >= 1 for n, count, scale in axes)
    return _resize(_BY_AREA[all_shrink], False, x, size, False, *scales)
