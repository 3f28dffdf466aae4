"""Means and variances in two passes, with the rescaling that docs/numerics.md defines."""

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels import float_dtype, widened, working_dtype
from ..registry import replaces
from .reductions import Axes, reduce

# A mean that is this many deviations from 0 has lost half of a dtype's digits in its rounding.
RESOLUTION = {torch.float64: 2**26, torch.float32: 2**12, torch.float16: 2**5, torch.bfloat16: 2**4}


@dataclasses.dataclass
class Moments:
    """Of the rows `(x - origin) * scale`, in the working type. The axes are kept.

    The origin and the scale are None if no row needed rescaling.
    """

    rows: Tensor
    centre: Tensor
    squares: Tensor
    count: int
    origin: Tensor | None = None
    scale: Tensor | None = None

    def mean(self) -> Tensor:
        if self.origin is None:
            return self.centre
        # Subtracting +0 keeps the sign of an ordinary row's zero, and adding it would not.
        return self.undone(self.centre) - (0 - self.origin)

    def variance(self, correction: float = 0) -> Tensor:
        return self.undone(self.undone(self._mean_square(correction)))

    def deviation(self, correction: float = 0) -> Tensor:
        return self.undone(self._mean_square(correction).sqrt())

    def factors(self, eps: float) -> tuple[Tensor, Tensor]:
        """`1 / sqrt(variance + eps)` for `rows - centre`, and the same for `x - mean`."""
        if self.scale is None:
            factor = (self._mean_square(0) + eps).rsqrt()
            return factor, factor
        factor = (self._mean_square(0) + self.scale * eps * self.scale).rsqrt()
        return factor, factor * self.scale

    def _mean_square(self, correction: float) -> Tensor:
        return self.squares / max(self.count - correction, 0)

    def undone(self, scaled: Tensor) -> Tensor:
        return scaled if self.scale is None else scaled / self.scale


def _two_passes(x: Tensor, dim: Axes) -> Moments:
    dtype = working_dtype(float_dtype(x))
    centre = reduce("mean", x, dim, True, dtype)
    deviation = x.to(dtype) - centre
    squares = reduce("sum", deviation.mul_(deviation), dim, True, dtype)
    return Moments(x, centre, squares, x.numel() // max(centre.numel(), 1))


def _is_ordinary(plain: Moments, eps: float) -> Any:
    """As a flat array. Every call comes here, and NumPy takes these few exact steps fastest."""
    centre, squares = (y.numpy(force=True).ravel() for y in (plain.centre, plain.squares))
    number, limits = centre.dtype.type, np.finfo(centre.dtype)
    with np.errstate(all="ignore"):
        variance = squares / number(plain.count)
        under_root = variance + number(eps)
        is_resolved = np.sqrt(variance) * number(RESOLUTION[plain.centre.dtype]) >= abs(centre)
        return is_resolved & (under_root >= limits.tiny) & (under_root <= limits.max)


def is_far(mean: Tensor, factor: Tensor) -> Tensor:
    """From a norm's saved statistics, the rows that cannot be centred on their rounded mean."""
    return (widened(mean) * widened(factor)).abs() > RESOLUTION[mean.dtype]


def _inverse_power_of_two(size: Tensor) -> Tensor:
    """`2^-e` for the exponent e of `size`, held where both powers are normal."""
    is_f32 = size.dtype is torch.float32
    integer, fraction_bits, bias = (torch.int32, 23, 127) if is_f32 else (torch.int64, 52, 1023)
    field = (size.abs().view(integer) >> fraction_bits).clamp(1, 2 * bias - 1)
    return ((2 * bias - field) << fraction_bits).view(size.dtype)


def moments(x: Tensor, dim: Axes, eps: float = 0) -> Moments:
    plain = _two_passes(x, dim)
    is_ordinary = _is_ordinary(plain, eps)
    if not x.numel() or is_ordinary.all():
        return plain
    dtype = plain.centre.dtype
    lowest, highest = (reduce(name, x, dim, True, dtype) for name in ("min", "max"))
    # An infinite row keeps its infinite mean.
    is_ordinary = torch.from_numpy(is_ordinary).view(plain.centre.shape)
    is_ordinary |= ~(lowest.isfinite() & highest.isfinite())
    origin = (lowest.clamp(min=0) + highest.clamp(max=0)).masked_fill_(is_ordinary, 0)
    size = torch.maximum(highest - origin, origin - lowest)
    size = torch.maximum(size, size.new_tensor(abs(eps)).sqrt())
    scale = _inverse_power_of_two(size).masked_fill_(is_ordinary, 1)
    rescaled = _two_passes((x.to(dtype) - origin) * scale, dim)
    return dataclasses.replace(rescaled, origin=origin, scale=scale)


def _spread(name: str, is_root: bool, with_mean: bool) -> None:
    @replaces(f"{name}.correction")
    def compute(
        x: Tensor, dim: Axes = None, *, correction: Any = None, keepdim: bool = False
    ) -> Any:
        found, correction = moments(x, dim), 1 if correction is None else correction
        spread = found.deviation(correction) if is_root else found.variance(correction)
        results = tuple(
            (y if keepdim else y.squeeze(dim or list(range(y.dim())))).to(x.dtype)
            for y in ((spread, found.mean()) if with_mean else (spread,))
        )
        return results if with_mean else results[0]


_spread("var", is_root=False, with_mean=False)
_spread("std", is_root=True, with_mean=False)
_spread("var_mean", is_root=False, with_mean=True)
_spread("std_mean", is_root=True, with_mean=True)
