"""Elementary functions of complex numbers.

Each takes the real and imaginary parts x and y in f64. The sign of a zero picks the side of a
branch cut, as in C. The inverse functions follow Kahan's "Branch cuts for complex elementary
functions" (1987).
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...kernels import require
from ...registry import Function, replaces_for_complex
from .real_functions import LARGE, asinh, atan2, hypot
from .steps import LOG_2, LOG_10, in_blocks, result_dtype, signed_as, times_exp

Parts = tuple[Tensor, Tensor]
_DTYPES = (torch.complex64, torch.complex128)


def _evaluate(function: Function, *operands: Any) -> Tensor:
    dtype = result_dtype(operands)
    require(dtype in _DTYPES, "complex64 or complex128")

    def of_parts(*numbers: Tensor) -> Tensor:
        parts = (part.contiguous() for z in numbers for part in (z.real, z.imag))
        return torch.complex(*function(*parts))

    return in_blocks(of_parts, operands, torch.complex128, dtype)


def _of_parts(*names: str) -> Callable[[Callable[..., Parts]], Callable[..., Parts]]:
    def enter(function: Callable[..., Parts]) -> Callable[..., Parts]:
        replaces_for_complex(*names)(lambda *operands: _evaluate(function, *operands))
        return function

    return enter


def _select(condition: Tensor, chosen: Parts, otherwise: Parts) -> Parts:
    real, imag = (torch.where(condition, a, b) for a, b in zip(chosen, otherwise, strict=True))
    return real, imag


def _product(x: Tensor, y: Tensor, u: Tensor, v: Tensor) -> Parts:
    return x * u - y * v, x * v + y * u


@_of_parts("div.Tensor")
def quotient(x: Tensor, y: Tensor, u: Tensor, v: Tensor) -> Parts:
    """Smith's method, which squares nothing that could overflow."""
    is_steep = u.abs() < v.abs()
    (x, y), (u, v) = _select(is_steep, (y, -x), (x, y)), _select(is_steep, (v, -u), (u, v))
    slope = (v / u).masked_fill_(v == 0, 0)
    divisor = u + v * slope
    return (x + y * slope) / divisor, (y - x * slope) / divisor


@_of_parts("reciprocal")
def reciprocal(x: Tensor, y: Tensor) -> Parts:
    return quotient(torch.ones_like(x), torch.zeros_like(x), x, y)


@replaces_for_complex("angle")
def angle(z: Tensor) -> Tensor:
    return z.imag.atan2(z.real)


@_of_parts("sqrt")
def sqrt(x: Tensor, y: Tensor) -> Parts:
    size = torch.maximum(x.abs(), y.abs())
    scale = torch.full_like(x, 0.5).masked_fill_(size < 1, 2.0**30)  # of the root
    u, v = x * scale * scale, y * scale * scale
    larger = ((hypot(u, v) + u.abs()) * 0.5).sqrt() / scale
    smaller = (y.abs() / (larger * 2)).masked_fill_(size == 0, 0)
    real, imag = _select(x < 0, (smaller, larger), (larger, smaller))
    return real.masked_fill_(y.isinf(), math.inf), imag.masked_fill_(y.isinf(), math.inf).copysign(
        y
    )


@_of_parts("rsqrt")
def rsqrt(x: Tensor, y: Tensor) -> Parts:
    return reciprocal(*sqrt(x, y))


@_of_parts("exp")
def exp(x: Tensor, y: Tensor) -> Parts:
    y = y.masked_fill((x == -math.inf) & ~y.isfinite(), 0)
    real = times_exp(y.cos(), x).masked_fill_((x == math.inf) & ~y.isfinite(), math.inf)
    return real, torch.where(y == 0, y, times_exp(y.sin(), x))


@_of_parts("exp2")
def exp2(x: Tensor, y: Tensor) -> Parts:
    size, turn = x.exp2(), y * LOG_2
    return size * turn.cos(), torch.where(y == 0, y, size * turn.sin())


@_of_parts("expm1")
def expm1(x: Tensor, y: Tensor) -> Parts:
    real, imag = exp(x, y)
    near = x.expm1() * y.cos() - (y * 0.5).sin().square() * 2
    return torch.where(x.abs() < 1, near, real - 1), imag


@_of_parts("sigmoid")
def sigmoid(x: Tensor, y: Tensor) -> Parts:
    """The exponential is taken on the side where it cannot overflow."""
    is_left = x < 0
    u, v = exp(-x.abs(), torch.where(is_left, y, -y))
    numerator = _select(is_left, (u, v), (torch.ones_like(x), torch.zeros_like(x)))
    return quotient(*numerator, u + 1, v)


def _exact_square(x: Tensor) -> Parts:
    """Dekker's product: the rounded square, and its error."""
    spread = x * (2.0**27 + 1)
    head = spread - (spread - x)
    rest, square = x - head, x * x
    return square, ((head * head - square) + head * rest * 2) + rest * rest


def _log_of_length(x: Tensor, y: Tensor) -> Tensor:
    larger, smaller = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())
    # Near the unit circle, x^2 + y^2 - 1 cancels, so it is summed from exact squares.
    (a, a_error), (b, b_error) = _exact_square(larger), _exact_square(smaller)
    excess = torch.where(a < 0.5, (a - 0.5) + (b - 0.5), (a - 1) + b) + (a_error + b_error)
    ratio = (smaller / larger).masked_fill_(larger == 0, 0)
    far = larger.log() + (ratio * ratio).log1p() * 0.5
    value = torch.where((larger > 0.5) & (larger < 2), excess.log1p() * 0.5, far)
    return value.masked_fill_(x.isinf() | y.isinf(), math.inf)


@_of_parts("log")
def log(x: Tensor, y: Tensor) -> Parts:
    return _log_of_length(x, y), atan2(y, x)


def _logarithm(name: str, log_of_base: float) -> None:
    @_of_parts(name)
    def compute(x: Tensor, y: Tensor) -> Parts:
        real, imag = log(x, y)
        return real / log_of_base, imag / log_of_base


_logarithm("log2", LOG_2)
_logarithm("log10", LOG_10)


@_of_parts("log1p")
def log1p(x: Tensor, y: Tensor) -> Parts:
    real, imag = log(x + 1, y)
    near = (x * (x + 2) + y * y).log1p() * 0.5
    return torch.where((x.abs() < 0.5) & (y.abs() < 1), near, real), imag


@_of_parts("logaddexp")
def logaddexp(x: Tensor, y: Tensor, u: Tensor, v: Tensor) -> Parts:
    is_first = x >= u
    (x, y), (u, v) = _select(is_first, (x, y), (u, v)), _select(is_first, (u, v), (x, y))
    real, imag = log1p(*exp((u - x).masked_fill_(u == x, 0), v - y))
    return x + real, y + imag


@_of_parts("pow.Tensor_Tensor", "pow.Scalar")
def power(x: Tensor, y: Tensor, u: Tensor, v: Tensor) -> Parts:
    zero = torch.zeros_like(x)
    value = _select((x == 0) & (y == 0) & (u > 0), (zero, zero), exp(*_product(*log(x, y), u, v)))
    is_one = ((u == 0) & (v == 0)) | ((x == 1) & (y == 0))
    return _select(is_one, (torch.ones_like(x), zero), value)


_POWERS: dict[complex, Callable[..., Parts]] = {
    1: lambda x, y: (x, y),
    2: lambda x, y: _product(x, y, x, y),
    3: lambda x, y: _product(*_product(x, y, x, y), x, y),
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x, y: reciprocal(*_product(x, y, x, y)),
}


@replaces_for_complex("pow.Tensor_Scalar")
def power_by_number(z: Tensor, exponent: complex) -> Tensor:
    if z.is_complex() and exponent in _POWERS:
        return _evaluate(_POWERS[exponent], z)
    return _evaluate(power, z, exponent)


def _hyperbolic(x: Tensor, of_sinh: Tensor, of_cosh: Tensor) -> Parts:
    """sinh(x) * of_sinh and cosh(x) * of_cosh, where a factor of zero outweighs any other."""
    size = x.abs()
    far = signed_as(times_exp(of_sinh * 0.5, size), x), times_exp(of_cosh * 0.5, size)
    odd, even = _select(size > 700, far, (x.sinh() * of_sinh, x.cosh() * of_cosh))
    odd = torch.where(of_sinh == 0, signed_as(of_sinh, x), odd)
    return torch.where((x == 0) & odd.isnan(), x, odd), torch.where(of_cosh == 0, of_cosh, even)


@_of_parts("sinh")
def sinh(x: Tensor, y: Tensor) -> Parts:
    real, imag = _hyperbolic(x, y.cos(), y.sin())
    return torch.where(x.isinf() & real.isnan(), x, real), imag


@_of_parts("cosh")
def cosh(x: Tensor, y: Tensor) -> Parts:
    imag, real = _hyperbolic(x, y.sin(), y.cos())
    return real.masked_fill_(x.isinf() & real.isnan(), math.inf), imag


@_of_parts("tanh")
def tanh(x: Tensor, y: Tensor) -> Parts:
    y = y.masked_fill(x.isinf() & ~y.isfinite(), 0)
    s, c = x.sinh(), y.cos()
    wave, denominator = y.sin() * c, s * s + c * c
    far = x.sign(), wave * 4 * (x.abs() * -2).exp()
    real, imag = _select(x.abs() > 20, far, (s * x.cosh() / denominator, wave / denominator))
    real.masked_fill_(~y.isfinite(), math.nan)
    return torch.where(x == 0, x, real), torch.where(y == 0, y, imag)


@_of_parts("cos")
def cos(x: Tensor, y: Tensor) -> Parts:
    return cosh(-y, x)


def _inverse_sine_steps(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The real parts of asin and acos, and the imaginary part of asin."""
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    is_far = (x.abs() > LARGE) | (y.abs() > LARGE)
    of_asin = atan2(x, torch.where(is_far, y.abs(), a * c - b * d))
    of_acos = torch.where(is_far, atan2(y.abs(), x), atan2(a, c) * 2)
    imag = torch.where(is_far, _log_of_length(x, y) + LOG_2, asinh(a * d - b * c)).copysign(y)
    return torch.where(x == 0, x, of_asin), of_acos.masked_fill_(x == 0, math.pi / 2), imag


@_of_parts("asin")
def asin(x: Tensor, y: Tensor) -> Parts:
    real, _, imag = _inverse_sine_steps(x, y)
    return real, imag


@_of_parts("acos")
def acos(x: Tensor, y: Tensor) -> Parts:
    _, real, imag = _inverse_sine_steps(x, y)
    return real, -imag


@_of_parts("acosh")
def acosh(x: Tensor, y: Tensor) -> Parts:
    real, imag = acos(x, y)
    return imag.abs(), real.copysign(y)


@_of_parts("atanh")
def atanh(x: Tensor, y: Tensor) -> Parts:
    size = x.abs()
    gap = 1 - size
    real = (size * 4 / (gap * gap + y * y)).log1p() * 0.25
    at_pole = (LOG_2 - y.abs().log()) * 0.5  # where the square of y could underflow
    real = torch.where((gap == 0) & (y.abs() < 1 / LARGE), at_pole, real)
    imag = atan2(y * 2, gap * (1 + size) - y * y) * 0.5
    length = hypot(x * 0.5, y * 0.5)
    far_real = (size * 0.25 / length / length).masked_fill_(length.isinf(), 0)
    far_imag = torch.full_like(y, math.pi / 2).masked_fill_(y.isnan(), math.nan)
    real, imag = _select(length > LARGE * LARGE, (far_real, far_imag), (real, imag))
    return torch.where(x == 0, x, real.copysign(x)), imag.copysign(y)


def _with_parts_swapped(function: Callable[..., Parts]) -> Callable[..., Parts]:
    """Turns an odd hyperbolic function into its circular one, and the other way round."""
    return lambda x, y: function(y, x)[::-1]


sin = _of_parts("sin")(_with_parts_swapped(sinh))
_of_parts("tan")(_with_parts_swapped(tanh))
_of_parts("asinh")(_with_parts_swapped(asin))
_of_parts("atan")(_with_parts_swapped(atanh))


@_of_parts("sinc")
def sinc(x: Tensor, y: Tensor) -> Parts:
    x, y = x * math.pi, y * math.pi
    one = torch.ones_like(x), torch.zeros_like(x)
    return _select((x == 0) & (y == 0), one, quotient(*sin(x, y), x, y))


@replaces_for_complex("tanh_backward")
def tanh_backward(grad: Tensor, y: Tensor) -> Tensor:
    return grad * (1 - y * y).conj()


@replaces_for_complex("sigmoid_backward")
def sigmoid_backward(grad: Tensor, y: Tensor) -> Tensor:
    return grad * ((1 - y) * y).conj()
