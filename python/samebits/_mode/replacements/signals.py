"""The three Fourier transforms under all of torch.fft, stft and istft."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..kernels import call, require
from ..registry import replaces

_REAL = (torch.float32, torch.float64)
_COMPLEX = (torch.complex64, torch.complex128)


def _scale(normalization: int, shape: Sequence[int], axes: Sequence[int]) -> float:
    """PyTorch's modes divide by 1, by the root of the number of points, and by that number."""
    points = math.prod(shape[axis] for axis in axes)
    require(points > 0 and 0 <= normalization <= 2, "points to transform, and a known norm")
    return 1 / (1, math.sqrt(points), points)[normalization]


def _along_each(x: Tensor, out: Tensor, axes: Sequence[int], inverse: bool, scale: float) -> Tensor:
    """From the last axis to the first, which takes the scale. `out` may be x."""
    parts, out_parts = torch.view_as_real(x), torch.view_as_real(out)
    for axis in sorted(axes, reverse=True):
        alpha = scale if axis == min(axes) else 1.0
        parts = call("fft", (parts,), out_parts, axis=axis, inverse=inverse, alpha=alpha)
    return out


def _axes_of(x: Tensor, dim: Sequence[int]) -> list[int]:
    require(all(-x.dim() <= axis < x.dim() for axis in dim), "axes that the tensor has")
    return [axis % x.dim() for axis in dim]


@replaces("_fft_c2c")
def complex_transform(x: Tensor, dim: Sequence[int], normalization: int, forward: bool) -> Tensor:
    require(x.dtype in _COMPLEX, "complex64 or complex128")
    if not (axes := _axes_of(x, dim)):
        return x.clone()
    scale = _scale(normalization, x.shape, axes)
    return _along_each(x, x.new_empty(x.shape), axes, not forward, scale)


@replaces("_fft_r2c")
def from_real(x: Tensor, dim: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    require(x.dtype in _REAL and dim, "float32 or float64, and an axis")
    *others, last = axes = _axes_of(x, dim)
    scale, shape = _scale(normalization, x.shape, axes), list(x.shape)
    length = shape[last]
    bins = length // 2 + 1
    shape[last] = bins if onesided else length
    out = x.new_empty(shape, dtype=x.dtype.to_complex())
    half = out if onesided else out.narrow(last, 0, bins)
    call("rfft", (x,), torch.view_as_real(half), axis=last, alpha=1.0 if others else scale)
    if others:
        _along_each(half, half, others, False, scale)
    if not onesided:  # the bin at index -k is the conjugate of that at k
        mirrored = half.narrow(last, 1, length - bins).flip(axes)
        mirrored = mirrored.roll([1] * len(others), others) if others else mirrored
        rest = out.narrow(last, bins, length - bins)
        rest.copy_(mirrored.conj())
    return out


@replaces("_fft_c2r")
def to_real(x: Tensor, dim: Sequence[int], normalization: int, length: int) -> Tensor:
    require(x.dtype in _COMPLEX and dim, "complex64 or complex128, and an axis")
    *others, last = axes = _axes_of(x, dim)
    shape = list(x.shape)
    shape[last] = length
    scale = _scale(normalization, shape, axes)
    x = x.narrow(last, 0, length // 2 + 1)
    if others:
        x = _along_each(x, x.new_empty(x.shape), others, True, 1.0)
    out = x.new_empty(shape, dtype=x.dtype.to_real())
    return call("irfft", (torch.view_as_real(x),), out, axis=last, length=length, alpha=scale)
