"""Linear and cubic resizing, one axis at a time, from the last."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from ..kernels import require, widened
from ..registry import replaces
from .images import laid_out_as

Reals = npt.NDArray[Any]


def _filter(distance: Reals, radius: int, a: float) -> Reals:
    """The triangle, or for a radius of 2, Keys's cubic with the parameter a."""
    d = np.abs(distance)
    if radius == 1:
        return np.where(d < 1, 1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return np.where(d < 1, near, np.where(d < 2, far, 0))


def _plain_taps(count: int, step: float, radius: int, aligned: bool) -> tuple[Reals, Reals]:
    """Positions and weights, as [tap, output]."""
    centres = np.arange(count) * step if aligned else (np.arange(count) + 0.5) * step - 0.5
    positions = np.floor(centres) + np.arange(1 - radius, radius + 1)[:, None]
    return positions, _filter(positions - centres, radius, -0.75)


def _antialiased_taps(count: int, step: float, radius: int, length: int) -> tuple[Reals, Reals]:
    centres, stretch = (np.arange(count) + 0.5) * step, max(step, 1)
    first = np.maximum(np.floor(centres - radius * stretch + 0.5), 0)
    positions = first + np.arange(math.ceil(2 * radius * stretch) + 1)[:, None]
    weights = _filter((positions + 0.5 - centres) / stretch, radius, -0.5) * (positions < length)
    return positions, weights / sum(weights)  # Python's sum, whose order is known


def _resizer(name: str, radius: int, antialias: bool = False) -> None:
    @replaces(name)
    def resize(x: Tensor, size: Sequence[int], aligned: bool, *scales: float | None) -> Tensor:
        require(x.dim() == len(size) + 2 and min(*size, *x.shape[1:]) > 0, "no empty axis")
        is_bytes = x.dtype is torch.uint8
        y = x.float() if is_bytes else widened(x)
        for at, count in reversed(list(enumerate(size))):
            length, scale = x.shape[2 + at], scales[at] if at < len(scales) else None
            if count == length and (antialias or radius == 1 or is_bytes):
                continue
            if aligned:
                step = (length - 1) / (count - 1) if count > 1 else 0
            else:
                step = 1 / scale if scale else length / count
            if antialias:
                positions, weights = _antialiased_taps(count, step, radius, length)
            else:
                positions, weights = _plain_taps(count, step, radius, aligned)
            indices = torch.from_numpy(positions.clip(0, length - 1).astype(np.int64))
            factors = (
                torch.from_numpy(weights).to(y.dtype).view(-1, count, *(1,) * (len(size) - 1 - at))
            )
            source, y = y, y.index_select(2 + at, indices[0]).mul_(factors[0])
            for index, factor in zip(indices[1:], factors[1:], strict=True):
                y.addcmul_(source.index_select(2 + at, index), factor)
            if is_bytes and radius == 2:  # PyTorch, like Pillow, clips the overshoot of each pass
                y.clamp_(0, 255)
        # On some CPUs torchvision resizes bytes linearly as floats, so both must give the same.
        y = y.round().clamp_(0, 255) if is_bytes else y
        return laid_out_as(y.to(x.dtype, copy=y is x), x)


for _name in ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"):
    _resizer(_name, 1)
_resizer("upsample_bicubic2d", 2)
_resizer("_upsample_bilinear2d_aa", 1, antialias=True)
_resizer("_upsample_bicubic2d_aa", 2, antialias=True)
