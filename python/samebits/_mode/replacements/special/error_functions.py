"""The complementary error function, and the normal distribution's tail and quantiles."""

import math

import torch
from torch import Tensor

from . import coefficients
from .steps import by_cases, fitted, replaces_in_f64

_ROOT_OF_HALF = math.sqrt(0.5)


def _gaussian(x: Tensor, rate: float) -> Tensor:
    """exp(rate * x^2), for a rate that is a power of two of either sign.

    The exponential would magnify the rounding of x^2, so x is split into a head whose square is
    exact and a small rest.
    """
    x = x.clamp(-40, 40)
    head = x.float().double()
    return (head * head * rate).exp() * ((x - head) * (x + head) * rate).exp()


@replaces_in_f64("special_erfcx")
def erfcx(x: Tensor) -> Tensor:
    return by_cases(
        (x,),
        (x < 0, lambda x: _gaussian(x, 1) * 2 - erfcx(-x)),
        (x < 4, lambda x: fitted(coefficients.ERFCX, x)),
        (None, lambda x: fitted(coefficients.ERFCX_FAR, (x * x).reciprocal()) / x),
    )


@replaces_in_f64("erfc")
def erfc(x: Tensor) -> Tensor:
    return by_cases(
        (x,), (x < 0.5, lambda x: 1 - x.erf()), (None, lambda x: erfcx(x) * _gaussian(x, -1))
    )


@replaces_in_f64("special_log_ndtr")
def log_ndtr(x: Tensor) -> Tensor:
    scaled_tail = erfcx(x.abs() * _ROOT_OF_HALF) * 0.5
    return by_cases(
        (x, scaled_tail),
        (x < 0, lambda x, scaled_tail: scaled_tail.log() - x * (x * 0.5)),
        (None, lambda x, scaled_tail: (-scaled_tail * _gaussian(x, -0.5)).log1p()),
    )


def _central_quantile(p: Tensor) -> Tensor:
    offset = p - 0.5
    return offset * fitted(coefficients.NDTRI, offset * offset)


def _tail_quantile(p: Tensor) -> Tensor:
    tail = torch.minimum(p, 1 - p)
    size = fitted(coefficients.NDTRI_TAIL, (tail.log() * -2).sqrt())
    return size.masked_fill_(tail == 0, math.inf).copysign(p - 0.5)


@replaces_in_f64("special_ndtri")
def ndtri(p: Tensor) -> Tensor:
    return by_cases((p,), ((p - 0.5).abs() <= 0.375, _central_quantile), (None, _tail_quantile))
