"""Bessel functions of orders 0 and 1, Airy's function, and Kaiser's window."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from ...kernels import FLOATS, require
from ...registry import replaces
from . import coefficients
from .steps import by_cases, fitted, in_blocks, replaces_in_f64, signed_as, times_exp

_HANKEL_FROM = 4
_ROOT_OF_PI = math.sqrt(math.pi)


def _fit(letter: str, order: int, x: Tensor, suffix: str = "") -> Tensor:
    return fitted(getattr(coefficients, f"{letter}{order}{suffix}"), x)


def _power_series(letter: str, order: int, x: Tensor) -> Tensor:
    even = _fit(letter, order, x * x)
    return even * x if order else even


def _by_hankel(order: int, quarter_turns: int, x: Tensor) -> Tensor:
    """sqrt(2 / (pi x)) (P cos(t) - Q sin(t)), for t = x - pi / 4 - quarter_turns * pi / 2.

    The sine and cosine are taken of x itself, since they reduce it exactly.
    """
    sine, cosine = x.sin(), x.cos()
    along, across = cosine + sine, sine - cosine
    for _ in range(quarter_turns):
        along, across = across, -along
    inverse_square = (x * x).reciprocal()
    p, q = _fit("P", order, inverse_square), _fit("Q", order, inverse_square) / x
    return ((p * along - q * across) / (x.sqrt() * _ROOT_OF_PI)).masked_fill_(x.isinf(), 0)


def bessel_j(order: int, x: Tensor) -> Tensor:
    size = x.abs()
    value = by_cases(
        (size,),
        (size < _HANKEL_FROM, functools.partial(_power_series, "J", order)),
        (None, functools.partial(_by_hankel, order, order)),
    )
    return signed_as(value, x) if order else value


def bessel_y(order: int, x: Tensor) -> Tensor:
    def near(x: Tensor) -> Tensor:
        singular = x.log() * _power_series("J", order, x) * (2 / math.pi)
        value = singular + _power_series("Y", order, x)
        return value - torch.full_like(x, 2 / math.pi) / x if order else value

    return by_cases(
        (x,),
        (x == 0, -math.inf),
        (x < _HANKEL_FROM, near),
        (None, functools.partial(_by_hankel, order, order + 1)),
    )


def bessel_i(order: int, is_scaled: bool, x: Tensor) -> Tensor:
    """The scaled function is exp(-|x|) times the plain one."""

    def near(x: Tensor) -> Tensor:
        value = _power_series("I", order, x)
        return value * (-x).exp() if is_scaled else value

    def far(x: Tensor) -> Tensor:
        value = _fit("I", order, x.reciprocal(), "_FAR") / x.sqrt()
        return value if is_scaled else times_exp(value, x).masked_fill_(x.isinf(), math.inf)

    size = x.abs()
    value = by_cases((size,), (size < 8, near), (None, far))
    return signed_as(value, x) if order else value


def bessel_k(order: int, is_scaled: bool, x: Tensor) -> Tensor:
    """The scaled function is exp(x) times the plain one."""

    def near(x: Tensor) -> Tensor:
        regular, singular = _fit("K", order, x * x), x.log() * _power_series("I", order, x)
        value = regular / x + singular if order else regular - singular
        return value * x.exp() if is_scaled else value

    def far(x: Tensor) -> Tensor:
        value = _fit("K", order, x.reciprocal(), "_FAR") / x.sqrt()
        return value if is_scaled else value * (-x).exp()

    return by_cases((x,), (x == 0, math.inf), (x < 1, near), (None, far))


for _order in (0, 1):
    for _names, _function, _scaling in (
        ([f"special_bessel_j{_order}"], bessel_j, ()),
        ([f"special_bessel_y{_order}"], bessel_y, ()),
        ([f"special_modified_bessel_i{_order}", ("i0", "special_i1")[_order]], bessel_i, (False,)),
        ([f"special_i{_order}e"], bessel_i, (True,)),
        ([f"special_modified_bessel_k{_order}"], bessel_k, (False,)),
        ([f"special_scaled_modified_bessel_k{_order}"], bessel_k, (True,)),
    ):
        replaces_in_f64(*_names)(functools.partial(_function, _order, *_scaling))


@replaces_in_f64("special_spherical_bessel_j0")
def spherical_bessel_j0(x: Tensor) -> Tensor:
    return (x.sin() / x).masked_fill_(x == 0, 1).masked_fill_(x.isinf(), 0)


@replaces_in_f64("special_airy_ai")
def airy_ai(x: Tensor) -> Tensor:
    def decaying(x: Tensor) -> Tensor:
        z = x * x.sqrt() / 1.5
        return fitted(coefficients.AIRY_FAR, z.reciprocal()) / x.sqrt().sqrt() * (-z).exp()

    def waving(x: Tensor) -> Tensor:
        root = (-x).sqrt()
        z = x * root / -1.5
        of_cos = fitted(coefficients.AIRY_COS, z.reciprocal()) * z.cos()
        of_sin = fitted(coefficients.AIRY_SIN, z.reciprocal()) * z.sin()
        return ((of_cos + of_sin) / root.sqrt()).masked_fill_(z.isinf(), 0)

    return by_cases(
        (x,), (x < -4, waving), (x < 2, lambda x: fitted(coefficients.AIRY, x)), (None, decaying)
    )


@replaces("kaiser_window", "kaiser_window.periodic", "kaiser_window.beta")
def kaiser_window(length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> Tensor:
    """The ratio is of scaled functions, so a large beta does not overflow."""
    dtype = options.pop("dtype", None) or torch.get_default_dtype()
    require(dtype in FLOATS and length >= 0, "a float dtype, and a length that is not negative")
    require(options.get("layout") in (None, torch.strided), "a dense layout")
    if length < 2:
        return torch.ones(length, dtype=dtype, **options)
    last = length if periodic else length - 1

    def window(at: Tensor, peak: Tensor) -> Tensor:
        x = (at * (last - at)).sqrt() * 2 / last * peak
        return bessel_i(0, True, x) / bessel_i(0, True, peak[:1]) * (x - peak).exp()

    return in_blocks(window, (torch.arange(length, **options), abs(beta)), torch.float64, dtype)
