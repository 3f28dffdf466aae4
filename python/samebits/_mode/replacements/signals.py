"""The real Fourier transform that speech models take their features with."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..kernels import CPU, call, float_dtype, new, require
from ..registry import replaces

MAX_LENGTH = 4096


@functools.lru_cache(maxsize=2)
def _basis(length: int, bins: int) -> Tensor:
    """A row of cosines and then one of negated sines for each bin, in f64."""
    steps = torch.arange(length, device=CPU)
    angles = steps.double() * (2 * math.pi / length)
    circle = torch.stack((angles.cos(), -angles.sin()))
    circle[circle.abs() < 1e-15] = 0  # at the quarter turns
    return circle[:, steps[:bins, None] * steps % length].transpose(0, 1).reshape(2 * bins, length)


@replaces("_fft_r2c")
def real_transform(x: Tensor, dim: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    dtype, length = float_dtype(x), x.shape[dim[0]]
    require(len(dim) == 1 and length <= MAX_LENGTH, f"one axis, of at most {MAX_LENGTH} elements")
    basis = _basis(length, length // 2 + 1 if onesided else length)
    scale = (1.0, 1 / math.sqrt(length), 1 / length)[normalization]
    parts = call(
        "contract", (x.movedim(dim[0], -1), basis), new(dtype), spec="...k,nk->...n", alpha=scale
    )
    return torch.view_as_complex(parts.unflatten(-1, (-1, 2))).movedim(-1, dim[0])
