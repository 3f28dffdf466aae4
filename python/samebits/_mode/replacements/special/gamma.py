"""The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function."""

import functools
import math
from fractions import Fraction

import torch
from torch import Tensor

from ...kernels import require
from ...registry import replaces
from . import coefficients
from .real_functions import sinc
from .steps import by_cases, evaluate, fitted, is_odd, replaces_in_f64

ASYMPTOTIC = 8  # Stirling's form holds from here on
_LOG_PI = 1.1447298858494002
_STIRLING_CONSTANT = 0.4189385332046727  # (log(2 pi) - 1) / 2
_ZETA_TERMS = 10  # that are summed directly, and again that correct the integral of the rest
_LARGEST_FACTORIAL = 170  # that is finite in f64


def stirling_rest(x: Tensor) -> Tensor:
    """What lgamma(x) has beyond (x - 1/2) log(x) - x + log(2 pi) / 2."""
    return fitted(coefficients.STIRLING, (x * x).reciprocal()) / x


def lgamma1p(x: Tensor) -> Tensor:
    """lgamma(1 + x) for x from 0 to 8, without the rounding of that sum."""
    return x * (x - 1) * fitted(coefficients.LGAMMA, x + 1)


def _is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & (x == x.floor())


@replaces_in_f64("lgamma")
def lgamma(x: Tensor) -> Tensor:
    return by_cases(
        (x,),
        (_is_pole(x), math.inf),
        (x < 0, lambda x: -(x * sinc(x)).abs().log() - lgamma(1 - x)),
        (x < 1, lambda x: lgamma1p(x) - x.log()),
        (x < ASYMPTOTIC, lambda x: lgamma1p(x - 1) + 0.0),
        (None, lambda x: (x - 0.5) * (x.log() - 1) + (stirling_rest(x) + _STIRLING_CONSTANT)),
    )


@replaces("mvlgamma")
def mvlgamma(x: Tensor, p: int) -> Tensor:
    require(p >= 1 and x.dtype is not torch.bool, "numbers, and a dimension of at least 1")

    def total(x: Tensor) -> Tensor:
        first = torch.full_like(x, p * (p - 1) / 4 * _LOG_PI)
        return sum((lgamma(x - i / 2) for i in range(p)), first)

    return evaluate(total, x)


def _reflected_digamma(x: Tensor) -> Tensor:
    rest = x - x.round()
    # Near a half, the cotangent is small, and is better taken from the distance to that half.
    from_half = ((0.5 - rest.abs()) * math.pi).tan().copysign(rest)
    cotangent = torch.where(rest.abs() > 0.25, from_half, (rest * math.pi).tan().reciprocal())
    return digamma(1 - x) - cotangent * math.pi


def _far_digamma(x: Tensor) -> Tensor:
    inverse_square = (x * x).reciprocal()
    return x.log() - (0.5 / x + fitted(coefficients.DIGAMMA_FAR, inverse_square) * inverse_square)


@replaces_in_f64("digamma")
def digamma(x: Tensor) -> Tensor:
    root, root_rest = coefficients.DIGAMMA_ROOT
    return by_cases(
        (x,),
        (x < 0, lambda x: _reflected_digamma(x).masked_fill_(_is_pole(x), math.nan)),
        (x < 1, lambda x: digamma(x + 1) - x.reciprocal()),
        (x < ASYMPTOTIC, lambda x: ((x - root) - root_rest) * fitted(coefficients.DIGAMMA, x)),
        (None, _far_digamma),
    )


@functools.cache
def _bernoulli_over_factorial(n: int) -> Fraction:
    """The coefficient of t^n in t / expm1(t)."""
    earlier = (_bernoulli_over_factorial(k) / math.factorial(n + 1 - k) for k in range(n))
    return -sum(earlier, Fraction(0)) if n else Fraction(1)


def _zeta_of_positive(s: Tensor, q: Tensor) -> Tensor:
    """The first terms, from the smallest up, and the rest by Euler and Maclaurin's formula."""
    start, exponent = q + _ZETA_TERMS, -s
    correction = torch.zeros_like(q)
    for n in range(2 * _ZETA_TERMS, 0, -2):
        growth = (s + (n - 1)) / start * ((s + n) / start)
        correction = correction * growth + float(_bernoulli_over_factorial(n))
    power = start ** (1 - s)
    total = power * ((s - 1).reciprocal() + (correction * s / start + 0.5) / start)
    total.masked_fill_(power == 0, 0)  # the correction may have overflowed
    for k in reversed(range(_ZETA_TERMS)):
        total += (q + k) ** exponent
    return total


def _zeta_of_negative(s: Tensor, q: Tensor) -> Tensor:
    """For a whole s, the terms left of 0 are a difference of two sums over positive numbers."""
    left = _zeta_of_positive(s, q.ceil() - q) - _zeta_of_positive(s, 1 - q)
    return _zeta_of_positive(s, q - q.floor()) + torch.where(is_odd(s), -left, left)


@replaces_in_f64("special_zeta")
def zeta(s: Tensor, q: Tensor) -> Tensor:
    return by_cases(
        (s, q),
        (s < 1, math.nan),
        ((s == 1) | _is_pole(q), math.inf),
        (q > 0, _zeta_of_positive),
        (s == s.floor(), _zeta_of_negative),
    )


@replaces("polygamma")
def polygamma(n: int, x: Tensor) -> Tensor:
    require(n >= 0, "an order that is not negative")
    if n == 0:
        return evaluate(digamma, x)
    size = float(math.factorial(n)) if n <= _LARGEST_FACTORIAL else math.inf
    factor = size if n % 2 else -size
    return evaluate(lambda x: zeta(torch.full_like(x, n + 1), x) * factor, x)


@replaces("polygamma_")
def polygamma_in_place(x: Tensor, n: int) -> Tensor:
    """It is no form of polygamma, since its arguments are in the other order."""
    require(x.is_floating_point(), "floats")
    return x.copy_(polygamma(n, x))
