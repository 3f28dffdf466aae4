"""The regularised incomplete gamma functions, P(a, x) and Q(a, x) = 1 - P(a, x).

Each method gives whichever of the two is small in its region. Each takes a fixed number of terms,
which is enough for the worst point of that region, so no element waits for another.
"""

import functools
import math

import torch
from torch import Tensor

from ...kernels import require
from ...registry import Function, replaces
from . import coefficients
from .error_functions import erfcx
from .gamma import ASYMPTOTIC, lgamma1p, stirling_rest
from .steps import by_cases, evaluate, fitted, polynomial

_SMALL_X = 1.1
_TEMME_LEAST_A, _TEMME_WIDTH = 20, 0.4  # Temme's expansion serves x within 40% of a large a
_SERIES_TERMS, _ALTERNATING_TERMS, _FRACTION_TERMS = 76, 20, 96


def _deviance(a: Tensor, x: Tensor) -> Tensor:
    """x - a - a log(x / a), which is never negative."""
    excess = (x - a) / a
    return by_cases(
        (a, x, excess),
        ((excess < -0.5) | (excess > 1), lambda a, x, _: (x - a) - a * (x / a).log()),
        (None, lambda a, x, excess: (x - a) * excess * fitted(coefficients.LOG1P_REST, excess)),
    )


def _poisson_term(a: Tensor, x: Tensor) -> Tensor:
    """x^a exp(-x) / gamma(a + 1)."""

    def of_small_a(a: Tensor, x: Tensor) -> Tensor:
        root = (x * -0.5).exp()
        return ((x**a * root) * (-lgamma1p(a)).exp() * root).masked_fill_(root == 0, 0)

    def of_large_a(a: Tensor, x: Tensor) -> Tensor:
        return (-_deviance(a, x) - stirling_rest(a)).exp() / (a * math.tau).sqrt()

    return by_cases((a, x), (a < ASYMPTOTIC, of_small_a), (None, of_large_a))


def _lower_by_series(a: Tensor, x: Tensor) -> Tensor:
    """DLMF 8.7.1, in its second form."""
    total = torch.ones_like(x)
    for n in range(_SERIES_TERMS, 0, -1):
        total = total * x / (a + n) + 1
    return (total * _poisson_term(a, x)).clamp_(max=1)


def _upper_by_series(a: Tensor, x: Tensor) -> Tensor:
    """DLMF 8.7.3, with the first term taken from 1 by expm1."""
    total = torch.zeros_like(x)
    for n in range(_ALTERNATING_TERMS, 0, -1):
        total = (total + (a + n).reciprocal()) * x / -n
    logarithm = a * x.log() - lgamma1p(a)
    return -logarithm.expm1() - logarithm.exp() * a * total


def _upper_by_fraction(a: Tensor, x: Tensor) -> Tensor:
    """Legendre's continued fraction, from its last term up."""
    gap, tail = x - a, torch.zeros_like(x)
    for n in range(_FRACTION_TERMS, 0, -1):
        tail = (a - n) / (gap + (2 * n + 1) + tail) * n
    return _poisson_term(a, x) * (a / (gap + 1 + tail))


def _smaller_by_temme(a: Tensor, x: Tensor) -> Tensor:
    """P where x < a, and otherwise Q (DLMF 8.12)."""
    deviance = _deviance(a, x)
    eta = (deviance / a * 2).sqrt().copysign(x - a)
    total = torch.zeros_like(x)
    for row in reversed(coefficients.TEMME):
        total = total / a + polynomial(row, eta)
    correction = torch.where(x < a, -total, total) / (a * math.tau).sqrt()
    return (erfcx(deviance.sqrt()) * 0.5 + correction) * (-deviance).exp()


def _incomplete_gamma(is_upper: bool, a: Tensor, x: Tensor) -> Tensor:
    def wanted(method: Function, gives_upper: bool) -> Function:
        return method if gives_upper == is_upper else lambda a, x: 1 - method(a, x)

    is_undefined = ~((a >= 0) & (x >= 0)) | ((a == x) & ((a == 0) | a.isinf()))
    is_central = (a >= _TEMME_LEAST_A) & ((x - a).abs() <= a * _TEMME_WIDTH)
    return by_cases(
        (a, x),
        (is_undefined, math.nan),
        ((x == 0) | a.isinf(), float(is_upper)),
        ((a == 0) | x.isinf(), float(not is_upper)),
        (is_central & (x < a), wanted(_smaller_by_temme, False)),
        (is_central, wanted(_smaller_by_temme, True)),
        ((x < _SMALL_X) & (a < 1), _upper_by_series if is_upper else _lower_by_series),
        ((x < _SMALL_X) | (x < a), wanted(_lower_by_series, False)),
        (None, wanted(_upper_by_fraction, True)),
    )


def _of_floats(is_upper: bool, a: Tensor, x: Tensor) -> Tensor:
    require(torch.result_type(a, x).is_floating_point, "floats")
    return evaluate(functools.partial(_incomplete_gamma, is_upper), a, x)


replaces("igamma")(functools.partial(_of_floats, False))
replaces("igammac")(functools.partial(_of_floats, True))
