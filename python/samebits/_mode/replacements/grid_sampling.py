"""grid_sample and its gradients. Each pixel is a row of channels, and `resample` mixes the rows."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..kernels import call, float_dtype, require, usual, widened
from ..registry import Function, replaces
from .layouts import in_layout

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_A = -0.75  # the parameter of Keys's cubic


class _Axis(NamedTuple):
    """The taps along one axis, each as [sample, point, tap]."""

    positions: Tensor
    weights: Tensor
    slopes: Tensor  # the weights' derivatives by the grid's coordinate


def _padded(at: Tensor, length: int, padding: int, aligned: bool) -> tuple[Tensor, Tensor]:
    """The position within the image that stands for `at`, and its derivative."""
    slope = torch.ones_like(at)
    if padding == _ZEROS:
        return at, slope
    low, span = (0, length - 1) if aligned else (-0.5, length)
    if padding == _REFLECTION and span:
        phase = (at - low).abs().fmod(at.new_tensor(2 * span))
        slope = slope.masked_fill((at < low) != (phase > span), -1)
        at = torch.minimum(phase, 2 * span - phase) + low
    is_inside = (at > 0) & (at < length - 1)
    return at.nan_to_num(0).clamp(0, length - 1), slope.masked_fill(~is_inside, 0)


def _cubic(fraction: Tensor) -> tuple[Tensor, Tensor]:
    """The weights of the four taps, and their derivatives."""
    near, far = torch.cat((fraction, 1 - fraction), -1), torch.cat((1 + fraction, 2 - fraction), -1)
    weights = ((_A + 2) * near - (_A + 3)) * near * near + 1, (((far - 5) * far + 8) * far - 4) * _A
    slopes = (3 * (_A + 2) * near - 2 * (_A + 3)) * near, ((3 * far - 10) * far + 8) * _A
    order = [2, 0, 1, 3]
    signs = fraction.new_tensor([1, 1, -1, -1])
    return torch.cat(weights, -1)[..., order], torch.cat(slopes, -1)[..., order] * signs


def _along(coordinates: Tensor, length: int, mode: int, padding: int, aligned: bool) -> _Axis:
    scale = (length - aligned) / 2
    at = (coordinates[..., None] + 1) * scale - (0 if aligned else 0.5)
    if mode == _CUBIC:
        first = at.floor()
        weights, slopes = _cubic(at - first)
        positions = _padded(first + at.new_tensor([-1, 0, 1, 2]), length, padding, aligned)[0]
        return _Axis(positions, weights, slopes * scale)
    at, slope = _padded(at, length, padding, aligned)
    if mode == _NEAREST:
        return _Axis(at.round(), torch.ones_like(at), torch.zeros_like(at))
    first = at.floor()
    fraction, slope = at - first, slope * scale
    pairs = (first, first + 1), (1 - fraction, fraction), (-slope, slope)
    return _Axis(*(torch.cat(pair, -1) for pair in pairs))


class _Sampling:
    """Every point of the grid has the same number of taps, in row-major order of the image's axes.

    A tap outside the image reads one more pixel, of zeros, that follows those of the whole batch.
    """

    def __init__(self, x: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool) -> None:
        axes, samples, lengths = x.dim() - 2, len(x), x.shape[2:]
        require(grid.dim() == x.dim() and grid.shape[-1] == axes, "a coordinate for each axis")
        require(len(grid) == samples and min(lengths) > 0, "an image for each grid")
        require(mode in range(3) and padding in range(3), "known modes")
        points = widened(grid).flatten(1, -2)
        self.axes = [
            _along(points[..., axes - 1 - axis], length, mode, padding, aligned)
            for axis, length in enumerate(lengths)
        ]
        self.outside = samples * math.prod(lengths)
        pixels = torch.arange(samples, device=x.device).view(-1, 1, 1)
        is_inside = torch.ones_like(pixels, dtype=torch.bool)
        for length, (positions, _, _) in zip(lengths, self.axes, strict=True):
            fits = (positions >= 0) & (positions < length)
            pixels = _pairs(torch.add, pixels * length, positions.where(fits, 0).long())
            is_inside = _pairs(torch.logical_and, is_inside, fits)
        self.taps = pixels.shape[-1]
        self.pixels = pixels.where(is_inside, self.outside).flatten()

    def weights(self, differentiated: int | None = None) -> Tensor:
        """Or their derivatives by the coordinate along that axis."""
        factors = (
            along.slopes if axis == differentiated else along.weights
            for axis, along in enumerate(self.axes)
        )
        return functools.reduce(functools.partial(_pairs, torch.mul), factors).flatten()

    def rows_of(self, x: Tensor) -> Tensor:
        rows = x.new_zeros(self.outside + 1, x.shape[1])
        rows[:-1].view(len(x), *x.shape[2:], x.shape[1]).copy_(x.movedim(1, -1))
        return rows

    def mix(self, rows: Tensor, weights: Tensor) -> Tensor:
        """A row for each point, in the working type."""
        starts = torch.arange(0, len(self.pixels) + 1, self.taps, device=rows.device)
        out = weights.new_empty(len(starts) - 1, rows.shape[1])
        return call("resample", (rows, starts, self.pixels, weights), out, axis=0)

    def spread(self, rows: Tensor) -> Tensor:
        """From a row for each point, one for each pixel. It takes its taps in their order."""
        pixels, order = self.pixels.sort(stable=True)
        starts = torch.searchsorted(pixels, torch.arange(self.outside + 1, device=rows.device))
        return call(
            "resample", (rows, starts, order // self.taps, self.weights()[order]), usual, axis=0
        )


def _pairs(join: Function, earlier: Tensor, later: Tensor) -> Tensor:
    """Each tap of the earlier axes with each of the later one."""
    return join(earlier[..., None], later[..., None, :]).flatten(-2)


def _as_image(rows: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    image = rows.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
    return in_layout(image, torch.contiguous_format, dtype)


def _sampler(name: str, axes: int) -> None:
    def sampling_of(x: Tensor, grid: Tensor, modes: Sequence[Any]) -> tuple[_Sampling, list[int]]:
        float_dtype(x, grid)
        require(x.dim() == axes + 2, f"{axes} spatial axes")
        return _Sampling(x, grid, *modes[:3]), [*x.shape[:2], *grid.shape[1:-1]]

    @replaces(name)
    def forward(x: Tensor, grid: Tensor, *modes: Any) -> Tensor:
        sampling, shape = sampling_of(x, grid, modes)
        return _as_image(sampling.mix(sampling.rows_of(x), sampling.weights()), shape, x.dtype)

    @replaces(f"{name}_backward")
    def backward(grad: Tensor, x: Tensor, grid: Tensor, *modes: Any) -> tuple[Any, Tensor]:
        sampling, shape = sampling_of(x, grid, modes)
        require(list(grad.shape) == shape, "a gradient of the result's shape")
        given = in_layout(grad.movedim(1, -1), torch.contiguous_format).flatten(0, -2)
        needs_x = len(modes) == 3 or modes[3][0]
        of_x = _as_image(sampling.spread(given), x.shape, x.dtype) if needs_x else None
        if modes[0] == _NEAREST:
            return of_x, grid.new_zeros(grid.shape)
        rows = sampling.rows_of(x)
        of_grid = [
            (sampling.mix(rows, sampling.weights(axis)) * given).sum(1)
            for axis in reversed(range(axes))
        ]
        return of_x, torch.stack(of_grid, -1).view(grid.shape).to(grid.dtype)


_sampler("grid_sampler_2d", 2)
_sampler("grid_sampler_3d", 3)
_sampler("_grid_sampler_2d_cpu_fallback", 2)
