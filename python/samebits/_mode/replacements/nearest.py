"""Resizing to the nearest element, and its gradient.

Where an output lies on the border of two elements, PyTorch's kernels choose by the layout and by
whether the CPU fuses a multiply-add, and its gradient may choose otherwise again. Here both take
the choice of its forward kernel for a contiguous tensor, on a CPU that fuses.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..kernels import float_dtype, require
from ..registry import Function, replaces, wraps_stock
from .layouts import layout_of
from .resampling import Array, Taps, resample

_SMALL_IMAGE = 128  # up to this height plus width, PyTorch has a kernel with rules of its own


@functools.lru_cache(maxsize=64)
def _along(
    length: int, count: int, scale: float | None, is_exact: bool, is_small: bool, is_f64: bool
) -> tuple[Array, Taps]:
    """The element that each output takes, and the map of the gradient."""
    number = np.float64 if is_f64 and not is_small else np.float32
    step = float(number(1 / scale) if scale and scale > 0 else number(length) / number(count))
    if is_small and not is_exact and count in (length, 2 * length):
        step = length / count
    positions = (np.arange(count) + 0.5 * is_exact) * step
    if is_exact and not is_small:  # f64 holds a product of f32 exactly, so this is the fused step
        positions = (positions - 0.5).astype(number).astype(np.float64) + 0.5
    sources = np.floor(positions.astype(np.float32)).clip(0, length - 1).astype(np.int64)
    return sources, Taps.of_rows(sources[:, None]).transposed(length)


def _maps(
    is_exact: bool,
    shape: Sequence[int],
    dtype: torch.dtype,
    size: Sequence[int],
    scales: Sequence[float | None],
) -> list[tuple[Array, Taps]]:
    require(len(shape) == len(size) + 2 and min(*size, *shape[1:]) > 0, "no empty axis")
    rules = is_exact, len(size) == 2 and sum(size) <= _SMALL_IMAGE, dtype is torch.float64
    axes = zip(shape[2:], size, (*scales, None, None, None), strict=False)
    return [_along(*axis, *rules) for axis in axes]


def _has_no_rounding(length: int, count: int, scale: float | None) -> bool:
    """Whether the axis grows or shrinks by a power of two, on which all the kernels agree."""
    ratio, rest = divmod(max(length, count), min(length, count))
    return not rest and ratio.bit_count() == 1 and scale in (None, count / length)


def _resize(
    is_exact: bool,
    stock: Function,
    x: Tensor,
    size: Sequence[int],
    *scales: float | None,
    **out: Tensor,
) -> Tensor:
    maps = _maps(is_exact, x.shape, x.dtype, size, scales)
    if all(map(_has_no_rounding, x.shape[2:], size, (*scales, None, None, None))):
        return stock(x, size, *scales, **out)
    # On an empty batch, PyTorch's kernel still rejects what it does not take.
    stock(x[:0], size, *scales, **{name: y.new_empty(0) for name, y in out.items()})
    channel_axis = 1 if layout_of(x) is torch.contiguous_format else -1
    picked, first_axis = x.movedim(1, channel_axis), 2 if channel_axis == 1 else 1
    for axis, (sources, _) in reversed(list(enumerate(maps, first_axis))):
        picked = picked.index_select(axis, torch.tensor(sources, device=x.device))
    y = picked.movedim(channel_axis, 1)
    if not out:
        return y
    return out["out"].resize_(y.shape).copy_(y)


def _gradient(
    is_exact: bool, grad: Tensor, size: Sequence[int], shape: Sequence[int], *scales: float | None
) -> Tensor:
    require(list(grad.shape) == [*shape[:2], *size], "a gradient of the result's shape")
    passes = enumerate((taps for _, taps in _maps(is_exact, shape, grad.dtype, size, scales)), 2)
    return resample(grad, passes, float_dtype(grad), layout_of(grad))


for _stem, _is_exact in (("upsample_nearest", False), ("_upsample_nearest_exact", True)):
    for _name in (f"{_stem}{axes}d" for axes in (1, 2, 3)):
        wraps_stock(_name, f"{_name}.out")(functools.partial(_resize, _is_exact))
        replaces(f"{_name}_backward")(functools.partial(_gradient, _is_exact))
